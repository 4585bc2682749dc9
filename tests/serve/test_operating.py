"""Figures, logs, reloads and stopping."""

import json
import logging
import re
import sys
import threading
import tomllib
from contextlib import closing
from pathlib import Path

import pytest
from prometheus_client.parser import text_string_to_metric_families

from foldline._base import jsonutil
from foldline._base import settings as _settings
from foldline._serve import logs
from foldline._serve.reload import Reloader
from foldline._serve.tenants import Tenants
from tests.cli import conftest as cli
from tests.fake import Say
from tests.serve.rig import Client, request
from tests.serve.team import BLUE, OPERATOR, RED, keyed, team

start = cli.start

GREEN = "green-0123456789abcdef"
PAGE = Path(__file__).parents[2] / "docs/deploying.md"


def figures(client, key=None):
    answer = client.get("/metrics", {"Authorization": f"Bearer {key}"} if key else {})
    families = text_string_to_metric_families(answer.body.decode())
    samples = (sample for family in families for sample in family.samples)
    return {(s.name, *(value for _, value in sorted(s.labels.items()))): s.value for s in samples}


def test_the_figures_count_what_the_upstream_saw(client, provider):
    client.post(request(40))
    client.post(b"{")
    found = figures(client)
    assert found["foldline_requests_total", "chat", "200", ""] == 1
    assert found["foldline_requests_total", "chat", "400", ""] == 1
    assert found["foldline_folds_total", ""] == found["foldline_prepare_seconds_count", ""] == 1
    assert found["foldline_usage_tokens_total", "reply", "", "prompt"] == provider.seen[0].tokens
    assert (
        found["foldline_view_tokens_total", ""] < 4000 < found["foldline_history_tokens_total", ""]
    )
    assert (found["foldline_running", ""], found["foldline_store_up", ""]) == (0, 1)

    named = {re.sub("_(bucket|sum|count)$", "", name) for name, *_ in found if "foldline" in name}
    assert named == set(re.findall(r"^\| `(foldline_\w+)`", PAGE.read_text("utf-8"), re.MULTILINE))

    client.core.store.close()
    assert client.post(request()).status == 200
    found = figures(client)
    assert (found["foldline_fallbacks_total", ""], found["foldline_store_up", ""]) == (1, 0)


def test_a_tenant_reads_its_own_figures_and_the_operator_all(upstream):
    with team(upstream) as (client, _):
        client.post(request(40), keyed(RED))
        assert client.get("/metrics").status == 401
        of_blue = figures(client, BLUE)
        assert of_blue["foldline_folds_total", "blue"] == 0
        assert all("blue" in labels for labels in of_blue)
        everything = figures(client, OPERATOR)
        assert [everything["foldline_folds_total", name] for name in ("red", "blue")] == [1, 0]


@pytest.fixture
def reloading(upstream, tmp_path):
    """A proxy, and a way to save its file and let it notice."""
    file = tmp_path / "foldline.toml"
    file.write_text("")
    with team(upstream, metrics_key=None) as (client, tenants):
        flags, files = {"store": ":memory:"}, _settings.Files(file)
        reloader = Reloader(tenants, [file], lambda: _settings.load(flags, {}, files).settings)

        def save(text, polls=2, **keys):
            file.write_text(
                f"{text}\n[keys]\n" + "".join(f'{n} = "{k}"\n' for n, k in keys.items())
            )
            for _ in range(polls):
                reloader.poll()

        yield client, save


def test_new_limits_and_keys_hold_from_the_next_request(reloading, provider, caplog):
    client, save = reloading
    client.post(request(12), keyed(RED))
    save("window = 1500\nport = 1", red=RED, green=GREEN)
    assert client.post(request(), keyed(BLUE)).status == 401
    for key in (RED, GREEN):
        assert client.post(request(12), keyed(key)).status == 200
        assert provider.seen[-1].tokens < 1500 < provider.seen[0].tokens
    assert figures(client, GREEN)["foldline_folds_total", "green"] == 1
    assert "a restart is needed to change port" in caplog.text


def test_the_memorys_budgets_are_reloaded_and_its_folder_is_not(tmp_path):
    given = {"store": ":memory:", "run_jobs": False}
    with closing(Tenants(_settings.validate(given))) as tenants:
        new = _settings.validate(given | {"memory": tmp_path, "memory_file_tokens": 50})
        assert tenants.reload(new) == (["memory_file_tokens"], ["memory"])


def test_a_bad_or_half_written_file_changes_nothing(reloading, caplog):
    client, save = reloading
    save("", polls=1)
    assert client.post(request(), keyed(RED)).status == 200
    save("windw = 1500", polls=4, green=GREEN)
    assert [client.post(request(), keyed(key)).status for key in (RED, GREEN)] == [200, 401]
    assert caplog.text.count("The nearest is 'window'") == 1


def test_a_file_that_loses_its_keys_locks_everyone_out(reloading):
    client, save = reloading
    save("")
    assert [client.post(request(), each).status for each in ({}, keyed(RED))] == [401, 401]
    assert client.get("/metrics").status == 401


@pytest.mark.parametrize("formatter", [logs.JsonFormatter(), logs.TextFormatter()])
def test_a_logged_error_says_where_it_was_and_not_what_it_held(formatter):
    secret = "swordfish"
    try:
        raise KeyError(secret)
    except KeyError:
        said = f"Task failed\nfuture: {secret}"
        record = logging.LogRecord("asyncio", logging.ERROR, "", 0, said, (), sys.exc_info())
    line = formatter.format(record)
    assert "KeyError" in line and "test_operating.py" in line and secret not in line


def test_the_pages_settings_serve_reload_and_let_streams_finish(
    start, upstream, provider, tmp_path
):
    text = re.search(r"```toml\n(.*?)```", PAGE.read_text("utf-8"), re.DOTALL)[1]
    (file := tmp_path / "foldline.toml").write_text(text)
    (tenant, key), *_ = tomllib.loads(text)["keys"].items()
    flags = ["--upstream", upstream, "--host", "127.0.0.1", "--port", 0, "--store", "s.db"]
    server, lines = start("serve", *flags, "--window", 4000, "--config", file), []

    def wait_for(words):
        while words not in (line := server.stderr.readline()):
            lines.append(json.loads(line))
            assert lines[-1]["level"] == "info"
        lines.append(json.loads(line))
        return lines[-1]["message"]

    client = Client(wait_for("Foldline is at").split()[-1])
    file.write_text(f"threshold = 80\n{text}")
    assert wait_for("reloaded") == "settings reloaded: threshold"

    hold = threading.Event()
    provider.model = lambda seen: Say("The end of the reply.", hold=hold)
    data = jsonutil.dumps(request(1))
    slow = client.start(
        "POST", "/v1/chat/completions", data[:9], keyed(key) | {"Content-Length": len(data)}
    )
    stream = client.start("POST", "/v1/chat/completions", request(40, stream=True), keyed(key))
    response = stream.getresponse()
    server.terminate()
    assert "2 running requests" in wait_for("stopping")
    with pytest.raises(ConnectionRefusedError):
        client.get("/healthz")
    hold.set()
    assert response.read().endswith(b"data: [DONE]\n\n")
    slow.send(data[9:])
    assert slow.getresponse().headers["Connection"] == "close"
    lines += map(json.loads, server.stderr)
    assert (server.wait(30), server.stdout.read()) == (0, "")
    for connection in (slow, stream):
        connection.close()

    (fold,) = (line for line in lines if line["message"].startswith("folded"))
    assert fold["tenant"] == tenant and len(fold["conversation"]) == 10
    assert [line["status"] for line in lines if line["message"] == "request"] == [200, 200]
    assert not re.search(f"plum|Please do|of the reply|{key}", str(lines))
