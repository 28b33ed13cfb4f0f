"""Kill runs at random moments, resume them, and compare with an uninterrupted run.

python -m benchmarks.kills [KILLS]
"""

import subprocess
import sys
import tempfile
import time
from pathlib import Path

import numpy as np

from benchmarks.running import TRAIN, print_markdown
from slicestack.cohort.phantom import Phantom
from slicestack.evaluation.predictions import Predictions

SMALL = "data=mosmed data.size=32 data.depth=8 slice.epochs=3 aggregate.epochs=10 logger=csv"
# The file that shows each phase to have begun, in order; the last one ends the run.
PHASES = {
    "preparation": "cache/slices/*/*.uint8",
    "stage 1": "run/split.csv",
    "embedding": "encoders/*/[!.]*",
    "stage 2": "run/logs/aggregate.csv",
    "export and report": "run/.partial-*/model",
    "finished": "run/metrics.json",
}


def start(cohort: Path, work: Path) -> "subprocess.Popen[bytes]":
    places = (f"data.root={cohort}", f"work_dir={work}", f"run_dir={work}/run")
    return subprocess.Popen(
        [*TRAIN, *SMALL.split(), *places], stdout=subprocess.DEVNULL, stderr=subprocess.DEVNULL
    )


def reach(process: "subprocess.Popen[bytes]", work: Path, phase: str) -> float:
    while process.poll() is None and not any(work.glob(PHASES[phase])):
        time.sleep(0.005)
    return time.perf_counter()


def result(process: "subprocess.Popen[bytes]", work: Path) -> Predictions:
    if process.wait():
        raise SystemExit(f"The run in {work} failed.")
    return Predictions.read(work / "run/predictions.csv")


def main(kills: int = 20) -> None:
    random = np.random.default_rng(0)
    with tempfile.TemporaryDirectory() as scratch:
        cohort, whole = Path(scratch, "cohort"), Path(scratch, "whole")
        Phantom(scans=40, slices=(8, 8)).write(cohort)
        process = start(cohort, whole)
        lengths = np.diff([reach(process, whole, phase) for phase in PHASES])
        expected = result(process, whole).probabilities
        rows, worst = [["killed in", "after (s)", "largest difference"]], 0.0
        for kill in range(kills):
            work, phase = Path(scratch, str(kill)), list(PHASES)[kill % len(lengths)]
            delay = random.uniform(0, 0.9 * lengths[kill % len(lengths)])
            process = start(cohort, work)
            reach(process, work, phase)
            time.sleep(delay)
            process.kill()
            process.wait()
            phase += " (too late)" * (work / PHASES["finished"]).exists()
            gap = np.abs(result(start(cohort, work), work).probabilities - expected).max()
            worst = max(worst, gap)
            rows.append([phase, f"{delay:.2f}", f"{gap:.1g}"])
        print_markdown(rows)
    sys.exit(int(worst > 1e-3))


if __name__ == "__main__":
    main(*map(int, sys.argv[1:]))
