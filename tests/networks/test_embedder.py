import numpy as np
import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st

from slicestack.inference.runtime import load_encoder
from slicestack.networks.aggregators import Committee, Moments, StrongestSlice
from slicestack.networks.embedder import STARTING_WEIGHTS, Embedder
from slicestack.networks.encoder import Encoder
from slicestack.networks.export import export, save_weights
from slicestack.scans.prepare import alternated

SLICES = np.random.default_rng(0).integers(0, 256, (3, 64, 64), np.uint8)


def shelve(folder, name, seed):
    """The same start for every `seed`, and other tuned weights."""
    torch.manual_seed(0)
    start = Encoder(name=name, size=64, drop_stages=None)
    torch.manual_seed(seed)
    tuned = Encoder(name=name, size=64, drop_stages=None).freeze()
    tuned.save(folder, SLICES)
    save_weights(start.backbone, folder / STARTING_WEIGHTS)
    return tuned(torch.tensor(SLICES))


@pytest.mark.parametrize(
    ("name", "widths"), [("resnet18", [256 + 128, 256 + 128 + 64]), ("test_vit", [64, 64])]
)
def test_tuned_features_come_first_and_frozen_ones_owe_nothing_to_tuning(name, widths, tmp_path):
    frozen = []
    for seed in (1, 2):
        own = shelve(tmp_path / str(seed), name, seed)
        embedder = Embedder.around(tmp_path / str(seed), stages=2, frozen=True, histograms=False)
        embeddings = embedder.encode(SLICES)
        assert embedder.widths == widths
        assert np.allclose(embeddings[:, : own.shape[1]], own, atol=1e-5)
        frozen.append(embeddings[:, widths[0] :])
    assert np.array_equal(*frozen)
    embedder.save(tmp_path / "saved", SLICES)
    for encode in (
        Embedder.load(tmp_path / "saved").encode,
        load_encoder(tmp_path / "saved", False),
    ):
        assert np.allclose(encode(SLICES), embeddings, atol=1e-4)


def test_each_of_a_committee_sees_and_scales_only_its_own_features():
    torch.manual_seed(0)
    members = [Moments(features=width, depth=4, classes=2) for width in (2, 3)]
    committee = Committee(members, [2, 3]).eval()
    for parameter in committee.parameters():
        torch.nn.init.normal_(parameter)
    stacks = torch.randn(200, 4, 5) + torch.tensor([0, 0, 9, 9, 9])
    committee.standardise([stacks])
    assert [round(float(member.centre[0])) for member in members] == [0, 9]
    before, after = committee.opinions(stacks), committee.opinions(stacks * torch.eye(5)[0])
    assert torch.allclose(committee(stacks), sum(before) / 2)
    assert not torch.allclose(before[1], after[1])
    assert torch.equal(before[0], committee.opinions(stacks * torch.tensor([1, 1, 0, 0, 0]))[0])


def test_a_guest_has_an_equal_say_learns_nothing_and_exports(tmp_path):
    member, guest = (kind(features=1, depth=4, classes=2) for kind in (Moments, StrongestSlice))
    guest.slice_head.weight.data[1] = 1
    committee = Committee([member], [1], guest).eval()
    stacks = torch.tensor([[3.0, 3, 3, 3], [0, 0, 8, 0], [-9, -4, -9, -9]])[..., None]
    committee.standardise([stacks])
    evidence = committee(stacks).diff()[:, 0]  # The member starts undecided.
    assert evidence.tolist() == pytest.approx([3 / 2, 8 / 2, -4 / 2])
    evidence.sum().backward()
    assert guest.slice_head.weight.grad is None
    assert len(committee.opinions(stacks)) == 1
    export(committee, stacks, tmp_path / "head")  # Raises if the graph disagrees.


@given(st.integers(1, 6))
def test_every_other_slice_is_mirrored_left_to_right(count):
    slices = np.arange(count * 6).reshape(count, 2, 3)
    for number, view in enumerate(alternated(slices)):
        assert np.array_equal(view, np.fliplr(slices[number]) if number % 2 else slices[number])
        assert np.array_equal(alternated(slices[[number] * 3], number), [view] * 3)
