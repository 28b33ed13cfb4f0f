import socket
import subprocess
import sys
from shutil import copytree, ignore_patterns

import pytest
from support import ROOT, TINY, finish, metrics_of, read_rows


def runs_in(folder):
    return sorted(file.parent for file in folder.rglob("run.json"))


def assert_scored_once(run):
    sides = [(r["scan"], r["split"]) for r in read_rows(run / "split.csv") if r["split"] != "train"]
    assert sorted((r["scan"], r["split"]) for r in read_rows(run / "predictions.csv")) == sorted(
        sides
    )
    validated = {int(row["val_scans"]) for row in read_rows(run / "logs/slice.csv")}
    assert validated == {metrics_of(run)["val"]["n"]}


@pytest.fixture
def odd(lab):
    """Three validation scans, which two ranks cannot share evenly."""
    sides = {0: "val", 1: "test", 22: "val", 23: "val", 21: "test"}
    rows = [row | {"patient": n, "split": sides.get(n, "train")} for n, row in enumerate(lab.rows)]
    return [f"data.labels={lab.table(rows)}", "slice.batch_size=8"]


def test_two_ranks_under_a_sweep_score_each_scan_once_in_one_folder_a_job(lab, odd):
    finish(lab.start("-m", "trainer.devices=2", "seed=0,1", *odd))
    assert len(runs_in(lab.folder)) == 2
    for run in runs_in(lab.folder):
        assert_scored_once(run)


def test_two_ranks_started_by_torchrun(lab, odd):
    with socket.create_server(("127.0.0.1", 0)) as free:
        port = free.getsockname()[1]
    torchrun = ["-m", "torch.distributed.run", "--nproc-per-node=2", "--master-addr=127.0.0.1"]
    finish(lab.start("split.seed=1", *odd, launcher=[*torchrun, f"--master-port={port}"]))
    (run,) = runs_in(lab.folder)
    assert_scored_once(run)


def test_joblib_spreads_the_folds_of_one_run(lab):
    launcher = ["hydra/launcher=joblib", "hydra.launcher.n_jobs=2"]
    finish(lab.start("-m", *launcher, "split.folds=2", "split.fold=0,1"))
    (run,) = runs_in(lab.folder)
    assert metrics_of(run)["test"]["n"] == len(lab.rows)


def test_a_submitit_sweep_over_aggregators_trains_one_encoder(lab):
    finish(lab.start("-m", "hydra/launcher=submitit_local", "aggregator=mlp,gru"))
    runs = runs_in(lab.folder)
    assert [(run / "metrics.json").exists() for run in runs] == [True, True]
    assert sum((run / "checkpoints/slice.ckpt").exists() for run in runs) == 1


def test_the_wheel_trains_from_another_folder(tmp_path):
    copytree(ROOT, tmp_path / "source", ignore=ignore_patterns(".*", "work", "build", "*.egg-info"))
    install = [sys.executable, "-m", "pip", "install", "--quiet", "--no-deps", "--target", "site"]
    subprocess.run([*install, "./source"], cwd=tmp_path, check=True, capture_output=True)
    program = (
        "import runpy, sys; sys.path.insert(0, 'site'); import conf, slicestack, train;"
        "assert all('/site/' in module.__file__ for module in (conf, slicestack, train));"
        "runpy.run_path('site/bin/slicestack-train', run_name='__main__')"
    )
    small = [*TINY, "data.phantom.scans=20", "data.phantom.size=32", "run_dir=run"]
    subprocess.run([sys.executable, "-c", program, *small], cwd=tmp_path, check=True)
    assert "slicestack-train encoder.name=test_resnet" in (tmp_path / "run/report.html").read_text()
