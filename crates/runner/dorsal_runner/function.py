"""A SQL function, which is called on columns, or on each group's part of them."""

import json
import textwrap
from collections.abc import Callable
from typing import Any

import pyarrow as pa
import pyarrow.compute as pc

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
            # A group with no rows has NULL for a list, and gives NULL as in SQL's own aggregates.
            result = [
                self._code(*(one.values for one in lists)) if lists[0].is_valid else None for lists in groups
            ]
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
        values = pa.array(result)
        converted = values.cast(self._type)
        _check_meaning(values, converted)
        return converted


def _check_meaning(given: pa.Array, converted: pa.Array) -> None:
    """Refuse the casts that Arrow calls safe, though they change a value by more than rounding."""
    kinds, source, target = pa.types, given.type, converted.type
    if kinds.is_list(target) and hasattr(given, "flatten"):
        _check_meaning(given.flatten(), converted.flatten())
    elif kinds.is_temporal(target) and kinds.is_integer(source):
        raise TypeError("a number is no time")
    elif kinds.is_floating(source) and kinds.is_floating(target):
        if not pc.is_inf(given).equals(pc.is_inf(converted)):
            raise OverflowError("a value is too large")
    elif kinds.is_boolean(target) and (kinds.is_integer(source) or kinds.is_floating(source)):
        if not converted.cast(source).equals(given):
            raise ValueError("a number other than 0 and 1 is no truth value")
    elif kinds.is_date(target) and kinds.is_timestamp(source) and not converted.cast(source).equals(given):
        raise ValueError("a date has no time of day")
