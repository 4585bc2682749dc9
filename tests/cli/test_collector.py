"""In a process of its own, since the collector's settings are the whole process's."""

import platform
import subprocess
import sys

import pytest

LOOP = """
class Loop:
    def call_later(self, seconds, *call):
        self.seconds, self.call = seconds, call

    def run(self, seconds):
        while (seconds := seconds - self.seconds) >= 0:
            self.call[0](*self.call[1:])
"""

CYCLES = """
import weakref
from foldline._cli.collector import keep_pauses_short

def cycle():
    made = Loop()
    made.itself = made
    return made

keep_pauses_short(loop := Loop())
held, young = cycle(), weakref.ref(cycle())
loop.run(1)
print(young() is None)
old, held = weakref.ref(held), None
for seconds in (500, 100):
    loop.run(seconds)
    print(old() is None)
"""

HEAP = """
import mmap
from foldline._cli.collector import give_memory_back

def resident():
    with open("/proc/self/statm") as figures:
        return int(figures.read().split()[1]) * mmap.PAGESIZE

give_memory_back(loop := Loop())
"""

HOLES = """
blocks = [b"x" * size for size in [100_000] * 500]
kept = blocks[49::50]
del blocks
before = resident()
loop.run(10)
print(before - resident())
"""

THREADS = """
from concurrent.futures import ThreadPoolExecutor

def leave_holes():
    return [b"x" * size for size in [100_000] * 200][-1]

before, threads = resident(), [ThreadPoolExecutor(1) for _ in range(5)]
kept = [thread.submit(leave_holes).result() for thread in threads]
print(resident() - before)
"""


def printed(program):
    return subprocess.check_output([sys.executable, "-c", LOOP + program], text=True)


def test_young_garbage_goes_within_a_second_and_old_garbage_within_ten_minutes():
    assert printed(CYCLES).split() == ["True", "False", "True"]


@pytest.mark.skipif(platform.libc_ver()[0] != "glibc", reason="needs glibc")
def test_holes_between_live_blocks_go_back_to_the_system():
    assert int(printed(HEAP + HOLES)) > 40_000_000


@pytest.mark.skipif(platform.libc_ver()[0] != "glibc", reason="needs glibc")
def test_one_thread_fills_the_holes_that_another_left():
    assert int(printed(HEAP + THREADS)) < 30_000_000
