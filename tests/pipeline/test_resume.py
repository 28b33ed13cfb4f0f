import errno
import signal
import time
from pathlib import Path

import numpy as np
import pytest
from support import chances_of, finish, read_rows

LONGER = ["slice.epochs=6", "aggregate.epochs=20"]


@pytest.fixture(scope="module")
def uninterrupted(shared_lab):
    return chances_of(shared_lab.train(*LONGER) / "predictions.csv")


def stop_at(process, folder, pattern, how):
    deadline = time.monotonic() + 120
    while not list(folder.glob(pattern)):
        assert process.poll() is None, process.communicate()[0]
        assert time.monotonic() < deadline
        time.sleep(0.002)
    process.send_signal(how)
    process.communicate()
    return process.returncode


@pytest.mark.parametrize(
    "moment", ["cache/slices/*/*.uint8", "run/checkpoints/slice.ckpt", "run/checkpoints/aggregate*"]
)
def test_a_killed_run_resumes_to_the_same_predictions(shared_lab, uninterrupted, tmp_path, moment):
    overrides = [*LONGER, f"work_dir={tmp_path}"]
    process = shared_lab.start(*overrides, f"run_dir={tmp_path}/run")
    assert stop_at(process, tmp_path, moment, signal.SIGKILL) == -signal.SIGKILL
    run = shared_lab.train(*overrides, into=tmp_path / "run")
    assert np.abs(chances_of(run / "predictions.csv") - uninterrupted).max() < 1e-6
    assert [int(row["epoch"]) for row in read_rows(run / "logs/slice.csv")] == [*range(1, 7)]


def test_sigterm_exits_143_and_hands_off_no_encoder(shared_lab, tmp_path):
    process = shared_lab.start(
        "slice.epochs=500", f"work_dir={tmp_path}", f"run_dir={tmp_path}/run"
    )
    assert stop_at(process, tmp_path, "run/checkpoints/slice.ckpt", signal.SIGTERM) == 143
    assert not list(tmp_path.glob("encoders/*/[!.]*"))


@pytest.mark.parametrize("victim", ["encoder.safetensors", "head.safetensors"])
def test_a_full_disk_is_a_short_error_and_loses_nothing(
    shared_lab, uninterrupted, tmp_path, monkeypatch, capsys, victim
):
    write = Path.write_bytes

    def write_until_full(path, content):
        if path.name != victim:
            return write(path, content)
        write(path, content[:100])
        raise OSError(errno.ENOSPC, "No space left on device")

    overrides = [*LONGER, f"work_dir={tmp_path}"]
    with monkeypatch.context() as patched, pytest.raises(SystemExit):  # noqa: PT012
        patched.setattr(Path, "write_bytes", write_until_full)
        shared_lab.train(*overrides, into=tmp_path / "run")
    assert "No space left" in capsys.readouterr().err
    run = shared_lab.train(*overrides, into=tmp_path / "run")
    assert np.abs(chances_of(run / "predictions.csv") - uninterrupted).max() < 1e-6


def test_other_settings_or_data_never_enter_a_run(shared_lab, finished_run, capsys):
    before = (finished_run / "predictions.csv").stat().st_mtime_ns
    fewer = shared_lab.table(shared_lab.rows[:-1])
    for override, cause in (
        ("seed=1", "seed was 0, and is 1"),
        (f"data.labels={fewer}", "different scans"),
    ):
        with pytest.raises(SystemExit):
            shared_lab.train("slice.epochs=3", override, into=finished_run)
        assert cause in capsys.readouterr().err
    shared_lab.train("slice.epochs=3", into=finished_run)
    assert (finished_run / "predictions.csv").stat().st_mtime_ns == before


def test_four_jobs_at_once_share_one_split_and_one_encoder(lab):
    jobs = [lab.start(f"run_dir=run{n}") for n in range(4)]
    outputs = [finish(job) for job in jobs]
    assert sum("Stage slice" in output for output in outputs) == 1
    assert len(list(lab.folder.glob("work/splits/*.json"))) == 1
    assert len({(lab.folder / f"run{n}/predictions.csv").read_text() for n in range(4)}) == 1
