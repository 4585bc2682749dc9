"""In a process of its own, since the collector's settings are the whole process's."""

import subprocess
import sys

PROGRAM = """
import weakref
from foldline._cli.collector import keep_pauses_short

class Loop:
    def call_later(self, seconds, *call):
        self.seconds, self.call = seconds, call

    def run(self, seconds):
        while (seconds := seconds - self.seconds) >= 0:
            self.call[0](*self.call[1:])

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


def test_young_garbage_goes_within_a_second_and_old_garbage_within_ten_minutes():
    said = subprocess.check_output([sys.executable, "-c", PROGRAM], text=True)
    assert said.split() == ["True", "False", "True"]
