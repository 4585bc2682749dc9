from pathlib import Path

import pytest

from foldline import FoldlineError
from foldline._base import settings as _settings


@pytest.fixture
def load(tmp_path):
    def load(text=b"", environ=None, **flags):
        (tmp_path / "foldline.toml").write_bytes(text)
        files = _settings.Files(tmp_path / "foldline.toml")
        return _settings.load(flags, environ or {}, files).settings

    return load


def test_flags_outrank_variables_which_outrank_the_file(load):
    file = b"window = 1000\nport = 1\nmax_messages = 10"
    found = load(file, {"FOLDLINE_WINDOW": "2000", "FOLDLINE_PORT": "2"}, window=3000, port=None)
    assert (found.window, found.port, found.max_messages) == (3000, 2, 10)


CLEAN = b'window = 1000\nsummary_prompt = """\nBe\nbrief."""\n[models.a]\nwindow = 2000\n'


@pytest.mark.parametrize(
    "saved",
    [
        b"\xef\xbb\xbf" + CLEAN,
        CLEAN.replace(b"\n", b"\r\n"),
        CLEAN.replace(b"\n", b"\r"),
        b"\n \t\n" + CLEAN.replace(b"000\n", b"000 \n\n"),
        CLEAN.rstrip(),
    ],
)
def test_a_file_means_the_same_however_it_was_saved(load, saved):
    found = load(saved)
    assert found == load(CLEAN)
    assert (found.summary_prompt, found.for_model("a").window) == ("Be\nbrief.", 2000)


@pytest.mark.parametrize("size", ["32k", "32,000", "32000"])
def test_sizes_are_read_as_people_write_them(load, size):
    assert load(window=size).window == 32_000


def test_a_store_in_a_file_is_relative_to_that_file(load, tmp_path):
    assert load(b'store = "here.db"').store == str(tmp_path / "here.db")


def test_a_tilde_in_a_store_is_the_home_or_else_part_of_the_name(load, tmp_path):
    assert load(store="~/here.db").store == str(Path.home() / "here.db")
    assert load(b'store = "~here.db"').store == str(tmp_path / "~here.db")


def test_a_list_in_a_variable_may_end_in_a_comma(load):
    assert load(environ={"FOLDLINE_PIN_FILES": "a.md, b.md,"}).pin_files == ("a.md", "b.md")


@pytest.mark.parametrize(
    ("text", "environ", "cause"),
    [
        (b"windw = 1000", {}, r"'windw' \(in .*foldline.toml\). The nearest is 'window'"),
        (b"[models.a]\ncache_red = 1", {}, r"'models.a.cache_red'.*nearest is 'cache_read'"),
        (b'"\\u001b[2J" = 1', {}, r"^Unknown setting '\\x1b\[2J'"),
        (b"", {"FOLDLINE_WINDOW": "big"}, r"'window' \(in FOLDLINE_WINDOW\)"),
        (b"[models.gpt-4.1]\nwindow = 1000", {}, "Quote a model's name"),
        (b"[models.a]\nmode = 'fit'", {}, "'models.a.mode'.*move it above"),
        (b"[models]\nwindow = 1000", {}, "a table of its own"),
        (b"cache_read = 0.5", {}, "It is set per model"),
        (b"[foldline]\nwindow = 1000", {}, r"Remove the line \[foldline\]"),
        (b"[digests]\na = 'raed'", {}, r"^Bad setting 'digests.a' [^\n]*one of shell[^\n]*$"),
        (b"window = 1" + b"0" * 400, {}, "'window'.*less than"),
        (b"", {"FOLDLINE_UPSTREAM": "http://127.0.0.1\\v1"}, "backslashes"),
        (b"threshold = nan", {}, "'threshold'"),
        (b'upstream = "opnai"', {}, "one of openai"),
        (b'window = 1000\nupstream = "open', {}, "foldline.toml: Unterminated string"),
        (b"window = ", {}, "Cannot read .*foldline.toml"),
        ("window = 1000".encode("utf-16"), {}, "save it as UTF-8"),
    ],
)
def test_a_mistake_is_named_with_its_place(load, text, environ, cause):
    with pytest.raises(FoldlineError, match=cause):
        load(text, environ)


def test_the_variables_of_a_kubernetes_service_change_nothing():
    environ = {"FOLDLINE_KEY": "a-clients-key", "FOLDLINE_VERSION": "3"}
    for service in ("FOLDLINE", "FOLDLINE_SUMMARIZER"):
        environ |= {
            f"{service}_SERVICE_HOST": "127.0.0.1",
            f"{service}_SERVICE_PORT": "80",
            f"{service}_SERVICE_PORT_HTTP": "80",
            f"{service}_PORT": "tcp://127.0.0.1:80",
            f"{service}_PORT_80_TCP": "tcp://127.0.0.1:80",
            f"{service}_PORT_80_TCP_PORT": "80",
        }
    loaded = _settings.load({}, environ, _settings.Files())
    assert (loaded.settings, loaded.warnings) == (_settings.Settings(), [])


@pytest.mark.parametrize(
    ("variable", "advice"),
    [
        ("FOLDLINE_TRESHOLD", "FOLDLINE_THRESHOLD?"),
        ("FOLDLINE_PROT", "FOLDLINE_PORT?"),
        ("FOLDLINE_SUMMARISER_KEY", "FOLDLINE_SUMMARIZER_KEY?"),
        ("FOLDLINE_CACHE_READ", "set per model"),
    ],
)
def test_a_mistyped_variable_gets_a_warning_without_its_value(variable, advice):
    loaded = _settings.load({}, {variable: "77"}, _settings.Files())
    [warning] = loaded.warnings
    assert variable in warning and advice in warning and "77" not in warning
    assert loaded.settings == _settings.Settings()


@pytest.mark.parametrize("zero", [0, "0"])
def test_a_window_of_zero_is_found_per_model(zero):
    assert _settings.validate({"window": zero}).window is None
