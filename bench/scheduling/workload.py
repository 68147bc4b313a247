"""The trades, the queries that several cases share, and their right answers."""

import duckdb
import pyarrow as pa

from ..data import TICKS, Ticks
from ..report import Invalid

LOOKUP = (TICKS / "queries/point_lookup.sql").read_text()
# Sums of prices are exact in any order, so engines must agree on them to the last bit.
BUSY = "SELECT symbol, count(*) AS n, sum(price * size) AS notional FROM trades GROUP BY symbol ORDER BY 1"
# One job that outlasts any measurement. It fits in a Job's 256 KiB.
BUSY_SCRIPT = ";\n".join([BUSY] * 2000)


def right_answer(ticks: Ticks, sql: str) -> pa.Table:
    """Return what DuckDB makes of the generated files."""
    with duckdb.connect() as db:
        db.execute("SET enable_progress_bar = false")
        db.read_parquet(ticks.files()).create_view("trades")
        return db.sql(sql).to_arrow_table()


def check(got: pa.Table, right: pa.Table) -> None:
    """Compare values, in order. Engines differ in the names and types that they give to columns."""
    same = got.shape == right.shape and all(
        column.equals(wanted.cast(column.type))
        for column, wanted in zip(got.columns, right.columns, strict=True)
    )
    if not same:
        raise Invalid(f"a wrong answer:\n{got}\nin place of\n{right}")
