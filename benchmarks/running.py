"""Running the product as a user does, and watching what it costs."""

import math
import subprocess
import sys
import tempfile
import time
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path

import psutil

from slicestack.evaluation.comparison_views import markdown

ROOT = Path(__file__).parent.parent
TRAIN = (sys.executable, str(ROOT / "train.py"))
SLICESTACK = (sys.executable, "-m", "slicestack")


@dataclass(frozen=True)
class Cost:
    seconds: float
    megabytes: float  # The peak, mapped files aside.


def timed(*words: object, fails: bool = False, stop_after: float = math.inf) -> Cost:
    """Run one whole process, quietly unless it goes wrong."""
    with tempfile.TemporaryFile("w+") as log:
        started, peak = time.perf_counter(), 0
        process = psutil.Popen([str(word) for word in words], cwd=ROOT, stdout=log, stderr=log)
        while process.poll() is None:
            with suppress(psutil.Error):
                memory = process.memory_info()
                peak = max(peak, memory.rss - getattr(memory, "shared", 0))
            if time.perf_counter() - started > stop_after:
                process.kill()
                process.wait()
                return Cost(stop_after, peak / 1e6)
            time.sleep(min(0.2, 0.005 + (time.perf_counter() - started) / 500))
        seconds = time.perf_counter() - started
        if bool(process.returncode) != fails:
            log.seek(0)
            raise SystemExit(f"{words} ended with {process.returncode}:\n{log.read()}")
    return Cost(seconds, peak / 1e6)


def last_counts(*overrides: str) -> list[str]:
    """Of two overrides of one key, keep the later."""
    return list({word.split("=")[0]: word for word in overrides}.values())


def train(*overrides: str) -> None:
    """Run `train.py` in view of the user."""
    if code := subprocess.run([*TRAIN, *last_counts(*overrides)], check=False).returncode:
        raise SystemExit(code)


def print_markdown(rows: Sequence[Sequence[str]]) -> None:
    print(markdown(rows), flush=True)
