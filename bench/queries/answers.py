"""Compares answers. Engines differ in the names and types that they give to columns."""

import math
import re
from collections.abc import Callable, Sequence
from decimal import Decimal
from pathlib import Path
from typing import TypeVar

import numpy as np
import pyarrow as pa

T = TypeVar("T")
Row = tuple[object, ...]
# Python would take minutes, and many gigabytes, to compare millions of rows.
MOST_ROWS = 500_000


def rows(table: pa.Table) -> list[Row]:
    """Timestamps become microseconds, which is all that some engines have."""

    def values(column: pa.ChunkedArray) -> list[object]:
        if pa.types.is_timestamp(column.type):
            column = column.cast(pa.timestamp("us", column.type.tz), safe=False).cast(pa.int64())
        return list(column.to_pylist())

    return list(zip(*map(values, table.columns), strict=True))


def comparable(table: pa.Table, sql: str) -> list[Row]:
    """The rows, sorted if the query leaves their order open. Of very many, a sample and their number."""
    if not re.search(r"(?is)ORDER\s+BY(?!.*\bFROM\b)(?!.*\bWHERE\b)", sql):
        plain = [
            c.cast(pa.string()) if pa.types.is_string_view(c.type) or pa.types.is_dictionary(c.type) else c
            for c in table.columns
        ]
        table = pa.table(plain, names=[str(at) for at in range(len(plain))])
        table = table.sort_by([(name, "ascending") for name in table.column_names])
    if table.num_rows <= MOST_ROWS:
        return rows(table)
    step = table.num_rows // MOST_ROWS + 1
    return [*rows(table.take(np.arange(0, table.num_rows, step))), (table.num_rows,)]


def difference(got: list[Row], right: list[Row]) -> str | None:
    """Floats must agree to a relative 1e-9."""

    def same(a: object, b: object) -> bool:
        if isinstance(a, float | Decimal | int) and isinstance(b, float | Decimal | int):
            return a == b or (float in (type(a), type(b)) and math.isclose(a, b, rel_tol=1e-9, abs_tol=1e-15))
        return a == b

    return _first_difference(got, right, same)


def difference_from_published(got: list[Row], answer: Path) -> str | None:
    """TPC-H's answers are padded text, with numbers rounded to cents. Two have a flaw of their own.

    The generator's copy of answer 11 lacks the last two digits of each key. Answer 17 is three cents
    from the exact value, which the specification allows.
    """
    cents = Decimal(4 if answer.stem == "q17" else "0.501")
    if answer.stem == "q11":
        got = [(str(key)[:-2], value) for key, value in got]

    def same(value: object, text: str) -> bool:
        if isinstance(value, float | Decimal):
            return abs(Decimal(value) - Decimal(text)) * 100 <= cents
        return str(value).strip() == text.strip()

    return _first_difference(got, [line.split("|") for line in answer.read_text().splitlines()[1:]], same)


def _first_difference(
    got: list[Row], right: Sequence[Sequence[T]], same: Callable[[object, T], bool]
) -> str | None:
    for a, b in zip(got, right, strict=False):
        if len(a) != len(b) or not all(map(same, a, b)):
            return f"{a} in place of {b}"
    return None if len(got) == len(right) else f"{len(got)} rows in place of {len(right)}"
