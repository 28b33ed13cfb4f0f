"""Which labels a model tells apart, and as which classes."""

import re
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path

from slicestack.errors import listing, require
from slicestack.scans.formats import natural_order

MOST_CLASSES = 50
MOSMED_TASKS: dict[str, dict[str, list[str]]] = {
    "covid_vs_none": {"none": ["CT-0"], "covid": ["CT-1", "CT-2", "CT-3", "CT-4"]},
    "mild_vs_none": {"none": ["CT-0"], "mild": ["CT-1"]},
    "moderate_vs_none": {"none": ["CT-0"], "moderate": ["CT-2"]},
    "moderate_plus_vs_none": {"none": ["CT-0"], "moderate_plus": ["CT-2", "CT-3", "CT-4"]},
    "severity": {"CT-0": ["CT-0"], "CT-1": ["CT-1"], "CT-2": ["CT-2"], "CT-3+4": ["CT-3", "CT-4"]},
}
_SOUNDS_NEGATIVE = re.compile(
    r"0(\.0+)?$|no\b|no_|non|not\b|not_|neg|normal|healthy|control|benign|false|absent",
    re.IGNORECASE,
)


@dataclass(frozen=True)
class Task:
    name: str
    groups: Mapping[str, Sequence[str]]  # Each class's labels. Of two, the second is positive.

    @property
    def classes(self) -> list[str]:
        return list(self.groups)

    def target(self, label: str) -> int | None:
        """The number of a label's class, or None if the task leaves the label out."""
        return next((n for n, group in enumerate(self.groups.values()) if label in group), None)


def make_task(name: str, labels: Iterable[str], positive: str | None = None) -> Task:
    """Fit a named task to the labels that a cohort has."""
    present = sorted(set(labels), key=lambda label: (natural_order(Path(label)), label))
    if name in MOSMED_TASKS:
        require(positive is None, f"task={name} has its own classes. Leave task.positive out.")
        other = [label for label in present if not re.fullmatch("CT-[0-4]", label)]
        require(
            not other,
            f"task={name} needs the labels CT-0 to CT-4, not {listing(other)}. "
            "Use task=as_labelled.",
        )
        return Task(name, MOSMED_TASKS[name])
    require(name == "as_labelled", f"There is no task {name}. Choose one in conf/task.")
    require(
        2 <= len(present) <= MOST_CLASSES,
        f"The cohort's labels are {listing(present)}; a task needs 2 to {MOST_CLASSES} different "
        "ones. Check the label column, or the class folders.",
    )
    if positive is None:
        if len(present) == 2:
            present.sort(key=lambda label: not _SOUNDS_NEGATIVE.match(label))
        return Task(name, {label: [label] for label in present})
    chosen = [label for label in present if spelling(label) == spelling(positive)]
    require(chosen, f"task.positive is {positive}, but the labels are {listing(present, 10)}.")
    rest = [label for label in present if label not in chosen]
    return Task(name, {rest[0] if len(rest) == 1 else f"not {chosen[0]}": rest, chosen[0]: chosen})


def spelling(text: str) -> str:
    """What is left of a label or an id when case, spacing and a trailing .0 are set aside."""
    return re.sub(r"\s|(?<=\d)\.0+$", "", text).casefold()
