"""A SQL function, which is called on columns, or on each group's part of them."""

import json
import textwrap
from collections.abc import Callable
from typing import Any

import pyarrow as pa

from .tables import as_stream
from .tracebacks import FUNCTION, Misuse, run_module


class Function:
    _name: str
    _code: Callable[..., Any]
    _type: pa.DataType
    _takes_groups: bool

    def define(self, payload: pa.Buffer) -> bytes:
        """The payload has one field with the result's type, whose name is the rest of the definition."""
        [field] = pa.ipc.open_stream(payload).schema
        order = json.loads(field.name)
        self._name, self._type, self._takes_groups = order["name"], field.type, order["takesGroups"]
        names = run_module(textwrap.dedent(order["python"]), FUNCTION)
        if not callable(code := names.get(self._name)):
            raise Misuse(f"the Python of the function must define {self._name}")
        self._code = code
        return b""

    def call(self, payload: pa.Buffer) -> bytes:
        batch = pa.ipc.open_stream(payload).read_next_batch()
        if self._takes_groups:
            groups = zip(*batch.columns, strict=True)
            result = [self._code(*map(_items, lists)) for lists in groups]
        else:
            result = self._code(*batch.columns)
        try:
            values = self._column(result)
        except (pa.ArrowException, OverflowError, TypeError, ValueError) as cause:
            raise Misuse(f"what {self._name} has returned does not fit its type: {cause}") from None
        if len(values) != len(batch):
            raise Misuse(f"{self._name} has returned {len(values)} values for {len(batch)} rows")
        return as_stream(pa.table({"value": values}), most_rows=None)

    def _column(self, result: Any) -> pa.Array:
        if isinstance(result, pa.ChunkedArray):
            result = result.combine_chunks()
        elif isinstance(result, str | bytes | dict):
            raise TypeError("it is no array")
        # The values keep their own type first, since converting them directly would drop a fraction.
        return pa.array(result).cast(self._type)


def _items(group: pa.ListScalar) -> pa.Array:
    return group.values if group.is_valid else pa.array([], group.type.value_type)
