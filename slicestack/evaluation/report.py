"""`report.html`: one offline page that a reviewer can read."""

import base64
from collections import Counter
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any

import jinja2
import numpy as np

from slicestack.cohort.cases import Case, grouped
from slicestack.cohort.shortcuts import shortcut_aurocs
from slicestack.evaluation import curves
from slicestack.evaluation.charts import Chart, learning_chart
from slicestack.evaluation.intervals import defined, summarise
from slicestack.evaluation.metrics import METRICS, scored_classes
from slicestack.evaluation.predictions import Predictions, Row
from slicestack.inference.manifest import Manifest
from slicestack.scans.scan import Array
from slicestack.scans.sheet import contact_sheet

METRIC_NAMES = {name: name.replace("_", " ").capitalize() for name in METRICS} | {"auroc": "AUROC"}
_ERRORS_SHOWN = 4
_SLICES_SHOWN = 8


@dataclass(frozen=True, kw_only=True)
class Report:
    title: str
    manifest: Manifest
    predictions: Predictions
    cohort: Sequence[tuple[Case, str]]  # Each case of the task, and its side or fold.
    slices_of: Callable[[Case], Array]
    command: str
    notes: Sequence[str] = ()
    histories: Mapping[str, list[dict[str, float]]] = field(default_factory=dict)
    parameters: Mapping[str, int] = field(default_factory=dict)
    localisation: Sequence[Sequence[float]] = ()  # By scan: the explanation's AUROC, the prior's.
    folds: int = 1

    @cached_property
    def metrics(self) -> dict[str, Any]:
        """The content of `metrics.json`."""
        sides = {side: self.predictions.on(side) for side in ("val", "test")}
        found: dict[str, Any] = {
            "task": self.manifest.task.name,
            "classes": self.predictions.classes,
            "synthetic": self.manifest.synthetic,
            **{side: summarise(part) if part.rows else None for side, part in sides.items()},
            "controls": self._controls(),
        }
        if self.localisation:
            ours, prior = np.mean(self.localisation, axis=0).tolist()
            scans = len(self.localisation)
            found["explanation"] = {"slice_auroc": ours, "position_prior_auroc": prior, "n": scans}
        return found

    def html(self) -> str:
        templates = jinja2.Environment(
            loader=jinja2.PackageLoader(__package__),
            autoescape=True,
            undefined=jinja2.StrictUndefined,
            trim_blocks=True,
            lstrip_blocks=True,
        )
        templates.filters["score"] = lambda value: "undefined" if value is None else f"{value:.3f}"
        return templates.get_template("report.html.jinja").render(
            report=self,
            metrics=self.metrics,
            names=METRIC_NAMES,
            classes=self.predictions.classes,
            charts=self._charts(),
            learning=[learning_chart(*item) for item in self.histories.items()],
            cohort=self._cohort_table(),
            recalls=self._recalls(),
            errors=self._errors(),
        )

    @cached_property
    def _tested(self) -> list[tuple[Case, Row]]:
        by_name = {(case.entry.name, case.patient): case for case, _ in self.cohort}
        return [(by_name[row.scan, row.patient], row) for row in self.predictions.on("test")]

    def _controls(self) -> dict[str, float | None]:
        """What needs no model, each at its best on the test scans so that none is understated."""
        cases, targets = [case for case, _ in self._tested], self.predictions.on("test").targets
        classes = scored_classes(len(self.predictions.classes))
        areas = [shortcut_aurocs(cases, targets == number)["slice count"] for number in classes]
        return {
            "majority_accuracy": float(np.bincount(targets).max() / len(targets)),
            "slice_count_auroc": defined(float(np.mean(areas))),
        }

    def _charts(self) -> list[Chart]:
        test = self.predictions.on("test")
        roc, recall, reliability = (
            curves.by_class(curve, test)
            for curve in (curves.roc, curves.precision_recall, curves.reliability)
        )
        return [
            Chart("ROC", "1 - specificity", "sensitivity", roc, diagonal=True),
            Chart("Precision and recall", "recall", "precision", recall),
            Chart("Calibration", "probability", "observed share", reliability, 1, 1, True, True),
        ]

    def _cohort_table(self) -> list[list[object]]:
        labels = sorted({case.entry.label for case, _ in self.cohort})
        order = {"train": "0", "val": "1"}
        sides = grouped(self.cohort, lambda item: item[1])
        rows: list[list[object]] = [["", "patients", "scans", *labels]]
        for side in sorted(sides, key=lambda name: order.get(name, name)):
            counts = Counter(case.entry.label for case, _ in sides[side])
            patients = len({case.patient for case, _ in sides[side]})
            rows.append([side, patients, counts.total(), *(counts[label] for label in labels)])
        return rows

    def _recalls(self) -> list[tuple[str, int, int]]:
        """For each original label: how many test scans were right, of how many."""
        groups = grouped(self._tested, lambda item: item[0].entry.label)
        return [
            (label, sum(row.predicted == row.target for _, row in group), len(group))
            for label, group in sorted(groups.items())
        ]

    def _errors(self) -> list[tuple[Row, str]]:
        """The most confident mistakes, each with evenly spaced slices as base64 PNG."""
        wrong = [(case, row) for case, row in self._tested if row.predicted != row.target]
        wrong.sort(key=lambda item: item[1].probabilities[item[1].target])
        shown = []
        for case, row in wrong[:_ERRORS_SHOWN]:
            slices = self.slices_of(case)
            picked = np.unique(np.linspace(0, len(slices) - 1, _SLICES_SHOWN).round().astype(int))
            shown.append(
                (row, base64.b64encode(contact_sheet(slices[picked], _SLICES_SHOWN)).decode())
            )
        return shown
