import json
import socket
from unittest.mock import patch

import numpy as np
import pytest
from PIL import Image
from support import (
    chances_of,
    make_case,
    metrics_of,
    read_rows,
    run_train,
    write_dicom,
    write_nifti,
)

from datamodules.slices import SliceDataModule
from slicestack.cli import main
from slicestack.cohort.folds import Fold
from slicestack.cohort.splits import SIDES, Split, SplitRule, extend
from slicestack.cohort.store import SliceStore
from slicestack.cohort.tasks import make_task
from slicestack.inference.manifest import Manifest
from slicestack.scans.prepare import Preparation
from slicestack.scans.read import read_scan


def test_a_run_leaves_the_designed_files(finished_run):
    rows, metrics = read_rows(finished_run / "predictions.csv"), metrics_of(finished_run)
    assert list(rows[0]) == [
        "scan",
        "patient",
        "split",
        "label",
        "prediction",
        "p_healthy",
        "p_ill",
    ]
    assert list(read_rows(finished_run / "split.csv")[0]) == ["scan", "patient", "label", "split"]
    for side in ("val", "test"):
        right = [row["label"] == row["prediction"] for row in rows if row["split"] == side]
        assert (metrics[side]["n"], metrics[side]["accuracy"]) == (
            len(right),
            pytest.approx(np.mean(right)),
        )
    assert [row["epoch"] for row in read_rows(finished_run / "logs/slice.csv")] == ["1", "2", "3"]


@pytest.mark.parametrize(("sides", "counted"), [((), ("train", "val")), (SIDES, ("val",))])
def test_class_shares_count_the_training_scans_unless_the_user_chose_validation(
    lab, sides, counted
):
    rows = lab.rows
    if sides:
        rows = [row | {"split": sides[n // 2 % 3]} for n, row in enumerate(rows)]
    run = lab.train(f"data.labels={lab.table(rows)}")
    ill = [row["label"] == "ill" for row in read_rows(run / "split.csv") if row["split"] in counted]
    assert Manifest.read(run / "model").cuts[1] == pytest.approx((sum(ill) + 0.5) / (len(ill) + 1))


def test_the_stages_run_apart_and_other_tasks_reuse_the_encoder(shared_lab, capsys):
    mosmed = ["data=mosmed", f"data.root={shared_lab.folder}"]
    first = shared_lab.train(*mosmed, "stage=slice")
    with patch("lightning_modules.pipeline.embedding.load_encoder", side_effect=AssertionError):
        mild = shared_lab.train(*mosmed, "stage=aggregate", "task=mild_vs_none", "seed=2")
        severity = shared_lab.train(*mosmed, "stage=aggregate", "task=severity")
    assert "Using the encoder trained for covid_vs_none" in capsys.readouterr().err
    assert read_rows(mild / "split.csv") == read_rows(first / "split.csv")
    assert {row["scan"].split("/")[2] for row in read_rows(mild / "predictions.csv")} == {
        "CT-0",
        "CT-1",
    }
    assert np.shape(metrics_of(severity)["test"]["confusion"]) == (4, 4)
    assert np.allclose(chances_of(severity / "predictions.csv").sum(axis=1), 1)


@pytest.mark.parametrize("preset", ["experiment=paper", "debug=fast", "trainer=ddp"])
def test_presets_run_on_the_built_in_cohort(shared_lab, preset, capsys):
    small = [
        "data=phantom",
        "data.phantom.scans=40",
        "data.phantom.size=32",
        "data.phantom.slices=[4,4]",
    ]
    run = shared_lab.train(*small, preset, "task=severity")
    assert metrics_of(run)["synthetic"]
    assert "synthetic" in capsys.readouterr().out


def test_the_pretrained_default_learns_the_phantom_and_explains_it(tmp_path):
    from slicestack import Predictor

    small = [
        "data.phantom.scans=80",
        "data.phantom.size=64",
        "data.phantom.slices=[8,8]",
        "data.size=64",
    ]
    run_train(
        *small, "slice.epochs=6", "logger=csv", f"work_dir={tmp_path}", f"run_dir={tmp_path}/run"
    )
    assert json.loads((tmp_path / "run/model/member-0/encoder.json").read_text())["lesions"]
    metrics = metrics_of(tmp_path / "run")
    assert metrics["test"]["auroc"] >= 0.9
    assert (
        metrics["explanation"]["slice_auroc"]
        >= 0.9
        > metrics["explanation"]["position_prior_auroc"]
    )
    predictor, root = Predictor.load(tmp_path / "run"), next(tmp_path.glob("cache/phantom/[!.]*"))
    ratios = []
    for row in read_rows(tmp_path / "run/predictions.csv"):
        if row["split"] == "test" and row["label"] == "covid":
            explanation = predictor.explain(root / row["scan"])
            mask = read_scan(
                root / "masks" / row["scan"].split("/")[-1].replace(".nii", "_mask.nii")
            )
            inside, heat = mask.to_source(mask.voxels) > 0, explanation.overlay()
            ratios.append(heat[inside].mean() / heat[~inside].mean())
    assert np.median(ratios) > 4


@pytest.mark.parametrize("kind", ["dicom", "png"])
def test_both_stages_train_from_folders_of_slices(lab, kind):
    for number, row in enumerate(lab.rows):
        folder = lab.folder / "classes" / row["label"] / f"scan {number}"
        scan = read_scan(lab.folder / row["scan"])
        if kind == "dicom":
            write_dicom(folder / "study/series", scan.voxels, PatientID=row["patient"])
            continue
        folder.mkdir(parents=True)
        for index, plane in enumerate(Preparation(size=48)(scan)):
            Image.fromarray(plane).save(folder / f"{index}.png")
    with patch.object(socket.socket, "connect", side_effect=AssertionError):
        run = lab.train("data=folders", f"data.root={lab.folder}/classes")
    rows = read_rows(run / "split.csv")
    assert len(rows) == 24
    assert len({(row["patient"], row["split"]) for row in rows}) == (12 if kind == "dicom" else 24)
    assert np.ptp(chances_of(run / "predictions.csv")[:, 0]) > 1e-3


def test_data_that_the_window_blanks_out_stops_with_the_setting(lab, capsys):
    for row in lab.rows:
        write_nifti(lab.folder / row["scan"], read_scan(lab.folder / row["scan"]).voxels / 1000)
    with pytest.raises(SystemExit):
        lab.train()
    assert "Set data.window" in capsys.readouterr().err
    assert metrics_of(lab.train("data.window=percentile"))["test"]["n"]


@pytest.mark.parametrize(
    ("overrides", "message"),
    [
        ("data.sise=64", "data.sise"),
        ("+slice.epoch=3", "Did you mean slice.epochs?"),
        ("slice.lr=fast", "slice.lr is 'fast'"),
        ("+aggregator.wdth=3", "wdth"),
        ("encoder.name=resnet19", "timm has no model resnet19"),
        ("split.folds=20", "Class healthy of task as_labelled has too few patients: 5"),
        ("split.fold=1", "split.fold is 1"),
        ("task.positive=sick", "the labels are healthy, ill"),
        ("data=folders", "Add data.root=DIR"),
    ],
)
def test_a_mistake_is_a_short_error_before_any_work(lab, capsys, monkeypatch, overrides, message):
    monkeypatch.delenv("SLICESTACK_DATA", raising=False)
    with pytest.raises(SystemExit):
        lab.train(*overrides.split())
    error = capsys.readouterr().err
    assert message in error
    assert "Traceback" not in error
    assert not (lab.folder / "work/cache").exists()


def test_a_diverging_loss_stops_the_run_and_hands_off_nothing(lab, capsys):
    with pytest.raises(SystemExit):
        lab.train("slice.lr=1e30")
    assert "Lower slice.lr" in capsys.readouterr().err
    assert not list(lab.folder.glob("work/encoders/*/[!.]*"))


def test_clearing_the_caches_keeps_splits_encoders_and_results(lab):
    first = lab.train()
    kept = [
        file for name in ("splits", "encoders") for file in (lab.folder / "work" / name).rglob("*")
    ]
    main(["cache", "--work-dir", str(lab.folder / "work"), "--clear"])
    assert not list(lab.folder.glob("work/cache/*/*/*"))
    assert all(file.exists() for file in kept)
    second = lab.train("stage=aggregate")
    assert np.array_equal(
        chances_of(first / "predictions.csv"), chances_of(second / "predictions.csv")
    )
    assert json.loads((second / "fold.json").read_text())["histories"]["slice"]


def test_ranks_share_an_epoch_that_covers_every_slice_and_then_changes(tmp_path):
    cases = [make_case(f"s{n}", "ab"[n % 2], split="train" if n < 8 else "val") for n in range(10)]
    fold = Fold(cases, extend(Split({}), cases, SplitRule()), make_task("as_labelled", "ab"))
    store = SliceStore(tmp_path, Preparation(depth=4))
    data = SliceDataModule(fold, store, batch_size=4, bag=2, masks=False, seed=0)
    bags = np.concatenate([batch for rank in range(2) for batch in data.plan(0, rank, 2)])
    drawn = sorted((scan, index) for scan, *bag in bags.tolist() for index in bag)
    assert drawn == [(scan, index) for scan in range(8) for index in range(4)]
    assert np.array_equal(data.plan(0, 0, 2), data.plan(0, 0, 2))
    assert not np.array_equal(data.plan(0, 0, 2), data.plan(1, 0, 2))


@pytest.mark.parametrize("labels", ["ab", "abbb", "abcc"])
def test_every_batch_of_bags_holds_each_class(tmp_path, labels):
    cases = [
        make_case(f"s{n}", (labels * 22)[n], split="train" if n < 40 else "val") for n in range(44)
    ]
    fold = Fold(cases, extend(Split({}), cases, SplitRule()), make_task("as_labelled", labels))
    store = SliceStore(tmp_path, Preparation(depth=4))
    data = SliceDataModule(fold, store, batch_size=8, bag=2, masks=False, seed=0)
    for batch in data.plan(0, 0, 1):
        assert len(set(data.targets["train"][batch[:, 0]])) == len(set(labels))
