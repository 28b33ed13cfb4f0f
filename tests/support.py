"""Making scans, tables and runs for tests."""

import csv
import json
import subprocess
import sys
import uuid
from dataclasses import dataclass
from pathlib import Path
from unittest.mock import patch

import nibabel
import numpy as np
import pydicom
from pydicom import uid

from benchmarks.running import last_counts
from slicestack.cohort.cases import Case
from slicestack.cohort.entries import Entry
from slicestack.cohort.facts import Facts
from slicestack.cohort.folders import read_mosmed
from slicestack.cohort.phantom import Phantom

ROOT = Path(__file__).parent.parent
TINY = [
    "encoder.name=test_resnet",
    "encoder.pretrained=false",
    "data.size=32",
    "data.depth=4",
    "slice.epochs=2",
    "slice.lr=3e-3",
    "aggregate.epochs=3",
    "aggregate.lr=1e-2",
    "trainer.accelerator=cpu",
    "trainer.precision=32-true",
    "logger=csv",
]


def read_rows(path):
    with Path(path).open(encoding="utf-8", newline="") as file:
        return list(csv.DictReader(file))


def write_rows(path, rows):
    with path.open("w", encoding="utf-8", newline="") as file:
        writer = csv.DictWriter(file, list(rows[0]))
        writer.writeheader()
        writer.writerows(rows)
    return path


def metrics_of(run):
    return json.loads((run / "metrics.json").read_text())


def chances_of(file):
    rows = read_rows(file)
    return np.array([[float(v) for k, v in row.items() if k.startswith("p_")] for row in rows])


def run_train(*overrides):
    """`python train.py ...`, in this process."""
    import train

    flags = [word for word in overrides if word.startswith("-")]
    words = last_counts(*(word for word in overrides if word not in flags))
    with patch.object(sys, "argv", ["train.py", *flags, *words]):
        train.main()


@dataclass
class Lab:
    folder: Path
    rows: list

    @classmethod
    def create(cls, folder, scans=50):
        Phantom(scans=scans, size=48, slices=(4, 6)).write(folder / "cohort")
        rows = [
            {
                "scan": f"cohort/{entry.name}",
                "label": "ill" if entry.mask else "healthy",
                "patient": f"PATIENT{number // 2}",
                "mask": entry.mask.relative_to(folder).as_posix() if entry.mask else "",
            }
            for number, entry in enumerate(read_mosmed(folder / "cohort").entries)
        ]
        write_rows(folder / "labels.csv", rows)
        return cls(folder, rows)

    def table(self, rows):
        return write_rows(self.folder / f"{uuid.uuid4().hex}.csv", rows)

    def arguments(self, *overrides):
        own_data = any(override.startswith("data=") for override in overrides)
        data = [] if own_data else ["data=table", f"data.labels={self.folder}/labels.csv"]
        return last_counts(*TINY, *data, f"work_dir={self.folder}/work", *overrides)

    def train(self, *overrides, into=None):
        run = into or self.folder / "runs" / uuid.uuid4().hex
        run_train(*self.arguments(*overrides, f"run_dir={run}"))
        return run

    def start(self, *overrides, launcher=(), **options):
        command = [sys.executable, *launcher, str(ROOT / "train.py"), *self.arguments(*overrides)]
        command.sort(key=lambda word: "=" in word and not word.startswith("-"))  # Flags first.
        pipes = {"stdout": subprocess.PIPE, "stderr": subprocess.STDOUT, "text": True}
        return subprocess.Popen(command, cwd=self.folder, **pipes, **options)


def finish(process):
    output, _ = process.communicate(timeout=300)
    assert process.returncode == 0, output
    return output


def make_case(name, label, patient="", split="", lesions=None):
    """A case with made-up facts, whose fingerprint is its name."""
    facts = Facts(
        fingerprint=name,
        content=name,
        distinct=4,
        shape=[4, 8, 8],
        spacing=[1, 1, 1],
        frame=[[0, 8], [0, 8]],
        low=-1000,
        high=400,
        mean=0,
        exposure="good",
        patient="",
        modality="",
        notes=[],
    )
    entry = Entry(name=name, path=Path(name), label=label, patient=patient, split=split)
    return Case(entry, facts, lesions)


def volume(seed=0, shape=(5, 12, 10)):
    """Hounsfield-like values as (slices, rows, columns), head first."""
    return np.random.default_rng(seed).integers(-1000, 400, shape).astype(np.int16)


def write_nifti(path, voxels, kind=nibabel.Nifti1Image):
    path.parent.mkdir(parents=True, exist_ok=True)
    kind(voxels.T, np.diag([-0.5, -0.7, -2.5, 1])).to_filename(path)
    return path


def write_dicom(folder, voxels, names=None, syntax=None, **tags):
    """An axial series with the geometry of `write_nifti`, stored 1024 above its values."""
    folder.mkdir(parents=True, exist_ok=True)
    shared = {"SeriesInstanceUID": uid.generate_uid(), "StudyInstanceUID": uid.generate_uid()}
    for index, plane in enumerate(voxels):
        dataset = pydicom.Dataset()
        dataset.SOPClassUID, dataset.Modality = uid.CTImageStorage, "CT"
        dataset.set_pixel_data((plane + 1024).clip(0).astype(np.uint16), "MONOCHROME2", 16)
        dataset.RescaleSlope, dataset.RescaleIntercept = 1, -1024
        dataset.ImagePositionPatient = [0, 0, -2.5 * index]
        dataset.ImageOrientationPatient = [1, 0, 0, 0, 1, 0]
        dataset.PixelSpacing = [0.7, 0.5]
        for name, value in (shared | tags).items():
            setattr(dataset, name, value(index) if callable(value) else value)
        if syntax:
            dataset.file_meta.TransferSyntaxUID = syntax
        dataset.save_as(
            folder / (names[index] if names else f"{index}.dcm"), enforce_file_format=True
        )
    return folder
