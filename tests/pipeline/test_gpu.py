from unittest.mock import patch

import numpy as np
import pytest
import torch
from support import chances_of, read_rows

from callbacks.checkpoint import LastCheckpoint
from slicestack import Predictor

pytestmark = pytest.mark.skipif(not torch.cuda.is_available(), reason="needs a GPU")

GPU = ["trainer.accelerator=cuda", "trainer.precision=auto", "slice.epochs=4"]


def chances(lab, work_dir, *overrides):
    run = lab.train(*GPU, f"work_dir={work_dir}", *overrides, into=work_dir / "run")
    return chances_of(run / "predictions.csv")


@pytest.fixture(scope="module")
def usual(shared_lab, tmp_path_factory):
    return chances(shared_lab, tmp_path_factory.mktemp("usual"))


def test_a_stopped_run_resumes_to_the_same_predictions(shared_lab, usual, tmp_path):
    def stop(self, trainer, module):
        if trainer.current_epoch == 2:
            raise InterruptedError

    with patch.object(LastCheckpoint, "on_train_epoch_start", stop), pytest.raises(SystemExit):
        chances(shared_lab, tmp_path)
    assert len(read_rows(tmp_path / "run/logs/slice.csv")) == 2
    assert np.abs(chances(shared_lab, tmp_path) - usual).max() < 1e-6


def test_slices_kept_on_the_gpu_change_nothing(shared_lab, usual, tmp_path):
    kept = chances(shared_lab, tmp_path, "trainer.store_on_device=true")
    assert np.abs(kept - usual).max() < 1e-6


@pytest.mark.parametrize(
    "overrides",
    [
        "stage=all",
        "stage=finetune contrastive.epochs=1 augment.kernel=1",
        "stage=finetune aggregator=gru",
        "aggregator=transformer encoder.name=test_vit",
        "aggregator=conv1d trainer.precision=16-mixed",
        "stage=volume volume.epochs=2",
        "stage=volume volume.epochs=1 network=resnet3d",
    ],
)
def test_a_gpus_model_gives_its_scores_on_either_device(shared_lab, overrides):
    run = shared_lab.train(*GPU, *overrides.split())
    rows = read_rows(run / "predictions.csv")
    for device in ("cpu", "cuda"):
        predictor = Predictor.load(run, device)
        found = [predictor.predict(shared_lab.folder / row["scan"]) for row in rows]
        assert [each.probabilities["ill"] for each in found] == pytest.approx(
            [float(row["p_ill"]) for row in rows], abs=1e-4
        )
