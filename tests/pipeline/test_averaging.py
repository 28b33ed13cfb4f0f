from pathlib import Path
from unittest.mock import patch

import pytest
import torch
from safetensors.torch import load_file
from support import read_rows

from callbacks.history import best_epoch
from lightning_modules.slice_classifier import SliceClassifier
from slicestack.evaluation.runs import FoldRecord

KEYS = ("backbone.bn1.bias", "backbone.bn1.running_mean")


def test_the_kept_encoder_is_the_moving_average_at_the_best_epoch(lab):
    steps = []

    def note(module, *_):
        steps.append(torch.cat([module.encoder.state_dict()[key] for key in KEYS]))

    with patch.object(SliceClassifier, "on_train_batch_end", note):
        record = FoldRecord.read(lab.train("slice.epochs=8", "slice.batch_size=8"))
    history, average = record.histories["slice"], steps[0]
    assert [row["candidate"] for row in history] == [0, 0, 1, 1, 1, 1, 1, 1]
    until = best_epoch(history)["epoch"] * len(steps) // 8
    for count, step in enumerate(steps[:until], 1):
        average = average + (step - average) / min(count, len(steps) / 10)
    stored = load_file(Path(record.encoder) / "encoder.safetensors")
    kept = torch.cat([stored[key] for key in KEYS])
    assert kept == pytest.approx(average, abs=1e-5)
    assert kept != pytest.approx(steps[until - 1], abs=1e-5)


def test_averaging_changes_what_is_validated_and_not_what_is_trained(lab):
    runs = (lab.train("slice.epochs=8", f"slice.averaged={on}") for on in (True, False))
    averaged, plain = (read_rows(run / "logs/slice.csv") for run in runs)
    assert [row["train_loss"] for row in averaged] == [row["train_loss"] for row in plain]
    assert [row["val_loss"] for row in averaged] != [row["val_loss"] for row in plain]
