"""Charts, read through their tooltips."""

import re

import pytest
from playwright.sync_api import expect

from support.browser import add_cell, button, run_cell
from support.waiting import until

MARKUP = "<img src=x onerror=alert(1)>"
BARS = f"""
    SELECT to_timestamp_seconds(1709251200 + value * 60) AS ts, 1 AS open, 9007199254740993 AS high,
        0 AS low, 2 AS close, '{MARKUP}' AS note
    FROM range(3)"""


def chart(page, sql, kind, **roles):
    cell = run_cell(page, sql)
    button(cell, kind).click()
    for role, column in roles.items():
        cell.locator(f"select[name={role}]").select_option(column)
    return cell


def tooltip(cell, across, down=0.5):
    """Give its text at a place on the chart, in shares of the width and the height."""
    canvas = cell.locator(".canvas")

    def look():
        box = canvas.bounding_box()
        canvas.hover(position={"x": box["width"] * across, "y": box["height"] * down})
        # The library moves a tooltip at most every 50 ms.
        cell.page.wait_for_timeout(120)
        return "".join(cell.locator(".tooltip:visible").all_inner_texts())

    return until("the tooltip", look)


def sweep(cell, column):
    """Give the column's value on the left, in the middle and on the right."""
    return [re.search(f"{column}: ([^,\n]+)", tooltip(cell, across))[1] for across in (0.1, 0.5, 0.9)]


def test_charts_show_exact_text(page):
    cell = run_cell(page, BARS)
    for kind, column in [("candlestick", None), ("line", "high"), ("bar", "high")]:
        cell.get_by_role("button", name=kind).click()
        if column:
            cell.locator("select[name=y]").select_option(column)
            cell.locator("select[name=by]").select_option("note")
        shown = tooltip(cell, 0.5)
        assert "ts: 2024-03-01T00:01:00" in shown
        assert "high: 9007199254740993" in shown
    assert f"note: {MARKUP}" in shown
    cell.locator("select[name=x]").select_option("note")
    expect(cell.locator(".chart p")).to_contain_text("would hide each other")


def test_columns_of_one_name_are_told_apart(page):
    sql = "SELECT a.ts, a.price, b.price FROM (SELECT 1 ts, 10 price) a, (SELECT 20 price) b"
    cell = chart(page, sql, "bar", y="price (2)")
    assert tooltip(cell, 0.5) == "ts: 1\nprice (2): 20"
    page.reload()
    button(cell, "Run").click()
    assert tooltip(cell, 0.5) == "ts: 1\nprice (2): 20"


@pytest.mark.parametrize(
    ("cast", "xs"),
    [
        ("DATE", ["2024-03-04", "2024-03-05", "2024-03-06"]),
        ("VARCHAR", ["2023-12", "2024-01", "2024-02"]),
        ("TIME", ["09:30:00", "09:30:00.000020", "16:00:00"]),
        ("BIGINT", ["-1", "9", "10"]),
    ],
)
def test_bars_are_in_order_though_the_first_series_has_a_gap(page, cast, xs):
    rows = [("A", xs[0]), ("A", xs[2]), *(("B", x) for x in xs)]
    sql = f"SELECT CAST(x AS {cast}) AS x, 1 AS y, s FROM (VALUES {str(rows)[1:-1]}) AS t(s, x)"
    assert sweep(chart(page, sql, "bar", by="s"), "x") == xs


@pytest.mark.parametrize(
    "x", ["CAST(y * 45 || ' minutes' AS INTERVAL)", "to_timestamp_seconds(y * 45) - to_timestamp_seconds(50)"]
)
def test_intervals_are_in_order_of_length(page, x):
    cell = chart(page, f"SELECT {x} AS x, y FROM (VALUES (3), (1), (2)) AS t(y)", "bar")
    assert sweep(cell, "y") == ["1", "2", "3"]


def test_bars_of_text_keep_the_order_of_the_rows(page):
    cell = chart(page, "SELECT * FROM (VALUES ('KO', 3), ('AAPL', 2), ('XOM', 1)) AS t(x, y)", "bar")
    assert sweep(cell, "x") == ["KO", "AAPL", "XOM"]


def test_candles_run_forward_in_time(page):
    sql = f"SELECT CAST(ts AS TIMESTAMP) ts, open, 3 high, low, close FROM ({BARS}) ORDER BY ts DESC"
    cell = chart(page, sql, "candlestick")
    assert sweep(cell, "ts") == [f"2024-03-01T00:0{minute}:00" for minute in range(3)]


def test_candles_have_a_panel_for_each_symbol(page):
    sql = f"SELECT * FROM ({BARS}), (VALUES ('AAPL'), ('KO')) AS t(symbol) ORDER BY symbol"
    cell = chart(page, sql, "candlestick")
    expect(cell.locator(".chart p")).to_contain_text("Choose a column for by")
    cell.locator("select[name=by]").select_option("symbol")
    assert [tooltip(cell, 0.5, down).splitlines()[-1] for down in (0.25, 0.75)] == [
        "symbol: AAPL",
        "symbol: KO",
    ]


@pytest.mark.parametrize(
    "x",
    [
        "to_timestamp_nanos(1709285400000000000 + value * 20000)",
        "to_timestamp_nanos(1709285400000000000 + value)",
        "1709285400000000000 + value",
    ],
)
def test_close_rows_make_a_line(page, x):
    cell = chart(page, f"SELECT {x} AS x, value AS y FROM range(40)", "line")
    ys = [int(y) for y in sweep(cell, "y")]
    assert ys == pytest.approx([2, 20, 37], abs=3)


def test_the_wheel_scrolls_the_page_and_zooms_with_shift(page):
    cell = chart(page, "SELECT to_timestamp_seconds(value) AS x, value AS y FROM range(101)", "line")
    add_cell(page, "\n" * 100)
    before = int(sweep(cell, "y")[0])
    tooltip(cell, 0.5)
    page.keyboard.down("Shift")
    page.mouse.wheel(0, -600)
    page.keyboard.up("Shift")
    until("the zoom", lambda: int(sweep(cell, "y")[0]) > before)

    def scrolls():
        # Pointing at the chart may scroll the page, so the position is read after that.
        tooltip(cell, 0.5)
        top = page.evaluate("scrollY")
        page.mouse.wheel(0, 200)
        page.wait_for_timeout(500)
        return page.evaluate("scrollY") > top

    until("the page to scroll", scrolls)
