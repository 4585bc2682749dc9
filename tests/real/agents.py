"""How each real agent is set up, started and given a shell command."""

import json
from pathlib import Path

from tests.fake import Say

from . import install
from .sandbox import KEY, Process, Sandbox

TASK = "Read the notes in this folder, one by one."
PI_APIS = {
    "chat": "openai-completions",
    "messages": "anthropic-messages",
    "responses": "openai-responses",
}


class Agent:
    program: Path
    wire = "chat"
    window = 16_000

    def set_up(self, sandbox: Sandbox, address: str) -> dict[str, str]:
        """Point the agent at an address as its user would, and give the variables it needs."""
        raise NotImplementedError

    def command(self) -> list[str]:
        raise NotImplementedError

    def start(self, sandbox: Sandbox, address: str, *launcher: str | Path) -> Process:
        sandbox.link("node")
        sandbox.link(self.program)
        variables = self.set_up(sandbox, address)
        return sandbox.start(*launcher, *self.command(), **variables)

    def call(self, line: str) -> tuple[str, dict | str]:
        return "bash", {"command": line}

    def run(self, line: str) -> Say:
        return Say("Next step.", [self.call(line)], thinking=f"I should run {line}.")

    def last_reply(self) -> Say:
        return Say("Done.")


class Pi(Agent):
    program = install.PI.folder / "node_modules/.bin/pi"

    def __init__(self, wire: str) -> None:
        self.wire = wire

    def set_up(self, sandbox, address):
        provider = {
            "baseUrl": address if self.wire == "messages" else f"{address}/v1",
            "api": PI_APIS[self.wire],
            "apiKey": KEY,
            "models": [{"id": "scripted", "reasoning": True}],
        }
        sandbox.write_home(".pi/agent/models.json", json.dumps({"providers": {"test": provider}}))
        return {}

    def command(self):
        model = ["--provider", "test", "--model", "scripted", "--thinking", "low"]
        return ["pi", "--offline", *model, "-p", TASK]


class Codex(Agent):
    program = install.CODEX.folder / "node_modules/.bin/codex"
    wire = "responses"
    model = "scripted"
    window = 24_000  # Its own prompt and tools take about 10,000 tokens.

    def set_up(self, sandbox, address):
        config = f"""
            model = "{self.model}"
            model_provider = "test"
            check_for_update_on_startup = false
            analytics.enabled = false
            feedback.enabled = false

            [model_providers.test]
            name = "test"
            base_url = "{address}/v1"
            env_key = "OPENAI_API_KEY"
            wire_api = "responses"
        """
        sandbox.write_home(".codex/config.toml", config)
        return {"OPENAI_API_KEY": KEY}

    def command(self):
        return ["codex", "exec", "--skip-git-repo-check", "-s", "workspace-write", TASK]

    def call(self, line):
        return "exec_command", {"cmd": line, "login": False, "yield_time_ms": 30_000}


class CodexWithOwnModel(Codex):
    """With a model that it knows, Codex declares tools in the history, and calls are code."""

    model = "gpt-6.3-astra"

    def call(self, line):
        name, arguments = super().call(line)
        code = f"text((await tools.{name}({json.dumps(arguments)})).output)"
        return "exec", f'// @exec: {{"yield_time_ms": 60000}}\n{code}'


class Claude(Agent):
    program = install.CLAUDE.folder / "node_modules/.bin/claude"
    wire = "messages"
    window = 60_000  # Its own prompt and tools take about 12,000 tokens.

    def set_up(self, sandbox, address):
        quiet = ("DISABLE_AUTOUPDATER", "DISABLE_TELEMETRY")
        return {"ANTHROPIC_API_KEY": KEY, "ANTHROPIC_BASE_URL": address} | dict.fromkeys(quiet, "1")

    def command(self):
        return ["claude", "--allowedTools", "Bash", "-p", TASK]

    def call(self, line):
        return "Bash", {"command": line}


class OpenCode(Agent):
    program = install.OPENCODE.folder / "node_modules/.bin/opencode"
    second = ""  # The base URL for its subagent and its titles.

    def set_up(self, sandbox, address):
        providers = {
            name: {
                "npm": "@ai-sdk/openai-compatible",
                "options": {"baseURL": url, "apiKey": f"{name}-key"},
                "models": {"scripted": {"limit": {"context": 128_000, "output": 32_000}}},
            }
            for name, url in (("first", f"{address}/v1"), ("second", self.second))
        }
        config = {
            "provider": providers,
            "model": "first/scripted",
            "small_model": "second/scripted",
            "agent": {"general": {"model": "second/scripted"}},
        }
        sandbox.write_home(".config/opencode/opencode.json", json.dumps(config))
        quiet = ("MODELS_FETCH", "AUTOUPDATE", "DEFAULT_PLUGINS", "LSP_DOWNLOAD")
        return {f"OPENCODE_DISABLE_{name}": "1" for name in quiet} | {"npm_config_offline": "true"}

    def command(self):
        return ["opencode", "run", TASK]

    def call(self, line):
        return "bash", {"command": line, "description": "Read a note"}


class Mini(Agent):
    program = install.MINI.folder / "bin/mini"

    def set_up(self, sandbox, address):
        return {
            "OPENAI_API_KEY": KEY,
            "OPENAI_API_BASE": f"{address}/v1",
            "MSWEA_CONFIGURED": "true",
            "MSWEA_COST_TRACKING": "ignore_errors",
            "LITELLM_LOCAL_MODEL_COST_MAP": "True",
        }

    def command(self):
        return ["mini", "-y", "--exit-immediately", "-m", "openai/scripted", "-t", TASK]

    def last_reply(self):
        return self.run("echo COMPLETE_TASK_AND_SUBMIT_FINAL_OUTPUT")
