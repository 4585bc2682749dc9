"""Three `foldline serve` processes on one PostgreSQL, while things break."""

import http.client
import itertools
import json
import re
import threading
import time
from concurrent.futures import ThreadPoolExecutor
from functools import cached_property

import pytest

from tests.chats import user, words
from tests.fake import Provider, Say, serving
from tests.serve.rig import TOOL, Client

from . import postgres
from .proxy import FOLDLINE

KEYS = {"red": "red-0123456789abcdef", "blue": "blue-0123456789abcdef"}
TALKS, STEPS, WINDOW = 4, 36, 4000


@pytest.fixture
def server(tmp_path_factory):
    with postgres.running(tmp_path_factory.mktemp("postgres")) as server:
        yield server


def start(sandbox, server, *command):
    keys = "".join(f'{name} = "{key}"\n' for name, key in KEYS.items())
    (sandbox.work / "foldline.toml").write_text(f'log_format = "json"\n[keys]\n{keys}')
    return sandbox.start(
        FOLDLINE, *command, "--config", "foldline.toml", FOLDLINE_STORE=server.url()
    )


class Replica:
    def __init__(self, sandbox, server, upstream, *flags):
        flags += ("--host", "0.0.0.0", "--port", "0", "--window", str(WINDOW))
        self.process = start(sandbox, server, "serve", "--upstream", upstream, *flags)

    @cached_property
    def client(self):
        ready = r"is at http://0\.0\.0\.0:(\d+)"
        port = self.process.wait_until(lambda: re.search(ready, self.process.output))[1]
        return Client(f"http://127.0.0.1:{port}")

    @property
    def log(self):
        return [json.loads(line) for line in self.process.output.splitlines()]


def model(seen):
    """Works on, and now and then reads its first result again in a hidden round."""
    step = int(seen.headers["x-step"])
    if step % 9 == 8 and not any("second line" in result for result in seen.results):
        return Say(calls=[("recall", {"handle": "m3"})])
    return Say(calls=[("bash", {"command": f"step {step}"})])


def result(talk, step):
    return f"Talk {talk}, first line\n{words(40)}\nsecond line" if step == 0 else words(300)


class Team:
    """Clients behind a balancer that deals requests in turn, and passes over a dead replica."""

    def __init__(self, replicas):
        self.replicas, self.requests, self.answered = replicas, {}, 0
        self._lock = threading.Lock()

    def send(self, talk, step, body, first):
        key = list(KEYS.values())[talk % 2]
        headers = {"Authorization": f"Bearer {key}:sk-x", "X-Talk": talk, "X-Step": step}
        for n in range(first, first + 2):
            try:
                answer = self.replicas[n % len(self.replicas)].client.post(body, headers)
            except (ConnectionError, http.client.HTTPException):
                continue
            assert answer.status == 200, answer.body
            return answer.json["choices"][0]["message"]
        raise AssertionError("two replicas failed")

    def talk(self, talk):
        messages = [user(f"Fix the parser of project {talk}.")]
        for step in range(STEPS):
            body = {"model": "m", "messages": list(messages), "tools": [TOOL]}
            self.requests[talk, step] = body
            said = self.send(talk, step, body, talk + step)
            call = said["tool_calls"][0]["id"]
            messages += [
                said,
                {"role": "tool", "tool_call_id": call, "content": result(talk, step)},
            ]
            with self._lock:
                self.answered += 1


def test_no_prefix_changes_when_a_replica_is_killed_and_the_database_restarts(
    sandbox, server, report
):
    provider = Provider(model, WINDOW)
    with serving(provider) as upstream, ThreadPoolExecutor(TALKS) as pool:
        team = Team([Replica(sandbox, server, upstream) for _ in range(3)])
        talks = [pool.submit(team.talk, talk) for talk in range(TALKS)]

        def reach(share):
            while team.answered < TALKS * STEPS * share and not any(t.done() for t in talks):
                time.sleep(0.005)

        reach(0.25)
        team.replicas[1].process.kill()
        reach(0.5)
        server.crash()
        time.sleep(1)
        assert team.answered < TALKS * STEPS
        server.start()
        for talk in talks:
            talk.result()
        run = list(provider.seen)

        # A replica that has seen none of it gives each request the view that it had.
        provider.model = lambda seen: Say("ok")
        late = Team([Replica(sandbox, server, upstream)])
        for (talk, step), body in team.requests.items():
            late.send(talk, step, body, 0)
            assert provider.seen[-1].body == sent_for(run, talk, step)[0].body

    breaks = sum(
        after.prompt.parts[: len(before.prompt.parts)] != before.prompt.parts
        for talk in range(TALKS)
        for before, after in itertools.pairwise(kept_calls(run, talk))
    )
    query = "SELECT count(*) FROM foldline_{}.decisions WHERE kind = 'fold'"
    folds = sum(server.sql(query.format(name))[0][0] for name in KEYS)
    assert not provider.rejected and breaks == folds >= 2 * TALKS
    for talk in range(TALKS):
        assert result(talk, 0) in sent_for(run, talk, STEPS - 1)[-1].text
    assert all(seen.headers["authorization"] == "Bearer sk-x" for seen in run)
    lines = [line for replica in team.replicas for line in replica.log]
    assert not [line for line in lines if "last good view" in line["message"]]
    assert not re.search(f"parser|word word|sk-x|0123456789abcdef|{postgres.PASSWORD}", str(lines))
    report(f"{len(run)} calls, {folds} folds, {breaks - folds} other changes of a prefix")


def sent_for(run, talk, step):
    own = str(talk), str(step)
    return [seen for seen in run if (seen.headers["x-talk"], seen.headers["x-step"]) == own]


def kept_calls(run, talk):
    """A request that died with its replica was sent again, and starts with the same view."""
    for step in range(STEPS):
        calls = sent_for(run, talk, step)
        yield from calls[max(n for n, each in enumerate(calls) if each.body == calls[0].body) :]
