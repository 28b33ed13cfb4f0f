import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from sklearn import metrics as reference

from slicestack.evaluation import curves
from slicestack.evaluation.intervals import summarise
from slicestack.evaluation.metrics import measure
from slicestack.evaluation.predictions import Predictions, Row
from slicestack.spreadsheet import guard, unguard


def predictions_of(targets, chances, patients=None, classes=("no", "yes")):
    patients = patients or range(len(targets))
    rows = zip(patients, targets, chances, strict=True)
    return Predictions(
        list(classes),
        [
            Row(f"s{n}", f"p{p}", "test", t, int(c > 0.5), [1 - c, c])
            for n, (p, t, c) in enumerate(rows)
        ],
    )


@given(seed=st.integers(0, 10**6), classes=st.integers(2, 4))
def test_metrics_equal_scikit_learns_with_ties_and_weights(seed, classes):
    random = np.random.default_rng(seed)
    targets = np.arange(40) % classes
    counts = random.integers(1, 4, (40, classes))
    chances, weights = counts / counts.sum(axis=1, keepdims=True), random.integers(1, 4, (2, 40))
    called, ours = (
        chances.argmax(axis=1),
        measure(targets, chances.argmax(axis=1), chances, weights),
    )
    average, given_weights = "binary" if classes == 2 else "macro", {"sample_weight": weights[1]}
    scores = chances[:, 1] if classes == 2 else chances
    each = reference.multilabel_confusion_matrix(targets, called, **given_weights)[
        1 if classes == 2 else 0 :
    ]
    assert {name: values[1] for name, values in ours.items()} == pytest.approx(
        {
            "auroc": reference.roc_auc_score(targets, scores, multi_class="ovr", **given_weights),
            "balanced_accuracy": reference.balanced_accuracy_score(
                targets, called, **given_weights
            ),
            "accuracy": reference.accuracy_score(targets, called, **given_weights),
            "f1": reference.f1_score(targets, called, average=average, **given_weights),
            "sensitivity": reference.recall_score(
                targets, called, average=average, **given_weights
            ),
            "specificity": np.mean(each[:, 0, 0] / each[:, 0].sum(axis=1)),
        }
    )


def test_the_matrix_that_matches_the_papers_figures():
    summary = summarise(
        predictions_of([0] * 51 + [1] * 35, [0.1] * 50 + [0.9] + [0.1] * 3 + [0.9] * 32)
    )
    assert summary["confusion"] == [[50, 1], [3, 32]]
    assert (round(summary["accuracy"], 4), round(summary["balanced_accuracy"], 4)) == (
        0.9535,
        0.9473,
    )
    assert (summary["sensitivity"], summary["specificity"], summary["f1"]) == (
        32 / 35,
        50 / 51,
        64 / 68,
    )


def test_what_is_undefined_is_null():
    summary = summarise(predictions_of([0, 0, 0], [0.1, 0.2, 0.9]))
    assert summary["auroc"] is summary["sensitivity"] is summary["intervals"]["auroc"] is None
    assert summary["specificity"] == pytest.approx(2 / 3)


def test_intervals_count_patients_not_scans():
    targets, chances = [0, 1] * 50, [0.1, 0.9] * 40 + [0.9, 0.1] * 10
    once = summarise(predictions_of(targets, chances))["intervals"]["accuracy"]
    assert once == pytest.approx([0.8 - 1.96 * 0.04, 0.8 + 1.96 * 0.04], abs=0.012)
    repeated = predictions_of(targets * 5, chances * 5, [*range(100)] * 5)
    assert summarise(repeated)["intervals"]["accuracy"] == pytest.approx(once)


def test_curves_equal_scikit_learns():
    positive, scores = np.arange(30) % 3 == 0, np.random.default_rng(0).integers(0, 9, 30) / 9
    fpr, tpr, _ = reference.roc_curve(positive, scores, drop_intermediate=False)
    assert np.allclose(curves.roc(positive, scores), np.column_stack([fpr, tpr]))
    precision, recall, _ = reference.precision_recall_curve(positive, scores)
    assert np.allclose(
        curves.precision_recall(positive, scores)[:0:-1].T, [recall[:-1], precision[:-1]]
    )


@given(st.text("'=+-@\t 1a", max_size=5))
def test_guarded_text_is_no_formula_and_reads_back(text):
    assert not guard(text).lstrip().startswith(("=", "@"))
    assert unguard(guard(text)) == text


def test_predictions_survive_their_file(tmp_path):
    predictions = predictions_of([0, 1], [0.25, 0.75], classes=("-1", "=SUM(A1)"))
    predictions.write(tmp_path / "p.csv")
    assert ",-1,-1," in (tmp_path / "p.csv").read_text()
    assert Predictions.read(tmp_path / "p.csv") == predictions
