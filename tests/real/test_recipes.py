"""Each recipe is run from docs/recipes.md, with its real framework, against the strict fake."""

import json
import re
import sys
from pathlib import Path

import pytest

from tests.fake import Provider, Say, serving

from . import install, notes
from .model import Model, Script, recalling
from .proxy import FOLDLINE, Proxy
from .recipe_driver import TOOLS
from .sandbox import KEY

PAGE = (install.ROOT / "docs" / "recipes.md").read_text("utf-8")
DRIVER = Path(__file__).with_name("recipe_driver.py")
WINDOW = 32_000
PAGES = [notes.hide("attic", notes.page(0, 200)), *(notes.page(n, 200) for n in range(1, 24))]
# The tests have no network anyway. These keep the frameworks from trying, and from waiting.
OFFLINE = {"OPENAI_AGENTS_DISABLE_TRACING": "1", "LITELLM_LOCAL_MODEL_COST_MAP": "True"}

PYDANTIC_ON_ANTHROPIC = {
    "openai.AsyncOpenAI": "anthropic.AsyncAnthropic",
    "OpenAIResponsesModel": "AnthropicModel",
    "OpenAIProvider": "AnthropicProvider",
    "openai": "anthropic",
    "gpt-4.1": "claude-sonnet-4-5",
    "tools=": re.search("`(model_settings=.*?)`", PAGE)[1] + ", tools=",
}
LITELLM_ON_ANTHROPIC = {
    "openai/gpt-4.1": "anthropic/claude-sonnet-4-5",
    '/v1"': '", ' + re.search('`("cache_control.*?)`', PAGE)[1],
}
# A heading, the format that it speaks, and the changes that the text under it describes.
CASES = {
    "agents": ("OpenAI Agents SDK", "responses", {}),
    "pydantic": ("pydantic-ai", "responses", {}),
    "pydantic-anthropic": ("pydantic-ai", "messages", PYDANTIC_ON_ANTHROPIC),
    "litellm": ("LiteLLM", "chat", {}),
    "litellm-anthropic": ("LiteLLM", "messages", LITELLM_ON_ANTHROPIC),
    "langchain": ("LangChain", "chat", {}),
}


def recipe(heading: str) -> str:
    return re.search(rf"^## {heading}\n.*?```python\n(.*?)```", PAGE, re.DOTALL | re.MULTILINE)[1]


def test_every_recipe_has_a_test():
    tested = {heading for heading, _, _ in CASES.values()} | {"Many end users"}
    assert set(re.findall("^## (.*)", PAGE, re.MULTILINE)) == tested
    assert PAGE.count("```python") == len(tested)


def reader(answers: list[str]) -> Script:
    """Read a page each turn. In the last but one, recall a fact of the first."""
    for number, page in enumerate(PAGES):
        seen = yield Say("Reading. ", [("read_page", {"page": number})], "I need the page.")
        assert notes.in_view(page, seen.text)
        said, answer = "Reading. ", f"I have read page {number}."
        if number == len(PAGES) - 2:
            answer = yield from recalling(seen, "attic", "Looking. ", query="attic")
            said += "Looking. "
        answers.append(said + answer)
        yield Say(answer)


@pytest.mark.parametrize(("heading", "wire", "changes"), CASES.values(), ids=CASES)
def test_a_framework_folds_and_recalls(heading, wire, changes, sandbox, report):
    answers, code = [], recipe(heading)
    model = Model(reader(answers), WINDOW)
    for old, new in changes.items():
        assert old in code
        code = code.replace(old, new)
    notes.write(PAGES, sandbox.work)
    with serving(model.provider) as url:
        variables = OFFLINE | {"OPENAI_API_KEY": KEY, "ANTHROPIC_API_KEY": KEY}
        if heading == "LiteLLM":
            python = install.MINI.folder / "bin/python"
            code = code.replace("http://127.0.0.1:8484", Proxy(sandbox, url, WINDOW).address)
        else:
            python = sys.executable
            variables["PYTHONPATH"] = f"{install.ROOT / 'src'}:{install.RECIPES.ready()}"
            variables |= {"OPENAI_BASE_URL": url, "ANTHROPIC_BASE_URL": url.removesuffix("/v1")}
        (sandbox.work / "recipe.py").write_text(code)
        output = sandbox.run(python, "-P", DRIVER, "recipe.py", **variables)

    model.check_valid()
    seen = model.provider.seen
    replies = [json.loads(line) for line in re.findall("^reply (.*)", output, re.MULTILINE)]
    assert ["".join(pieces) for pieces in replies] == answers and len(answers) == len(PAGES)
    assert answers[-2].endswith(notes.secret("attic"))
    assert all(each.wire == wire and each.body["stream"] for each in seen)
    breaks = [each for each in seen if not each.extends]
    assert 1 <= len(breaks) <= 5 and all("# Brief" in each.text for each in breaks)
    cached = sum(each.cached for each in seen) / sum(each.tokens for each in seen)
    assert cached > 0.7
    report(f"{len(seen)} calls, {len(breaks)} folds, {cached:.0%} cached")


def shopkeeper(seen):
    """Call the tool that the user names, as in `tool {"a": 1}`, and repeat what it gave."""
    last = seen.body["messages"][-1]
    if last["role"] == "tool":
        return Say("Done." if seen.results[0].startswith("the ") else seen.results[0])
    name, arguments = re.search(r"(\w+) (\{.*?\})", str(last["content"])).groups()
    return Say(calls=[(name, arguments)])


class Customer:
    def __init__(self, name, complete):
        self.name, self.history, self._complete = name, [], complete

    def ask(self, tool, **arguments):
        self.history.append({"role": "user", "content": f"{tool} {json.dumps(arguments)}"})
        while True:
            chunks = self._complete(self.name, self.history, tools=TOOLS, stream=True)
            deltas = [chunk.choices[0].delta for chunk in chunks if chunk.choices]
            said = "".join(delta.content or "" for delta in deltas)
            calls = [call for delta in deltas for call in delta.tool_calls or ()]
            if not calls:
                self.history.append({"role": "assistant", "content": said})
                return said
            function = {"name": tool, "arguments": "".join(c.function.arguments for c in calls)}
            call = {"id": calls[0].id, "type": "function", "function": function}
            page = PAGES[arguments["page"] + 1]
            page = notes.hide(self.name, page) if arguments["page"] == 0 else page
            self.history.append({"role": "assistant", "tool_calls": [call]})
            self.history.append({"role": "tool", "tool_call_id": call["id"], "content": page})


def test_end_users_are_kept_apart_and_erased(monkeypatch, sandbox):
    def on_disk(text):
        files = filter(Path.is_file, sandbox.work.rglob("*"))
        return any(text.encode() in path.read_bytes() for path in files)

    def stored(name):
        return notes.secret(name) in sandbox.run(FOLDLINE, "export", "--store", "app.db")

    monkeypatch.chdir(sandbox.work)
    provider, app = Provider(shopkeeper, WINDOW), {}
    with serving(provider) as url:
        monkeypatch.setenv("OPENAI_API_KEY", KEY)
        monkeypatch.setenv("OPENAI_BASE_URL", url)
        exec(recipe("Many end users"), app)
        with app["engine"]:
            for name, other in ("ann", "bob"), ("bob", "ann"):
                start, customer = len(provider.seen), Customer(name, app["complete"])
                for page in range(18):
                    assert customer.ask("read_page", page=page) == "Done."
                assert notes.secret(name) not in provider.seen[-1].text
                assert notes.secret(name) in customer.ask("recall", query=f"{name} opens words")
                customer.ask("recall", query=f"{other} opens words")
                customer.ask("memory_write", name="pets.md", text=f"My parrot is {name}-polly.")
                found = Customer(name, app["complete"]).ask("memory_search", query="parrot")
                assert f"{name}-polly" in found
                sent = "".join(seen.text for seen in provider.seen[start:])
                assert notes.secret(other) not in sent and f"{other}-polly" not in sent

            assert stored("ann") and on_disk("ann-polly")
            app["erase"]("ann")
            assert not stored("ann") and not on_disk("ann-polly")
            assert stored("bob")
            for name in "ann", "bob":
                found = Customer(name, app["complete"]).ask("memory_search", query="parrot")
                assert ("polly" in found) == (name == "bob")
    assert not provider.rejected
    assert not any("x-foldline-user" in seen.headers for seen in provider.seen + provider.noted)
