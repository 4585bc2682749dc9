"""How to install an optional dependency. Foldline is on no index, so its bare name is no use."""

import json
import shlex
import sys
import tomllib
from importlib.metadata import distribution
from importlib.util import find_spec
from pathlib import Path

# As in pyproject.toml, which a test compares them with.
REQUIREMENTS = {
    "acp": "agent-client-protocol>=1.1",
    "embeddings": "fastembed>=0.9",
    "langchain": "langchain>=1.7",
    "mcp": "mcp>=2.4",
    "postgres": "psycopg[binary,pool]>=3.2",
}


def missing_extra(feature: str, extra: str) -> str:
    """The error text, with a command that fits the way in which this copy was installed."""
    receipt = Path(sys.prefix, "uv-receipt.toml")
    if receipt.exists() and receipt.parent.name == "foldline":
        command = _reinstall_uv_tool(receipt, extra)
    elif Path(sys.prefix, "pipx_metadata.json").exists():
        command = ["pipx", "inject", Path(sys.prefix).name, REQUIREMENTS[extra]]
    elif find_spec("pip"):
        command = [sys.executable, "-m", "pip", "install", REQUIREMENTS[extra]]
    else:
        command = ["uv", "pip", "install", "--python", sys.executable, REQUIREMENTS[extra]]
    return f"{feature} needs the extra `{extra}`. Run: {shlex.join(command)}"


def _reinstall_uv_tool(receipt: Path, extra: str) -> list[str]:
    """uv cannot add to a tool, so name its source and the extras that it has again."""
    tool = tomllib.loads(receipt.read_text("utf-8"))["tool"]["requirements"][0]
    origin = json.loads(distribution("foldline").read_text("direct_url.json") or "{}")
    source = origin.get("url", "URL")
    if vcs := origin.get("vcs_info"):
        revision = vcs.get("requested_revision")
        source = f"{vcs['vcs']}+{source}" + (f"@{revision}" if revision else "")
    extras = ",".join(sorted({*tool.get("extras", ()), extra}))
    editable = ["--editable"] if "editable" in tool else []
    return ["uv", "tool", "install", *editable, f"foldline[{extras}] @ {source}"]
