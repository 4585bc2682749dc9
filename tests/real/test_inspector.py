"""The inspector in Debian's Chromium, served by the real commands."""

import base64
import io
import json
import re
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing

from PIL import Image
from playwright.sync_api import expect

from foldline._cli.savings import run_report
from foldline._engine.types import HelperCall
from foldline._store.totals import totals
from foldline._wire.base import Usage
from tests.cli.replay.command import task, write
from tests.engine.background.rig import summarised, talk
from tests.fake import Provider, Say, serving
from tests.serve.inspector import showcase
from tests.serve.inspector.agent import Agent, new_core
from tests.serve.rig import Client, request

from .browser import enter, heading, start
from .proxy import Proxy

MARKUP = "<img src=x onerror=document.title='ran'><script>document.title='ran'</script>"
KEY = "red-key-0123456789"


def test_from_the_list_to_an_original_by_keyboard_alone(page, sandbox, shown):
    page.goto(start(sandbox, "inspect", "--store", shown))
    expect(page.locator("tbody tr .relation")).to_have_text(["fork", "subagent"])
    press = page.keyboard.press
    press("j")
    press("Enter")
    heading(page).to_have_text(showcase.OPENING)
    expect(page.locator(".blocks a")).to_have_count(3)
    expect(page.locator("svg .reason").first).to_have_text("notes ready")

    chart = page.get_by_role("slider")
    for _ in range(6):
        if not chart.evaluate("chart => chart === document.activeElement"):
            press("Tab")
    press("Home")
    press("]")
    expect(page.locator(".tip")).to_contain_text("fold: notes ready")
    fold = int(chart.get_attribute("aria-valuenow"))
    press("Enter")
    heading(page).to_contain_text(f"Call {fold} of")
    expect(page.locator(".notice.fold")).to_contain_text("notes for this fold were ready")
    press("ArrowRight")
    expect(page.locator(".notice")).to_contain_text(f"keeps the fold made at call {fold}")

    press("j")
    press("Enter")
    expect(page.locator(".life h2")).to_have_text("Life of m2")
    press("o")
    expect(page.locator("dialog h2")).to_have_text("Original of m2")
    expect(page.locator("dialog pre")).to_contain_text("[call] read")
    press("Escape")
    press("u")
    heading(page).to_have_text(showcase.OPENING)

    press("/")
    page.keyboard.type("banker\n")
    expect(page.locator("mark")).to_have_text("banker")
    press("j")
    press("Enter")
    expect(page.locator(".life .source")).to_have_text("Try it with banker's rounding instead.")


def test_a_handle_in_the_brief_a_cut_and_a_broken_cache(page, sandbox, shown):
    url = enter(page, start(sandbox, "inspect", "--store", shown))
    page.get_by_text(showcase.OPENING).click()
    page.locator(".blocks a").nth(1).click()
    page.get_by_role("button", name="1 cut or edited").click()
    expect(page.locator(".cut-pair")).to_contain_text("over a quarter of the window")
    page.locator(".quote .handle").first.click()
    expect(page.locator("dialog pre")).not_to_be_empty()

    page.goto(url)
    page.get_by_text("How do I reissue a refund?").click()
    page.locator(".notice.bad a").click()
    expect(page.locator(".notice.bad")).to_contain_text("changed its system prompt")
    expect(page.locator(".difference del, .difference ins")).to_have_text(["1.", "2."])


def test_a_narrow_screen_and_both_themes(page, sandbox, shown):
    def brightness():
        colour = page.evaluate("getComputedStyle(document.documentElement).backgroundColor")
        return int(re.search(r"\d+", colour)[0])

    def fits():
        return page.evaluate(
            "[document.documentElement, ...document.querySelectorAll('.card')]"
            ".every(each => each.scrollWidth <= each.clientWidth)"
        )

    page.set_viewport_size({"width": 360, "height": 700})
    page.emulate_media(color_scheme="dark")
    page.goto(start(sandbox, "inspect", "--store", shown))
    for target in ("tbody a", ".plot", ".message"):
        page.locator(target).first.wait_for()
        assert fits()
        page.locator(target).first.click()
    assert brightness() < 50
    page.keyboard.press("t")
    page.reload()
    page.locator(".message").first.wait_for()
    assert brightness() > 200


def test_the_link_opens_it_through_reloads_tabs_and_restarts(browser, sandbox):
    with serving(Provider()) as upstream, closing(browser.new_context()) as context:
        proxy = Proxy(sandbox, upstream, 4000)
        Client(proxy.address).post(request(0))
        first, second = context.new_page(), context.new_page()
        first.goto(f"{proxy.address}/_foldline")
        for _ in range(2):
            expect(first.get_by_text("This page needs its link")).to_be_visible()
            enter(second, proxy.inspector)
            second.reload()
            for page in (first, second):
                expect(page.get_by_text("Please do task 0.")).to_be_visible()
            proxy.restart(crash=False)
        enter(first, start(sandbox, "inspect"))
        expect(first.get_by_text("Please do task 0.")).to_be_visible()
        assert context.cookies() == []


def test_it_follows_a_running_proxy(page, sandbox):
    with serving(Provider()) as upstream:
        proxy = Proxy(sandbox, upstream, 4000)
        client = Client(proxy.address)
        enter(page, proxy.inspector)
        expect(page.get_by_text("No conversations yet")).to_be_visible()
        client.post(request(0))
        page.get_by_text("Please do task 0.").click()
        page.get_by_role("slider").focus()
        for turns in range(1, 25):
            client.post(request(turns))
        expect(page.get_by_role("slider")).to_have_attribute("aria-valuemax", "25")
        expect(page.get_by_role("slider")).to_be_focused()
        expect(page.locator(".tile").first).to_contain_text(f"{proxy.folds} fold")

        proxy.restart(crash=True)
        client.post(request(25))
        enter(page, proxy.inspector)  # The new process has its own token.
        page.locator("tbody a").click()
        expect(page.get_by_role("slider")).to_have_attribute("aria-valuemax", "26")

        page.keyboard.type("j\n")
        heading(page).to_have_text("Call 26 of 26")
        page.keyboard.type("jj")
        client.post(request(26))
        heading(page).to_have_text("Call 26 of 27")
        expect(page.locator("[data-row]").nth(1)).to_be_focused()


def test_text_stays_text_on_every_page(page, sandbox):
    store, memory, picture = sandbox.work / "s.db", sandbox.work / "memory", io.BytesIO()
    Image.new("RGB", (12, 7)).save(picture, "JPEG")
    data = f"data:image/jpeg;base64,{base64.b64encode(picture.getvalue()).decode()}"
    with closing(new_core(store=store, memory=memory)) as core:
        core.memory.write("note.md", MARKUP, description=MARKUP)
        agent = Agent(core, name=MARKUP)
        agent.talk.options["model"] = MARKUP
        images = [{"type": "image_url", "image_url": {"url": data}}]
        agent.ask([{"type": "text", "text": f"{MARKUP} \ud800"}, *images])
        agent.talk.say(f"New topic: {MARKUP}")
        for n in range(8):
            agent.use("bash", {"command": MARKUP}, f"{n} {MARKUP}\n" * 60)
        agent.system = MARKUP
        agent.call(Say(MARKUP))
        core.emit(HelperCall(agent.id, "summary", MARKUP, 0, 1, Usage(10), True))
    url = enter(page, start(sandbox, "inspect", "--store", store, "--memory", memory))

    def check(within="main"):
        expect(page.locator(within)).to_contain_text(MARKUP[:40])
        assert page.locator("main img, main script, dialog script, [onerror]").count() == 0

    for route, marker in [
        ("", "table"),
        (f"conversation?id={agent.id}", ".plot"),
        ("search?q=onerror", "mark"),
        (f"call?id={agent.id}&n=10", ".quote"),
    ]:
        page.goto(f"{url}#/{route}")
        page.locator(marker).first.wait_for()
        check()
    page.locator(".brief-row").first.click()
    check(".life")
    page.get_by_role("button", name="Original").click()
    check("dialog")
    expect(page.locator("dialog img")).to_have_js_property("naturalWidth", 12)
    page.goto(f"{url}#/memory")
    page.get_by_role("button", name="note.md", exact=True).click()
    check("dialog")
    page.locator("dialog [data-row]").click()
    expect(page.locator("dialog ins").last).to_have_text(f"+{MARKUP}")


def test_jobs(page, sandbox):
    with summarised(store=sandbox.work / "s.db") as rig:
        rig.prepare(talk())
        page.goto(enter(page, start(sandbox, "inspect", "--store", "s.db")) + "#/jobs")
        expect(page.locator("td .chip")).to_have_text(["queued"] * 3)
        # Playwright's own event loop has this thread.
        with ThreadPoolExecutor(1) as pool:
            pool.submit(rig.work).result()
    expect(page.locator("td .chip")).to_have_text(["done"] * 3)
    page.locator("[data-row]").first.click()
    expect(page.locator("dialog pre")).to_contain_text("they talked of")


def test_the_money_is_that_of_stats_and_an_unpriced_summary_is_not_free(page, sandbox):
    with closing(
        new_core(store=sandbox.work / "s.db", models={"fake": {"input_price": 90}})
    ) as core:
        agent = Agent(core)
        agent.talk.say("Check every part.")
        agent.work(4)
        core.emit(HelperCall(agent.id, "summary", "odd", 0, 1, Usage(10), False))
        _, _, bills, *_ = run_report(totals(core.store))
    page.goto(start(sandbox, "inspect", "--store", "s.db"))
    for tile, amount in zip((2, 3), re.findall(r"\$[\d.]+", bills), strict=True):
        expect(page.locator(".tile .value").nth(tile)).to_contain_text(amount)
    expect(page.locator(".tile").last).to_contain_text("before 1 idle call with no known price")


def test_a_key_opens_only_its_tenant_until_it_is_withdrawn_or_given_up(page, sandbox):
    keys = f'[keys]\nred = "{KEY}"\nblue = "blue-key-0123456789"'
    (sandbox.work / "foldline.toml").write_text(f'store = "s.db"\n{keys}')
    for name in ("red", "blue"):
        with closing(new_core(store=sandbox.work / f"s.{name}.db")) as core:
            Agent(core).ask(f"The {name} plan.")
    page.goto(start(sandbox, "inspect", "--config", "foldline.toml"))
    expect(page.get_by_label("Key", exact=True)).to_be_focused()
    page.keyboard.type("not-the-key-0123456\n")
    expect(page.get_by_role("alert")).to_have_text("That key was refused.")
    page.keyboard.type(f" {KEY} \n")
    expect(page.locator("tbody a")).to_have_text(["The red plan."])
    expect(page.locator("#tenant bdi")).to_have_text("red")

    page.keyboard.type("j\n")
    heading(page).to_have_text("The red plan.")
    (sandbox.work / "foldline.toml").write_text(f'store = "s.db"\n{keys.replace(KEY, KEY + "0")}')
    expect(page.get_by_role("alert")).to_have_text("That key was refused.")
    page.keyboard.type(f"{KEY}0\n")
    heading(page).to_have_text("The red plan.")

    page.get_by_role("button", name="Sign out").click()
    expect(page.get_by_text("Give one of your tenant's")).to_be_visible()
    page.go_back()
    expect(page.get_by_label("Key", exact=True)).to_be_visible()
    assert "red" not in page.locator("body").inner_text()
    assert KEY not in page.evaluate("JSON.stringify([sessionStorage, localStorage])")


def test_a_replayed_log_of_a_thousand_calls(page, sandbox, report):
    write(sandbox.work / "log.json", task(999), "unknown", pause=2)
    url = start(sandbox, "replay", "log.json", "--window", "64k", "--inspect")
    took = {}

    def step(name, act, shows):
        began = time.perf_counter()
        act()
        page.locator(shows).first.wait_for()
        took[name] = round(1000 * (time.perf_counter() - began))
        # However long the conversation, a page holds a bounded number of elements.
        assert page.locator("*").count() < 3000

    step("list", lambda: page.goto(url), "tbody a")
    step("conversation", lambda: page.keyboard.type("j\n"), "svg .cached")
    expect(page.get_by_role("slider")).to_have_attribute("aria-valuemax", "1000")
    step("last call", lambda: page.keyboard.type("j\n"), "h1:has-text('Call 1,000')")
    step("call before", lambda: page.keyboard.press("ArrowLeft"), "h1:has-text('Call 999')")
    step("life", lambda: page.keyboard.type("/m901\n"), ".brief-row[aria-current]")
    expect(page.locator(".brief-row[aria-current]")).to_be_in_viewport()
    step("search", lambda: page.keyboard.type("/entry_3_7\n"), "mark")
    report(f"milliseconds: {json.dumps(took)}")
