import pytest
from support import read_rows

from slicestack.cli import main
from slicestack.evaluation.intervals import summarise
from slicestack.evaluation.predictions import Predictions, Row
from slicestack.evaluation.runs import FoldRecord, RunRecord
from slicestack.files import write_json


def write_run(folder, method, seed, val_auroc, mistakes, split="one", **more):
    """Twenty test scans, of which `mistakes` positives score below every negative."""
    chances = [0.4] * 10 + [0.1] * mistakes + [0.9] * (10 - mistakes)
    rows = [
        Row(f"s{n}", f"p{n}", "test", n // 10, int(p > 0.5), [1 - p, p])
        for n, p in enumerate(chances)
    ]
    run, predictions = folder / f"{method}-{seed}-{split}", Predictions(["a", "b"], rows)
    predictions.write(run / "predictions.csv")
    scores = {"val": {"auroc": val_auroc}, "test": summarise(predictions)}
    write_json(run / "metrics.json", {"task": "t", "synthetic": False, **scores})
    settings = {"seed": seed, "split.folds": 1, "aggregator.name": method, **more}
    RunRecord(method=method, settings=settings, overrides=[], data=split, split=split).write(run)
    histories = {"slice": [{"seconds": 2}, {"seconds": 3}]}
    FoldRecord(
        encoder=None, histories=histories, parameters={"a": 7, "b": 1}, localisation=[]
    ).write(run)


def test_ranking_is_by_validation_and_pairs_stay_within_a_split(tmp_path, capsys):
    write_run(tmp_path, "chosen", 0, 0.9, mistakes=2)
    write_run(tmp_path, "chosen", 1, 0.8, mistakes=4)
    write_run(tmp_path, "lucky", 0, 0.7, mistakes=1)
    write_run(tmp_path, "elsewhere", 0, 0.99, mistakes=0, split="two")
    main(["compare", str(tmp_path), "--output", str(tmp_path / "out")])
    assert "different splits" in capsys.readouterr().err
    chosen, lucky, elsewhere = read_rows(tmp_path / "out/comparison.csv")
    assert [row["method"] for row in (chosen, lucky, elsewhere)] == ["chosen", "lucky", "elsewhere"]
    assert (chosen["seeds"], chosen["parameters"], chosen["seconds"]) == ("2", "8", "5.0")
    assert float(chosen["test_auroc"]) == pytest.approx(0.7)
    assert float(lucky["auroc_difference"]) == pytest.approx(0.2)
    assert float(lucky["auroc_difference_low"]) >= 0  # Paired: it is never worse on any patient.
    assert float(elsewhere["auroc_difference"]) == 0
    assert "| lucky | 1 | 0.700 | 0.900 (" in (tmp_path / "out/comparison.md").read_text()
    assert (tmp_path / "out/comparison.png").read_bytes().startswith(b"\x89PNG")


def test_one_command_under_different_defaults_gets_different_names(tmp_path):
    write_run(tmp_path / "old", "same", 0, 0.7, mistakes=2)
    write_run(tmp_path / "new", "same", 1, 0.9, mistakes=1, added=True)
    main(["compare", str(tmp_path), "--against", "same", "--output", str(tmp_path / "out")])
    rows = read_rows(tmp_path / "out/comparison.csv")
    gains = {row["method"]: float(row["auroc_difference"]) for row in rows}
    assert gains == pytest.approx({"same added=True": 0.1, "same": 0})
