"""In a browser: the reader's place outlasts Back, a reload and live updates."""

import re
from contextlib import closing

import pytest
from playwright.sync_api import expect

from tests.fake import Say
from tests.serve.inspector import showcase
from tests.serve.inspector.agent import Agent, new_core
from tests.wire.talk import filler

from .browser import enter, heading, start


@pytest.fixture
def core(sandbox):
    with closing(new_core(store=sandbox.work / "s.db")) as core:
        yield core


def top(element):
    return pytest.approx(element.bounding_box()["y"], abs=2)


def test_back_and_reload_find_the_same_list_and_row(page, sandbox, shown):
    page.set_viewport_size({"width": 1280, "height": 500})
    enter(page, start(sandbox, "inspect", "--store", shown))
    page.get_by_text(showcase.OPENING).click()
    rows = page.locator(".card", has=page.get_by_role("group", name="Which calls")).locator("td a")
    for button, count in [("Show earlier calls", 90), ("Folds", 3)]:
        page.get_by_role("button", name=button).click()
        expect(rows).to_have_count(count)
        rows.last.scroll_into_view_if_needed()
        before = top(rows.last)
        rows.last.click()
        heading(page).to_contain_text("Call ")
        for step in (page.go_back, page.reload):
            step()
            expect(rows).to_have_count(count)
            expect(rows.last).to_be_focused()
            assert rows.last.bounding_box()["y"] == before

    page.keyboard.type("/strict\n")
    page.get_by_text("More in this conversation").first.click()
    expect(page.get_by_text("Search everywhere")).to_be_visible()
    hit = page.locator(".hit").last
    hit.click()
    page.get_by_role("button", name="Original").click()
    page.reload()
    expect(page.locator("dialog mark").first).to_be_visible()
    page.go_back()
    expect(page.locator("dialog")).to_be_hidden()
    page.get_by_role("button", name="Original").click()
    page.keyboard.press("Escape")
    page.wait_for_url(re.compile("^(?!.*open=)"))
    expect(page.locator(".life")).to_be_visible()
    page.go_back()
    expect(hit).to_be_focused()
    expect(hit).to_be_in_viewport()


def test_show_more_is_in_the_address(page, sandbox, core):
    for n in range(55):
        Agent(core).ask(f"Kettle number {n}.")
    enter(page, start(sandbox, "inspect", "--store", "s.db"))
    for more, rows, count in [("Show more", "tbody a", 55), ("Search older", ".hit", 40)]:
        page.get_by_role("button", name=more).click()
        expect(page.locator(rows)).to_have_count(count)
        page.reload()
        expect(page.locator(rows)).to_have_count(count)
        page.keyboard.type("/kettle\n")


def test_updates_move_nothing_that_is_being_read(page, sandbox, core):
    agent = Agent(core)
    agent.talk.say("Check every part.")
    agent.work(28, lines=1)
    agent.use("bash", {"command": "cat huge"}, filler("huge", 400))
    agent.call(Say("Done."))
    url = enter(page, start(sandbox, "inspect", "--store", "s.db"))
    page.locator("tbody a").click()
    row = page.get_by_role("link", name="7", exact=True)
    row.focus()
    page.locator("tr", has=row).locator("bdi").select_text()
    row.evaluate(
        "row => { const was = getSelection().getRangeAt(0).cloneRange(); row.focus();"
        " getSelection().empty(); getSelection().addRange(was) }"
    )
    before, selected = top(row), page.evaluate("String(getSelection())")
    agent.talk.say("Go on.")
    agent.work(25, lines=1)
    expect(page.get_by_role("slider")).to_have_attribute("aria-valuemax", "55")
    expect(row).to_be_focused()
    assert row.bounding_box()["y"] == before
    assert page.evaluate("String(getSelection())") == selected != ""

    page.goto(f"{url}#/call?id={agent.id}&n=30")
    excerpt = page.locator(".cut-pair .long")
    excerpt.focus()
    excerpt.evaluate("each => each.scrollTo(0, 300)")
    before = top(excerpt)
    Agent(core).ask("Something else.")
    agent.work(1, lines=1)
    heading(page).to_have_text("Call 30 of 56")
    expect(excerpt).to_be_focused()
    assert (excerpt.evaluate("each => each.scrollTop"), excerpt.bounding_box()["y"]) == (
        300,
        before,
    )


def test_one_very_long_line_is_laid_out_in_chunks_and_copies_whole(page, sandbox):
    line = "aמ1สวัสดีمرحبا" * 14_000
    with closing(new_core(store=sandbox.work / "s.db", window=2_000_000)) as core:
        (agent := Agent(core)).ask(line)
    url = enter(page, start(sandbox, "inspect", "--store", "s.db"))
    page.goto(f"{url}#/call?id={agent.id}&n=1&m=m1")
    page.get_by_role("button", name="Original").click()
    text = page.locator("dialog pre")
    expect(text).to_be_visible()
    # Wrapping takes time by the square of a run's length.
    assert max(text.evaluate("pre => [...pre.childNodes].map(n => n.textContent.length)")) <= 2000
    text.select_text()
    assert page.evaluate("String(getSelection())") == line
