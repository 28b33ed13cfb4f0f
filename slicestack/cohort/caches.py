"""A work directory's caches, which can be rebuilt. Splits, encoders and runs lie elsewhere."""

import shutil
from pathlib import Path

CACHES = {
    "slices": "prepared slices and outlines",
    "embeddings": "slice embeddings",
    "phantom": "synthetic cohorts",
}


def cache_folder(work_dir: Path) -> Path:
    return work_dir / "cache"


def usage(work_dir: Path, name: str) -> tuple[int, int]:
    """One cache's number of files, and their bytes."""
    sizes = [f.stat().st_size for f in (cache_folder(work_dir) / name).rglob("*") if f.is_file()]
    return len(sizes), sum(sizes)


def clear(work_dir: Path, name: str) -> None:
    """Each entry is renamed first, so that an interrupted clearing leaves no half of one in use."""
    folder = cache_folder(work_dir) / name
    for entry in [entry for entry in folder.glob("*") if entry.is_dir()]:
        shutil.rmtree(entry.rename(entry.with_name(f".cleared{entry.name}")))
