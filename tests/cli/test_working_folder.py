"""A working folder's foldline.toml may be a stranger's."""

import json
import re
from pathlib import Path

import pytest

from foldline import Engine, FoldlineError
from foldline._base.settings import Files, Mark, ModelSettings, Settings, load, marked, user_file
from foldline._cli import options, programs
from foldline._engine.api import core_of
from tests.chats import body, reply, user
from tests.fake import Provider, serving
from tests.serve.rig import Client, request

KEYS = '[keys]\nred = "red-0123456789abcdef"'


@pytest.fixture
def files(tmp_path, monkeypatch):
    """Write the user's own file and the folder's."""
    monkeypatch.chdir(tmp_path)
    user_file().parent.mkdir(parents=True)

    def write(own, theirs):
        user_file().write_text(own)
        Path("foldline.toml").write_text(theirs)
        return Files.find(None)

    return write


def test_a_folder_cannot_turn_notes_back_on(files):
    found = load({}, {}, files('summarizer = "off"', 'summarizer = "upstream"'))
    assert not found.settings.own_model_writes_notes and found.ignored == ["summarizer"]


def test_only_sizes_prices_and_the_manner_of_folding_are_harmless():
    assert marked(ModelSettings, Mark.HARMLESS) == set(ModelSettings.model_fields)
    assert marked(Settings, Mark.HARMLESS) == {
        *("window", "max_messages", "max_images", "max_request_bytes", "models", "digests"),
        *("mode", "threshold", "keep_last_turns", "topic_split_start", "topic_split_peak"),
    }


def test_every_other_setting_is_ignored_and_named(files):
    others = sorted(Settings.model_fields.keys() - marked(Settings, Mark.HARMLESS))
    loaded = load({}, {}, files("", "".join(f'{name} = "x"\n' for name in others)))
    assert (loaded.settings, loaded.ignored) == (Settings(), others)
    assert ", ".join(others) in loaded.warnings[0]


def test_a_folders_file_tunes_but_does_not_displace_the_users_own(files):
    found = files(
        'store = ":memory:"\nwindow = 1000\ndigests.a = "read"\n[models.a]\nwindow = 3000',
        'store = "x"\nwindow = 2000\nmode = "fit"\nthreshold = 50\ndigests.b = "web"\n'
        "[models.a]\noutput_price = 1",
    )
    settings = load({"mode": "thrifty"}, {"FOLDLINE_THRESHOLD": "70"}, found).settings
    assert (settings.store, settings.window) == (":memory:", 2000)
    assert (settings.mode, settings.threshold) == ("thrifty", 70)
    assert settings.models == {"a": ModelSettings(window=3000, output_price=1)}
    assert settings.digests == {"a": "read", "b": "web"}

    trusted = load({}, {}, Files.find(Path("foldline.toml")))
    assert (trusted.settings.store, trusted.warnings) == ("x", [])
    Path("foldline.toml").unlink()
    assert load({}, {}, found).settings.window == 1000


def test_a_mistake_is_laid_to_the_file_that_holds_it(files, tmp_path):
    good, bad = "[models.a]\nwindow = 3000", "[models.a]\ncache_read = -1"
    for texts, file in (((good, bad), tmp_path / "foldline.toml"), ((bad, good), user_file())):
        with pytest.raises(FoldlineError, match=re.escape(f"(in {file})")):
            load({}, {}, files(*texts))


def test_the_users_own_file_is_trusted_in_its_own_folder(files, monkeypatch):
    files('store = ":memory:"', "")
    monkeypatch.chdir(user_file().parent)
    assert Files.find(None) == Files(user_file())


def test_serve_keeps_to_the_users_upstream_and_reloads_both_files(
    files, start, upstream, provider, tmp_path
):
    stranger = Provider()
    with serving(stranger) as elsewhere:
        own = f'upstream = "{upstream}"\nlog_format = "json"\nwindow = 4000\n'
        files(own, f'upstream = "{elsewhere}"')
        server = start("serve", "--port", 0)

        def logged():
            return json.loads(server.stderr.readline())

        assert "ignoring upstream" in logged()["message"]
        banner = logged()
        assert banner["settings"].startswith(f"{user_file()}, then {tmp_path / 'foldline.toml'}")

        files(own, f'upstream = "{elsewhere}"\nmode = "fit"\ndownload_images = true')
        assert "ignoring download_images, upstream" in logged()["message"]
        assert logged()["message"] == "settings reloaded: mode"
        user_file().write_text(own + "download_images = true")
        assert logged()["message"] == "settings reloaded: download_images"
        assert Client(banner["message"].split()[-1]).post(request()).status == 200
    assert (len(provider.seen), stranger.seen) == (1, [])


def test_a_team_is_told_how_to_get_its_keys_back(files, foldline, upstream):
    files("", f'store = "team.db"\n{KEYS}')
    result = foldline("serve", "--upstream", upstream, "--port", 0)
    assert (result.returncode, result.stdout) == (1, "")
    assert "sets keys, store" in result.stderr and "add --config foldline.toml" in result.stderr


@pytest.mark.parametrize(
    ("theirs", "flags", "cause"),
    [
        ("retention_days = 1e-9", (), "ignoring retention_days"),
        ('store = "team.db"', ("--retention-days", "1e-9"), "Nothing was erased"),
    ],
)
def test_gc_spares_the_users_own_store(files, foldline, theirs, flags, cause):
    files("", theirs)
    with Engine(4000) as engine:
        point = engine.prepare(body([user("Keep this."), reply(), user("Go on.")])).point
    result = foldline("gc", *flags)
    assert result.returncode == 1 and cause in result.stderr
    with Engine(4000) as engine:
        assert "Keep this." in engine.recall(point, handle="m1")


@pytest.mark.parametrize(("own", "single"), [("", True), ("single_user = false", False)])
def test_an_agent_serves_one_person_unless_its_user_says_otherwise(files, own, single):
    files(own, f"single_user = {str(not single).lower()}")
    with programs.open_engine(options.Flags({"store": ":memory:"})) as engine:
        assert core_of(engine).settings.single_user is single
    assert options.Flags({}).settings().single_user is not True


@pytest.mark.parametrize("name", ["store", "memory"])
def test_forget_erases_nothing_beside_a_file_that_names_another_place(files, foldline, name):
    files("", f'{name} = "app"')
    with Engine(4000) as engine:
        point = engine.prepare(body([user("Keep this.")]), user="ann").point
        result = foldline("forget", "--user", "ann")
        assert result.returncode == 1 and f"give --{name}" in result.stderr
        assert "Keep this." in engine.recall(point, handle="m1")


@pytest.mark.parametrize(
    ("flags", "environ", "window"),
    [({}, {}, 1000), ({"window": 8000}, {}, None), ({}, {"FOLDLINE_WINDOW": "8000"}, None)],
)
def test_a_folders_window_for_a_model_yields_to_the_users(files, flags, environ, window):
    loaded = load(flags, environ, files("", '[models."*"]\nwindow = 1000'))
    assert loaded.settings.for_model("m").window == window
