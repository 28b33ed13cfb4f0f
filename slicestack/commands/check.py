from argparse import Namespace
from collections.abc import Sequence
from dataclasses import asdict

import numpy as np

from slicestack.cohort.audit import audit, audit_stored
from slicestack.cohort.caches import cache_folder
from slicestack.cohort.cases import Case, grouped
from slicestack.cohort.entries import Entry
from slicestack.cohort.facts import prepare_scan
from slicestack.cohort.masks import prepare_mask
from slicestack.cohort.shortcuts import SHORTCUTS, shortcut_aurocs
from slicestack.cohort.store import SliceStore
from slicestack.cohort.tasks import MOST_CLASSES
from slicestack.commands.options import cohort_of, preparation_of
from slicestack.terminal import print_table


def run(options: Namespace) -> int:
    cohort, preparation = cohort_of(options), preparation_of(options)

    def load(entry: Entry) -> Case:
        facts, _ = prepare_scan(entry.path, entry.series or options.series, preparation)
        if not entry.mask:
            return Case(entry, facts)
        return Case(entry, facts, **asdict(prepare_mask(entry.mask, facts, preparation)[0]))

    if options.work_dir:
        store = SliceStore(cache_folder(options.work_dir), preparation)
        found = audit_stored(cohort, store, options.series)
    else:
        found = audit(cohort, load)
    patients = len({case.patient for case in found.cases})
    print(f"{cohort.source}: {len(found.cases)} readable scans of {patients} patients")
    _print_labels(found.cases)
    for note in found.notes:
        print(f"Note: {note}")
    for fault in found.faults:
        print(f"Fault: {fault}")
    print(
        f"Faults that block training: {len(found.faults)}" if found.faults else "No faults found."
    )
    return 1 if found.faults else 0


def _print_labels(cases: Sequence[Case]) -> None:
    groups = grouped(cases, lambda case: case.entry.label)
    if not 2 <= len(groups) <= MOST_CLASSES:
        print(f"Note: there are {len(groups)} different labels; a task needs 2 to {MOST_CLASSES}.")
        return
    rows = [["label", "scans", "patients", *SHORTCUTS]]
    for label, own in sorted(groups.items()):
        areas = shortcut_aurocs(cases, np.array([case.entry.label == label for case in cases]))
        counts = (len(own), len({case.patient for case in own}))
        rows.append([label, *map(str, counts), *(f"{area:.3f}" for area in areas.values())])
    print("Shortcuts: the AUROC that one property alone gets for each label. A model must beat it.")
    print_table(rows)
