"""Writing files so that a reader sees all of one or none of it, and naming them by content."""

import json
import os
import shutil
import uuid
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import xxhash

from slicestack.errors import UserError, require


@contextmanager
def atomic(path: Path) -> Iterator[Path]:
    """Yield a temporary path for a file or folder, which becomes `path` if the block succeeds."""
    path.parent.mkdir(parents=True, exist_ok=True)
    scratch = path.with_name(f".partial-{uuid.uuid4().hex}")
    scratch.mkdir()
    draft = scratch / path.name
    try:
        yield draft
        for written in [draft, *draft.rglob("*")]:
            if written.is_file():
                with written.open("r+b") as file:
                    os.fsync(file.fileno())
        if draft.is_dir() and path.is_dir():
            path.rename(scratch / ".replaced")
        draft.replace(path)
    finally:
        shutil.rmtree(scratch, ignore_errors=True)


def remove_partials(folder: Path, pattern: str = "*") -> None:
    """Delete what killed writers left in `folder`. The caller must hold their lock."""
    for draft in list(folder.glob(f".partial-*/{pattern}")):
        shutil.rmtree(draft.parent, ignore_errors=True)


@contextmanager
def locked(path: Path) -> Iterator[None]:
    """Let one process at a time work on `path`. The lock ends with its process."""
    from filelock import FileLock

    path.parent.mkdir(parents=True, exist_ok=True)
    with FileLock(path.with_name(f".{path.name}.lock")):
        yield


def write_text(path: Path, text: str) -> None:
    with atomic(path) as draft:
        draft.write_text(text, encoding="utf-8", errors="backslashreplace", newline="")


def write_json(path: Path, content: object) -> None:
    write_text(path, json.dumps(content, indent=1, ensure_ascii=False, allow_nan=False) + "\n")


def read_json(path: Path, version: int | None = None) -> Any:
    """The file's content. With `version`, its `format` must be no newer, and is taken out."""
    try:
        content = json.loads(path.read_bytes())
    except ValueError as error:
        raise UserError(f"{path} is not valid JSON ({error}). Restore it from a copy.") from error
    if version is not None:
        found = content.pop("format", None) if isinstance(content, dict) else None
        require(
            found in range(1, version + 1),
            f"{path} has format version {found}, and this slicestack reads up to {version}. "
            "Upgrade slicestack.",
        )
    return content


def digest(*parts: object) -> str:
    """A short, stable name for plain values."""
    return xxhash.xxh3_64_hexdigest(json.dumps(parts, sort_keys=True).encode())


def file_digest(path: Path) -> str:
    return xxhash.xxh3_64_hexdigest(path.read_bytes())
