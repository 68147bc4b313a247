"""Running and cancelling cells. One gesture writes once, and the cell says what became of the write."""

import json
import re

import pytest
from playwright.sync_api import expect

from support.browser import add_cell, button, run_cell, second_tab
from support.manifests import ENDLESS, SLOW
from support.waiting import until, until_equal

WRITE = "INSERT INTO written VALUES (1)"
ENDLESS_WRITE = f"INSERT INTO written {ENDLESS}"
STARTS = re.compile(r"/runs/[^/]+$")


@pytest.fixture
def written(server):
    """Give a function that lists the table's numbers. The table starts empty."""
    server.dorsal.sql("DELETE FROM written")
    return lambda: [n for (n,) in server.dorsal.sql("SELECT n FROM written ORDER BY n")]


def until_idle(page):
    expect(page.locator("[aria-disabled=true]")).to_have_count(0)


def hold_next_run(page):
    """Keep the next run from the server until the returned function is called, as if it took that long."""
    held = []
    page.route(STARTS, lambda route: route.continue_() if held else held.append(route))
    return lambda: held[0].continue_()


def double_click(page, control, cell):
    """The write ends between the two clicks."""
    control.hover()
    for count in (1, 2):
        page.mouse.down(click_count=count)
        page.mouse.up(click_count=count)
        expect(cell.get_by_role("status")).to_contain_text("Committed.")
        until_idle(page)


def quick_double_click(page, control, cell):
    control.dblclick()


def two_clicks(page, control, cell):
    control.evaluate("control => { control.click(); control.click() }")


def hold_key(page, cell, key):
    for _ in range(3):
        page.keyboard.down(key)
        expect(cell.get_by_role("status")).to_contain_text("Committed.")
        until_idle(page)


def held_enter(page, control, cell):
    control.focus()
    hold_key(page, cell, "Enter")


@pytest.mark.parametrize("gesture", [double_click, quick_double_click, two_clicks, held_enter])
@pytest.mark.parametrize("name", ["Run", "Run all"])
def test_one_gesture_writes_once(page, written, name, gesture):
    cell = add_cell(page, WRITE)
    gesture(page, button(page, name).last, cell)
    expect(cell.get_by_role("status")).to_contain_text("Committed.")
    until_idle(page)
    assert written() == [1]


@pytest.mark.parametrize("modifier", ["Control", "Shift"])
def test_a_held_shortcut_writes_once_and_a_new_press_again(page, written, modifier):
    cell = add_cell(page, WRITE)
    page.keyboard.down(modifier)
    hold_key(page, cell, "Enter")
    page.keyboard.up("Enter")
    assert written() == [1]
    page.keyboard.press("Enter")
    until_equal("the rows", written, [1, 1])


def test_a_request_that_is_sent_twice_writes_once(page, written):
    def send_twice(route):
        route.fetch()
        route.continue_()

    page.route(STARTS, send_twice)
    expect(run_cell(page, WRITE).get_by_role("status")).to_contain_text("Committed.")
    assert written() == [1]


@pytest.mark.parametrize(("arrives", "says", "rows"), [(True, "Committed.", [1]), (False, "nothing ran", [])])
def test_a_lost_request_or_answer_leaves_no_doubt(page, written, arrives, says, rows):
    def lose(route):
        if arrives:
            route.fetch()
        route.abort()

    page.route(STARTS, lose)
    expect(run_cell(page, WRITE)).to_contain_text(says)
    assert written() == rows


def test_a_cancel_after_the_commit_says_committed(page, written):
    held = []
    page.route(STARTS, lambda route: held.append((route, route.fetch())))
    cell = run_cell(page, WRITE)
    until("the answer to be held", lambda: cell.is_visible() and held)
    until_equal("the rows", written, [1])
    button(cell, "Cancel").click()
    expect(cell).to_contain_text("Stopping")
    [(route, answer)] = held
    route.fulfill(response=answer)
    expect(cell.get_by_role("status")).to_contain_text("Committed before it could be stopped.")
    expect(cell).not_to_contain_text("Cancelled")


def test_a_cancel_that_overtakes_its_run_stops_it(page, written):
    release = hold_next_run(page)
    cell = run_cell(page, WRITE)
    with page.expect_response("**/runs"):
        button(cell, "Cancel").click()
    release()
    expect(cell.get_by_role("alert")).to_have_text("Cancelled. Nothing was written.")
    assert written() == []


def test_a_cell_tells_the_truth_wherever_the_cancel_lands(page, written):
    cell, committed = add_cell(page, ""), []
    press = """async (cell, delay) => {
        const keys = { key: "Enter", ctrlKey: true };
        cell.querySelector(".cm-content").dispatchEvent(new KeyboardEvent("keydown", keys));
        await new Promise((resume) => setTimeout(resume, delay));
        [...cell.querySelectorAll("button")].find((each) => each.textContent === "Cancel")?.click();
    }"""
    for delay in range(0, 80, 4):
        cell.get_by_label("SQL").fill(f"INSERT INTO written VALUES ({delay})")
        cell.evaluate(press, delay)
        expect(cell).to_contain_text(re.compile("Committed|Cancelled"))
        if "Committed" in cell.inner_text():
            committed.append(delay)
    assert written() == committed


def test_cancel_stops_a_write_under_way(server, page, written):
    cell = run_cell(page, f"{WRITE}; {ENDLESS_WRITE}")
    server.dorsal.until_running(1)
    button(cell, "Cancel").click()
    expect(cell.get_by_role("alert")).to_have_text("Cancelled. Nothing was written.")
    server.dorsal.until_running(0)
    assert written() == []


def test_progress_shows_and_cancel_stops_the_job(server, page):
    cell = run_cell(page, SLOW)
    expect(cell).to_contain_text(re.compile(r"\d+ of \d+ subtasks"))
    page.get_by_role("link", name="Live").click()
    expect(page.locator(".queue")).to_have_count(10)
    expect(page.locator(".queue[data-priority='4'] li")).to_have_text(re.compile(r"Query \w+ 100%"))
    page.get_by_role("link", name="Notebook").click()
    cell.get_by_role("button", name="Cancel").click()
    expect(cell.get_by_role("alert")).to_contain_text("Cancelled")
    server.dorsal.until_running(0)


@pytest.fixture
def queued(page):
    """Start Run all on a first cell that waits, and two that write. Give a function that lets it end."""
    for n in (1, 2):
        add_cell(page, f"INSERT INTO written VALUES ({n})")
    release = hold_next_run(page)
    button(page, "Run all").click()
    expect(page.get_by_text("Queued", exact=True)).to_have_count(2)

    def finish():
        release()
        until_idle(page)

    return finish


@pytest.mark.parametrize("tab", [lambda page: page, second_tab], ids=["here", "in another tab"])
def test_a_deleted_cell_never_runs(page, written, queued, tab):
    button(tab(page), "Delete cell").nth(1).click()
    expect(page.locator(".cell")).to_have_count(2)
    queued()
    assert written() == [2]


def test_the_cells_of_a_replaced_notebook_never_run(page, written, queued, tmp_path):
    (tmp_path / "empty.json").write_text(json.dumps({"format": "dorsal-notebook", "version": 1, "cells": []}))
    page.get_by_label("Open").set_input_files(tmp_path / "empty.json")
    expect(page.locator(".cell")).to_have_count(0)
    queued()
    assert written() == []


def test_run_all_stops_before_a_cell_that_was_edited(page, written, queued):
    page.get_by_label("SQL").last.fill("DELETE FROM written")
    expect(page.get_by_role("alert")).to_contain_text("stops before cell 3, which was edited")
    queued()
    assert written() == [1]


def test_run_all_stops_before_a_running_cell_that_was_edited(page, written):
    release = hold_next_run(page)
    cell = run_cell(page, WRITE)
    cell.get_by_label("SQL").fill("INSERT INTO written VALUES (2)")
    add_cell(page, "INSERT INTO written VALUES (3)")
    button(page, "Run all").click()
    expect(page.get_by_role("alert")).to_contain_text("stops before cell 2, which was edited")
    release()
    until_idle(page)
    assert written() == [1]


def test_a_queued_cell_runs_once_and_can_be_cancelled(page, written, queued):
    page.get_by_label("SQL").nth(1).press("Control+Enter")
    button(page, "Cancel").last.click()
    queued()
    assert written() == [1]


def test_stop_all_empties_the_queue(page, written, queued):
    button(page, "Stop all").click()
    queued()
    assert written() == []


def test_run_all_does_not_repeat_a_write_that_was_under_way(page, written):
    release = hold_next_run(page)
    cell = run_cell(page, WRITE)
    button(page, "Run all").click()
    release()
    expect(cell.get_by_role("status")).to_contain_text("Committed.")
    until_idle(page)
    assert written() == [1]


@pytest.mark.parametrize("where", [0, 1], ids=["the first", "the second"])
def test_a_cell_that_another_tab_edits_can_be_cancelled_in_either(server, page, where):
    run_cell(page, ENDLESS)
    server.dorsal.until_running(1)
    tabs = [page, second_tab(page)]
    tabs[1].get_by_label("SQL").last.fill("SELECT 2")
    expect(page.get_by_label("SQL").last).to_have_text("SELECT 2")
    expect(button(tabs[1], "Cancel")).to_be_visible()
    button(tabs[where], "Cancel").click()
    for tab in tabs:
        expect(tab.get_by_role("alert")).to_contain_text("Cancelled")
    server.dorsal.until_running(0)


def test_deleting_a_cell_or_leaving_stops_its_job(server, page):
    first, second = run_cell(page, ENDLESS_WRITE), run_cell(page, ENDLESS_WRITE)
    server.dorsal.until_running(2)
    button(second, "Delete cell").click()
    server.dorsal.until_running(1)
    page.reload()
    expect(first.get_by_role("alert")).to_have_text("Cancelled. Nothing was written.")
    server.dorsal.until_running(0)


def test_many_long_cells_stall_nothing(server, page):
    for _ in range(7):
        run_cell(page, ENDLESS)
    expect(run_cell(page, "SELECT 8").locator("tbody td")).to_have_text("8")
    page.get_by_role("link", name="Live").click()
    expect(page.locator(".queue li")).to_have_count(7)
    page.close()
    server.dorsal.until_running(0)


def test_a_cell_that_follows_its_tables_runs_the_text_that_gave_its_result(server, page):
    cell = run_cell(page, "SELECT count(*) FROM written WHERE n = -77")
    expect(cell.locator("tbody td")).to_have_text("0")
    cell.get_by_label("SQL").fill("DELETE FROM written")
    button(cell, "Follow").click()
    for count in ["1", "2"]:
        server.dorsal.sql("INSERT INTO written VALUES (-77)")
        expect(cell.locator("tbody td")).to_have_text(count)
    button(cell, "Stop following").click()
    server.dorsal.until_running(0)
    assert server.dorsal.sql("DELETE FROM written WHERE n = -77") == [(2,)]
