import json
import socket

from support import ROOT, metrics_of
from wandb.proto.wandb_internal_pb2 import Record

BLOCK = 32768


def records(file):
    """A .wandb file is a LevelDB log of protocol buffers."""
    content, at, pieces = file.read_bytes(), 7, b""
    while at < len(content):
        if BLOCK - at % BLOCK < 7:
            at += BLOCK - at % BLOCK
            continue
        size, kind = int.from_bytes(content[at + 4 : at + 6], "little"), content[at + 6]
        pieces, at = pieces + content[at + 7 : at + 7 + size], at + 7 + size
        if kind in (1, 4):
            yield Record.FromString(pieces)
            pieces = b""


def test_a_sweep_gives_separate_grouped_runs_with_panels_and_no_secrets(shared_lab):
    sweep = shared_lab.train("-m", "aggregator=mlp,conv1d", "logger=wandb")
    files = sorted(sweep.glob("*/wandb/offline-run-*/*.wandb"))
    runs = [
        next(record.run for record in records(file) if record.HasField("run")) for file in files
    ]
    assert [run.display_name for run in runs] == [
        f"as_labelled-test_resnet-{n}-seed0" for n in ("conv1d", "mlp")
    ]
    assert runs[0].run_id != runs[1].run_id
    assert runs[0].run_group == runs[1].run_group != ""
    for file in files:
        logged = list(records(file))
        text = "".join(map(str, logged))
        for part in (
            "slice/val_auroc",
            "aggregate/train_loss",
            "area-under-curve",
            "confusion_matrix",
            "slice.lr",
        ):
            assert part in text
        summary = {item.key: item.value_json for record in logged for item in record.summary.update}
        assert json.loads(summary["test/auroc"]) == metrics_of(file.parents[2])["test"]["auroc"]
        text += "".join(f.read_text() for f in (file.parent / "files").rglob("*") if f.is_file())
        for secret in (str(shared_lab.folder), str(ROOT), "PATIENT", "study_0", "labels.csv"):
            assert secret not in text
        assert {run.host for run in runs} == {"slicestack"} != {socket.gethostname()}
