"""Leaving a result: its files, and the closing table."""

from collections.abc import Mapping
from pathlib import Path
from typing import Any

from slicestack.evaluation.report import METRIC_NAMES, Report
from slicestack.files import write_json, write_text
from slicestack.terminal import print_table

_FILES = ("report.html", "metrics.json", "predictions.csv", "split.csv", "model")


def publish(report: Report, folder: Path) -> None:
    """`metrics.json` comes last, so a folder that has it is complete."""
    predictions = report.predictions
    (predictions.on("test") if report.folds > 1 else predictions).write(folder / "predictions.csv")
    write_text(folder / "report.html", report.html())
    write_json(folder / "metrics.json", report.metrics)
    print_summary(report.metrics, folder)


def with_interval(value: float | None, ends: list[float] | None, sign: str = "") -> str:
    if value is None or ends is None:
        return "undefined"
    return f"{value:{sign}.3f} ({ends[0]:{sign}.3f} to {ends[1]:{sign}.3f})"


def print_summary(metrics: Mapping[str, Any], folder: Path) -> None:
    sides = {side: metrics[side] for side in ("val", "test") if metrics[side]}
    title = metrics["task"] + (" (synthetic training data)" if metrics["synthetic"] else "")
    rows = [[title, *(f"{side}, n={part['n']} (95% CI)" for side, part in sides.items())]]
    rows += [
        [label, *(with_interval(part[name], part["intervals"][name]) for part in sides.values())]
        for name, label in METRIC_NAMES.items()
    ]
    print_table(rows)
    print(f"Results are in {folder}")
    print("  " + "  ".join(name for name in _FILES if (folder / name).exists()), flush=True)
