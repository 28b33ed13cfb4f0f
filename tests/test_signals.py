import subprocess
import sys

import pytest

PROGRAM = """
import signal, time
from slicestack.signals import exit_on_sigterm

class Finalised:
    def __del__(self):
        signal.raise_signal(signal.SIGTERM)

def failing_clean_up():
    try:
        signal.raise_signal(signal.SIGTERM)
    finally:
        raise OSError

with exit_on_sigterm():
    {}()
    time.sleep(5)
    print("went on")
"""


@pytest.mark.parametrize("place", ["Finalised", "failing_clean_up"])
def test_sigterm_ends_with_143_wherever_it_arrives(place):
    command = [sys.executable, "-c", PROGRAM.format(place)]
    ended = subprocess.run(command, capture_output=True, text=True, check=False)
    assert (ended.returncode, ended.stdout, ended.stderr) == (143, "", "")
