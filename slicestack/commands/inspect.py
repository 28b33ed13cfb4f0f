import json
from argparse import Namespace

from slicestack.commands.options import preparation_of
from slicestack.errors import require
from slicestack.files import atomic
from slicestack.scans.exposure import exposure
from slicestack.scans.read import read_scan
from slicestack.scans.sheet import contact_sheet


def run(options: Namespace) -> None:
    preparation = preparation_of(options)
    scan = read_scan(options.scan, options.series)
    slices, notes = preparation(scan), list(scan.notes)
    if exposure(slices) != "good":
        notes.append(f"the window {options.window} leaves little to see; try --window percentile")
    facts = {
        "shape": list(scan.voxels.shape),
        "spacing": list(scan.spacing),
        "orientation": scan.orientation,
        "min": float(scan.voxels.min()),
        "max": float(scan.voxels.max()),
        "mean": float(scan.voxels.mean(dtype=float)),
        "fingerprint": scan.fingerprint(),
        "modality": scan.modality or None,
    }
    if options.sheet:
        require(options.sheet.suffix.lower() == ".png", f"{options.sheet} must end in .png.")
        with atomic(options.sheet) as draft:
            draft.write_bytes(contact_sheet(slices))
    if options.json:
        print(json.dumps(facts | {"notes": notes}))
        return
    facts |= {name: f"{facts[name]:g}" for name in ("min", "max", "mean")}
    facts["shape"] = " x ".join(map(str, scan.voxels.shape)) + " (slices, rows, columns)"
    facts["spacing"] = " x ".join(f"{step:g}" for step in scan.spacing) + " mm"
    for name, value in [*facts.items(), *(("note", note) for note in notes)]:
        if value:
            print(f"{name:<12} {value}")
