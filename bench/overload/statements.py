"""Statements with which one user could hurt the others. The cluster test sends the same ones."""

from functools import reduce

TABLES: dict[str, dict[str, object]] = {
    "t": {
        "columns": [
            {"name": "k", "type": "BIGINT"},
            {"name": "s", "type": "VARCHAR"},
            {"name": "v", "type": "DOUBLE"},
        ],
        "partitionBy": [{"column": "k", "type": "Hash", "buckets": 4}],
        "sortBy": ["k"],
    },
    "news": {"columns": [{"name": "id", "type": "BIGINT"}, {"name": "body", "type": "VARCHAR"}]},
    "trades": {
        "columns": [
            {"name": "ts", "type": "TIMESTAMP"},
            {"name": "sym", "type": "VARCHAR"},
            {"name": "id", "type": "BIGINT"},
            {"name": "acct", "type": "BIGINT"},
            {"name": "price", "type": "DOUBLE"},
            {"name": "size", "type": "BIGINT"},
        ],
        "partitionBy": [
            {"column": "ts", "type": "Value", "unit": "Day"},
            {"column": "sym", "type": "Hash", "buckets": 8},
        ],
        "sortBy": ["sym", "ts"],
    },
}

FILL_T = "INSERT INTO t SELECT n, 's' || (n % 1000), n % 97 FROM range(200000) r(n)"
LOOKUP = "SELECT s, v FROM t WHERE k = 123456"
FOUND = [("s456", 72.0)]


def trades(rows: int) -> str:
    """Five days of trades, which DuckDB generates alike. Prices are quarters, so their sums are exact."""
    return f"""SELECT TIMESTAMP '2024-03-04' + n * INTERVAL '{432_000_000_000 // rows} microseconds' AS ts,
        'S' || (n * 7919 % 1009 % 500) AS sym, n AS id, n * 2654435761 % 1000000007 % {rows // 4} AS acct,
        CAST(n * 40503 % 1000003 AS DOUBLE) / 4 AS price, n * 31 % 997 + 1 AS size
        FROM range({rows}) r(n)"""


def _chain(first: str, step: str, length: int) -> str:
    """WITH queries c0 to c<length>, where `step` reads `{last}` and may use the number `{i}`."""
    steps = (f"c{i + 1} AS ({step.format(last=f'c{i}', i=i)})" for i in range(length))
    return f"WITH c0 AS ({first}), {', '.join(steps)}"


_COALESCE = reduce(lambda inner, i: f"coalesce({inner}, v + {i})", range(25), "v")
_CASES = _chain("SELECT v FROM t", "SELECT CASE WHEN v > {i} THEN v - 1 ELSE v END AS v FROM {last}", 10)
_JOINS = _chain("SELECT k FROM t WHERE k < 100", "SELECT a.k FROM {last} a JOIN {last} b ON a.k = b.k", 16)
_BRANCHES = " UNION ALL ".join(f"SELECT v FROM t WHERE k = {i}" for i in range(2000))
_RANGES = " OR ".join(f"(s = 's{i % 1000}' AND k BETWEEN {i} AND {i + 10})" for i in range(2000))

# Each statement, with its one value. None means that it must fail for lack of memory.
CARELESS: dict[str, tuple[str, int | None]] = {
    "25 nested `coalesce`": (f"SELECT count({_COALESCE}) FROM t", 200_000),
    "10 chained `CASE`": (f"{_CASES} SELECT count(*) FROM c10 WHERE v > 85", 2061),
    "16 chained self-joins": (f"{_JOINS} SELECT count(*) FROM c16", 100),
    "2,000 `UNION ALL`": (f"SELECT count(*) FROM ({_BRANCHES}) u", 2000),
    "2,000 `OR`": (f"SELECT count(*) FROM t WHERE {_RANGES}", 2000),
    "`unnest` of long series": (
        "SELECT count(*) FROM (SELECT k, unnest(generate_series(k, k + 86400)) FROM t WHERE k < 5000) u",
        5000 * 86401,
    ),
    "Running `array_agg`": (
        "SELECT max(cardinality(a)) FROM "
        "(SELECT array_agg(v) OVER (ORDER BY k) AS a FROM t WHERE k < 30000) w",
        30_000,
    ),
    "`repeat` to 1 GB": ("SELECT length(repeat('x', 1000000000 + value)) FROM generate_series(1, 8)", None),
}

# Each is one step, in this order, with its one value.
WIDE: dict[str, tuple[str, int]] = {
    "Insert 235 MiB in 8,192 rows": (
        "INSERT INTO news SELECT value, repeat(CAST(value + 1000000000 AS VARCHAR), 3000) FROM range(8192)",
        8192,
    ),
    "Read one of them": ("SELECT length(body) FROM (SELECT * FROM news LIMIT 1) n", 30_000),
    "Delete one of them": ("DELETE FROM news WHERE id = 5", 1),
    "Insert one row of 63 MiB": (f"INSERT INTO news SELECT -1, repeat('x', {63 << 20})", 1),
    "Read all": ("SELECT sum(length(body)) FROM news", 8191 * 30_000 + (63 << 20)),
}


def large(rows: int) -> dict[str, str]:
    """Queries over `trades` whose state grows with its rows. Each gives a few rows, in a fixed order."""
    by_price = "SELECT * FROM trades ORDER BY price, id"
    digest = "count(*), sum(id), sum(acct), max(ts), max(sym), sum(price), sum(size)"
    return {
        "`LIMIT` of a tenth": f"SELECT {digest} FROM ({by_price} LIMIT {rows // 10}) x",
        "`OFFSET` of half": f"{by_price} LIMIT 10 OFFSET {rows // 2}",
        "`row_number()`": "SELECT count(*) FROM "
        "(SELECT id, row_number() OVER (ORDER BY ts) AS n FROM trades) x WHERE n = id + 1",
        "`sum() OVER ()`": "SELECT max(x), min(x) FROM "
        "(SELECT CAST(size AS DOUBLE) / sum(size) OVER () AS x FROM trades) x",
        "Two `DISTINCT` counts": "SELECT count(DISTINCT id), count(DISTINCT acct) FROM trades",
        "`IN`": "SELECT count(*) FROM trades WHERE id IN (SELECT acct FROM trades)",
        "`NOT EXISTS`": "SELECT count(*) FROM trades a "
        "WHERE NOT EXISTS (SELECT 1 FROM trades b WHERE b.acct = a.id)",
        "`EXCEPT`": "SELECT count(*) FROM (SELECT id FROM trades EXCEPT SELECT acct FROM trades) x",
        "Self-join": "SELECT count(*), sum(a.price - b.price) FROM trades a JOIN trades b ON a.id = b.id + 1",
        "Temporary table": f"CREATE TEMPORARY TABLE x AS SELECT * FROM trades; SELECT {digest} FROM x",
        "`GROUP BY acct`": "SELECT count(*), max(n), max(volume) FROM "
        "(SELECT acct, count(*) AS n, sum(size) AS volume FROM trades GROUP BY acct) x",
        "`DISTINCT` beside `avg`": "SELECT count(DISTINCT id), avg(price) FROM trades",
        "`ASOF JOIN` by account": "SELECT count(b.price), sum(b.price) FROM trades a "
        "ASOF JOIN trades b MATCH_CONDITION (a.ts > b.ts) ON a.acct = b.acct",
        "`median` by symbol": "SELECT sym, median(price) FROM trades GROUP BY sym ORDER BY sym",
    }
