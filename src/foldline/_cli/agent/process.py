"""Run a program within bounds of time and memory, and end it when its caller is stopped."""

import asyncio
import contextlib
import os
import signal
import subprocess
import sys
import time
from collections.abc import Sequence
from pathlib import Path
from threading import Event

from foldline.toolkit._reading import decode

MAX_OUTPUT_BYTES = 2 * 2**20
# How long to wait for buffered output after the program exits.
_DRAIN_SECONDS = 0.2
_POLL_SECONDS = 0.05


class _Output(asyncio.SubprocessProtocol):
    """Keeps the output's head and tail. A background job may hold the pipe long after the exit."""

    def __init__(self) -> None:
        self._head, self._tail, self._dropped = bytearray(), bytearray(), 0
        self.exited, self.closed = asyncio.Future[None](), asyncio.Future[None]()

    def pipe_data_received(self, fd: int, data: bytes) -> None:
        room = MAX_OUTPUT_BYTES // 2 - len(self._head)
        self._head += data[:room]
        self._tail += data[room:]
        excess = max(len(self._tail) - MAX_OUTPUT_BYTES // 2, 0)
        self._dropped += excess
        del self._tail[:excess]

    def pipe_connection_lost(self, fd: int, exc: Exception | None) -> None:
        self.closed.set_result(None)

    def process_exited(self) -> None:
        self.exited.set_result(None)

    @property
    def text(self) -> str:
        gap = f"\n[{self._dropped:,} bytes were not kept]\n".encode() if self._dropped else b""
        return decode(self._head + gap + self._tail)


async def run(
    command: Sequence[str], folder: Path, seconds: float, stopped: Event
) -> tuple[str, int | None]:
    """The output, and the exit code unless it was stopped or ran out of time."""
    transport, output = await asyncio.get_running_loop().subprocess_exec(
        _Output,
        *command,
        cwd=folder,
        # Hide Foldline's variables, or the model could print the keys in them.
        env={name: value for name, value in os.environ.items() if not name.startswith("FOLDLINE_")},
        stdin=subprocess.DEVNULL,
        stdout=subprocess.PIPE,
        stderr=subprocess.STDOUT,
        start_new_session=True,
    )
    deadline = time.monotonic() + seconds
    with contextlib.closing(transport):
        try:
            while not (output.exited.done() or stopped.is_set() or time.monotonic() > deadline):
                await asyncio.wait([output.exited], timeout=_POLL_SECONDS)
        finally:
            if (code := transport.get_returncode()) is None and sys.platform != "win32":
                with contextlib.suppress(ProcessLookupError):
                    os.killpg(transport.get_pid(), signal.SIGKILL)
                await asyncio.wait([output.exited])
        await asyncio.wait([output.closed], timeout=_DRAIN_SECONDS)
    return output.text, code
