import shutil

import nibabel
import numpy as np
import pytest
import torch
from safetensors.torch import load_file
from support import chances_of, read_rows

from slicestack.scans.read import read_scan


def refusal(lab, capsys, *overrides):
    with pytest.raises(SystemExit) as stop:
        lab.train(*overrides)
    assert stop.value.code == 1
    assert not (lab.folder / "runs").exists() or "encoder.checkpoint" in " ".join(overrides)
    return capsys.readouterr().err


def test_a_patient_on_both_sides_is_refused(lab, capsys):
    rows = [row | {"split": "test" if n % 4 == 0 else "train"} for n, row in enumerate(lab.rows)]
    assert "patient PATIENT0 is on both sides" in refusal(
        lab, capsys, f"data.labels={lab.table(rows)}"
    )


def test_a_renamed_and_converted_copy_is_refused_with_both_names(lab, capsys):
    image = nibabel.as_closest_canonical(nibabel.load(lab.folder / lab.rows[0]["scan"]))
    nibabel.Nifti1Image(image.get_fdata(), image.affine).to_filename(lab.folder / "copy.nii")
    rows = [*lab.rows, lab.rows[0] | {"scan": "copy.nii", "patient": "someone else"}]
    assert "study_0001.nii.gz and copy.nii" in refusal(
        lab, capsys, f"data.labels={lab.table(rows)}"
    )


def test_an_encoder_from_another_split_is_neither_found_nor_accepted(lab, capsys):
    other = lab.train("stage=slice", "split.seed=1", into=lab.folder / "other")
    assert "train.py stage=slice" in refusal(lab, capsys, "stage=aggregate")
    assert "would be a leak" in refusal(
        lab, capsys, "stage=aggregate", f"encoder.checkpoint={other}"
    )


def test_changing_every_test_label_and_scan_changes_no_byte_of_the_model(lab, lenient):
    rows = [
        row | {"split": "test" if n // 2 % 4 == 0 else "train", "age": n}
        for n, row in enumerate(lab.rows)
    ]
    options = [
        "stage=finetune",
        "contrastive.epochs=1",
        "data.clinical=[age]",
        "calibration.sensitivity=0.5",
    ]
    first = lab.train(f"data.labels={lab.table(rows)}", *options)
    for row in rows:
        if row["split"] == "test":
            row.update(label={"ill": "healthy", "healthy": "ill"}[row["label"]], age=999)
            image = nibabel.load(lab.folder / row["scan"])
            nibabel.Nifti1Image(image.get_fdata() + 90, image.affine).to_filename(
                lab.folder / row["scan"]
            )
    shutil.rmtree(lab.folder / "work")
    second = lab.train(f"data.labels={lab.table(rows)}", *options)
    files = [file.relative_to(first) for file in (first / "model").rglob("*.*")]
    assert len(files) == 8
    assert [
        file for file in files if (first / file).read_bytes() != (second / file).read_bytes()
    ] == []


def test_stage_2_leaves_the_best_encoder_bit_identical(finished_run):
    checkpoint = torch.load(finished_run / "checkpoints/slice.ckpt", weights_only=True)
    best = checkpoint["callbacks"]["History"]["best"]
    delivered = load_file(finished_run / "model/member-0/encoder.safetensors")
    assert any("running_mean" in name for name in delivered)
    assert all(value.equal(best[f"encoder.{name}"]) for name, value in delivered.items())


def test_a_seed_repeats_and_another_differs_on_the_same_split(shared_lab, finished_run, tmp_path):
    again = shared_lab.train(
        "slice.epochs=3", f"work_dir={tmp_path}", "trainer.store_on_device=true"
    )
    other = shared_lab.train("slice.epochs=3", f"work_dir={tmp_path}", "seed=1")
    first, second, third = (
        chances_of(run / "predictions.csv") for run in (finished_run, again, other)
    )
    assert np.array_equal(first, second)
    assert not np.allclose(first, third, atol=1e-3)
    assert read_rows(other / "split.csv") == read_rows(finished_run / "split.csv")


def test_folds_test_each_scan_once_with_a_member_that_never_saw_it(lab):
    from slicestack import Predictor

    run = lab.train("split.folds=3", "split.fold=2")
    assert not (run / "metrics.json").exists()
    lab.train("split.folds=3", into=run)
    rows = read_rows(run / "predictions.csv")
    assert sorted((row["scan"], row["split"]) for row in rows) == [
        (r["scan"], "test") for r in lab.rows
    ]
    ensemble = Predictor.load(run)
    for row in read_rows(run / "split.csv"):
        learned = ensemble.manifest.members[int(row["fold"])].learned_from
        assert read_scan(lab.folder / row["scan"]).fingerprint() not in learned.train + learned.val
    scan = lab.folder / rows[0]["scan"]
    each = [Predictor.load(run / f"folds/{n}").predict(scan).probabilities["ill"] for n in range(3)]
    assert ensemble.predict(scan).probabilities["ill"] == pytest.approx(np.mean(each))
