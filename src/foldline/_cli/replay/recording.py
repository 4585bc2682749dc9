"""Replay logs into one store in memory, for the inspector to show."""

from collections.abc import Callable

from foldline._base.settings import Settings
from foldline._cli.replay.run import Replay, Warnings, offline
from foldline._engine import Core
from foldline._engine.types import ModelCall


class Recording:
    def __init__(self, settings: Settings) -> None:
        self._now = 0.0
        self.core = Core(offline(settings), clock=lambda: self._now)

    def add(self, replay: Replay, progress: Callable[[int, int], None]) -> list[str]:
        """Gives the notes that a report would have."""
        script = replay.script
        self.core.reload(replay.settings)
        with Warnings() as warnings:
            for done, call in enumerate(script.calls, 1):
                self._now, request = call.time, script.request(call)
                prepared = self.core.prepare(request)
                if prepared.conversation:
                    self.core.emit(ModelCall(request, prepared, call.time, agent=script.log.agent))
                progress(done, replay.calls)
        return replay.notes(warnings)
