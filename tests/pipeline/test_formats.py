"""What earlier releases stored still opens."""

import json

import numpy as np
import pytest
from omegaconf import OmegaConf
from support import chances_of, read_rows

from slicestack import Predictor
from slicestack.evaluation.runs import FoldRecord

BEFORE_5 = ("slice.masked_share=0", "embedding.lesions=false", "aggregate.histogram_lr_factor=1")
BEFORE_OUTLINES = (*BEFORE_5, "slice.outlines=false")
BEFORE_4 = (*BEFORE_OUTLINES, "embedding.histograms=false", "slice.averaged=false")
BEFORE_3 = (*BEFORE_4, "slice.centred=false", "aggregate.slice_head=false")
SINCE_4 = {"masked_share", "lesions", "histogram_lr_factor"}
SINCE_3 = {"histograms", "averaged", "outlines", *SINCE_4}
SINCE_2 = {"centred", "slice_head", *SINCE_3}
# The settings that give each format's recipe, and the fields that it did not have. Two releases
# wrote format 4.
FORMATS = {
    1: (
        ("data.crop=false", "embedding=plain", *BEFORE_3),
        {"embedding", "mirror", "flipped", "crop", *SINCE_2},
    ),
    2: (BEFORE_3, SINCE_2),
    3: (BEFORE_4, SINCE_3),
    4: (BEFORE_OUTLINES, {"outlines", *SINCE_4}),
    4.5: (BEFORE_5, SINCE_4),
}


def store_as(version, lab, run):
    missing = FORMATS[version][1]

    def older(text):
        return json.loads(
            text, object_pairs_hook=lambda pairs: {k: v for k, v in pairs if k not in missing}
        )

    for file in (*run.glob("model/**/*.json"), *lab.folder.glob("work/encoders/*/*/*.json")):
        plain = older(file.read_text())
        stamp = {"format": min(int(version), plain["format"])} if "format" in plain else {}
        file.write_text(json.dumps(plain | stamp))
    config = OmegaConf.to_container(OmegaConf.load(run / "config.yaml"))
    OmegaConf.save(older(json.dumps(config)), run / "config.yaml")
    return run


@pytest.fixture(params=FORMATS)
def version(request):
    return request.param


@pytest.fixture
def old_run(lab, version):
    return store_as(version, lab, lab.train(*FORMATS[version][0]))


def test_an_old_model_predicts_as_it_did(lab, old_run):
    scans = [lab.folder / row["scan"] for row in read_rows(old_run / "predictions.csv")]
    again = [result.probabilities["ill"] for result in Predictor.load(old_run).predict_many(scans)]
    assert np.allclose(again, chances_of(old_run / "predictions.csv")[:, 1], atol=1e-5)


def test_an_old_run_resumes_as_it_began_and_its_encoder_is_found(lab, old_run, version, capsys):
    expected = chances_of(old_run / "predictions.csv")
    for name in ("metrics.json", "fold.json", "predictions.csv"):
        (old_run / name).unlink()
    lab.train(into=old_run)
    assert np.array_equal(chances_of(old_run / "predictions.csv"), expected)
    assert Predictor.load(lab.train("stage=aggregate")).manifest.members[0].mirror == (version > 1)
    asked = (word for word in FORMATS[version][0] if word != "data.crop=false")  # Inherited.
    named = lab.train(f"encoder.checkpoint={old_run}", *asked)
    assert np.array_equal(chances_of(named / "predictions.csv"), expected)
    added = {3: "embedding.histograms", 4: "slice.outlines", 4.5: "embedding.lesions"}
    newer = added.get(version, "slice.centred")
    with pytest.raises(SystemExit):
        lab.train(f"{newer}=true", into=old_run)
    assert f"{newer} was unset, and is True" in capsys.readouterr().err


def test_an_old_encoder_is_told_from_others_by_its_recipe(lab):
    runs = {lr: lab.train(*BEFORE_3, f"slice.lr={lr}") for lr in (0.001, 0.002)}
    for lr, run in runs.items():
        store_as(2, lab, run)
        again = lab.train("stage=aggregate", f"slice.lr={lr}")
        assert FoldRecord.read(again).encoder == FoldRecord.read(run).encoder


def test_an_old_job_of_a_sweep_is_met_again(lab, version, capsys):
    sweep = lab.train("-m", *FORMATS[version][0])
    (run,) = [record.parent for record in sweep.glob("*/run.json")]
    store_as(version, lab, run)
    lab.train("-m", into=sweep)
    assert "This run has already finished" in capsys.readouterr().err
    assert list(sweep.glob("*/run.json")) == [run / "run.json"]
