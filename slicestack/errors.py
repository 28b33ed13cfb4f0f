"""Errors that a user can fix, and how a command ends on one."""

import sys
from collections.abc import Iterator, Sequence
from contextlib import contextmanager


class UserError(Exception):
    """Bad input or settings. The message names the place, the cause and the next step."""


class LeakError(UserError):
    """Going on would score a model on data that shaped it."""


def require(condition: object, message: str) -> None:
    if not condition:
        raise UserError(message)


def listing(items: Sequence[str], most: int = 5, separator: str = ", ") -> str:
    """The first few items, and a count of the rest."""
    rest = [f"and {len(items) - most} more"] if len(items) > most else []
    return separator.join([*items[:most], *rest])


@contextmanager
def short_errors() -> Iterator[None]:
    """End the process with a message, not a traceback, for what is no bug of ours."""
    try:
        yield
    except UserError as error:
        print(f"Error: {error}", file=sys.stderr)
        sys.exit(1)
    except OSError as error:
        print(f"Error: {error}. Check the path, its permissions and free space.", file=sys.stderr)
        sys.exit(1)
    except KeyboardInterrupt:
        sys.exit(130)
