"""Real AstrBot between a fake OneBot client and the fake provider."""

import asyncio
import contextlib
import itertools
import json
import os
import socket
import sqlite3
import sys
import threading
import time
import zipfile
from pathlib import Path

import aiohttp

from tests.fake import Provider, serving

from .install import ASTRBOT, ROOT
from .proxy import Proxy
from .sandbox import KEY, sandboxed

HERE = Path(__file__).parent
# Name the Python of another environment to try another version of AstrBot.
PYTHON = os.environ.get("ASTRBOT_PYTHON", ASTRBOT.folder / "env/bin/python")
BOT, ADMIN, MING, HONG = 1000, 1001, 1002, 1003
NAMES = {BOT: "小折", ADMIN: "张志强", MING: "小明", HONG: "小红"}
ROLES = {ADMIN: "owner"}
ACTIVE_GROUP = 1  # where the bot joins in on every message


def text(words):
    return {"type": "text", "data": {"text": words}}


def at(user):
    return {"type": "at", "data": {"qq": str(user)}}


def quote(id):
    return {"type": "reply", "data": {"id": str(id)}}


class Bot:
    def __init__(self, sandbox, provider, upstream, settings, runner, overrides):
        self.provider, self.upstream, self.root = provider, upstream, sandbox.work
        self.sent, self._heard, self._messages = [], set(), {}
        self._ids, self._groups = itertools.count(1), itertools.count(ACTIVE_GROUP + 1)
        with socket.create_server(("127.0.0.1", 0)) as free:
            port = free.getsockname()[1]
        (self.root / "data/config").mkdir(parents=True)
        (self.root / "data/plugins").mkdir()
        config = _config(port, upstream, runner) | overrides
        (self.root / "data/cmd_config.json").write_text(json.dumps(config))
        own = self.root / "data/config/astrbot_plugin_foldline_config.json"
        own.write_text(json.dumps(settings))
        built = sandbox.run(sys.executable, ROOT / "integrations/astrbot/build.py", sandbox.root)
        self.process = sandbox.start(
            PYTHON,
            "-P",
            HERE / "astrbot_host.py",
            built.strip(),
            _neighbour(sandbox.root),
            ASTRBOT_ROOT=str(self.root),
            ASTRBOT_DISABLE_METRICS="1",
        )
        self.process.wait_until(lambda: "The plugins are installed" in self.process.output)
        self.process.wait_until(lambda: _listens(port))
        self._socket = None
        self._thread = threading.Thread(target=asyncio.run, args=[self._connect(port)], daemon=True)
        self._thread.start()
        self.wait(lambda: self._socket is not None)

    def new_group(self):
        return next(self._groups)

    def wait(self, found):
        return self.process.wait_until(found, 30)

    def post(self, group, user, *parts):
        """Send a message, in private if `group` is None, and return its id without waiting."""
        id = next(self._ids)
        self._messages[id] = self._event(group, user, id) | {
            "post_type": "message",
            "message_type": "group" if group else "private",
            "sub_type": "normal" if group else "friend",
            "message_id": id,
            "message": [text(part) if isinstance(part, str) else part for part in parts],
            "sender": {"user_id": user, "nickname": NAMES[user], "role": ROLES.get(user, "member")},
        }
        self._send(self._messages[id])
        return id

    def say(self, group, user, *parts):
        """A message that gets no answer."""
        id = self.post(group, user, *parts)
        self.wait(lambda: id in self._heard)
        return id

    def ask(self, group, user, *parts):
        """A message, and the text of the bot's answer."""
        before = len(self.sent)
        self.post(group, user, *parts)
        (answer,) = self.wait(lambda: self.sent[before:])
        return "".join(part["data"].get("text", "") for part in answer["message"])

    def notice(self, group, user, **fields):
        id = next(self._ids)
        self._send(self._event(group, user, id) | {"post_type": "notice"} | fields)
        self.wait(lambda: id in self._heard)

    def call(self, group, method, *arguments, **keywords):
        """Call the plugin as another plugin would."""
        return json.loads(
            self.ask(group, MING, f"/call {json.dumps([method, arguments, keywords])}")
        )

    def history(self, group):
        """The saved conversation, once it has an answer."""

        def saved():
            rows = self._sql("SELECT content FROM conversations WHERE user_id = ?", _session(group))
            return next((json.loads(row) for (row,) in rows if row and "assistant" in row), None)

        return self.wait(saved)

    def save_history(self, group, messages):
        update = "UPDATE conversations SET content = ? WHERE user_id = ?"
        self._sql(update, json.dumps(messages), _session(group))

    def _sql(self, statement, *values):
        with contextlib.closing(sqlite3.connect(self.root / "data/data_v4.db")) as db, db:
            return db.execute(statement, values).fetchall()

    def _event(self, group, user, stamp):
        event = {"self_id": BOT, "user_id": user, "time": int(time.time()), "stamp": stamp}
        return event | ({"group_id": group} if group else {})

    def _send(self, event):
        asyncio.run_coroutine_threadsafe(self._socket.send_json(event), self._loop).result(30)

    async def _connect(self, port):
        self._loop = asyncio.get_running_loop()
        headers = {"X-Self-ID": str(BOT), "X-Client-Role": "Universal"}
        async with aiohttp.ClientSession() as session:
            self._socket = await session.ws_connect(f"ws://127.0.0.1:{port}/ws", headers=headers)
            async for frame in self._socket:
                if frame.type is aiohttp.WSMsgType.TEXT:
                    action = frame.json()
                    data = self._answer(action["action"], action["params"])
                    answer = {"status": "ok", "retcode": 0, "data": data, "echo": action["echo"]}
                    await self._socket.send_json(answer)

    def _answer(self, action, params):
        if action == "heard":
            self._heard.add(params["stamp"])
        elif action == "get_msg":
            return self._messages[int(params["message_id"])]
        elif action == "get_group_member_info":
            return {"card": NAMES[params["user_id"]]}
        elif action.startswith("send_"):
            id = next(self._ids)
            self._messages[id] = self._event(params.get("group_id"), BOT, id) | {
                "message_type": "group",
                "message_id": id,
                "message": params["message"],
                "sender": {"user_id": BOT, "nickname": NAMES[BOT]},
            }
            self.sent.append(self._messages[id])
            return {"message_id": id}
        return {}


@contextlib.contextmanager
def running(root, settings, runner="local", proxied=False, **overrides):
    provider = Provider()
    with serving(provider) as upstream, sandboxed(root) as sandbox:
        if proxied:
            upstream = f"{Proxy(sandbox, upstream, 32_000).address}/v1"
        yield Bot(sandbox, provider, upstream, settings, runner, overrides)


def _session(group):
    return f"qq:GroupMessage:{group}"


def _listens(port):
    with socket.socket() as probe:
        return probe.connect_ex(("127.0.0.1", port)) == 0


def _neighbour(folder):
    path = folder / "neighbour.zip"
    with zipfile.ZipFile(path, "w") as archive:
        archive.mkdir("neighbour")
        archive.write(HERE / "astrbot_neighbour.py", "neighbour/main.py")
        about = "name: neighbour\ndesc: a test\nversion: 1.0.0\nauthor: tests\n"
        archive.writestr("neighbour/metadata.yaml", about)
    return path


def _config(port, upstream, runner):
    source = {"id": "fake", "type": "openai_chat_completion", "provider_type": "chat_completion"}
    source |= {"provider": "openai", "enable": True, "key": [KEY], "api_base": upstream}
    platform = {"id": "qq", "type": "aiocqhttp", "enable": True, "ws_reverse_token": ""}
    active = {"enable": True, "possibility_reply": 1.0, "whitelist": [str(ACTIVE_GROUP)]}
    runners = {"local": {"model": {"provider_id": "model"}}, "dify": {"dify_api_base": upstream}}
    return {
        "disable_metrics": True,
        "dashboard": {"enable": False},
        "t2i_endpoint": upstream,
        "admins_id": [str(ADMIN)],
        "platform": [platform | {"ws_reverse_host": "127.0.0.1", "ws_reverse_port": port}],
        "platform_settings": {"rate_limit": {"time": 60, "count": 10_000, "strategy": "stall"}},
        "provider_sources": [source],
        "provider": [{"id": "model", "provider_source_id": "fake", "model": "m", "enable": True}],
        "agent_runner": {"runner_type": runner, "config": runners[runner]},
        "provider_settings": {"agent_runner_type": runner},  # where 4.24 looks
        "provider_ltm_settings": {"group_icl_enable": False, "active_reply": active},
    }
