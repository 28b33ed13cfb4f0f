"""Reading a cohort and finding all its faults. `slicestack check` and training both do this."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import asdict, dataclass

import numpy as np

from slicestack.cohort.cases import Case, grouped
from slicestack.cohort.entries import Entry, Listing
from slicestack.cohort.store import SliceStore
from slicestack.cohort.tasks import spelling
from slicestack.errors import UserError, listing
from slicestack.files import locked
from slicestack.parallel import ahead
from slicestack.terminal import track

# By what factor slices, rows and columns may differ from the median, in number or in spacing.
_USUAL = (16, 3, 3)


@dataclass(frozen=True)
class Audit:
    cases: list[Case]  # Those that could be read.
    faults: list[str]  # Each blocks training.
    notes: list[str]


def refuse(faults: Sequence[str]) -> None:
    if len(faults) > 1:
        raise UserError(
            f"The cohort has {len(faults)} faults; `slicestack check` lists them all.\n"
            + listing(faults, 10, "\n")
        )
    if faults:
        raise UserError(faults[0])


def listing_faults(cohort: Listing) -> list[str]:
    """The faults that show without reading a scan."""
    faults = list(cohort.faults)
    for entry in cohort.entries:
        faults += [
            f"{entry.row}{path} does not exist. Paths are relative to the table."
            for path in (entry.path, entry.mask)
            if path and not path.exists()
        ]
    for kind in ("label", "patient"):
        written = {getattr(entry, kind): entry for entry in reversed(cohort.entries)}
        faults += [
            f"{written[alike[0]].row or f'{cohort.source}: '}the {kind}s "
            f"{' and '.join(map(repr, alike))} differ only in case, spacing or a trailing .0. "
            "Write them one way."
            for alike in grouped(written, spelling).values()
            if len(alike) > 1
        ]
    return faults


def audit_stored(cohort: Listing, store: SliceStore, series: str = "") -> Audit:
    """Audit a cohort while filling the store. Jobs that start together take turns."""

    def load(entry: Entry) -> Case:
        facts = store.add(entry.path, entry.series or series)
        if not entry.mask:
            return Case(entry, facts)
        return Case(entry, facts, **asdict(store.add_mask(entry.mask, facts)))

    with locked(store.folder):
        return audit(cohort, load)


def audit(cohort: Listing, load: Callable[[Entry], Case]) -> Audit:
    def attempt(entry: Entry) -> Case | str:
        try:
            return load(entry)
        except UserError as error:
            return f"{entry.row}{error}"

    present = [e for e in cohort.entries if e.path.exists() and (not e.mask or e.mask.exists())]
    results = list(track(ahead(attempt, present), "Reading scans", len(present)))
    cases = [result for result in results if isinstance(result, Case)]
    faults = listing_faults(cohort) + [result for result in results if isinstance(result, str)]
    faults += [*_duplicates(cases), *_crossing_patients(cases), *_window_faults(cases)]
    return Audit(cases, faults, cohort.notes + list(_notes(cases)))


def _named(cases: Sequence[Case]) -> str:
    sided = [c.entry.name + (f" ({c.entry.split})" if c.entry.split else "") for c in cases]
    return listing(sided, separator=" and " if len(cases) == 2 else ", ")


def _duplicates(cases: Sequence[Case]) -> Iterator[str]:
    for copies in grouped(cases, lambda case: case.facts.fingerprint).values():
        if len(copies) > 1:
            yield (
                f"{copies[1].entry.row}{_named(copies)} are duplicates: one scan, with the same "
                "fingerprint. A copy can leak from training into a score. Keep one."
            )


def _crossing_patients(cases: Sequence[Case]) -> Iterator[str]:
    for patient, own in grouped(cases, lambda case: case.patient).items():
        sides = [group[0] for group in grouped(own, lambda case: case.entry.split).values()]
        if len(sides) > 1:
            yield (
                f"{sides[1].entry.row}patient {patient} is on both sides of the split, a leak: "
                f"{_named(sides)}. Put all of a patient's scans on one side."
            )


def _window_faults(cases: Sequence[Case]) -> Iterator[str]:
    unfit = [case for case in cases if case.facts.exposure != "good"]
    if len(unfit) > len(cases) / 4:
        low, high = np.median([(case.facts.low, case.facts.high) for case in unfit], axis=0)
        yield (
            f"The intensity window blanks out {len(unfit)} of {len(cases)} scans, such as "
            f"{unfit[0].entry.name}; their values run from about {low:.4g} to {high:.4g}. "
            "Set data.window (--window): percentile for MRI, a named CT window, or "
            f"'[{low:.5g},{max(high, low + 1e-3):.5g}]' for values on one fixed scale."
        )
        return
    for case in unfit:
        if case.facts.exposure == "blank":
            yield (
                f"{case.entry.row}{case.entry.name} is blank in the intensity window; its values "
                f"run from {case.facts.low:.4g} to {case.facts.high:.4g}. Convert it to the units "
                "of the others, leave it out, or change data.window."
            )


def _notes(cases: Sequence[Case]) -> Iterator[str]:
    if not cases:
        return
    if alone := [case for case in cases if not (case.entry.patient or case.facts.patient)]:
        yield (
            f"{len(alone)} scans have no patient id, so each scan counts as its own patient. "
            "If someone has several, list them in a table with a patient column."
        )
    for case in cases:
        yield from (f"{case.entry.name}: {note}." for note in case.facts.notes)
    if loose := [case for case in cases if case.lesions and not case.outlines]:
        yield (
            f"The masks of {_named(loose)} have another pixel spacing than their scans, so only "
            "the slices that they mark are used. To use their outlines too, save each with its "
            "scan's header."
        )
    if poor := [case for case in cases if case.facts.exposure == "poor"]:
        yield f"Odd intensity, with little contrast in the window: {_named(poor)}."
    geometry = np.log([case.facts.shape + case.facts.spacing for case in cases]).clip(-9)
    far = (np.abs(geometry - np.median(geometry, axis=0)) > np.log(_USUAL * 2)).any(axis=1)
    if odd := [
        case for case, off in zip(cases, far, strict=True) if off or case.facts.shape[0] == 1
    ]:
        yield f"Odd geometry (one slice, or an unusual size or spacing): {_named(odd)}."
    if len(modalities := {case.facts.modality for case in cases} - {""}) > 1:
        yield f"The cohort mixes modalities: {', '.join(sorted(modalities))}."
