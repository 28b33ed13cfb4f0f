import ast
import json
import shutil

import pytest
from PIL import Image
from support import ROOT, volume, write_nifti, write_rows

from slicestack.cli import main


def test_inspect_gives_values_before_windowing_and_a_sheet(tmp_path, capsys):
    scan = write_nifti(tmp_path / "a.nii", volume() * 3)
    main(["inspect", str(scan), "--json", "--sheet", str(tmp_path / "s.png"), "--size", "20"])
    facts = json.loads(capsys.readouterr().out)
    assert (facts["shape"], facts["spacing"], facts["orientation"]) == (
        [5, 12, 10],
        [2.5, 0.7, 0.5],
        "LPI",
    )
    values = volume() * 3
    assert [facts[k] for k in ("min", "max", "mean")] == pytest.approx(
        [values.min(), values.max(), values.mean()]
    )
    assert Image.open(tmp_path / "s.png").size == (60, 40)


def test_check_lists_every_fault_at_once(lab, capsys):
    rows = [row | {"split": "train"} for row in lab.rows]
    rows[0]["scan"] = "gone.nii"
    (lab.folder / rows[1]["scan"]).write_text("oops")
    shutil.copy(lab.folder / rows[2]["scan"], lab.folder / rows[4]["scan"])
    rows[6]["label"] = "Healthy"
    rows[8]["split"] = "test"
    write_nifti(lab.folder / rows[5]["scan"], volume() / 1000)
    rows[20]["mask"] = write_nifti(lab.folder / "small.nii", volume()).name
    assert main(["check", str(lab.table(rows))]) == 1
    output = capsys.readouterr().out
    for fault in (
        "row 2: ",
        "gone.nii does not exist",
        "study_0002.nii.gz cannot be read",
        "are duplicates",
        "differ only in case",
        "PATIENT4 is on both sides",
        "is blank in the intensity window",
        "small.nii has the shape",
        "Odd geometry",
        "Faults that block training: 7",
    ):
        assert fault in output


def test_check_shows_a_shortcut(tmp_path, capsys):
    scans = [write_nifti(tmp_path / f"{n}.nii", volume(n, (3 + n // 3, 64, 64))) for n in range(6)]
    table = write_rows(
        tmp_path / "t.csv", [{"file": s.name, "label": n // 3} for n, s in enumerate(scans)]
    )
    assert main(["check", str(table), "--column", "scan=file", "--size", "64"]) == 0
    output = " ".join(capsys.readouterr().out.split())
    assert "1 3 3 1.000 0.500 0.500" in output
    assert "each scan counts as its own patient" in output


def test_the_library_imports_nothing_from_the_experiment_layer():
    above = {
        "pytorch_lightning",
        "hydra",
        "omegaconf",
        "conf",
        "datamodules",
        "lightning_modules",
        "callbacks",
    }
    for file in (ROOT / "slicestack").rglob("*.py"):
        for node in ast.walk(ast.parse(file.read_text())):
            if isinstance(node, ast.Import | ast.ImportFrom):
                name = getattr(node, "module", None) or node.names[0].name
                assert name.split(".")[0] not in above, file
