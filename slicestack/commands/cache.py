from argparse import Namespace

from slicestack.cohort.caches import CACHES, clear, usage
from slicestack.errors import require
from slicestack.terminal import print_table


def run(options: Namespace) -> None:
    work_dir = options.work_dir
    require(
        work_dir.is_dir(), f"{work_dir} is not a folder. Give the work directory as --work-dir."
    )
    rows = [["cache", "holds", "files", "MB", ""]]
    for name, content in CACHES.items():
        files, size = usage(work_dir, name)
        if cleared := options.clear in ("all", name):
            clear(work_dir, name)
        rows.append(
            [name, content, f"{files:,}", f"{size / 1e6:,.1f}", "cleared" if cleared else ""]
        )
    print_table(rows)
    print("Caches are rebuilt when needed. Splits, encoders and runs are never cleared.")
