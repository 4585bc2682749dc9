"""Debian's Chromium, and the steps that the inspector's tests share."""

import re
import shutil
from contextlib import closing

import pytest
from playwright.sync_api import expect, sync_playwright

from tests.serve.inspector import showcase
from tests.serve.inspector.agent import new_core

from .proxy import FOLDLINE

expect.set_options(timeout=20_000)


@pytest.fixture(scope="module")
def browser():
    chromium = shutil.which("chromium")
    assert chromium, "These tests need Debian's chromium on PATH."
    with sync_playwright() as playwright:
        yield playwright.chromium.launch(executable_path=chromium)


@pytest.fixture
def page(browser):
    """No test may cause a script's error, a breach of the page's policy, or a request elsewhere."""
    with closing(browser.new_page(viewport={"width": 1280, "height": 800})) as page:
        faults, origins = [], set()
        page.on("pageerror", lambda error: faults.append(error.message))
        page.on("console", lambda said: said.type == "error" and faults.append(said.text))
        page.on("request", lambda sent: origins.update(re.findall(r"^http.*?/_foldline", sent.url)))
        yield page
    assert [fault for fault in faults if not fault.startswith("Failed to load resource")] == []
    assert len(origins) == 1


@pytest.fixture(scope="session")
def shown(tmp_path_factory):
    store = tmp_path_factory.mktemp("showcase") / "store.db"
    with closing(new_core(store=store, **showcase.SETTINGS)) as core:
        showcase.fill(core)
    return store


def start(sandbox, *arguments):
    process = sandbox.start(FOLDLINE, *arguments)
    return process.wait_until(lambda: re.search(r"inspector is at (\S+)", process.output))[1]


def enter(page, link):
    """Follow a printed link, and give the address at which it ends."""
    page.goto(link)
    page.wait_for_url("http://*/_foldline/#/")
    return page.url.removesuffix("#/")


def heading(page):
    return expect(page.locator("main h1"))
