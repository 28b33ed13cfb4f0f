"""Time slicestack on full-size scans: beside a stock pipeline, and command by command.

    python -m benchmarks.speed DATA [PART...]

DATA holds mosmed/studies.csv and scans/chest_study. With a GPU, training is timed on it.
"""

import argparse
import logging
import tempfile
import warnings
from pathlib import Path

from benchmarks import survey, versus
from benchmarks.bench import Bench
from benchmarks.running import print_markdown

PARTS = {
    part.__name__: part
    for part in (
        versus.machine,
        versus.reading,
        versus.training,
        versus.aggregating,
        versus.predicting,
        survey.commands,
        survey.runs,
        survey.growth,
        survey.mosmed_size,
    )
}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", type=Path)
    parser.add_argument("parts", nargs="*", metavar="PART", help=f"any of {', '.join(PARTS)}")
    parser.add_argument("--folder", type=Path, default=Path("work/benchmarks"))
    options = parser.parse_args()
    if unknown := set(options.parts) - set(PARTS):
        parser.error(f"there is no part {unknown.pop()}; choose from {', '.join(PARTS)}")
    warnings.simplefilter("ignore")
    logging.disable(logging.WARNING)
    options.folder.mkdir(parents=True, exist_ok=True)
    with tempfile.TemporaryDirectory(dir=options.folder.resolve()) as scratch:
        bench = Bench(options.data.resolve(), options.folder.resolve(), Path(scratch))
        for name in options.parts or PARTS:
            print_markdown([[name, "baseline", "slicestack", "gain"], *PARTS[name](bench)])


if __name__ == "__main__":
    main()
