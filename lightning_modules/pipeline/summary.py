"""From a run's finished folds to its results."""

import operator
import shutil
from functools import reduce
from pathlib import Path

from datamodules.study import Study
from lightning_modules.pipeline.context import curve_name
from slicestack.cohort.cases import Case
from slicestack.evaluation.predictions import Predictions
from slicestack.evaluation.report import Report
from slicestack.evaluation.runs import FoldRecord, fold_folders
from slicestack.files import atomic
from slicestack.inference.manifest import Manifest
from slicestack.inference.member import member_folder
from slicestack.spreadsheet import write_csv


def write_splits(folder: Path, study: Study) -> None:
    """Each fold's `split.csv`. With several folds, the run's own says which one tests a scan."""
    header, cohort = ["scan", "patient", "label", "split"], study.folds[0].cohort
    for fold, place in zip(study.folds, fold_folders(folder, len(study.folds)), strict=True):
        rows = [[*_names(case), fold.split.side(case, fold.number)] for case in cohort]
        write_csv(place / "split.csv", [header, *rows])
    if len(study.folds) > 1:
        tested = [[*_names(case), "test", _testing_fold(study, case)] for case in cohort]
        write_csv(folder / "split.csv", [[*header, "fold"], *tested])


def build_report(folder: Path, study: Study, command: str) -> Report:
    """Pool the folds' predictions; with several folds, also join their models into an ensemble."""
    count, first = len(study.folds), study.folds[0]
    places = fold_folders(folder, count)
    records = [FoldRecord.read(place) for place in places]
    manifest = reduce(operator.or_, (Manifest.read(place / "model") for place in places))
    if count > 1:
        with atomic(folder / "model") as draft:
            for number, place in enumerate(places):
                shutil.copytree(member_folder(place / "model", 0), member_folder(draft, number))
            manifest.write(draft)
    rows = [row for place in places for row in Predictions.read(place / "predictions.csv")]
    return Report(
        title=study.task.name,
        manifest=manifest,
        predictions=Predictions(study.task.classes, rows).in_order(),
        cohort=[
            (case, f"fold {_testing_fold(study, case)}" if count > 1 else first.split.side(case, 0))
            for case in first.cohort
            if study.task.target(case.entry.label) is not None
        ],
        slices_of=lambda case: study.store.slices(case.facts),
        command=command,
        notes=study.notes,
        histories={
            curve_name(stage, number, count): history
            for number, record in enumerate(records)
            for stage, history in record.histories.items()
        },
        parameters=records[0].parameters,
        localisation=[scores for record in records for scores in record.localisation],
        folds=count,
    )


def _names(case: Case) -> list[str]:
    return [case.entry.name, case.patient, case.entry.label]


def _testing_fold(study: Study, case: Case) -> int:
    return study.folds[0].split.placements[case.facts.fingerprint].sides.index("test")
