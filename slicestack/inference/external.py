"""External validation: scoring a model on another labelled cohort."""

from dataclasses import replace
from pathlib import Path

from slicestack.cohort.audit import audit, listing_faults, refuse
from slicestack.cohort.cases import Case
from slicestack.cohort.entries import Entry, Listing
from slicestack.cohort.tasks import MOSMED_TASKS, Task, spelling
from slicestack.errors import LeakError, listing, require
from slicestack.evaluation.predictions import Predictions, Row
from slicestack.evaluation.report import Report
from slicestack.evaluation.results import publish
from slicestack.evaluation.runs import RunRecord
from slicestack.inference.predictor import OUTSIDE, Prediction, Predictor
from slicestack.scans.scan import Array
from slicestack.terminal import say


def evaluate(
    predictor: Predictor, cohort: Listing, output: Path, series: str, command: str
) -> None:
    """Write metrics, predictions and a report for `cohort`, unless the model learned from it."""
    require(
        not RunRecord.exists(output),
        f"{output} is a training run, whose results would be overwritten. Choose another --output.",
    )
    manifest = predictor.manifest
    targets = label_targets(manifest.task, cohort)
    cohort = replace(cohort, entries=[replace(entry, mask=None) for entry in cohort.entries])
    refuse(listing_faults(cohort))
    results: dict[str, Prediction] = {}

    def load(entry: Entry) -> Case:
        facts, slices = predictor.prepare(entry.path, entry.series or series)
        if facts.fingerprint not in manifest.learned and entry.label in targets:
            results[facts.fingerprint] = predictor.classify(
                entry.name, facts, slices, entry.clinical
            )
        return Case(entry, facts)

    def slices_of(case: Case) -> Array:
        return predictor.prepare(case.entry.path, case.entry.series or series)[1]

    found = audit(cohort, load)
    if learned := [c.entry.name for c in found.cases if c.facts.fingerprint in manifest.learned]:
        raise LeakError(
            f"The model learned from {len(learned)} scans in {cohort.source} "
            f"({listing(learned, 3)}), so a score on them would be a leak. "
            "Take them, and their patients, out of the table."
        )
    refuse(found.faults)
    cases = [case for case in found.cases if case.entry.label in targets]
    rows, notes = [], list(found.notes)
    for case in cases:
        result = results[case.facts.fingerprint]
        called, chances = predictor.classes.index(result.prediction), result.probabilities.values()
        rows.append(
            Row(result.scan, case.patient, "test", targets[case.entry.label], called, [*chances])
        )
    if strange := [result.scan for result in results.values() if OUTSIDE in result.warning]:
        notes.append(
            f"{len(strange)} scans are outside the training data: {listing(sorted(strange))}."
        )
    if left_out := len(found.cases) - len(cases):
        notes.append(f"{left_out} scans have grades that the task {manifest.task.name} leaves out.")
    for note in notes:
        say(f"Note: {note}")
    report = Report(
        title=f"External validation: {manifest.task.name}",
        manifest=manifest,
        predictions=Predictions(predictor.classes, rows),
        cohort=[(case, "test") for case in cases],
        slices_of=slices_of,
        command=command,
        notes=notes,
    )
    publish(report, output)


def label_targets(task: Task, cohort: Listing) -> dict[str, int]:
    """Match labels to the model's labels, or else its class names, in any case."""
    known = {spelling(name): number for number, name in enumerate(task.classes)}
    known |= {spelling(x): n for n, group in enumerate(task.groups.values()) for x in group}
    labels = sorted({entry.label for entry in cohort.entries})
    grades = [f"ct-{grade}" for grade in range(5)] if task.name in MOSMED_TASKS else []
    unknown = [label for label in labels if spelling(label) not in [*known, *grades]]
    targets = {label: known[spelling(label)] for label in labels if spelling(label) in known}
    require(
        targets and not unknown,
        f"{cohort.source} has labels that the model does not know: {listing(unknown or labels)}. "
        f"Relabel those scans as {' or '.join(task.classes)}, or take them out.",
    )
    return targets
