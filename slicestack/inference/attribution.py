"""Which slices and regions move a model's score, found by running its own head on edited stacks.

No gradients are needed, so every aggregator is explained alike, and without torch.
"""

from collections.abc import Iterable
from itertools import islice

import numpy as np

from slicestack.inference.member import Member
from slicestack.scans.scan import Array

_STACKS_AT_ONCE = 32
_NUDGE = 0.05


def explained_class(classes: int, predicted: int) -> int:
    """Of two classes, evidence is always counted for the positive one."""
    return 1 if classes == 2 else predicted


def slice_contributions(member: Member, embeddings: Array, places: Array, target: int) -> Array:
    """Each distinct slice's effect on the log-odds of `target`.

    It is the mean of two changes: putting the slice into the reference stack, and replacing it by
    the reference in this scan. The second alone would miss a lesion that other slices repeat.
    """
    stack, reference = embeddings[places], member.reference
    spots = [(places == number)[:, None] for number in range(len(embeddings))]
    added = _log_odds(member, (np.where(spot, stack, reference) for spot in spots), target)
    removed = _log_odds(member, (np.where(spot, reference, stack) for spot in spots), target)
    neutral, whole = _log_odds(member, [reference, stack], target)
    return np.asarray((added - neutral + whole - removed) / 2)


def cell_contributions(
    member: Member, embedding: Array, cells: Array, spot: Array, target: int
) -> Array:
    """Grad-CAM by finite differences: the effect of nudging a slice towards each of its cells.

    `cells` is (k, h, w), `spot` marks the slice's places in the stack, and the result is (h, w).
    """
    flat = cells.reshape(len(cells), -1).T
    nudged = embedding + _NUDGE * (flat - flat.mean(axis=0))
    stacks = (np.where(spot[:, None], row, member.reference) for row in nudged)
    effects = _log_odds(member, stacks, target)
    return np.asarray((effects - np.median(effects)).reshape(cells.shape[1:]) / _NUDGE)


def _log_odds(member: Member, stacks: Iterable[Array], target: int) -> Array:
    remaining, parts = iter(stacks), []
    while batch := list(islice(remaining, _STACKS_AT_ONCE)):
        parts.append(member.head(np.stack(batch))[0])
    logits = np.concatenate(parts).astype(np.float64) * member.facts.calibration.scale
    others = np.logaddexp.reduce(np.delete(logits, target, axis=1), axis=1)
    return np.asarray(logits[:, target] - others)
