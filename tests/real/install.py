"""Install the outside programs into `.tools/`. This is the only step that needs a network."""

import hashlib
import shutil
import subprocess
import sys
import time
import tomllib
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from typing import NamedTuple

ROOT = Path(__file__).resolve().parents[2]
TOOLS = ROOT / ".tools"
MODEL = "HuggingFaceTB/SmolLM2-135M-Instruct"
# Of 30. The server, its tokenizer, template and cache are tested, and not what the model says.
LAYERS = "4"
CONVERTER = Path(__file__).with_name("to_gguf.py")
CONSTRAINTS = ROOT / "constraints.txt"
STEP_SECONDS = 420

# A step runs inside its tool's folder.
NPM = ["npm", "install", "--prefix", ".", "--ignore-scripts", "--no-audit", "--no-fund"]
CONDA = ["micromamba", "create", "--yes", "--override-channels", "--channel", "conda-forge"]
PIP = [sys.executable, "-m", "pip", "--disable-pip-version-check"]
VENV = [sys.executable, "-m", "venv", "--without-pip", "."]
PIP_INSTALL = [*PIP, "--python", "bin/python", "install", "--no-compile"]


class Tool(NamedTuple):
    name: str
    steps: list[list[str]]
    inputs: tuple[Path, ...] = ()  # files whose change calls for a new install

    @property
    def folder(self) -> Path:
        return TOOLS / self.name

    @property
    def recipe(self) -> str:
        words = repr([self.steps, [path.read_text() for path in self.inputs]])
        return hashlib.sha256(words.encode()).hexdigest()

    @property
    def installed(self) -> bool:
        stamp = self.folder / "recipe"
        return stamp.exists() and stamp.read_text() == self.recipe

    def ready(self) -> Path:
        assert self.installed, f"Not installed: {self.name}. Use `make test-real`."
        return self.folder


def _requirements() -> list[str]:
    project = tomllib.loads((ROOT / "pyproject.toml").read_text())
    return project["build-system"]["requires"] + project["project"]["dependencies"]


PI = Tool("pi", [[*NPM, "@mariozechner/pi-coding-agent@0.73.1"]])
CODEX = Tool("codex", [[*NPM, "@openai/codex@0.177.3"]])
CLAUDE = Tool(
    "claude",
    [
        [*NPM, "@anthropic-ai/claude-code@2.1.358"],
        # Its own install script, which links the platform's binary into place.
        ["node", "node_modules/@anthropic-ai/claude-code/install.cjs"],
    ],
)
OPENCODE = Tool(
    "opencode",
    [[*NPM, "opencode-ai@1.19.5"], ["node", "node_modules/opencode-ai/postinstall.mjs"]],
)
MINI = Tool("mini", [VENV, [*PIP_INSTALL, "mini-swe-agent==2.4.6", "litellm==1.114.2"]])
LLAMA = Tool("llama", [[*CONDA, "--prefix", str(TOOLS / "llama/env"), "llama.cpp=9222=cpu*"]])
GGUF = Tool(
    "model",
    [
        VENV,
        [*PIP_INSTALL, "gguf==0.19.0", "huggingface-hub==2.4.0", "numpy==2.4.6"],
        ["bin/python", "-I", str(CONVERTER), MODEL, LAYERS, "model.gguf"],
    ],
    (CONVERTER,),
)
# What building and installing Foldline needs, so that both can be tested with no network.
WHEELS = Tool("wheels", [[*PIP, "wheel", "-c", str(CONSTRAINTS), *_requirements()]], (CONSTRAINTS,))
POSTGRES = Tool("postgres", [[*CONDA, "--prefix", str(TOOLS / "postgres/env"), "postgresql=18.6"]])
# It is AGPL, so it is a test host and never a dependency.
ASTRBOT = Tool(
    "astrbot",
    [
        # AstrBot needs a newer Python than Foldline does.
        [*CONDA, "--prefix", str(TOOLS / "astrbot/env"), "python=3.12"],
        ["env/bin/python", "-m", "pip", "install", "--no-compile", "astrbot==4.29.3", "cachetools"],
    ],
)
# They go on PYTHONPATH, since `.venv` has their other dependencies. LiteLLM comes with MINI.
FRAMEWORKS = ["openai-agents==0.30.0", "griffelib==2.5.0", "logfire-api==6.3.0"]
FRAMEWORKS += ["pydantic-ai-slim==2.85.0", "pydantic-graph==2.85.0"]
RECIPES = Tool("recipes", [[*PIP, "install", "--no-deps", "--target", ".", *FRAMEWORKS]])
INSTALLERS = Tool(
    "installers",
    [
        VENV,
        [*PIP_INSTALL, "uv==0.14.0", "pipx==1.21.8"],
        # One extra, to add to an installed copy, and the pip that pipx sets up.
        [*PIP, "download", "--no-deps", "agent-client-protocol==1.2.0", "pip==26.3.1"],
    ],
)
# Every run checks for these. The tests that use another tool check for it with `ready`.
COMMON = (ASTRBOT, MINI, LLAMA, GGUF, PI, CODEX, CLAUDE, OPENCODE, WHEELS, POSTGRES)
ALL = (*COMMON, RECIPES, INSTALLERS)

PREREQUISITES = {
    "node": "Node.js 20 or newer",
    "npm": "npm",
    "git": "git",
    "chromium": "Debian's chromium",
    "ip": "Debian's iproute2",
    "mount": "Debian's mount",
    "unshare": "Debian's util-linux",
}


def install(tool: Tool) -> None:
    started = time.monotonic()
    shutil.rmtree(tool.folder, ignore_errors=True)
    tool.folder.mkdir(parents=True)
    for step in tool.steps:
        _run(step, tool)
    (tool.folder / "recipe").write_text(tool.recipe)
    print(f"Installed {tool.name} in {time.monotonic() - started:.0f} s", flush=True)


def _run(step: list[str], tool: Tool) -> None:
    for _ in range(2):  # Downloads fail now and then.
        try:
            done = subprocess.run(
                step,
                cwd=tool.folder,
                stdin=subprocess.DEVNULL,
                capture_output=True,
                text=True,
                timeout=STEP_SECONDS,
            )
        except subprocess.TimeoutExpired:
            sys.exit(f"Cannot install {tool.name}: `{' '.join(step)}` took over {STEP_SECONDS} s.")
        if done.returncode == 0:
            return
    sys.exit(f"Cannot install {tool.name}: `{' '.join(step)}` said\n{done.stdout}{done.stderr}")


def main() -> None:
    wanted = [tool for tool in ALL if not tool.installed]
    needed = PREREQUISITES | ({"micromamba": "for conda-forge's programs"} if wanted else {})
    if missing := [f"{name} ({hint})" for name, hint in needed.items() if not shutil.which(name)]:
        sys.exit(f"`make test-real` needs these on PATH: {', '.join(missing)}.")
    node = subprocess.check_output(["node", "--version"], text=True, timeout=60).strip()
    if int(node.removeprefix("v").split(".")[0]) < 20:
        sys.exit(f"`make test-real` needs Node.js 20 or newer, and found {node}.")
    with ThreadPoolExecutor(3) as pool:
        list(pool.map(install, wanted))


if __name__ == "__main__":
    main()
