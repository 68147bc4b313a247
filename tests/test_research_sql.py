"""Band joins, as-of joins, pivots, gap filling and statistics agree with DuckDB, pandas or a plain loop."""

import json
import re
from datetime import UTC, datetime, timedelta
from random import Random
from zoneinfo import ZoneInfo

import duckdb
import pandas as pd
import pyarrow as pa
import pytest

from judge.answers import differences, rows_of
from support import ROOT, flight
from support.client import serving

START = datetime(2024, 3, 1, 23, 58)
COLUMNS = {
    "id": ("BIGINT", pa.int64()),
    "sym": ("VARCHAR", pa.string()),
    "ts": ("TIMESTAMP", pa.timestamp("us")),
    "until": ("TIMESTAMP", pa.timestamp("us")),
    "x": ("DOUBLE", pa.float64()),
    "n": ("BIGINT", pa.int64()),
    "px": ("DECIMAL(9,2)", pa.decimal128(9, 2)),
    "day": ("DATE", pa.date32()),
}


def generate(seed, count, symbols, is_unique):
    """Rows over four minutes around a midnight. With `is_unique`, no two have one time."""
    random = Random(seed)
    halves = random.sample(range(480), count) if is_unique else random.choices(range(0, 480, 2), k=count)
    times = [START + timedelta(seconds=half / 2) for half in halves]

    def sometimes(values):
        return [None if random.random() < 0.08 else value for value in values]

    values = {
        "id": range(count),
        "sym": random.choices(symbols, k=count),
        "ts": sometimes(times),
        "until": sometimes(time + timedelta(seconds=random.choice([0, 1, 3, 90])) for time in times),
        "x": sometimes(random.randint(-40, 90) / 4 for _ in times),
        "n": sometimes(random.randint(0, 6) for _ in times),
        "px": sometimes(f"{random.randint(100, 400) / 100:.2f}" for _ in times),
        "day": [time.date() for time in times],
    }
    return pa.table({name: pa.array(list(values[name])).cast(of) for name, (_, of) in COLUMNS.items()})


TABLES = {
    "t": generate(1, 150, "AAABBCD", is_unique=False),
    "q": generate(2, 1500, "AAAABBCE", is_unique=False),
    "u": generate(3, 300, "AABCE", is_unique=True),
    "e": generate(4, 1, "A", is_unique=True).slice(0, 0),
}
BY_SYMBOL = [{"column": "day", "type": "Value"}, {"column": "sym", "type": "Hash", "buckets": 3}]
SCATTERED = [{"column": "id", "type": "Hash", "buckets": 4}]


@pytest.fixture(
    scope="module",
    params=[(BY_SYMBOL, []), (SCATTERED, []), (SCATTERED, ["--exchange-rows=1"])],
    ids=["by_symbol", "scattered", "with_exchanges"],
)
def dorsal(request, tmp_path_factory):
    folder, (levels, flags) = tmp_path_factory.mktemp("research"), request.param
    columns = [{"name": name, "type": of} for name, (of, _) in COLUMNS.items()]
    for name in TABLES:
        spec = {"columns": columns, "partitionBy": levels, "sortBy": ["sym", "ts"]}
        manifest = {"apiVersion": "dorsal.dev/v1alpha1", "kind": "PartitionTable", "metadata": {"name": name}}
        (folder / f"{name}.json").write_text(json.dumps(manifest | {"spec": spec}))
    with (
        serving(folder, folder, *flags) as server,
        flight.connect(server.url, server.token, {}) as connection,
        connection.cursor() as cursor,
    ):
        for name, rows in TABLES.items():
            for start in range(0, len(rows), 600):
                cursor.adbc_ingest(name, rows.slice(start, 600), mode="append")
        yield lambda sql: cursor.execute(sql).fetch_arrow_table()


@pytest.fixture(scope="module")
def duck():
    db = duckdb.connect(config={"threads": 1})
    db.execute("SET TimeZone = 'UTC'")
    for name, rows in TABLES.items():
        db.from_arrow(rows).create(name)
    return lambda sql: db.sql(sql).to_arrow_table()


def rounded(table):
    """The small shift keeps an exact half from rounding up in one engine and down in the other."""
    return [
        tuple(round(v + 1.2345e-9, 7) + 0.0 if isinstance(v, float) and v == v else v for v in row)
        for row in rows_of(table)
    ]


def assert_same(ours, theirs):
    surplus, missing = differences(rounded(ours), rounded(theirs), is_ordered=False)
    assert (surplus[:3], missing[:3]) == ([], [])


BANDS = [
    "t.sym = q.sym AND q.ts BETWEEN t.ts - INTERVAL '5 seconds' AND t.ts",
    "t.sym = q.sym AND q.ts > t.ts - INTERVAL '100 seconds' AND q.ts < t.ts + INTERVAL '1 second'",
    "t.sym = q.sym AND t.ts BETWEEN q.ts AND q.ts + INTERVAL '3 seconds'",
    "t.sym = q.sym AND q.ts < t.ts",
    "t.sym = q.sym AND t.ts <= q.until AND q.ts <= t.until",
    "t.n IS NOT DISTINCT FROM q.n AND q.ts BETWEEN t.ts AND t.until",
    "t.sym = q.sym AND q.ts BETWEEN t.ts AND t.until AND q.n <> t.n",
    "t.sym = q.sym AND q.px > t.px AND q.px <= t.px + 1 AND q.x < t.x",
    "q.x BETWEEN t.x - 0.5 AND t.x",
    "q.id BETWEEN t.id AND t.id - 1",
    "t.sym = q.sym AND t.ts - q.ts BETWEEN INTERVAL '-1 second' AND INTERVAL '3 seconds'",
    "abs(t.id - q.id) < 4 AND 0 <= q.day - t.day",
    "t.sym = q.sym AND abs(q.x / 10 - t.x / 10) <= 0.3",
    "t.n = q.n AND abs(q.px - t.px * 1.5) < 0.105",
]
TOTALS = (
    "count(*), count(q.x), avg(q.x), sum(q.n) FILTER (WHERE q.x > 0), max(q.ts),"
    " sum(coalesce(q.px, 1)), var_pop(q.x)"
)
ON_BANDS = [
    *(f"SELECT t.id, q.id FROM t {kind} JOIN q ON {{}}" for kind in ["", "LEFT", "RIGHT", "FULL"]),
    *(f"SELECT t.id, {TOTALS} FROM t {kind} JOIN q ON {{}} GROUP BY t.id" for kind in ["", "LEFT", "FULL"]),
    f"SELECT t.sym, t.n % 2, {TOTALS} FROM q RIGHT JOIN t ON {{}} GROUP BY 1, 2",
    f"SELECT {TOTALS} FROM t JOIN q ON {{}}",
    "SELECT q.id, sum(t.x) FROM t JOIN q ON {} GROUP BY q.id",
    "SELECT t.id, median(q.x), avg(q.x - t.x) FROM t JOIN q ON {} GROUP BY t.id",
    "SELECT t.id, count(*), avg(q.x) FROM t LEFT JOIN e q ON {} GROUP BY t.id",
    "SELECT id FROM t WHERE EXISTS (SELECT 1 FROM q WHERE {})",
    "SELECT id FROM q WHERE NOT EXISTS (SELECT 1 FROM t WHERE {})",
    "SELECT id, (SELECT count(*) FROM q WHERE {0}), (SELECT max(q.x) + min(q.n) FROM q WHERE {0}) FROM t",
]


@pytest.mark.parametrize("band", BANDS)
def test_band_joins(dorsal, duck, band):
    for query in ON_BANDS:
        print(sql := query.format(band))
        assert_same(dorsal(sql), duck(sql))


NEAREST = "FROM u WHERE u.sym = t.sym AND u.ts <= t.ts"
AS_IN_DUCKDB = [
    *(
        f"SELECT t.id, u.id, u.x FROM t ASOF {kind} JOIN u ON {on}"
        for kind in ["", "LEFT"]
        for on in [
            "t.sym = u.sym AND t.ts >= u.ts",
            "u.ts > t.ts AND (u.sym = t.sym AND u.day = t.day)",
            "t.ts > u.ts",
            "t.sym = u.sym AND t.ts >= u.ts AND t.ts - u.ts <= INTERVAL '2 seconds'",
            "t.sym = u.sym AND u.ts - t.ts < INTERVAL '2 seconds' AND t.ts <= u.ts",
        ]
    ),
    "SELECT * FROM t ASOF JOIN u USING (sym, ts)",
    "SELECT * FROM t ASOF LEFT OUTER JOIN"
    " (SELECT sym, ts, id AS own FROM u JOIN (SELECT 1) ON true) v USING (sym, ts)",
    "SELECT t.id, e.id FROM t ASOF LEFT JOIN e USING (sym, ts)",
    "SELECT t.id, u.id, v.id"
    " FROM t ASOF JOIN u ON t.sym = u.sym AND t.ts >= u.ts RIGHT JOIN t v ON v.id = t.id",
    f"SELECT id, (SELECT x {NEAREST} ORDER BY ts DESC LIMIT 1) FROM t",
    f"SELECT id, (SELECT u.x - t.x {NEAREST} AND n > 2 ORDER BY u.ts DESC LIMIT 1) FROM t",
    f"SELECT id, (SELECT id {NEAREST} ORDER BY ts LIMIT 1),"
    f" (SELECT id {NEAREST} ORDER BY ts DESC LIMIT 1 OFFSET 1) FROM t",
    "SELECT id, (SELECT id FROM u WHERE t.ts < ts ORDER BY ts LIMIT 1) FROM t",
    f"SELECT t.id, l.* FROM t, LATERAL (SELECT ts, x {NEAREST} ORDER BY ts DESC LIMIT 1) l",
    f"SELECT t.id, l.* FROM t LEFT JOIN LATERAL (SELECT id {NEAREST} ORDER BY ts DESC LIMIT 3) l ON true",
    *(
        f"SELECT t.id, l.* FROM t {join} LATERAL"
        f" (SELECT 1 AS one, x {NEAREST} ORDER BY ts DESC LIMIT 1) l ON {on}"
        for join, on in [("LEFT JOIN", "true"), ("JOIN", "l.x > t.x")]
    ),
    f"SELECT id FROM t WHERE x > (SELECT x {NEAREST} ORDER BY ts DESC LIMIT 1)",
    "SELECT id FROM t WHERE EXISTS"
    " (SELECT 1 FROM u WHERE u.n = t.n AND u.x > (SELECT avg(x) + 10 FROM q WHERE q.sym = t.sym))",
    *(
        f"SELECT {key} {call}(x) FROM {table} {grouping}"
        for call in ["product", "skewness", "kurtosis", "kurtosis_pop", "mad", "sem", "entropy"]
        for key, table, grouping in [
            ("sym, n,", "(SELECT sym, n, x / 8 AS x FROM t)", "GROUP BY 1, 2"),
            ("", "(SELECT x / 8 AS x FROM t WHERE id < 30)", ""),
            ("", "e", ""),
        ]
    ),
    "SELECT sym, count_if(x > 3), geomean(n + 1), skewness(DISTINCT n * n), mode(n = 6),"
    " mode(sym) FROM q GROUP BY sym",
    "SELECT mode(sym), entropy(sym), count_if(n > 9), max_by(id, ts), min_by(id, ts), countif(NULL) FROM u",
    "SELECT n, quantile_disc(x, 0.3), quantile(ts, 0.5), quantile_disc(id, 0),"
    " quantile_disc(id, 1) FROM q GROUP BY n",
    *(
        "SELECT id, median(x) OVER w, quantile_cont(n, 0.9) FILTER (WHERE x > 0) OVER w,"
        " mad(x) OVER w, skewness(x) OVER w,"
        " count_if(n = 1) OVER w, quantile_disc(n, 0.25) OVER w, entropy(n) OVER w"
        f" FROM q WINDOW w AS (PARTITION BY sym {frame})"
        for frame in [
            "ORDER BY id ROWS 4 PRECEDING",
            "ORDER BY id ROWS BETWEEN 200 PRECEDING AND 3 FOLLOWING",
            "ORDER BY id ROWS BETWEEN 2 FOLLOWING AND UNBOUNDED FOLLOWING",
            "ORDER BY ts RANGE INTERVAL '9 seconds' PRECEDING",
            "ORDER BY id",
        ]
    ),
    "SELECT sign(x), sign(n - 3), sign(px - 2), isfinite(x / 0.0), isinf(x / 0.0),"
    " if(x > 0, sym, 'no'), xor(n, 5) FROM t",
    "SELECT year(ts), quarter(ts), month(day), week(ts), day(ts), hour(ts), minute(ts),"
    " second(ts), epoch(ts) FROM u",
    "SELECT dayofweek(d), isodow(d), dayofyear(d), dayname(d), monthname(d), last_day(d)"
    " FROM (SELECT day + id::INT AS d FROM u)",
    "SELECT epoch_ms(ts), epoch_us(day), epoch_ns(ts), epoch_ms(id), date_add(ts, INTERVAL '1 hour') FROM u",
    "SELECT strftime(ts, '%d.%m.%Y %H'), strptime(strftime(ts, '%Y %j %H:%M'), '%Y %j %H:%M') FROM u",
    "SELECT regexp_extract(sym || id, '[0-9]+'), regexp_extract(sym || id, '(.)([0-9])', 2),"
    " len(sym), split(sym || ',b', ',') FROM t",
    *(
        f"SELECT date_diff('{unit}', ts, until + id * INTERVAL '31 hours'),"
        f" datediff('{unit}', day + id::INT, ts) FROM u"
        for unit in ["year", "quarter", "month", "week", "day", "hours", "minute", "second", "millisecond"]
    ),
    *(
        f"SELECT time_bucket(INTERVAL '{width}', ts + (id - 150) * INTERVAL '4001 hours'{more}) FROM u"
        for width in ["7 minutes", "1 week", "5 months"]
        for more in ["", ", TIMESTAMP '2020-02-01'"]
    ),
    "SELECT time_bucket(INTERVAL '1 day',"
    " ts::TIMESTAMPTZ + id * INTERVAL '25 hours', 'America/New_York') FROM u",
]


@pytest.mark.parametrize("sql", AS_IN_DUCKDB)
def test_agrees_with_duckdb(dorsal, duck, sql):
    assert_same(dorsal(sql), duck(sql))


def test_ties_fall_the_same_way_every_time(dorsal, duck, request):
    join = "SELECT t.id, {} FROM t {} JOIN q ON t.sym = q.sym AND t.ts >= q.ts AND t.day = q.day"
    first, *others = (dorsal(join.format("q.id", "ASOF")) for _ in range(4))
    for other in others:
        assert_same(other, first)
    if request.node.callspec.id == "by_symbol":
        assert_same(first, duck(join.format("arg_max(q.id, (q.ts, q.id))", "") + " GROUP BY t.id"))


SOURCE = "(SELECT sym, day, n, x FROM q)"


@pytest.mark.parametrize(
    "sql",
    [
        f"SELECT * FROM {SOURCE} PIVOT (sum(x) FOR n IN (1 AS one, 2 AS two, 9))",
        f"SELECT * FROM {SOURCE} PIVOT (count(x), max(x) AS top FOR n IN (3, NULL))",
        f"SELECT * FROM {SOURCE} PIVOT (median(x) AS mid FOR (sym, n) IN (('A', 1), ('E', 2), ('Z', 2)))",
        "SELECT p.* FROM (SELECT sym, x FROM t) PIVOT (avg(x) FOR sym IN ('A', 'D', 'it''s')) p",
        "SELECT * FROM (SELECT sym, x FROM e) PIVOT (count(x) FOR sym IN ('A'))",
        "SELECT * FROM (SELECT id, x, n::DOUBLE AS n FROM t) UNPIVOT (v FOR name IN (x, n AS lots))",
        "SELECT * FROM (SELECT id, ts, until FROM t) UNPIVOT INCLUDE NULLS (moment FOR edge IN (ts, until))",
        f"SELECT * FROM {SOURCE} PIVOT (sum(x) FOR n IN (1 AS a, 2 AS b)) UNPIVOT (total FOR n IN (a, b))",
    ],
)
def test_pivots(dorsal, duck, sql):
    ours, theirs = dorsal(sql), duck(sql)
    assert ours.column_names == theirs.column_names
    assert_same(ours, theirs)


@pytest.mark.parametrize("column", ["sym", "n", "day"])
def test_a_pivot_takes_its_columns_from_the_data(dorsal, duck, column):
    ours = dorsal(f"WITH s AS {SOURCE} SELECT * FROM s PIVOT (sum(x) FOR {column} IN (ANY))")
    theirs = duck(f"PIVOT {SOURCE} ON {column} USING sum(x)")
    assert ours.column_names == theirs.column_names
    assert_same(ours, theirs)


@pytest.mark.parametrize("keys", [["sym"], []])
def test_gap_filling_agrees_with_pandas(dorsal, keys):
    first, end, by = (
        START - timedelta(seconds=7),
        START + timedelta(seconds=200),
        "".join(f"{k}, " for k in keys),
    )
    ours = dorsal(
        f"SELECT {by}date_bin_gapfill('4 seconds', ts) AS bin, avg(x), locf(avg(x)),"
        " interpolate(avg(x)) FROM t"
        f" WHERE ts >= '{first}' AND ts < '{end}' AND n < 3 GROUP BY {by}bin"
    )
    rows, parts = TABLES["t"].to_pandas().query("ts >= @first and ts < @end and n < 3"), []
    bins = pd.date_range(pd.Timestamp(first).floor("4s"), end, freq="4s", inclusive="left")
    for key, own in rows.groupby(keys) if keys else [((), rows)]:
        means = own.groupby(own.ts.dt.floor("4s")).x.mean().reindex(bins)
        filled = {
            "bin": bins,
            "x": means,
            "last": means.ffill(),
            "line": means.interpolate(limit_area="inside"),
        }
        parts.append(pd.DataFrame(dict(zip(keys, key, strict=True)) | filled))
    assert_same(ours, pa.Table.from_pandas(pd.concat(parts), preserve_index=False))


@pytest.mark.parametrize(
    ("zone", "day"),
    [
        ("America/New_York", "2024-03-09"),
        ("America/New_York", "2024-11-02"),
        ("America/Havana", "2024-03-09"),
        ("America/Havana", "2024-11-02"),
        ("Australia/Lord_Howe", "2024-04-05"),
        ("Asia/Kathmandu", "2024-01-01"),
    ],
)
@pytest.mark.parametrize("minutes", [30, 90, 1440])
def test_buckets_follow_a_zones_clocks(dorsal, zone, day, minutes):
    """A bucket starts when the clocks show a time on the grid, or jump over one. A day starts only once."""
    first = datetime.fromisoformat(day).replace(tzinfo=UTC)
    times = [first + timedelta(minutes=5 * step) for step in range(-300, 3 * 288)]
    local = [time.astimezone(ZoneInfo(zone)).replace(tzinfo=UTC).timestamp() // 60 for time in times]
    starts = [
        time
        for time, before, now in zip(times[1:], local, local[1:], strict=False)
        if now // minutes > before // minutes or (now % minutes == 0 and minutes < 1440)
    ]
    bins = dorsal(
        f"SELECT date_bin_gapfill('{minutes} minutes', ts::TIMESTAMPTZ, '{zone}') AS bin FROM e"
        f" WHERE ts >= '{first}' AND ts <= '{times[-1]}' GROUP BY bin ORDER BY bin"
    )
    assert bins["bin"].to_pylist() == starts[sum(start <= first for start in starts) - 1 :]


@pytest.mark.parametrize("skips_nulls", [False, True])
def test_exponential_statistics_agree_with_pandas(dorsal, skips_nulls):
    over = f"{'IGNORE NULLS' if skips_nulls else ''} OVER (ORDER BY id)"
    calls = ["ema(x, 9)", "ewm_var(x, 9)", "ewm_std(x, 9)", "ewm_cov(x, n, 9)", "ewm_corr(x, n, 9)"]
    ours = dorsal(f"SELECT id, {', '.join(f'{call} {over}' for call in calls)} FROM u")
    rows = TABLES["u"].to_pandas()
    fading = rows.x.ewm(span=9, adjust=False, ignore_na=skips_nulls)
    columns = [rows.id, fading.mean(), fading.var(), fading.std(), fading.cov(rows.n), fading.corr(rows.n)]
    assert_same(ours, pa.table([pa.array(column) for column in columns], names=ours.column_names))


def test_a_time_weighted_mean_holds_each_value_until_the_next(dorsal, duck):
    levels = "SELECT sym, ts, avg(x) AS x FROM q WHERE x IS NOT NULL AND ts IS NOT NULL GROUP BY ALL"
    held = f"SELECT *, epoch(lead(ts) OVER (PARTITION BY sym ORDER BY ts) - ts) AS seconds FROM ({levels})"
    right = duck(f"SELECT sym, sum(x * seconds) / sum(seconds) FROM ({held}) GROUP BY sym")
    assert_same(dorsal("SELECT sym, twavg(x, ts) FROM q GROUP BY sym"), right)


def test_every_aggregate_works_over_a_frame(dorsal):
    listed = (ROOT / "docs/functions.md").read_text().split("## Aggregates")[1].split("##")[0]
    names = set(re.findall(r"`(\w+)`", re.sub(r"\(.*?\)", "", listed))) - {"grouping"}
    arguments = {
        "x, n": r"corr|covar_.*|regr_.*|wavg",
        "x, id": r"arg_m..",
        "x, 0.25": r"approx_percentile_cont|percentile_cont|quantile_disc",
        "x, 1, 0.25": r"approx_percentile_cont_with_weight",
        "x > 3": r"bool_.*|count_if",
        "x, ts": r"twavg",
        "day, 1": r"nth_value",
        "sym, ','": r"string_agg",
        "day": r"any_value|first_value|last_value|array_agg",
        "n": r".*",
    }
    rows = "(SELECT * FROM u WHERE id < 40 AND sym = 'A' AND day = '2024-03-02')"
    assert len(names) > 40
    for name in sorted(names):
        call = f"{name}({next(given for given, pattern in arguments.items() if re.fullmatch(pattern, name))})"
        framed = dorsal(f"SELECT id, {call} OVER (ORDER BY id ROWS UNBOUNDED PRECEDING) FROM {rows}")
        joined = f"(SELECT id AS last FROM {rows}) JOIN {rows} ON id <= last"
        print(call)
        assert_same(framed, dorsal(f"SELECT last, {call} FROM {joined} GROUP BY last"))
