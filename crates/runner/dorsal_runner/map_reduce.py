"""A mapReduce's code, and the values that it has combined so far.

Values leave as pickles, which only another such process opens.
"""

import base64
import functools
import inspect
import json
import pickle
import typing
from collections.abc import Callable
from typing import Any

import pyarrow as pa

from .tables import as_stream, as_table
from .tracebacks import MAP_REDUCE, Misuse, run_module

MOST_ROUND_BYTES = 16 << 20


class MapReduce:
    def __init__(self) -> None:
        self._names: dict[str, Any] = {}
        self._rows: list[pa.Table] = []
        # Each with the number of its first partition. With a `reduce` there is one at most.
        self._values: list[tuple[int, Any]] = []
        # The latest round's value. Each use gets a copy, so code may change what it is given.
        self._round: bytes | None = None

    def load(self, payload: pa.Buffer) -> bytes:
        order = json.loads(payload.to_pybytes())
        self._names = run_module(order["python"], MAP_REDUCE, parameters=order["parameters"])
        self._round = order["value"] and base64.b64decode(order["value"])
        if (mapper := self._function("map")) is None:
            raise Misuse("the Python must define map(table)")
        if order["iterates"] and not (self._function("initial") and _accepts(mapper, 2)):
            raise Misuse("with maxIterations, the Python must define initial() and map(table, value)")
        final = self._function("final")
        if order["iterates"] and final and _accepts(final, 1) and _accepts(final, 2):
            raise Misuse("final's second parameter gets the last round's value, so it must have no default")
        if not order["iterates"] and self._function("initial") and not _accepts(mapper, 1):
            raise Misuse("the Python defines initial() and map(table, value), so set maxIterations")
        return b""

    def initial(self, _: pa.Buffer) -> bytes:
        return self._begin_round(self._names["initial"]())

    def take_rows(self, payload: pa.Buffer) -> None:
        self._rows.append(pa.ipc.open_stream(payload).read_all())

    def map(self, payload: pa.Buffer) -> bytes:
        table, self._rows = pa.concat_tables(self._rows), []
        self._add(int(payload.to_pybytes()), self._names["map"](table, *self._previous()))
        return b""

    def take(self, _: pa.Buffer) -> bytes:
        values, self._values = self._values, []
        return _pickled(values, "map and reduce")

    def add(self, payload: pa.Buffer) -> bytes:
        for number, value in pickle.loads(payload):
            self._add(number, value)
        return b""

    def end_round(self, _: pa.Buffer) -> bytes:
        """Give the value for the next round, or nothing if there is to be none."""
        previous, done = self._previous(), self._function("done")
        value = self._begin_round(self._final())
        return b"" if done and done(*previous, *self._previous()) else value

    def finish(self, _: pa.Buffer) -> bytes:
        return as_stream(as_table(self._final() if self._round is None else self._previous()[0]))

    def _previous(self) -> list[Any]:
        return [] if self._round is None else [pickle.loads(self._round)]

    def _begin_round(self, value: Any) -> bytes:
        self._round = _pickled(value, "initial and final")
        if len(self._round) > MOST_ROUND_BYTES:
            raise Misuse(f"the value of a round may have {MOST_ROUND_BYTES >> 20} MiB at most")
        return base64.b64encode(self._round)

    def _final(self) -> Any:
        numbered, self._values = sorted(self._values, key=lambda pair: pair[0]), []
        values = [value for _, value in numbered]
        value, final = values[0] if self._function("reduce") else values, self._function("final")
        if final is None:
            return value
        return final(value, *(self._previous() if _accepts(final, 2) else []))

    def _add(self, number: int, value: Any) -> None:
        if self._values and (reduce := self._function("reduce")):
            (first, a), (_, b) = sorted([self._values.pop(), (number, value)], key=lambda pair: pair[0])
            number, value = first, reduce(a, b)
        self._values.append((number, value))

    def _function(self, name: str) -> Callable[..., Any] | None:
        found = self._names.get(name)
        # The standard library has two of the names, and code may import those for its own use.
        return None if found is functools.reduce or found is typing.final else found


def _accepts(function: Callable[..., Any], count: int) -> bool:
    """Say whether it takes that many arguments. A built-in function may not tell, and then takes one."""
    try:
        inspect.signature(function).bind(*range(count))
    except TypeError:
        return False
    except ValueError:
        return count == 1
    return True


def _pickled(value: Any, makers: str) -> bytes:
    try:
        return pickle.dumps(value, pickle.HIGHEST_PROTOCOL)
    except (pickle.PicklingError, TypeError, AttributeError) as cause:
        raise Misuse(f"{makers} must return values that pickle can store: {cause}") from None
