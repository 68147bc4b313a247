"""A table of ten symbols, the batches that clients append to it, and queries of it."""

from ..manifests import resource

CLIENTS, BATCH_ROWS = 8, 100
COLUMNS = {"ts": "TIMESTAMP", "symbol": "VARCHAR", "price": "DOUBLE", "size": "BIGINT"}
TABLE = resource(
    "PartitionTable",
    "ticks",
    columns=[{"name": name, "type": kind} for name, kind in COLUMNS.items()],
    partitionBy=[
        {"column": "ts", "type": "Value", "unit": "Day"},
        {"column": "symbol", "type": "Hash", "buckets": 8},
    ],
    sortBy=["symbol", "ts"],
)
QUERIES = {
    "vwap": "SELECT symbol, wavg(price, size) FROM ticks GROUP BY 1 ORDER BY 1",
    "bars": """
        SELECT symbol, date_bin('1 minute', ts), first(price ORDER BY ts), max(price), sum(size)
        FROM ticks GROUP BY 1, 2 ORDER BY 1, 2
    """,
    "moves": """
        SELECT symbol, sum(abs(move)) FROM
            (SELECT symbol, price - lag(price) OVER (PARTITION BY symbol ORDER BY ts) AS move FROM ticks)
        GROUP BY 1 ORDER BY 1
    """,
    "lookup": "SELECT price FROM ticks WHERE symbol = 'S3' AND ts = '2024-03-01 00:01:00.003'",
}


def insert(first: int, count: int) -> str:
    """Return a statement that adds a row for each millisecond."""
    return f"""
        INSERT INTO ticks
        SELECT to_timestamp_millis(1709251200000 + value), 'S' || (value % 10),
               value * 31 % 997 / 8.0, value % 13 + 1
        FROM range({first}, {first + count})
    """
