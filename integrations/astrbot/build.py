"""Pack the plugin, with the parts of Foldline that it uses, into a zip that AstrBot installs.

python integrations/astrbot/build.py [FOLDER]
"""

import argparse
import zipfile
from pathlib import Path

NAME = "astrbot_plugin_foldline"
HERE = Path(__file__).resolve().parent
ROOT = HERE.parents[1]
SOURCE = ROOT / "src/foldline"


def build(folder: Path) -> Path:
    files = {path.name: path for path in _files(HERE / "plugin")}
    files |= {"README.md": HERE / "README.md", "LICENSE": ROOT / "LICENSE"}
    for path in [
        *_files(SOURCE / "scene"),
        *_files(SOURCE / "images"),
        *(SOURCE / f"_base/{name}.py" for name in ("__init__", "checks", "errors", "forking")),
    ]:
        files[f"foldline/{path.relative_to(SOURCE).as_posix()}"] = path
    contents = {name: path.read_bytes() for name, path in files.items()}
    contents["foldline/__init__.py"] = b"from ._base.errors import FoldlineError as FoldlineError\n"

    folder.mkdir(parents=True, exist_ok=True)
    target = folder / f"{NAME}.zip"
    with zipfile.ZipFile(target, "w") as archive:
        # AstrBot 4.24 takes the first entry for the plugin's folder.
        archive.mkdir(NAME, 0o755)
        for name, content in sorted(contents.items()):
            entry = zipfile.ZipInfo(f"{NAME}/{name}")  # with no date, so that builds are alike
            entry.external_attr = 0o644 << 16
            archive.writestr(entry, content, zipfile.ZIP_DEFLATED)
    return target


def _files(folder: Path) -> list[Path]:
    return [path for path in folder.iterdir() if path.suffix in (".py", ".json", ".yaml", ".txt")]


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description="Build the AstrBot plugin's zip.")
    parser.add_argument("folder", nargs="?", type=Path, default=ROOT / "dist")
    print(build(parser.parse_args().folder))
