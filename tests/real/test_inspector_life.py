"""In a browser: "why did it forget?", from a search hit or a handle."""

import re

import pytest
from playwright.sync_api import expect

from tests.serve.inspector import showcase

from .browser import enter, heading, start


@pytest.mark.parametrize("width", [1280, 380])
def test_a_search_hit_shows_its_life_and_stays_selected(page, sandbox, shown, width):
    page.set_viewport_size({"width": width, "height": 800})
    enter(page, start(sandbox, "inspect", "--store", shown))
    page.keyboard.type('/"for each line"\n')
    page.locator(".card", has_text=showcase.OPENING).locator(".hit").click()

    stages, selected = page.locator(".stages li"), page.locator("[data-row][aria-current]")
    expect(stages.first).to_contain_text(re.compile(r"Calls \d+–\d+kept.*It arrived"))
    expect(stages.nth(1)).to_contain_text(re.compile(r"The fold at call \d+ took it"))
    expect(stages.last).to_contain_text("The model recalled it by a search for “rounded”.")
    expect(selected).to_have_text("m74")
    mark = page.locator(".sides .message:first-child mark")
    expect(mark).to_have_text("for each line")
    mark.click(trial=True)  # Neither the panel nor the header covers it.
    expect(mark).to_be_in_viewport()

    took = re.search(r"\d+", stages.nth(1).locator("a").inner_text())[0]
    page.keyboard.press("]")
    heading(page).to_contain_text(f"Call {took} of")
    expect(selected).to_have_class("brief-row")
    expect(selected).to_be_in_viewport()
    expect(stages.nth(1)).to_have_attribute("aria-current", "true")
    assert page.evaluate("document.documentElement.scrollWidth") <= width

    stages.last.locator("a").click()
    expect(page.locator(".life .back mark")).to_have_text("for each line")
    page.reload()
    expect(selected).to_contain_text("m74")
    page.keyboard.press("o")
    expect(page.locator("dialog mark")).to_have_text("for each line")


def test_a_handle_shows_what_the_brief_kept_and_the_brief_its_parts(page, sandbox, shown):
    enter(page, start(sandbox, "inspect", "--store", shown))
    page.get_by_text(showcase.OPENING).click()
    page.get_by_role("slider").wait_for()
    page.keyboard.type("/m1\n")
    expect(page.locator(".life .held").first).to_contain_text(f"“user m1”{showcase.OPENING}")
    expect(page.locator('.brief-text [data-key="m1"]')).to_be_in_viewport()
    page.locator('.brief-text [data-key="m3"]').click()
    expect(page.locator(".life h2")).to_have_text("Life of m3")
    page.keyboard.press("Escape")
    expect(page.locator(".life")).to_have_count(0)

    page.keyboard.press("b")
    parts = page.locator(".parts button")
    expect(parts.first).to_be_focused()
    expect(parts.filter(has_text="Story")).to_have_text(re.compile(r"Story[\d,]+"))
    parts.last.click()
    expect(page.locator(".brief-text section").last.locator("h3")).to_be_in_viewport()
    page.locator(".brief-row").first.focus()
    page.keyboard.press("Tab")
    expect(parts.first).to_be_focused()

    page.keyboard.type("/m9999\n")
    expect(page.locator(".life")).to_contain_text("There is no message m9999")
