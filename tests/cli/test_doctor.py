"""`foldline doctor`."""

import pytest
from typer.testing import CliRunner

from foldline._cli import app
from foldline._store import Store
from tests.fake import Raw
from tests.serve.rig import dead_address


@pytest.fixture
def doctor(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)

    def doctor(*args):
        """The output, and what is at fault."""
        result = CliRunner().invoke(app, ["doctor", *args], catch_exceptions=False)
        lines = result.output.splitlines()
        faults = [line.split()[1].rstrip(":") for line in lines if line.startswith("FAULT")]
        assert result.exit_code == bool(faults)
        return result.output, faults

    return doctor


def test_the_window_is_found_and_checked_against_the_setting(doctor, upstream, provider, tmp_path):
    assert "unknown" in doctor("--upstream", upstream, "--model", "gpt-4o")[0]
    provider.routes["/api/ps"] = {"models": []}
    assert "Ollama does not say yet" in doctor("--upstream", upstream)[0]
    provider.routes["/api/ps"] = {"models": [{"name": "m", "context_length": 4096}]}
    output, faults = doctor("--upstream", upstream, "--store", "new.db")
    assert ("4096 (/api/ps)" in output, faults, list(tmp_path.iterdir())) == (True, [], [])
    assert doctor("--upstream", upstream, "--window", "32k")[1] == ["window"]


def test_a_misspelt_setting(doctor, tmp_path):
    (tmp_path / "foldline.toml").write_text("windw = 4000")
    output, faults = doctor()
    assert ("'window'" in output, faults) == (True, ["settings"])


def test_upstream_faults(doctor, upstream, provider):
    assert doctor()[1] == ["upstream"]
    with dead_address() as url:
        assert doctor("--upstream", url)[1] == ["upstream"]
    page = Raw(200, b"<html>", {"Content-Type": "text/html"})
    for answer, faults in ((Raw(401), []), (Raw(503), ["upstream"]), (page, ["upstream"])):
        provider.routes["/v1/models"] = answer
        assert doctor("--upstream", upstream)[1] == faults


def test_store_faults(doctor, upstream, tmp_path):
    (tmp_path / "junk.db").write_text("Not a database. " * 100)
    Store(str(tmp_path / "open.db")).close()
    assert doctor("--upstream", upstream, "--store", "open.db")[1] == []
    (tmp_path / "open.db").chmod(0o644)
    for store in ("junk.db", "junk.db/inside.db", "open.db"):
        assert doctor("--upstream", upstream, "--store", store)[1] == ["store"]
