import re
import sys
from argparse import Namespace
from collections.abc import Iterator
from pathlib import Path

from slicestack.cohort.entries import Entry
from slicestack.errors import UserError, require
from slicestack.inference.predictor import Prediction, Predictor
from slicestack.spreadsheet import csv_text, write_csv
from slicestack.terminal import say, track


def run(options: Namespace) -> int:
    if output := options.output:
        require(not output.is_dir(), f"{output} is a folder. Give --output a file name.")
        given = {scan.resolve() for scan in options.scans}
        require(
            output.resolve() not in given, f"{output} is also an input. Choose another --output."
        )
        output.parent.mkdir(parents=True, exist_ok=True)
    predictor = Predictor.load(options.model, options.device)
    entries = predictor.entries(options.scans)
    if options.explain:
        pending = _explained(predictor, entries, options.series, options.explain)
    else:
        pending = predictor.predict_entries(entries, options.series)
    results = list(track(pending, "Classifying scans", len(entries)))

    rows: list[list[object]] = [
        ["scan", "prediction", *(f"p_{name}" for name in predictor.classes), "error", "warning"]
    ]
    for result in results:
        chances = [result.probabilities.get(name) for name in predictor.classes]
        rows.append([result.scan, result.prediction, *chances, result.error, result.warning])
    if output:
        write_csv(output, rows)
        flagged = sum(bool(result.warning) for result in results)
        say(f"Wrote {len(results)} rows to {output}; {flagged} have a warning.")
    else:
        sys.stdout.write(csv_text(rows).replace("\r\n", "\n"))
    failed = [result.error for result in results if result.error]
    if failed:
        say(f"Error: {len(failed)} of {len(results)} scans failed. The first: {failed[0]}")
    return 1 if failed else 0


def _explained(
    predictor: Predictor, entries: list[Entry], series: str, folder: Path
) -> Iterator[Prediction]:
    from slicestack.inference.explanation import check_explainable, explain
    from slicestack.scans.read import read_scan

    check_explainable(predictor)
    taken: set[str] = set()
    for number, entry in enumerate(entries, 1):
        try:
            scan = read_scan(entry.path, entry.series or series)
            explanation = explain(predictor, entry.name, scan, entry.clinical)
        except UserError as error:
            yield Prediction(entry.name, error=str(error))
            continue
        name = re.sub(r"(?i)(\.[a-z]{3,4})?(\.gz)?$", "", entry.path.absolute().name, count=1)
        while name.casefold() in taken:  # Scans in different folders often share a name.
            name += f"_row{number}"
        taken.add(name.casefold())
        explanation.write(folder / name)
        yield explanation.prediction
