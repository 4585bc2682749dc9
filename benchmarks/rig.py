"""Start servers as processes, and time requests to them."""

import http.client
import json
import os
import re
import secrets
import socket
import subprocess
import sys
import tempfile
import time
from contextlib import ExitStack
from pathlib import Path

FOLDLINE = Path(sys.executable).with_name("foldline")
_SERVERS = Path(__file__).with_name("servers.py")
# LiteLLM will not start without a key of its own.
KEY = f"sk-{secrets.token_hex(32)}"
_HEADERS = {"Content-Type": "application/json", "Authorization": f"Bearer {KEY}"}


def free_port() -> int:
    with socket.create_server(("127.0.0.1", 0)) as held:
        return held.getsockname()[1]


class Server:
    def __init__(self, process: subprocess.Popen, port: int, log: Path) -> None:
        self.process, self.port, self.log = process, port, log
        self.url = f"http://127.0.0.1:{port}"
        started = time.perf_counter()
        while True:
            try:
                socket.create_connection(("127.0.0.1", port)).close()
                break
            except OSError:
                if process.poll() is not None or time.perf_counter() - started > 180:
                    sys.exit(f"{process.args[0]} did not start:\n{log.read_text()[-2000:]}")
                time.sleep(0.005)
        self.start_seconds = time.perf_counter() - started
        self.connection = self.connect()

    def connect(self) -> http.client.HTTPConnection:
        return http.client.HTTPConnection("127.0.0.1", self.port, timeout=300)

    def first_byte(self, body: dict | bytes) -> float:
        """The milliseconds until the first byte of the reply's body."""
        data = body if isinstance(body, bytes) else json.dumps(body).encode()
        started = time.perf_counter()
        response = post(self.connection, data)
        first = response.read(1)
        took = (time.perf_counter() - started) * 1000
        if b"Fine." not in (answer := first + response.read()):
            sys.exit(f"{self.process.args[0]} answered {response.status}: {answer[:500]!r}")
        return took

    def megabytes(self, field: str = "VmRSS") -> float:
        status = Path(f"/proc/{self.process.pid}/status").read_text()
        return int(re.search(rf"{field}:\s+(\d+)", status)[1]) / 1024

    def peak(self) -> float:
        """The most megabytes held since this was last asked."""
        most = self.megabytes("VmHWM")
        Path(f"/proc/{self.process.pid}/clear_refs").write_text("5")
        return most

    def stop(self) -> None:
        self.connection.close()
        self.process.terminate()
        try:
            self.process.wait(5)
        except subprocess.TimeoutExpired:
            self.process.kill()
            self.process.wait()


def post(connection: http.client.HTTPConnection, data: bytes, **headers: str):
    connection.request("POST", "/v1/chat/completions", data, _HEADERS | headers)
    return connection.getresponse()


class Bench(ExitStack):
    """A temporary home, and an upstream."""

    def __enter__(self) -> "Bench":
        self.home = Path(self.enter_context(tempfile.TemporaryDirectory()))
        self.upstream = self.start(sys.executable, _SERVERS, "{port}")
        return self

    def start(self, *command: object, **variables: str) -> Server:
        port = free_port()
        log = self.home / f"{port}.log"
        with log.open("w") as output:
            process = subprocess.Popen(
                [str(word).replace("{port}", str(port)) for word in command],
                env={"PATH": os.environ["PATH"], "HOME": str(self.home)} | variables,
                cwd=self.home,
                stdin=subprocess.DEVNULL,
                stdout=output,
                stderr=output,
            )
        self.callback(process.kill)
        server = Server(process, port, log)
        self.callback(server.stop)
        return server

    def relay(self, **variables: str) -> Server:
        return self.start(sys.executable, _SERVERS, "{port}", self.upstream.url, **variables)

    def foldline(
        self, window: int = 128_000, store: str | None = None, **settings: object
    ) -> Server:
        """By default its store is a file, named after its port."""
        variables = {f"FOLDLINE_{name.upper()}": str(value) for name, value in settings.items()}
        variables |= {
            name: value for name, value in os.environ.items() if name.startswith("MALLOC_")
        }
        flags = ["--upstream", f"{self.upstream.url}/v1", "--window", window, "--port", "{port}"]
        return self.start(FOLDLINE, "serve", *flags, "--store", store or "{port}.db", **variables)
