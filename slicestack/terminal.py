"""Messages, progress bars and tables. Users' text is never read as markup."""

from collections.abc import Iterable, Iterator, Sequence
from functools import cache
from typing import TypeVar

from rich import box, progress
from rich.console import Console
from rich.table import Table

Item = TypeVar("Item")


@cache  # One console a stream, so that messages appear above a running bar.
def _console(*, stderr: bool) -> Console:
    console = Console(stderr=stderr, markup=False, highlight=False, emoji=False)
    if not console.is_terminal:
        console.width = 200
    return console


def say(message: str) -> None:
    """Tell the user what is going on, apart from the results on standard output."""
    _console(stderr=True).print(message, soft_wrap=True)


def progress_bar() -> progress.Progress:
    console = _console(stderr=True)
    return progress.Progress(
        progress.TextColumn("{task.description}", markup=False),
        progress.BarColumn(),
        progress.MofNCompleteColumn(),
        progress.TimeRemainingColumn(),
        console=console,
        transient=True,
        refresh_per_second=4,
        redirect_stdout=False,
        disable=not console.is_terminal,
    )


def track(items: Iterable[Item], description: str, total: int) -> Iterator[Item]:
    with progress_bar() as bar:
        yield from bar.track(items, total=total, description=description)


def print_table(rows: Sequence[Sequence[str]]) -> None:
    """Print rows, of which the first is the header."""
    table = Table(box=box.SIMPLE_HEAD, pad_edge=False)
    for name in rows[0]:
        table.add_column(name, overflow="fold")
    for row in rows[1:]:
        table.add_row(*row)
    _console(stderr=False).print(table)
