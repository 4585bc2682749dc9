"""In a browser: search, failed calls and jobs, and the Memory page's commands."""

import json
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing

import pytest
from playwright.sync_api import expect

from foldline.memory import Memory
from tests.engine.background.rig import summarised, talk
from tests.fake import Provider, Raw, Say, serving
from tests.serve.inspector.agent import Agent, new_core
from tests.serve.rig import Client, request

from .browser import enter, heading, start
from .proxy import FOLDLINE, Proxy

KEY = "red-key-0123456789"
WORDS = "the spare key is under the kettle in the garden shed"


def test_search_in_a_fork(page, sandbox):
    with closing(new_core(store=sandbox.work / "s.db")) as core:
        parent = Agent(core)
        parent.talk.say(WORDS.replace(" kettle", "\nkettle"))
        parent.use("write", json.dumps({"text": "把发票放进抽屉"}), "Saved.")
        for text in ("Go on.", "Thanks."):
            parent.ask(text, f"Noted: {text}")
        fork = parent.fork(3)
        for text in ("Another way.", "Thanks."):
            fork.ask(text)
    address = enter(page, start(sandbox, "inspect", "--store", "s.db"))
    page.goto(f"{address}#/search?id={fork.id}")
    heading(page).to_have_count(0)
    for query, marked in [(WORDS, "the"), ('"the kettle"', "the kettle"), ("发票", "发票")]:
        page.locator("#search input").fill(query)
        page.keyboard.press("Enter")
        heading(page).to_contain_text(query)
        expect(page.locator(".hit mark").first).to_have_text(marked)
    page.locator(".hit").click()
    expect(page.get_by_label("The life of m2").locator("mark")).to_have_text("发票")


def test_failed_calls(page, sandbox):
    said = "Rate limit reached for <b>swordfish</b>. Try again in 20s."
    answers = [Say("ok"), Raw(429, {"error": {"message": said}}), Say("ok")]
    with serving(Provider(lambda seen: answers.pop(0))) as upstream:
        proxy = Proxy(sandbox, upstream, 4000)
        bodies = [request(1), request(2), request(2), request(3)]
        bodies[-1]["tools"] = [{"type": "function", "function": {"name": "a b " * 4000}}]
        sent = [Client(proxy.address).post(body, {"x-api-key": "swordfish"}) for body in bodies]
    assert [answer.status for answer in sent] == [200, 429, 200, 400]
    enter(page, proxy.inspector)
    expect(page.locator("tbody .chip.bad", has_text="failed")).to_have_text("2 failed")
    page.locator("[data-row]").click()
    expect(page.locator(".tile .value").first).to_have_text("2")
    expect(page.locator(".news .chip.bad")).to_have_text(["failed: 400", "failed: 429"])
    page.get_by_role("button", name="Failures").click()
    expect(page.locator(".news")).to_have_count(2)
    page.locator(".news").last.click()
    heading(page).to_have_text("Call 2 of 4")
    expect(page.locator(".notice.bad")).to_contain_text(said.replace("swordfish", "[secret]"))
    for number in (3, 4):
        page.keyboard.press("ArrowRight")
        heading(page).to_have_text(f"Call {number} of 4")
    expect(page.locator(".notice.bad")).to_contain_text("The system prompt and tools take")
    expect(page.locator(".sides")).to_have_count(0)


def test_a_failed_job(page, sandbox):
    refusal = Raw(404, {"error": {"message": "Model 'small' not found, try pulling it first."}})

    def fail():
        with summarised(lambda seen: refusal, store=sandbox.work / "s.db") as rig:
            rig.prepare(talk())
            for _ in range(12):
                rig.work()
                rig.now += 100

    # Playwright's own event loop has this thread.
    with ThreadPoolExecutor(1) as pool:
        pool.submit(fail).result()
    page.goto(enter(page, start(sandbox, "inspect", "--store", "s.db")) + "#/jobs")
    expect(page.locator("td .error").first).to_contain_text("try pulling it first.")


@pytest.mark.parametrize("tenant", [False, True])
def test_the_memorys_commands_work_as_printed(page, sandbox, tenant):
    folder = sandbox.work / "Ann's $HOME notes"
    memory = Memory(folder / ".tenants/red" if tenant else folder)
    for name in ("tea", "coffee"):
        memory.write(f"system/{name}.md", f"Likes {name}.", description="Tastes")
    keys = f'[keys]\nred = "{KEY}"\nblue = "{KEY[::-1]}"' if tenant else ""
    (sandbox.work / "s.toml").write_text(f'memory = "{folder}"\nstore = "s.db"\n{keys}')
    with serving(Provider()) as upstream:
        proxy = Proxy(sandbox, upstream, 4000, flags=("--config", "s.toml"))
    if tenant:
        page.goto(f"{proxy.address}/_foldline/#/memory")
        page.get_by_label("Key", exact=True).fill(KEY)
        page.keyboard.press("Enter")
    else:
        page.goto(enter(page, proxy.inspector) + "#/memory")
    expect(page.locator(".commands dt")).to_have_text(["Accept", "Decline"] * 2)
    for name, at in (("tea", 0), ("coffee", 1)):
        page.locator("tr", has_text=f"{name}.md").locator(".commands code").nth(at).click()
        command = page.evaluate("String(getSelection())")
        sandbox.run("sh", "-c", f"cd / && PATH={FOLDLINE.parent}:$PATH && {command}")
    expect(page.locator(".commands")).to_have_count(0)
    assert [file.name for file in memory.files()] == ["system/tea.md"]
