from math import exp, log

import pytest
import torch

from slicestack.networks.losses import (
    UNKNOWN,
    bag_loss,
    class_weights,
    contrastive_loss,
    outline_losses,
    weighted_loss,
)

WEIGHTS = torch.tensor([2 / 3, 2.0])


def logits_of(chances):
    z = torch.tensor(chances).logit()
    return torch.stack([torch.zeros_like(z), z], dim=-1)


def test_class_weights_are_the_papers():
    assert class_weights(torch.tensor([3, 1])).tolist() == pytest.approx(WEIGHTS.tolist())
    assert class_weights(torch.tensor([6, 3, 3])).tolist() == pytest.approx([2 / 3, 4 / 3, 4 / 3])


def test_the_loss_is_weighted_binary_cross_entropy():
    loss = weighted_loss(logits_of([0.8, 0.4]), torch.tensor([1, 0]), WEIGHTS)
    assert loss == pytest.approx(-(2 * log(0.8) + 2 / 3 * log(0.6)) / 2)


@pytest.mark.parametrize(
    ("marked", "multi_instance", "expected"),
    [
        ([UNKNOWN, UNKNOWN], False, -(log(0.8) + log(0.2))),
        ([UNKNOWN, UNKNOWN], True, -2 * log(2.125 / 3.125)),  # The mean of the odds 4 and 1/4.
        ([1, 0], True, -(log(0.8) + log(0.8))),
    ],
)
def test_a_positive_bag(marked, multi_instance, expected):
    batch = (logits_of([[0.8, 0.2]]), torch.tensor([1]), torch.tensor([marked]))
    assert bag_loss(*batch, WEIGHTS, multi_instance=multi_instance) == pytest.approx(expected)


def test_the_contrastive_loss_of_two_perfect_pairs():
    views = torch.eye(2)
    assert contrastive_loss(views, 3 * views, 0.5) == pytest.approx(-log(exp(2) / (exp(2) + 2)))


def test_the_outline_loss_rewards_the_right_drawing_of_a_lesion_or_of_none():
    outlines = torch.zeros(4, 1, 16, 16)
    outlines[:2, :, :4, :4] = 1
    logits = torch.full((4, 1, 8, 8), -20.0)
    logits[0, :, :2, :2] = 20
    logits[3, :, :2, :2] = 0
    missed = 1 - 0.5 / 4.5 + 10 * 20 * 4 / 64
    invented = 1 - 0.5 / 1.5 + 10 * log(2) * 4 / 64
    expected = [0, missed, 0, invented]
    assert outline_losses(logits, outlines).tolist() == pytest.approx(expected, abs=1e-4)
