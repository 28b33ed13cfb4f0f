import json
import shutil
import subprocess
import sys

import nibabel
import numpy as np
import pytest
from support import ROOT, chances_of, metrics_of, read_rows, volume, write_nifti

from slicestack import Predictor, UserError
from slicestack.cli import main
from slicestack.scans.read import read_scan

AGGREGATORS = sorted(file.stem for file in (ROOT / "conf/aggregator").glob("*.yaml"))


def command(*words):
    return main([str(word) for word in words])


def held_out(lab, run):
    sides = {row["scan"]: row["split"] for row in read_rows(run / "split.csv")}
    return [row for row in lab.rows if sides[row["scan"]] == "test"]


@pytest.mark.usefixtures("finished_run")
@pytest.mark.parametrize(
    "overrides",
    [
        *(f"stage=aggregate slice.epochs=3 aggregator={name}" for name in AGGREGATORS),
        "stage=volume volume.epochs=1",
    ],
)
def test_a_moved_model_repeats_its_runs_predictions(shared_lab, tmp_path, overrides):
    run = shared_lab.train(*overrides.split())
    model = shutil.move(run / "model", tmp_path / "moved")
    rows = read_rows(run / "predictions.csv")
    scans = [shared_lab.folder / row["scan"] for row in rows]
    assert command("predict", model, *scans, "--output", tmp_path / "out.csv") == 0
    expected = chances_of(run / "predictions.csv")
    assert np.ptp(expected[:, 0]) > 1e-4
    assert np.abs(chances_of(tmp_path / "out.csv") - expected).max() < 1e-5
    assert [r["prediction"] for r in read_rows(tmp_path / "out.csv")] == [
        r["prediction"] for r in rows
    ]


def test_the_model_holds_no_pickle_path_or_patient(shared_lab, finished_run):
    files = [file for file in (finished_run / "model").rglob("*") if file.is_file()]
    assert {file.suffix for file in files} == {".json", ".md", ".onnx", ".safetensors"}
    for secret in (str(shared_lab.folder), str(ROOT), "PATIENT", "study_0"):
        assert not [file for file in files if secret.encode() in file.read_bytes()]


def test_prediction_and_explanation_import_no_torch(shared_lab, finished_run, tmp_path):
    words = ["predict", finished_run, shared_lab.folder / shared_lab.rows[0]["scan"]]
    words = [*map(str, words), "--device", "cpu", "--explain", str(tmp_path)]
    program = (
        f"import sys, slicestack.cli as c; sys.exit(c.main({words}) or 'torch' in sys.modules)"
    )
    subprocess.run([sys.executable, "-c", program], check=True, cwd=ROOT)
    assert len(list(tmp_path.iterdir())) == 3


def test_bad_and_strange_scans_get_their_rows(shared_lab, finished_run, tmp_path):
    usual = read_scan(shared_lab.folder / held_out(shared_lab, finished_run)[0]["scan"]).voxels
    write_nifti(tmp_path / "in/1-usual.nii", usual)
    write_nifti(tmp_path / "in/2-other-units.nii", usual + np.int16(1024))
    write_nifti(tmp_path / "in/3-no-lungs.nii", np.where(usual > -930, 40, usual).astype(np.int16))
    (tmp_path / "in/4-broken.nii").write_text("oops")
    assert command("predict", finished_run, tmp_path / "in", "--output", tmp_path / "out.csv") == 1
    rows = read_rows(tmp_path / "out.csv")
    assert ["Outside" in row["warning"] for row in rows] == [False, True, True, False]
    assert [bool(row["prediction"]) for row in rows] == [True, True, True, False]
    assert "4-broken.nii" in rows[3]["error"]


@pytest.mark.parametrize(
    ("change", "cause"), [({"format": 99}, "format version 99"), ({"members": 3}, "damaged")]
)
def test_an_unknown_or_damaged_model_is_a_clear_error(finished_run, tmp_path, change, cause):
    manifest = json.loads((finished_run / "model/model.json").read_text())
    (tmp_path / "model.json").write_text(json.dumps(manifest | change))
    with pytest.raises(UserError, match=cause):
        Predictor.load(tmp_path)


def test_evaluate_repeats_the_test_score_and_refuses_learned_scans(
    shared_lab, finished_run, tmp_path, capsys
):
    table = shared_lab.table(held_out(shared_lab, finished_run))
    assert command("evaluate", finished_run / "model", table, "--output", tmp_path / "a") == 0
    assert metrics_of(tmp_path / "a")["test"] == metrics_of(finished_run)["test"]
    with pytest.raises(SystemExit):
        command(
            "evaluate", finished_run, shared_lab.folder / "labels.csv", "--output", tmp_path / "b"
        )
    assert "The model learned from" in capsys.readouterr().err
    assert not (tmp_path / "b").exists()


def test_an_overlay_follows_the_scans_own_axes(shared_lab, finished_run, tmp_path):
    predictor = Predictor.load(finished_run)
    image = nibabel.load(shared_lab.folder / shared_lab.rows[-1]["scan"])
    turn = np.array([[2, -1], [0, 1], [1, -1]])
    for name, source in (("plain", image), ("turned", image.as_reoriented(turn))):
        source.to_filename(tmp_path / f"{name}.nii")
        predictor.explain(tmp_path / f"{name}.nii").write(tmp_path / name)
        overlay = nibabel.load(tmp_path / f"{name}_heat.nii.gz")
        assert overlay.shape == source.shape
        assert np.allclose(overlay.affine, source.affine)
    plain, turned = (read_scan(tmp_path / f"{n}_heat.nii.gz").voxels for n in ("plain", "turned"))
    assert plain.max() > 200
    assert np.array_equal(plain, turned)


def test_clinical_columns_reach_predict(lab, tmp_path):
    rows = [
        row | {"CRP": "" if n % 7 == 0 else n + 50 * (row["label"] == "ill")}
        for n, row in enumerate(lab.rows)
    ]
    table = lab.table(rows)
    run = lab.train(f"data.labels={table}", "data.clinical=[crp]")
    predictor = Predictor.load(run)
    results = {result.scan: result for result in predictor.predict_many(table)}
    for row in read_rows(run / "predictions.csv"):
        assert results[row["scan"]].probabilities["ill"] == pytest.approx(
            float(row["p_ill"]), abs=1e-5
        )
    scan = write_nifti(tmp_path / "new.nii", volume())
    low, high = (predictor.predict(scan, clinical={"crp": n}).probabilities["ill"] for n in (1, 99))
    assert high > low
    with pytest.raises(UserError, match="needs the clinical values crp"):
        predictor.predict(scan)


def test_an_int8_model_ships_only_if_validation_holds(
    shared_lab, finished_run, tmp_path, monkeypatch, capsys
):
    words = [
        "quantise",
        finished_run,
        shared_lab.folder / "labels.csv",
        "--output",
        tmp_path / "int8",
    ]
    monkeypatch.setattr("slicestack.inference.quantisation.MOST_AUROC_LOSS", -1.1)
    with pytest.raises(SystemExit):
        command(*words)
    assert "Nothing was written" in capsys.readouterr().err
    assert not (tmp_path / "int8").exists()
    monkeypatch.setattr("slicestack.inference.quantisation.MOST_AUROC_LOSS", 1)
    assert command(*words) == 0
    agreement = json.loads((tmp_path / "int8/agreement.json").read_text())
    assert agreement["auroc_full"] == pytest.approx(metrics_of(finished_run)["val"]["auroc"])
    rows = [row for row in read_rows(finished_run / "predictions.csv") if row["split"] == "val"]
    small = Predictor.load(tmp_path / "int8").predict_many(
        shared_lab.folder / r["scan"] for r in rows
    )
    gaps = [
        abs(s.probabilities["ill"] - float(r["p_ill"])) for s, r in zip(small, rows, strict=True)
    ]
    assert max(gaps) == pytest.approx(agreement["largest_probability_gap"], abs=1e-5)
    assert 0 < np.mean(gaps) < 0.15
