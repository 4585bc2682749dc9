"""What needs no AstrBot. The rest is in tests/real/test_astrbot.py."""

import asyncio
import importlib
import json
import re
import runpy
import subprocess
import sys
import zipfile
from pathlib import Path

import pytest

from tests.images.samples import flat

FOLDER = Path(__file__).parents[3] / "integrations/astrbot"
read = runpy.run_path(str(FOLDER / "plugin/settings.py"))["read"]
build = runpy.run_path(str(FOLDER / "build.py"))["build"]
DEFAULTS = read({}, pytest.fail)

ALONE = """
import sys
sys.modules["foldline"] = sys.modules["toktok"] = None
from astrbot_plugin_foldline import pictures
from astrbot_plugin_foldline.foldline.scene import Message, Room, Style
room = Room()
room.add(Message(id="1", sender="ann", text="hello"))
reading = room.add(Message(id="2", sender="cy", text="ann: hi"))
print(room.render(reading, style=Style(count_tokens=len)))
"""


def test_the_zip_works_without_foldline_or_its_tokenizer(tmp_path):
    with zipfile.ZipFile(build(tmp_path)) as archive:
        archive.extractall(tmp_path)
    printed = subprocess.check_output([sys.executable, "-c", ALONE], cwd=tmp_path, text=True)
    assert "<talking_to>ann</talking_to>" in printed


@pytest.mark.parametrize("compress", [False, True])
def test_a_dead_file_in_the_current_message_is_dropped_alone(tmp_path, monkeypatch, compress):
    monkeypatch.syspath_prepend(build(tmp_path))
    pictures = importlib.import_module("astrbot_plugin_foldline.pictures")
    (tmp_path / "real.png").write_bytes(flat())
    (tmp_path / "fake.png").write_text("no image")
    kept = [str(tmp_path / "real.png"), str(tmp_path / "fake.png"), "A" * 300]
    chosen = DEFAULTS | {"llm_image_compress.enable": compress}
    sent = pictures.ImageHandler(chosen, tmp_path).current([str(tmp_path / "gone.png"), *kept])
    assert asyncio.run(sent) == kept


def test_the_page_lists_every_setting_with_its_default():
    page = (FOLDER / "README.md").read_text("utf-8")
    rows = re.findall(r"^\| `([\w.]+)` \| `([^`]*)` \|", page, re.MULTILINE)
    assert {name: json.loads(default) for name, default in rows} == DEFAULTS


@pytest.mark.parametrize(
    ("config", "cause"),
    [
        ({"max_history": 0}, "`max_history` must be a whole number from 1 up"),
        ({"dialogue_window": 2.5}, "`dialogue_window` must be a whole number"),
        ({"image_cache_ttl": "1h"}, "`image_cache_ttl` must be a whole number"),
        ({"enable": "false"}, "`enable` must be true or false"),
        ({"language": "fr"}, "`language` must be zh or en"),
        ({"bot_names": "小折"}, "`bot_names` must be a list"),
        ({"llm_image_compress": {"quality": 101}}, "quality` must be a whole number from 1 to 100"),
    ],
)
def test_a_bad_setting_is_named_and_gets_its_default(config, cause):
    warnings = []
    assert read(config, warnings.append) == DEFAULTS
    (warning,) = warnings
    assert cause in warning


def test_settings_as_people_type_them():
    typed = {"bot_names": [" 小折 ", "", 233], "max_history": 20.0, "image_caption_timeout": 5}
    assert read(typed, pytest.fail) == DEFAULTS | {"bot_names": ["小折", "233"], "max_history": 20}
