"""Losses. Networks give one logit a class; for two classes, only their difference matters."""

import math

import torch
from torch import Tensor
from torch.nn import functional

UNKNOWN = -1

_DICE_SLACK = 0.5  # Pixels. It makes an empty drawing right for an empty slice.
_PIXEL_WEIGHT = 10  # Most pixels are easy, so their mean loss is small.


def class_weights(counts: Tensor) -> Tensor:
    """N / (K n_c), from the number of training scans in each class."""
    return counts.sum() / (len(counts) * counts)


def weighted_loss(logits: Tensor, targets: Tensor, weights: Tensor) -> Tensor:
    """The paper's weighted cross-entropy. With logits (0, z) it is the weighted BCE of z.

    The mean is over items, not over their weights as torch's own weighted mean is.
    """
    return functional.cross_entropy(logits.float(), targets, weights, reduction="none").mean()


def pool_slices(logits: Tensor) -> Tensor:
    """(scans, slices, classes) -> (scans, classes): a soft maximum of each class's evidence.

    Evidence is counted against the first class, so a scan is negative only if every slice is.
    """
    evidence = (logits - logits[..., :1]).float()
    return evidence.logsumexp(dim=1) - math.log(logits.shape[1])


def bag_loss(
    logits: Tensor, targets: Tensor, marked: Tensor, weights: Tensor, *, multi_instance: bool
) -> Tensor:
    """The loss of (scans, slices, classes) logits, where each scan has one target.

    `marked` is (scans, slices): 1 on a lesion, 0 off it, and UNKNOWN without a mask. Scans with a
    mask are scored slice by slice, with unmarked slices in the first class. The others give every
    slice their label or, if `multi_instance`, are scored once on their pooled slices.
    """
    truths = targets[:, None] * (marked != 0)
    losses = functional.cross_entropy(logits.float().mT, truths, reduction="none").mean(dim=1)
    if multi_instance:
        pooled = functional.cross_entropy(pool_slices(logits), targets, reduction="none")
        losses = torch.where(marked[:, 0] == UNKNOWN, pooled, losses)
    return (weights[targets] * losses).mean()


def outline_losses(logits: Tensor, outlines: Tensor) -> Tensor:
    """Each slice's soft Dice loss (Milletari et al., 2016), plus its pixels' cross-entropy.

    Both arguments are (slices, 1, side, side), of any sides. `outlines` are shares of lesion.
    Dice counts a small lesion as much as a large one; cross-entropy keeps the rest clear.
    """
    logits, truths = _pixels(logits, outlines)
    entropy = functional.binary_cross_entropy_with_logits(logits, truths, reduction="none")
    return 1 - _dice(logits, truths, _DICE_SLACK) + _PIXEL_WEIGHT * entropy.mean(dim=1)


def outline_dice(logits: Tensor, outlines: Tensor) -> float:
    """The soft Dice score of all these slices as one drawing. Some slice must have a lesion."""
    logits, truths = _pixels(logits, outlines)
    return float(_dice(logits.flatten(), truths.flatten(), slack=0))


def _pixels(logits: Tensor, outlines: Tensor) -> tuple[Tensor, Tensor]:
    return logits.flatten(1), functional.adaptive_avg_pool2d(outlines, logits.shape[-1]).flatten(1)


def _dice(logits: Tensor, truths: Tensor, slack: float) -> Tensor:
    drawn = logits.sigmoid()
    overlap, total = (2 * drawn * truths).sum(dim=-1), (drawn**2 + truths**2).sum(dim=-1)
    return (overlap + slack) / (total + slack)


def contrastive_loss(first: Tensor, second: Tensor, temperature: float = 0.2) -> Tensor:
    """Two views of one slice must find each other in the batch (Chen et al., 2020)."""
    views = functional.normalize(torch.cat([first, second]).float(), dim=1)
    similarity = (views @ views.T / temperature).fill_diagonal_(-math.inf)
    partners = torch.arange(len(views), device=views.device).roll(len(first))
    return functional.cross_entropy(similarity, partners)
