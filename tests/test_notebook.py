"""The notebook, in headless Chromium."""

import json
import re
from http.client import HTTPConnection
from pathlib import Path
from urllib.parse import urlsplit

import pytest
from playwright.sync_api import expect

from support import WORKERS, lab
from support.browser import browsing, chromium, notebook, run_cell
from support.client import serving
from support.commands import CommandFailed
from support.manifests import ENDLESS, NUMBERS, PARTITIONS, SLOW, insert, job, numbers
from support.waiting import until, until_equal

MARKUP = "<img src=x onerror=alert(1)>"
BARS = f"""
    SELECT to_timestamp_seconds(1709251200 + value * 60) AS ts, 1 AS open, 9007199254740993 AS high,
        0 AS low, 2 AS close, '{MARKUP}' AS note
    FROM range(3)"""


@pytest.fixture(scope="module")
def server(tmp_path_factory):
    folder = tmp_path_factory.mktemp("notebook")
    (folder / "numbers.json").write_text(json.dumps(numbers()))
    with serving(folder, folder / "numbers.json") as server:
        server.dorsal.sql(insert("numbers", NUMBERS))
        yield server


@pytest.fixture(scope="module")
def address(server):
    with notebook(server.dorsal) as address:
        yield address


@pytest.fixture(scope="module")
def browser():
    with chromium() as browser:
        yield browser


@pytest.fixture
def page(browser, address):
    with browsing(browser, address) as page:
        yield page


def download(page, control) -> Path:
    with page.expect_download() as started:
        control.click()
    return started.value.path()


def test_values_are_exact_and_stay_text(page):
    time = "2024-03-01T09:30:00.000000001"
    cell = run_cell(
        page, f"""SELECT {2**63 - 1} a, TIMESTAMP '{time}' b, '{MARKUP}' "{MARKUP}", '=1+1' d, NULL e"""
    )
    expect(cell.locator("tbody td")).to_have_text([str(2**63 - 1), time, MARKUP, "=1+1", "NULL"])
    expect(cell.locator("img")).to_have_count(0)
    [_, row] = download(page, cell.get_by_text("CSV")).read_text("utf-8-sig").splitlines()
    assert row == f"{2**63 - 1},{time},'{MARKUP},'=1+1,"

    expect(run_cell(page, "SELECT prise FROM numbers").get_by_role("alert")).to_contain_text(
        "1 | SELECT prise"
    )
    page.locator("summary", has_text="numbers").click()
    page.get_by_role("button", name="Show rows").click()
    expect(page.locator(".cell").last.get_by_role("status")).to_contain_text("100 rows")


def test_a_large_result_is_drawn_in_part_and_downloaded_whole(page):
    cell = run_cell(page, "SELECT value * 2 FROM generate_series(1, 600000)")
    expect(cell.get_by_role("status")).to_contain_text("Only the first 500,000 rows")
    cell.locator(".grid").evaluate("grid => grid.scrollTo(0, grid.scrollHeight)")
    expect(cell.locator("tbody td").last).to_have_text("1000000")
    assert cell.locator("tr").count() < 30
    lines = download(page, cell.get_by_role("link", name="CSV")).read_text().splitlines()
    assert (len(lines), lines[-1]) == (600_001, "1200000")


def test_charts_show_exact_text(page):
    cell = run_cell(page, BARS)
    for kind, column in [("candlestick", None), ("line", "high"), ("bar", "high")]:
        cell.get_by_role("button", name=kind).click()
        if column:
            cell.locator("select[name=y]").select_option(column)
            cell.locator("select[name=by]").select_option("note")

        def tooltip():
            cell.locator("canvas").hover()
            return "".join(cell.locator(".tooltip").all_inner_texts())

        shown = until("the tooltip", tooltip)
        assert "ts: 2024-03-01T00:01:00" in shown
        assert "high: 9007199254740993" in shown
    assert f"note: {MARKUP}" in shown
    cell.locator("select[name=x]").select_option("note")
    expect(cell.locator(".chart p")).to_contain_text("would hide each other")


def test_progress_shows_and_cancel_stops_the_job(server, page):
    cell = run_cell(page, SLOW)
    expect(cell).to_contain_text(re.compile(r"\d+ of \d+ subtasks"))
    page.get_by_role("link", name="Live").click()
    expect(page.locator(".queue")).to_have_count(10)
    expect(page.locator(".queue[data-priority='4'] li")).to_have_text(re.compile(r"Query \w+ 100%"))
    page.get_by_role("link", name="Notebook").click()
    cell.get_by_role("button", name="Cancel").click()
    expect(cell.get_by_role("alert")).to_contain_text("Cancelled")
    running = "SELECT count(*) FROM system.jobs WHERE state = 'Running' AND kind = 'Query' AND NOT is_self"
    until_equal("the running queries", lambda: server.dorsal.sql(running), [(0,)])


def test_a_notebook_survives_a_reload_and_a_file(page, tmp_path):
    editors, both = page.get_by_label("SQL"), ["SHOW TABLES", "SELECT '東京' AS a, 1 AS b"]
    run_cell(page, both[1]).get_by_role("button", name="bar").click()
    page.reload()
    expect(editors).to_have_text(both)
    saved = download(page, page.get_by_role("button", name="Save")).read_text()
    page.get_by_label("Delete cell").last.click()

    (tmp_path / "wrong.json").write_text(saved.replace('"version": 1', '"version": 2'))
    page.get_by_label("Open").set_input_files(tmp_path / "wrong.json")
    expect(page.get_by_role("alert")).to_contain_text("another version")
    expect(editors).to_have_text(both[:1])

    (tmp_path / "resaved.json").write_text(saved, "utf-8-sig", newline="\r\n")
    page.get_by_label("Open").set_input_files(tmp_path / "resaved.json")
    expect(editors).to_have_text(both)
    page.get_by_role("button", name="Run all").click()
    expect(page.locator(".cell").last.locator("canvas")).to_be_visible()


@pytest.mark.parametrize(
    ("path", "headers", "status"),
    [
        ("{token}peek", {"Origin": "http://{host}"}, 200),
        ("/peek", {}, 403),
        ("/0123/peek", {}, 403),
        ("{token}peek", {"Host": "localhost.example.org"}, 403),
        ("{token}peek", {"Origin": "http://example.org"}, 403),
        ("{token}peek", {"Origin": "http://127.0.0.1:1"}, 403),
        ("{token}peek", {"Origin": "null"}, 403),
    ],
)
def test_only_its_own_page_gets_in(address, path, headers, status):
    own = urlsplit(address)
    headers = {name: value.format(host=own.netloc) for name, value in headers.items()}
    connection = HTTPConnection(own.netloc)
    connection.request(
        "POST",
        path.format(token=own.path),
        '{"sql": "SELECT 1"}',
        headers | {"Content-Type": "application/json"},
    )
    assert connection.getresponse().status == status
    connection.close()


def test_it_listens_only_on_loopback(server):
    with pytest.raises(CommandFailed, match="not a loopback address"):
        server.dorsal("notebook", "--listen", "0.0.0.0:0")


def test_on_a_cluster(browser, shared_pool):
    with notebook(shared_pool.dorsal) as address, browsing(browser, address) as page:
        expect(run_cell(page, "SELECT count(*) FROM numbers").locator("tbody td")).to_have_text("1000")
        page.get_by_role("link", name="Live").click()
        expect(page.locator(f"[data-worker={WORKERS[2]}] .Present").first).to_be_visible()


@pytest.mark.long
def test_the_live_view_shows_jobs_a_failure_and_its_repair(browser, pool):
    victim = f"[data-worker={WORKERS[1]}]"
    with notebook(pool.dorsal) as address, browsing(browser, address) as page:
        page.get_by_role("link", name="Live").click()
        pool.apply(job("busy", ENDLESS, priority=7))
        expect(page.locator(".queue[data-priority='7']")).to_contain_text("busy 100%")
        pool.dorsal("cancel", "busy")
        with lab.cordoned(lab.node_of(pool.get("pod", WORKERS[1]))):
            pool.delete_pod(WORKERS[1])
            expect(page.locator(victim)).to_contain_text("Down")
            expect(page.locator(f"{victim} .Unknown").first).to_be_visible()
            pool.edit_pool(repairAfterSeconds=1)
            expect(page.locator(".worker .Present")).to_have_count(2 * PARTITIONS)
            expect(page.locator(f"{victim} :is(.Present, .Unknown)")).to_have_count(0)
