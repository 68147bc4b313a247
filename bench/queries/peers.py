"""The engines other than DuckDB, each with all cores and the ticks as it is quickest to have them.

Where one lacks a function or spells it otherwise, its queries are reworded to the same meaning.
"""

import re
import tempfile

import pyarrow as pa
import pyarrow.parquet as pq

from ..data import Ticks
from ..server import CORES, Query
from ..spark import session as spark_session

ORDER = {"trades": "symbol, ts", "quotes": "symbol, ts", "symbols": "symbol"}
QUARTILE = r"percentile_cont\(([\d.]+)\) WITHIN GROUP \(ORDER BY (\w+)\)"


def datafusion(ticks: Ticks) -> Query:
    """In memory, by day and then in Dorsal's order."""
    from datafusion import SessionContext

    context = SessionContext()
    for table, order in ORDER.items():
        keys = [(key, "ascending") for key in order.split(", ")]
        days = (pq.read_table(day).sort_by(keys) for day in ticks.files(table))
        batches = [batch for day in days for batch in day.to_batches(8192)]
        context.register_record_batches(table, [part for at in range(CORES) if (part := batches[at::CORES])])
    return lambda sql: context.sql(sql).to_arrow_table()


def clickhouse(ticks: Ticks) -> Query:
    """In MergeTree tables, by day and then in Dorsal's order, with the settings for standard SQL."""
    from chdb import session

    folder = tempfile.TemporaryDirectory(dir=ticks.folder.parent)
    db = session.Session(folder.name)
    text, day = "LowCardinality(String)", "ts DateTime64(9, 'UTC'), trade_date Date32"
    for table, columns in {
        "trades": f"{day}, symbol {text}, exchange {text}, price Float64, size Int64, trade_id Int64, "
        "condition LowCardinality(Nullable(String))",
        "quotes": f"{day}, symbol {text}, bid Float64, ask Float64, bid_size Int64, ask_size Int64",
        "symbols": "symbol String, sector Nullable(String), lot_size Int64",
    }.items():
        daily = "PARTITION BY trade_date" if day in columns else ""
        db.query(f"CREATE TABLE {table} ({columns}) ENGINE MergeTree {daily} ORDER BY ({ORDER[table]})")
        for file in ticks.files(table):
            db.query(f"INSERT INTO {table} SELECT * FROM file({{path:String}})", params={"path": file})
        db.query(f"OPTIMIZE TABLE {table} FINAL")
    db.query(
        "SET join_use_nulls = 1, group_by_use_nulls = 1, aggregate_functions_null_for_empty = 1, "
        "cast_keep_nullable = 1, prefer_column_name_to_alias = 1, except_default_mode = 'DISTINCT', "
        "session_timezone = 'UTC'"
    )

    def query(sql: str, _kept: object = folder) -> pa.Table:
        for theirs, ours in [
            (QUARTILE, r"quantileExactInclusive(\1)(\2)"),
            (r"median\((\w+)\)", r"quantileExactInclusive(0.5)(\1)"),
            (r"regr_slope\((\w+), (\w+)\)", r"covarPop(\1, \2) / varPop(\2)"),
            (r"date_trunc\('hour', ts\)", "toDateTime64(toStartOfHour(ts), 0)"),
            (r"CAST\(NULL AS DOUBLE\)", "CAST(NULL AS Nullable(Float64))"),
            (r"lag\((\w+)\)", r"lag(toNullable(\1))"),
            (r"(?s)^(.*UNION ALL.*)(ORDER BY (form|filter_name))", r"SELECT * FROM (\1) \2"),
        ]:
            sql = re.sub(theirs, ours, sql)
        return pa.ipc.open_file(db.query(sql, "Arrow").bytes()).read_all()

    return query


def spark(ticks: Ticks) -> Query:
    """Cached in memory, in Dorsal's order."""
    db = spark_session()
    for table, order in ORDER.items():
        rows = db.read.parquet(*ticks.files(table)).sortWithinPartitions(*order.split(", "))
        rows.cache().createOrReplaceTempView(table)
        db.table(table).count()

    def query(sql: str) -> pa.Table:
        for theirs, ours in [
            (r"date_trunc\('hour', ts\)", "date_trunc('hour', timestamp_micros(ts DIV 1000))"),
            (r"(TIMESTAMP '[^']*')", r"unix_micros(\1) * 1000"),
            (r"INTERVAL '1 minute'", "60000000000"),
            (r"SELECT ts,", "SELECT timestamp_micros(ts DIV 1000) AS at,"),
            (
                r"(?s)SELECT (symbol, count.* AS vwap.*)ORDER BY sum\(size\)",
                r"SELECT * EXCEPT (volume) FROM (SELECT sum(size) AS volume, \1) ORDER BY volume",
            ),
        ]:
            sql = re.sub(theirs, ours, sql)
        return db.sql(sql).toArrow()

    return query


def polars(ticks: Ticks) -> Query:
    """In memory, in Dorsal's order, through its SQL interface."""
    import polars

    tables = {
        table: polars.concat(
            polars.read_parquet(day).sort(order.split(", ")) for day in ticks.files(table)
        ).rechunk()
        for table, order in ORDER.items()
    }
    context = polars.SQLContext(tables)
    return lambda sql: context.execute(sql).collect().to_arrow()
