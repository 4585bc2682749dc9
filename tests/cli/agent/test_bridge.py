import asyncio
import subprocess
import sys

import pytest
from anyio.lowlevel import current_token

from foldline import FoldlineError
from foldline._cli.agent.bridge import in_loop, in_thread


def test_cancelling_the_caller_cancels_what_its_thread_runs_on_the_loop():
    async def main():
        loop, started, errors = current_token(), asyncio.Event(), []

        async def hang():
            started.set()
            await asyncio.Event().wait()

        def work():
            for _ in range(2):  # The second call starts after the cancellation.
                try:
                    in_loop(loop, hang)
                except FoldlineError as error:
                    errors.append(str(error))

        task = asyncio.create_task(in_thread(work, stop=lambda: None))
        await started.wait()
        task.cancel()
        with pytest.raises(asyncio.CancelledError):
            await task
        assert errors == ["The user stopped this."] * 2

    asyncio.run(main())


def test_abandoned_work_does_not_keep_the_process_alive():
    program = """
import asyncio, contextlib, threading
from foldline._cli.agent.bridge import in_thread
with contextlib.suppress(TimeoutError):
    asyncio.run(asyncio.wait_for(in_thread(threading.Event().wait), 0.05))
"""
    assert subprocess.run([sys.executable, "-c", program], timeout=30).returncode == 0
