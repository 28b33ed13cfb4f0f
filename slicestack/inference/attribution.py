"""Which slices and regions move a model's score, found by running it on edited input.

No gradients are needed, so every aggregator is explained alike, and without torch.
"""

from collections.abc import Iterable
from itertools import islice

import numpy as np

from slicestack.inference.member import Member
from slicestack.scans.scan import Array

_STACKS_AT_ONCE = 32
_GRID = 8  # Patches a side.
_WORTH_A_CLOSER_LOOK = 0.2  # Of the strongest block's effect; the picture shows nothing fainter.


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


def quiet_neighbour(slices: Array, contributions: Array, index: int) -> Array:
    """The nearest other slice among the quarter that contribute least; with none, plain grey."""
    others = np.delete(np.arange(len(slices)), index)
    if not len(others):
        return np.full(slices.shape[1:], slices[index].mean(), np.uint8)
    quiet = others[contributions[others] <= np.percentile(contributions[others], 25)]
    return np.asarray(slices[quiet[np.abs(quiet - index).argmin()]])


def heat_map(
    member: Member, slices: Array, index: int, quiet: Array, spot: Array, target: int
) -> Array:
    """How far the log-odds fall when each patch of a slice is swapped for that of a quiet slice.

    The swap keeps the patient's anatomy, where a grey or black patch would itself look like a
    lesion. Blocks of 2 x 2 patches are swapped first, and only those that matter patch by patch.
    `spot` marks the slice's places in the stack.
    """
    image = slices[index]
    distance = (np.arange(len(image)) + 0.5) / len(image) * _GRID - np.arange(_GRID)[:, None] - 0.5
    edges = np.exp(-((distance / 0.9) ** 4)).astype(np.float32)

    def odds(patches: Iterable[Array]) -> Array:
        swapped = np.stack([(image * (1 - patch) + quiet * patch).round() for patch in patches])
        embeddings = member.features(swapped.astype(np.uint8), index)
        stacks = (np.where(spot[:, None], row, member.reference) for row in embeddings)
        return _log_odds(member, stacks, target)

    whole = odds([np.zeros(image.shape)])
    wide = np.maximum(edges[::2], edges[1::2])
    blocks = whole - odds(np.outer(rows, columns) for rows in wide for columns in wide)
    falls = blocks.reshape(len(wide), -1).repeat(2, axis=0).repeat(2, axis=1)
    closer = falls >= min(falls.max(), _WORTH_A_CLOSER_LOOK * falls.max())
    falls /= 4
    falls[closer] = whole - odds(np.outer(*edges[cell]) for cell in np.argwhere(closer))
    spreading = np.exp(-((distance / 0.7) ** 2))
    spreading /= spreading.sum(axis=0)
    return np.asarray(spreading.T @ falls @ spreading)


def _log_odds(member: Member, stacks: Iterable[Array], target: int) -> Array:
    remaining, parts = iter(stacks), []
    while batch := list(islice(remaining, _STACKS_AT_ONCE)):
        parts.append(member.head(np.stack(batch)))
    logits = np.concatenate(parts).astype(np.float64) * member.facts.calibration.scale
    others = np.logaddexp.reduce(np.delete(logits, target, axis=1), axis=1)
    return np.asarray(logits[:, target] - others)
