"""A `foldline serve` process, and what its log says."""

import re
import sys
from pathlib import Path

from .sandbox import Sandbox

FOLDLINE = Path(sys.executable).with_name("foldline")


def folds_in(log: str) -> int:
    return len(re.findall(r": folded \d+ messages", log))


class Proxy:
    def __init__(
        self,
        sandbox: Sandbox,
        upstream: str,
        window: int | None,
        program: Path = FOLDLINE,
        flags: tuple[str, ...] = (),
    ) -> None:
        self._sandbox, self._earlier = sandbox, ""
        self._command = [program, "serve", "--upstream", upstream, *flags]
        self._command += ["--window", str(window)] if window else []
        self._start("0")

    def _start(self, port: str) -> None:
        self._process = self._sandbox.start(*self._command, "--port", port)
        banner = self._process.wait_until(
            lambda: re.search(r"is at (http://127\.0\.0\.1:(\d+))/v1", self._process.output)
        )
        self.address, self._port = banner.groups()

    def restart(self, *, crash: bool) -> None:
        if crash:
            self._process.kill()
        else:
            self._process.terminate()
        self._earlier = self.log
        self._start(self._port)

    @property
    def inspector(self) -> str:
        process = self._process
        return process.wait_until(lambda: re.search(r"inspector: (\S+)", process.output))[1]

    @property
    def log(self) -> str:
        return self._earlier + self._process.output

    @property
    def folds(self) -> int:
        return folds_in(self.log)
