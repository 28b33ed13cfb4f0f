from unittest.mock import patch

import nibabel
import numpy as np
import pytest
import torch
from safetensors.torch import load_file
from support import chances_of, make_case, read_rows

from datamodules.slices import SliceDataModule
from lightning_modules import slice_classifier
from slicestack.cohort.folds import Fold
from slicestack.cohort.splits import Split, SplitRule, extend
from slicestack.cohort.store import SliceStore
from slicestack.cohort.tasks import make_task
from slicestack.inference.runtime import load_encoder
from slicestack.networks.embedder import Embedder
from slicestack.networks.encoder import Encoder
from slicestack.scans.prepare import Preparation


def chances(lab, *overrides, **options):
    return chances_of(lab.train(*overrides, **options) / "predictions.csv")


def redraw(lab, rows):
    """Mirror masks, which leaves the slices that they mark as they were."""
    for file in (lab.folder / row["mask"] for row in rows if row["mask"]):
        image = nibabel.load(file)
        nibabel.Nifti1Image(np.asarray(image.dataobj)[::-1], image.affine).to_filename(file)


def test_only_the_training_scans_outlines_shape_a_model(lab, lenient, capsys):
    run = lab.train()
    first = chances_of(run / "predictions.csv")
    sides = {row["scan"]: row["split"] for row in read_rows(run / "split.csv")}
    redraw(lab, (row for row in lab.rows if sides[row["scan"]] != "train"))
    assert np.array_equal(chances(lab, f"work_dir={lab.folder}/fresh"), first)
    redraw(lab, lab.rows)
    assert not np.array_equal(chances(lab), first)
    with pytest.raises(SystemExit):
        lab.train(into=run)
    assert "Choose another run_dir" in capsys.readouterr().err


def test_without_masks_outlines_change_nothing(lab):
    table = f"data.labels={lab.table([row | {'mask': ''} for row in lab.rows])}"
    assert np.array_equal(chances(lab, table), chances(lab, table, "slice.outlines=false"))


def test_the_model_keeps_the_outliner_that_stage_1_trained(lab, lenient):
    run = lab.train()
    checkpoint = torch.load(run / "checkpoints/slice.ckpt", weights_only=True)
    trained = checkpoint["callbacks"]["History"]["best"]["outliner.layer.weight"]
    delivered = load_file(run / "model/member-0/encoder.safetensors")
    assert trained.any()
    assert delivered["lesions.outliner.layer.weight"].equal(trained)


def test_an_encoder_that_cannot_draw_measures_no_lesions(lab, capsys):
    assert np.array_equal(chances(lab), chances(lab, "embedding.lesions=false"))
    assert "too poorly for stage 2 to measure lesions" in capsys.readouterr().err


@pytest.mark.parametrize(("masks", "turns"), [(0, 0), (1, 6), (7, 20), (30, 30)])
def test_rare_masks_get_more_turns_within_their_class(tmp_path, masks, turns):
    cases = [
        make_case(f"s{n:02}", "b" if n < 40 else "a", "", "train", [n < masks] * 4)
        for n in range(60)
    ]
    cases.append(make_case("held out", "a", split="val"))
    fold = Fold(cases, extend(Split({}), cases, SplitRule()), make_task("as_labelled", "ab"))
    store = SliceStore(tmp_path, Preparation(depth=4))
    data = SliceDataModule(fold, store, batch_size=4, bag=2, masks=True, masked_share=0.5, seed=0)
    epochs = np.array([np.concatenate(data.plan(epoch, 0, 1))[:, 0] for epoch in range(20)])
    assert set((epochs < masks).sum(axis=1)) == {turns * data.rounds}
    assert set((epochs < 40).sum(axis=1)) == {40 * data.rounds}
    assert len(np.unique(epochs)) == 60


def test_outlines_are_augmented_with_their_slices(lab):
    for row in lab.rows:  # The lesions become far brighter than all else.
        image = nibabel.load(lab.folder / row["scan"])
        values = np.minimum(image.dataobj, -300)
        if row["mask"]:
            values[np.asarray(nibabel.load(lab.folder / row["mask"]).dataobj) > 0] = 400
        nibabel.Nifti1Image(values, image.affine).to_filename(lab.folder / row["scan"])
    with (
        patch.object(Encoder, "cells", autospec=True, side_effect=Encoder.cells) as seen,
        patch.object(
            slice_classifier, "outline_losses", wraps=slice_classifier.outline_losses
        ) as taught,
    ):
        lab.train("stage=slice", "data.crop=false", "slice.epochs=1")
    images, outlines = seen.call_args_list[0].args[1], taught.call_args_list[0].args[1]
    pair = (torch.nn.functional.avg_pool2d((images - 0.5).relu(), 2).flatten(), outlines.flatten())
    assert torch.stack(pair).corrcoef()[0, 1] > 0.8


@pytest.mark.parametrize(
    "name", ["test_resnet", "test_vit", "cait_xxs24_224", "swin_tiny_patch4_window7_224"]
)
def test_every_kind_of_encoder_can_draw_and_measure(name, tmp_path):
    encoder = Embedder(name=name, size=64, lesions=True).freeze()
    cells = encoder.laid_out(encoder.cells(torch.zeros(2, 64, 64)))
    side = 4 * cells.shape[-1]
    assert encoder.lesions.outliner(cells).shape == (2, 1, side, side)
    torch.nn.init.normal_(encoder.lesions.outliner.layer.weight, std=0.1)
    slices = np.random.default_rng(0).integers(0, 256, (3, 64, 64), np.uint8)
    encoder.save(tmp_path, slices)
    assert np.allclose(load_encoder(tmp_path, gpu=False)(slices), encoder.encode(slices), atol=1e-3)


def test_patches_are_laid_out_row_by_row():
    tokens = torch.arange(-1.0, 4).view(1, 5, 1)  # The first is the class token.
    assert Encoder(name="test_vit", size=32).laid_out(tokens).tolist() == [[[[0, 1], [2, 3]]]]
