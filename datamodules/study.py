"""The cohort that the settings name: listed, audited, stored and split."""

from dataclasses import asdict, dataclass
from pathlib import Path

from conf.schema import Data, Settings, as_path
from slicestack.cohort import phantom
from slicestack.cohort.audit import audit_stored, listing_faults, refuse
from slicestack.cohort.caches import cache_folder
from slicestack.cohort.entries import Listing
from slicestack.cohort.folders import read_folders, read_mosmed
from slicestack.cohort.folds import Fold, check_patients
from slicestack.cohort.published import with_published_split
from slicestack.cohort.splits import stored_split
from slicestack.cohort.store import SliceStore
from slicestack.cohort.table import read_table
from slicestack.cohort.tasks import Task, make_task
from slicestack.errors import UserError, require
from slicestack.files import digest, locked
from slicestack.terminal import say

_NOTES_SHOWN = 5


@dataclass(frozen=True)
class Study:
    store: SliceStore
    folds: list[Fold]
    notes: list[str]

    @property
    def task(self) -> Task:
        return self.folds[0].task


def list_cohort(settings: Settings) -> Listing:
    """List the scans, and make every check that needs none of them read."""
    cohort = _listing(settings.data, as_path(settings.work_dir))
    if settings.split.file:
        cohort = with_published_split(cohort, as_path(settings.split.file))
    refuse(listing_faults(cohort))
    task = choose_task(settings, cohort)
    members = ((entry, entry.patient or entry.name) for entry in cohort.entries)
    check_patients(task, members, settings.split.folds)
    require(
        settings.calibration.sensitivity is None or len(task.classes) == 2,
        "calibration.sensitivity needs a task with two classes. Drop it, or set task.positive.",
    )
    return cohort


def choose_task(settings: Settings, cohort: Listing) -> Task:
    positive = None if settings.task.positive is None else str(settings.task.positive)
    return make_task(settings.task.name, (entry.label for entry in cohort.entries), positive)


def open_study(settings: Settings, cohort: Listing) -> Study:
    """Read what is not yet stored, and split the whole cohort before the task picks from it."""
    work_dir, rule = as_path(settings.work_dir), settings.split.rule
    store = SliceStore(cache_folder(work_dir), settings.data.preparation)
    found = audit_stored(cohort, store, settings.data.series)
    refuse(found.faults)
    task = choose_task(settings, cohort)
    check_patients(task, ((case.entry, case.patient) for case in found.cases), rule.folds)
    split = stored_split(work_dir / "splits", cohort.source, found.cases, rule)
    folds = [Fold(found.cases, split, task, number) for number in range(rule.folds)]
    for fold in folds:
        fold.check_classes()

    for note in found.notes[:_NOTES_SHOWN]:
        say(f"Note: {note}")
    if len(found.notes) > _NOTES_SHOWN:
        say(f"Note: `slicestack check` lists {len(found.notes) - _NOTES_SHOWN} more notes.")
    if len(task.classes) == 2:
        say(f"Task {task.name}: positive is {task.classes[1]}, negative is {task.classes[0]}.")
    else:
        say(f"Task {task.name}: the classes are {', '.join(task.classes)}.")
    return Study(store, folds, found.notes)


def _listing(data: Data, work_dir: Path) -> Listing:
    if data.kind == "table":
        if data.labels is None:
            raise UserError("data=table needs a label table. Add data.labels=FILE.")
        return read_table(as_path(data.labels), data.columns, data.clinical)
    require(not data.clinical, "Clinical columns come from a label table. Use data=table.")
    if data.phantom:
        require(
            not (data.root or data.labels),
            "The phantom takes no data.root or data.labels. Add data=mosmed, folders or table.",
        )
        root = cache_folder(work_dir) / "phantom" / digest(phantom.VERSION, asdict(data.phantom))
        with locked(root):
            if not root.exists():
                data.phantom.write(root)
        return read_mosmed(root)
    if data.root is None:
        raise UserError(
            f"data={data.kind} needs a folder. Add data.root=DIR, or set SLICESTACK_DATA."
        )
    return (read_mosmed if data.kind == "mosmed" else read_folders)(as_path(data.root))
