"""Research queries on the ticks, beside DuckDB. Most end in a summary, so that few rows are sent."""

from collections.abc import Iterator

from ..queries import duck
from ..queries.setting import Setting, check, time_dorsal
from ..queries.timing import quickest
from ..report import Figure

MEAN_QUOTE = """
    SELECT count(*) AS trades, count(mid) AS quoted, avg(mid) AS mid FROM (
      SELECT t.symbol, t.trade_id, avg((q.bid + q.ask) / 2) AS mid
      FROM (SELECT * FROM trades {where}) t LEFT JOIN (SELECT * FROM quotes {where}) q
        ON t.symbol = q.symbol AND q.ts BETWEEN t.ts - INTERVAL '{seconds} seconds' AND t.ts
      GROUP BY t.symbol, t.trade_id)"""
# DuckDB compares all pairs of one symbol, so a whole day would take it most of an hour.
HALF_HOUR = "WHERE trade_date = '2024-03-04' AND ts < TIMESTAMP '2024-03-04 10:00'"

HORIZONS = [1, 5, 30, 60, 300]
MARKOUTS = "SELECT t.symbol, {} FROM trades t {} GROUP BY t.symbol".format(
    ", ".join(f"avg((q{s}.bid + q{s}.ask) / 2 - t.price) AS after_{s}" for s in HORIZONS),
    " ".join(
        f"ASOF LEFT JOIN quotes q{s} ON t.symbol = q{s}.symbol AND t.ts + INTERVAL '{s} seconds' >= q{s}.ts"
        for s in HORIZONS
    ),
)

FIRST, END = "TIMESTAMP '2024-02-29 00:00'", "TIMESTAMP '2024-03-07 00:00'"
OUR_CLOSES = f"""
    WITH closes AS (
      SELECT date_bin_gapfill('1 minute', ts) AS minute, symbol, locf(last(price ORDER BY ts)) AS close
      FROM trades WHERE ts >= {FIRST} AND ts < {END} GROUP BY 1, 2)
    SELECT * FROM closes PIVOT (max(close) FOR symbol IN (ANY)) ORDER BY minute"""
THEIR_CLOSES = f"""
    WITH closes AS (
      SELECT time_bucket(INTERVAL '1 minute', ts) AS minute, symbol, arg_max(price, ts) AS close
      FROM trades WHERE ts >= {FIRST} AND ts < {END} GROUP BY 1, 2),
    grid AS (FROM range({FIRST}, {END}, INTERVAL '1 minute') g(minute), (SELECT DISTINCT symbol FROM closes)),
    filled AS (
      SELECT minute, symbol,
        last_value(close IGNORE NULLS) OVER (PARTITION BY symbol ORDER BY minute) AS close
      FROM grid LEFT JOIN closes USING (minute, symbol))
    PIVOT filled ON symbol USING max(close) ORDER BY minute"""

MOVING_MEDIAN = """
    SELECT symbol, avg(middle) AS middle FROM (
      SELECT symbol,
        median(price) OVER (PARTITION BY symbol ORDER BY ts, trade_id ROWS {} PRECEDING) AS middle
      FROM trades)
    GROUP BY symbol"""


def _seconds(setting: Setting, sql: str, share: int = 1) -> float:
    with setting.serve(setting.ticks(share)) as server:
        return time_dorsal(server, {"query": sql})["query"].seconds


def _beside_duckdb(setting: Setting, case: str, most: float, sql: str, theirs: str | None = None) -> Figure:
    with setting.serve(setting.ticks()) as server:
        ours = time_dorsal(server, {"query": sql})
    right = quickest(duck.time_both_ways(duck.ticks(setting.ticks()), {"query": theirs or sql}))
    check(ours, right)
    ours_seconds, their_seconds = ours["query"].seconds, right["query"].seconds
    measured = f"{ours_seconds / their_seconds:.3f}: {ours_seconds:.2f} s against {their_seconds:.2f} s"
    return Figure(f"{case}, of DuckDB's time", measured, str(most), ours_seconds <= most * their_seconds)


def window_join(setting: Setting) -> Iterator[Figure]:
    yield _beside_duckdb(
        setting,
        "The mean quote within 5 s of each trade of half an hour",
        0.1,
        MEAN_QUOTE.format(where=HALF_HOUR, seconds=5),
    )
    whole = MEAN_QUOTE.format(where="", seconds=5)
    small, large = _seconds(setting, whole, 10), _seconds(setting, whole)
    measured = f"{large / small:.1f}: {large:.2f} s against {small:.2f} s"
    yield Figure(
        "The same for all trades, of the time for a tenth as many", measured, "12", large <= 12 * small
    )
    yield Figure(
        "The same within an hour", f"{_seconds(setting, MEAN_QUOTE.format(where='', seconds=3600)):.2f} s"
    )


def markouts(setting: Setting) -> Iterator[Figure]:
    yield _beside_duckdb(setting, "The quote at five horizons after each trade", 0.2, MARKOUTS)


def pivot(setting: Setting) -> Iterator[Figure]:
    yield _beside_duckdb(
        setting, "Minute closes, gap-filled and pivoted to 500 columns", 0.5, OUR_CLOSES, THEIR_CLOSES
    )


def moving_median(setting: Setting) -> Iterator[Figure]:
    yield _beside_duckdb(setting, "A moving median of 1,000 rows", 1, MOVING_MEDIAN.format(999))
    yield Figure("The same of 100,000 rows", f"{_seconds(setting, MOVING_MEDIAN.format(99_999)):.2f} s")
