"""DuckDB and DataFusion in this process, with default settings and the trades in memory."""

from collections.abc import Iterator
from contextlib import contextmanager, nullcontext

import datafusion
import duckdb
import pyarrow.parquet as pq

from ..data import Ticks
from ..server import CORES, Connect, Query


def open_duckdb(ticks: Ticks) -> tuple[str, Connect]:
    """Rows are in Dorsal's order, so that a lookup can skip nearly all row groups."""
    db = duckdb.connect()
    db.execute("SET enable_progress_bar = false")
    db.execute("CREATE TABLE trades AS FROM read_parquet(?) LIMIT 0", [ticks.files()[0]])
    for day in ticks.files():
        db.execute("INSERT INTO trades FROM read_parquet(?) ORDER BY symbol, ts", [day])

    @contextmanager
    def connect() -> Iterator[Query]:
        with db.cursor() as cursor:
            yield lambda sql: cursor.sql(sql).to_arrow_table()

    return f"DuckDB {duckdb.__version__}", connect


def open_datafusion(ticks: Ticks) -> tuple[str, Connect]:
    """A table in memory skips nothing, whatever its order, so each lookup filters every row."""
    batches = [batch for day in ticks.files() for batch in pq.ParquetFile(day).iter_batches(8192)]
    context = datafusion.SessionContext()
    context.register_record_batches("trades", [batches[first::CORES] for first in range(CORES)])
    name = f"DataFusion {datafusion.__version__}"
    return name, lambda: nullcontext(lambda sql: context.sql(sql).to_arrow_table())
