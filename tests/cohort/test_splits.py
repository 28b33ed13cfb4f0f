from collections import Counter

import pytest
from hypothesis import given
from hypothesis import strategies as st
from support import make_case

from slicestack.cohort.folds import Exposed, Fold
from slicestack.cohort.splits import Split, SplitRule, extend, stored_split
from slicestack.cohort.tasks import make_task
from slicestack.errors import LeakError, UserError

cohorts = st.lists(st.tuples(st.sampled_from("abc"), st.integers(0, 30)), min_size=1, max_size=80)


def cases_of(drawn):
    return [make_case(f"s{n}", label, f"p{patient}") for n, (label, patient) in enumerate(drawn)]


def graded(*counts):
    return [
        make_case(f"{g}-{n}", f"CT-{g}") for g, count in enumerate(counts) for n in range(count)
    ]


@given(drawn=cohorts, folds=st.sampled_from([1, 3]), kept=st.integers(1, 80))
def test_patients_stay_whole_and_old_scans_stay_put(drawn, folds, kept):
    cases, rule = cases_of(drawn), SplitRule(folds=folds)
    old = extend(Split({}), cases[:kept], rule)
    new = extend(old, cases, rule)
    assert all(new.placements[key] == placed for key, placed in old.placements.items())
    assert len({(p.patient, tuple(p.sides)) for p in new.placements.values()}) == len(
        {p for _, p in drawn}
    )
    if folds > 1:
        assert all(placed.sides.count("test") == 1 for placed in new.placements.values())


@given(drawn=cohorts)
def test_row_order_changes_nothing(drawn):
    cases = cases_of(drawn)
    assert extend(Split({}), cases, SplitRule()) == extend(Split({}), cases[::-1], SplitRule())


def test_each_grade_is_shared_out_and_the_seed_matters():
    cases = graded(254, 684, 125, 45, 2)
    split = extend(Split({}), cases, SplitRule())
    tested = Counter(case.entry.label for case in cases if split.side(case, 0) == "test")
    assert list(tested.values()) == [51, 137, 25, 9, 1]
    assert split != extend(Split({}), cases, SplitRule(seed=1))


def test_the_users_sides_win_and_validation_comes_from_train():
    cases = [make_case(f"s{n}", "ab"[n % 2], split="test" if n < 6 else "train") for n in range(46)]
    sides = [extend(Split({}), cases, SplitRule()).side(case, 0) for case in cases]
    assert sides[:6] == ["test"] * 6
    assert Counter(sides[6:]) == {"train": 34, "val": 6}


def test_a_stored_split_follows_its_cohort_when_it_grows_or_moves(tmp_path):
    cases = graded(20, 20)
    first = stored_split(tmp_path, tmp_path / "a.csv", cases[::2], SplitRule())
    moved = stored_split(tmp_path, tmp_path / "b.csv", cases, SplitRule())
    assert first.placements.items() <= moved.placements.items()
    assert moved != extend(Split({}), cases, SplitRule())


def test_merging_patients_from_two_sides_is_refused():
    cases = graded(10)
    split = extend(Split({}), cases, SplitRule())
    merged = [make_case(case.entry.name, "CT-0", "one") for case in cases]
    with pytest.raises(LeakError, match="now belong to one patient"):
        extend(split, merged, SplitRule())


def test_held_out_scans_of_any_task_may_not_have_been_learned_from():
    cases = graded(10, 10, 10)
    split = extend(Split({}), cases, SplitRule())
    fold = Fold(cases, split, make_task("mild_vs_none", ["CT-0"]))
    fold.refuse_leak(fold.exposed, "It")
    test, val = (max(split.fingerprints(side, 0)) for side in ("test", "val"))
    for exposed in (Exposed([test], []), Exposed([], [test]), Exposed([val], [])):
        with pytest.raises(LeakError):
            fold.refuse_leak(exposed, "It")


@pytest.mark.parametrize(
    ("labels", "positive", "classes"),
    [
        (["1", "0"], None, ["0", "1"]),
        (["covid", "non-covid"], None, ["non-covid", "covid"]),
        (["abnormal", "normal"], None, ["normal", "abnormal"]),
        (["a", "b"], "A", ["b", "a"]),
        (["a", "b", "c"], "b", ["not b", "b"]),
        (["10", "2", "1"], None, ["1", "2", "10"]),
    ],
)
def test_the_positive_class_comes_last(labels, positive, classes):
    assert make_task("as_labelled", labels, positive).classes == classes


@pytest.mark.parametrize(
    ("name", "targets"),
    [
        ("covid_vs_none", [0, 1, 1, 1, 1]),
        ("mild_vs_none", [0, 1, None, None, None]),
        ("moderate_vs_none", [0, None, 1, None, None]),
        ("moderate_plus_vs_none", [0, None, 1, 1, 1]),
        ("severity", [0, 1, 2, 3, 3]),
    ],
)
def test_mosmed_tasks(name, targets):
    grades = [f"CT-{grade}" for grade in range(5)]
    assert [make_task(name, grades).target(grade) for grade in grades] == targets
    with pytest.raises(UserError, match="as_labelled"):
        make_task(name, ["ill"])
