import json

import numpy as np
import pytest
import timm
import torch
from safetensors.torch import load_file, save_file
from support import chances_of, read_rows

from slicestack import Predictor


@pytest.fixture
def pretrained(tmp_path, lenient):
    save_file(timm.create_model("test_resnet").state_dict(), tmp_path / "w.safetensors")
    return f"encoder.weights={tmp_path}/w.safetensors"


@pytest.mark.parametrize("choice", ["aggregator=moments", "aggregator=vote", "stage=finetune"])
def test_a_model_with_a_frozen_copy_repeats_its_run(lab, pretrained, choice, monkeypatch):
    verdicts = iter([{"val_auroc": 0}, {"val_auroc": 1}])  # Fine-tuning is kept.
    monkeypatch.setattr(
        "lightning_modules.pipeline.scan_stages.best_epoch", lambda _: next(verdicts)
    )
    run = lab.train(pretrained, choice)
    scans = [lab.folder / row["scan"] for row in read_rows(run / "predictions.csv")]
    again = [result.probabilities["ill"] for result in Predictor.load(run).predict_many(scans)]
    assert np.ptp(again) > 1e-4
    assert np.allclose(again, chances_of(run / "predictions.csv")[:, 1], atol=1e-5)
    start = load_file(pretrained.split("=")[1])
    delivered = load_file(run / "model/member-0/encoder.safetensors")
    for name in ("bn1.running_mean", "layer3.0.conv1.weight"):
        assert torch.equal(delivered[f"frozen.{name}"], start[name])
        assert not torch.equal(delivered[f"backbone.{name}"], start[name])


def test_each_embedding_setting_changes_stage_2_and_reuses_the_encoder(lab, pretrained):
    choices = ["embedding=rich", "embedding=plain", "embedding.stages=1"]
    choices += ["embedding.frozen=false", "embedding.mirror=false", "aggregate.slice_head=false"]
    choices += ["embedding.histograms=false", "embedding.lesions=false"]
    runs = [lab.train(pretrained, choice) for choice in choices]
    assert len({(run / "predictions.csv").read_text() for run in runs}) == len(choices)
    assert len({json.loads((run / "fold.json").read_text())["encoder"] for run in runs}) == 1


def test_only_the_aggregators_of_histograms_learn_faster(lab, pretrained):
    runs = [
        lab.train(pretrained, "aggregate.epochs=1", f"aggregate.histogram_lr_factor={factor}")
        for factor in (1, 4)
    ]
    slow, fast = (load_file(run / "model/member-0/head.safetensors") for run in runs)
    weights = [name for name in sorted(slow) if name.endswith("head.1.weight")]
    ratios = [float(fast[name].norm() / slow[name].norm()) for name in weights]
    assert ratios == pytest.approx([1, 1, 4, 4, 4, 4], rel=0.01)  # An epoch is one update.


def test_the_slice_head_has_no_say_where_its_labels_may_mean_something_else(lab):
    def has_say(run):
        return "guest.slice_head.weight" in load_file(run / "model/member-0/head.safetensors")

    rows = [row | {"split": ("train", "val", "test")[n // 2 % 3]} for n, row in enumerate(lab.rows)]
    other = {"ill": "healthy", "healthy": "ill"}
    own, swapped = map(lab.table, (rows, [row | {"label": other[row["label"]]} for row in rows]))
    first = lab.train(f"data.labels={own}")
    assert has_say(first)
    assert has_say(lab.train(f"data.labels={own}", f"encoder.checkpoint={first}"))
    assert not has_say(lab.train(f"data.labels={swapped}", f"encoder.checkpoint={first}"))


def test_an_encoder_that_learned_without_flips_is_given_no_mirrored_slice(lab, finished_run):
    lab.train("stage=slice", "augment.flip=false")
    assert not Predictor.load(lab.train("stage=aggregate")).manifest.members[0].mirror
    assert Predictor.load(finished_run).manifest.members[0].mirror
