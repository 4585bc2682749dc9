"""The page on deploying, followed from top to bottom with the real SDKs and two workers."""

import json
import re
import tomllib

import anthropic
import openai

from tests.engine.background.rig import faithful, talk
from tests.fake import Provider, serving

from . import install, postgres
from .proxy import FOLDLINE

PAGE = (install.ROOT / "docs/deploying.md").read_text("utf-8")
SETTINGS = re.search(r"```toml\n(.*?)```", PAGE, re.DOTALL)[1]
KEYS = tomllib.loads(SETTINGS)["keys"]


def test_the_page(sandbox, tmp_path_factory):
    provider, summarizer = Provider(), Provider(faithful)
    with (
        postgres.running(tmp_path_factory.mktemp("postgres")) as server,
        serving(provider) as upstream,
        serving(summarizer) as url,
    ):
        ours = f'run_jobs = false\nsummarizer = "{url}"\nsummarizer_model = "small"\n'
        ours += "summarizer_window = 4096\nwindow = 4000\nport = 0\n"
        (sandbox.work / "foldline.toml").write_text(ours + SETTINGS)
        server.sql("CREATE DATABASE restored")
        places = {"postgresql://foldline@db.internal/restored": server.url("restored")}
        lines = [line.split(" > ")[0] for line in re.findall(r"^foldline (.*)", PAGE, re.MULTILINE)]

        def start(line):
            words = [places.get(word, word) for word in line.split()]
            return sandbox.start(
                FOLDLINE, *words, FOLDLINE_UPSTREAM=upstream, FOLDLINE_STORE=server.url()
            )

        doctor, serve, worker, *others = lines
        assert "schema=foldline_search will be made" in start(doctor).finish()
        proxy, workers = start(serve), [start(worker), start(worker)]
        port = proxy.wait_until(lambda: re.search(r"is at http://\S+:(\d+)", proxy.output))[1]
        for each in workers:
            each.wait_until(lambda each=each: "is running" in each.output)

        address = f"http://127.0.0.1:{port}"
        with openai.OpenAI(base_url=f"{address}/v1", api_key=f"{KEYS['search']}:sk-1") as client:
            client.chat.completions.create(model="m", messages=talk())
        header = {"X-Foldline-Key": KEYS["support"][1]}
        with anthropic.Anthropic(
            base_url=address, api_key="sk-2", default_headers=header
        ) as client:
            client.messages.create(model="m", max_tokens=100, messages=talk(repeats=26))
        first, second = (seen.headers for seen in provider.seen)
        assert first["authorization"] == "Bearer sk-1" and "sk-2" in str(second)
        assert "replace-me" not in f"{first} {second}"

        def jobs(tenant):
            return server.sql(f"SELECT state, tries FROM foldline_{tenant}.jobs")

        proxy.wait_until(lambda: all(set(jobs(name)) == {("done", 1)} for name in KEYS), 60)
        assert len(summarizer.seen) == sum(len(jobs(name)) for name in KEYS) > 2
        for each in workers:
            each.terminate()

        ((places["196b1c9a3e"],),) = server.sql("SELECT id FROM foldline_search.conversations")
        _, restored, exported, *_ = [start(line).finish() for line in others]
        assert restored.count("copied 1 conversations") == 2
        assert json.loads(exported)["messages"] == talk()
        assert [file.read_text() for file in (sandbox.work / "out").iterdir()] == [exported]
        assert not any(postgres.PASSWORD in each.output for each in sandbox.processes)
