from pathlib import Path

import numpy as np
import pytest

from slicestack.cohort.entries import Entry
from slicestack.errors import UserError
from slicestack.inference.calibration import Calibration, calibrate, decide
from slicestack.inference.clinical import ClinicalModel

UNTOUCHED = Calibration(1, [0, 0], [0.5, 0.5])


def cohort(random, count, share, confidence=1):
    """With a confidence of 1, these logits are exactly right for equally common classes."""
    targets = (np.arange(count) < count * share).astype(int)
    z = confidence * 2 * random.normal(2 * targets - 1)
    return np.column_stack([0 * z, z]), targets


def quality(calibration, logits, targets):
    chances = calibration(logits)
    right = decide(chances, calibration.cuts) == targets
    balanced = (right[targets == 0].mean() + right[targets == 1].mean()) / 2
    return ((chances[:, 1] - targets) ** 2).mean(), balanced, right[targets == 1].mean()


def test_many_scans_undo_overconfidence_and_the_weighted_losss_bias():
    fitted = calibrate(*cohort(np.random.default_rng(0), 8000, 0.2, confidence=3))
    assert fitted.scale == pytest.approx(1 / 3, rel=0.1)
    assert fitted.bias[1] - fitted.bias[0] == pytest.approx(np.log(0.25), abs=0.1)


@pytest.mark.parametrize("share", [0.5, 0.2])
def test_ten_scans_do_no_harm_even_to_a_model_that_needed_nothing(share):
    random = np.random.default_rng(0)
    test = cohort(random, 5000, share)
    ours = np.mean(
        [quality(calibrate(*cohort(random, 10, share)), *test) for _ in range(60)], axis=0
    )
    brier, balanced, _ = quality(UNTOUCHED, *test)
    assert ours[0] < brier + 0.002
    assert ours[1] > balanced - 0.002


def test_other_scans_set_the_class_shares_and_change_no_decision():
    random = np.random.default_rng(0)
    few, (logits, targets) = cohort(random, 20, 0.5), cohort(random, 5000, 0.2)
    alone, helped = calibrate(*few), calibrate(*few, others=np.array([8000, 2000]))
    assert helped.cuts == pytest.approx([0.8, 0.2], abs=0.001)
    assert helped(logits)[:, 1].mean() == pytest.approx(targets.mean(), abs=0.03)
    assert np.array_equal(decide(alone(logits), alone.cuts), decide(helped(logits), helped.cuts))


def test_a_vote_that_leans_to_one_side_is_centred_by_few_scans():
    random = np.random.default_rng(0)
    (few, targets), (many, truths) = cohort(random, 14, 0.5), cohort(random, 5000, 0.5)
    lean = np.array([0, -4])
    assert quality(UNTOUCHED, many + lean, truths)[1] < 0.6
    assert quality(calibrate(few + lean, targets, balanced=False), many + lean, truths)[1] > 0.8


def test_a_target_sensitivity_is_met_on_new_scans():
    random = np.random.default_rng(0)
    test = cohort(random, 5000, 0.4)
    reached = [quality(calibrate(*cohort(random, 100, 0.4), 0.95), *test)[2] for _ in range(60)]
    assert 0.945 < np.mean(reached) < 0.975


def entries(**columns):
    rows = [
        dict(zip(columns, values, strict=True)) for values in zip(*columns.values(), strict=True)
    ]
    return [
        Entry(name="s", path=Path(), label="", row=f"row {n}: ", clinical=r)
        for n, r in enumerate(rows)
    ]


def test_clinical_values_move_the_odds_and_missing_ones_do_not():
    crp, sex = ["1,5", "2", "", "3", "80", "95.5", "NA", "60"] * 8, [*"FfMFMmMF"] * 8
    model = ClinicalModel.fit(entries(crp=crp, sex=sex), np.array([0, 0, 0, 0, 1, 1, 1, 1] * 8))

    def odds(crp, sex):
        return np.diff(model.logits({"crp": crp, "sex": sex}))[0]

    assert odds(2, None) < -1 < 1 < odds(90, None)
    assert odds("", "f") < odds("", "other") < odds("", "M")
    assert odds(float("nan"), None) == pytest.approx(0, abs=0.1)
    for unclear in ("<5", "1,234"):
        with pytest.raises(UserError, match=f"row 0: crp is '{unclear}'"):
            model.table(entries(crp=[unclear], sex=["F"]))
