"""The one split of a cohort: by patient, made before any task, stored, and only ever extended."""

from collections import Counter
from collections.abc import Mapping, Sequence
from dataclasses import asdict, dataclass
from pathlib import Path

from slicestack.cohort.allocation import Patient, deal
from slicestack.cohort.cases import Case, grouped
from slicestack.errors import LeakError, require
from slicestack.files import digest, locked, read_json, write_json

FORMAT = 1
SIDES = ("train", "val", "test")


@dataclass(frozen=True, kw_only=True)
class SplitRule:
    seed: int = 0
    test: float = 0.2  # The share of patients held out, when there is one fold.
    val: float = 0.15  # The share of the others that validates.
    folds: int = 1

    def __post_init__(self) -> None:
        for name, share in (("test", self.test), ("val", self.val)):
            require(0 < share < 1, f"split.{name} is {share}. Give a share between 0 and 1.")
        require(1 <= self.folds <= 100, f"split.folds is {self.folds}. Give 1 to 100.")


@dataclass(frozen=True)
class Placement:
    patient: str
    label: str
    sides: list[str]  # One a fold.


@dataclass(frozen=True)
class Split:
    placements: Mapping[str, Placement]  # By fingerprint, scans that have since left included.

    def side(self, case: Case, fold: int) -> str:
        return self.placements[case.facts.fingerprint].sides[fold]

    def fingerprints(self, side: str, fold: int) -> set[str]:
        return {key for key, placed in self.placements.items() if placed.sides[fold] == side}


def stored_split(folder: Path, source: Path, cases: Sequence[Case], rule: SplitRule) -> Split:
    """The cohort's split, extended to any new scans, and saved."""
    given = bool(cases[0].entry.split)
    require(
        not given or rule.folds == 1,
        f"{source} comes with its own split, which split.folds={rule.folds} would overrule. "
        "Drop split.folds, or ignore that split with data.columns.split=null.",
    )
    family = digest(asdict(rule), given)
    file = folder / f"{family}-{digest(str(source.resolve()))}.json"
    with locked(folder / family):
        old = _read(file) if file.exists() else _ancestor(folder, family, cases)
        split = extend(old, cases, rule, str(file))
        if split != old or not file.exists():
            placements = {key: asdict(placed) for key, placed in split.placements.items()}
            write_json(file, {"format": FORMAT, "rule": asdict(rule), "scans": placements})
    return split


def extend(old: Split, cases: Sequence[Case], rule: SplitRule, origin: str = "") -> Split:
    """Place new patients. The user's own sides win, then the old ones."""
    by_patient = grouped(cases, lambda case: case.patient)
    frequency = Counter(case.entry.label for case in cases)
    patients = [
        Patient(
            name,
            stratum=min((case.entry.label for case in own), key=lambda x: (frequency[x], x)),
            lot=min(case.facts.fingerprint for case in own),
        )
        for name, own in by_patient.items()
    ]
    given = {case.patient: case.entry.split for case in cases if case.entry.split}
    known = {} if "val" in given.values() else _known_sides(old, by_patient, origin)

    if given:
        held = {name: "0" if side == "test" else "rest" for name, side in given.items()}
    else:
        folds = dict.fromkeys(map(str, range(rule.folds)), 1 / rule.folds)
        shares = folds if rule.folds > 1 else {"rest": 1 - rule.test, "0": rule.test}
        placed = {n: str(s.index("test")) if "test" in s else "rest" for n, s in known.items()}
        held = deal(patients, shares, placed, str(rule.seed))

    sides: dict[str, list[str]] = {name: [] for name in by_patient}
    for fold in range(rule.folds):
        rest = [patient for patient in patients if held[patient.name] != str(fold)]
        placed = {name: s[fold] for name, s in known.items() if s[fold] != "test"}
        inner = deal(
            rest,
            {"train": 1 - rule.val, "val": rule.val},
            given if "val" in given.values() else placed,
            f"{rule.seed}/{fold}",
        )
        for name, own_sides in sides.items():
            own_sides.append(inner.get(name, "test"))
    new = {
        c.facts.fingerprint: Placement(c.patient, c.entry.label, sides[c.patient]) for c in cases
    }
    return Split({**old.placements, **new})


def _known_sides(
    old: Split, by_patient: Mapping[str, Sequence[Case]], origin: str
) -> dict[str, list[str]]:
    """Recognise a patient by any of their scans, else by their id."""
    by_id = {placed.patient: placed.sides for placed in old.placements.values()}
    known = {}
    for name, own in by_patient.items():
        seen = [(c, p.sides) for c in own if (p := old.placements.get(c.facts.fingerprint))]
        for case, sides in seen:
            if sides != seen[0][1] and not case.entry.split:
                raise LeakError(
                    f"{seen[0][0].entry.name} and {case.entry.name} now belong to one patient, "
                    f"{name}, but {origin} has them on different sides. Start a new split with "
                    "another split.seed; earlier scores on this one had a leak."
                )
        if seen or name in by_id:
            known[name] = seen[0][1] if seen else by_id[name]
    return known


def _ancestor(folder: Path, family: str, cases: Sequence[Case]) -> Split:
    """The largest stored split that lies wholly within this cohort: it has moved, or grown."""
    labels = {case.facts.fingerprint: case.entry.label for case in cases}
    within = [
        split
        for split in map(_read, sorted(folder.glob(f"{family}-*.json")))
        if all(labels.get(key) == placed.label for key, placed in split.placements.items())
    ]
    return max(within, key=lambda split: len(split.placements), default=Split({}))


def _read(file: Path) -> Split:
    return Split({key: Placement(**p) for key, p in read_json(file, FORMAT)["scans"].items()})
