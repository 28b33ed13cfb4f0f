"""Ending on SIGTERM as a shell expects, so that a script does not go on to its next step."""

import os
import signal
import sys
import threading
from collections.abc import Iterator
from contextlib import contextmanager

_RETRY = 0.01  # Seconds, for a finaliser to end.


@contextmanager
def exit_on_sigterm() -> Iterator[None]:
    """Exit with 143, unless a launcher such as submitit already handles the signal.

    The exit is raised wherever the program happens to be. Interrupted clean-up may replace it with
    another error, and a finaliser drops it, so it is raised again in both cases.
    """
    in_main_thread = threading.current_thread() is threading.main_thread()
    if not in_main_thread or signal.getsignal(signal.SIGTERM) != signal.SIG_DFL:
        yield
        return
    stop, asked, usual_hook = SystemExit(128 + signal.SIGTERM), False, sys.unraisablehook

    def on_signal(*_: object) -> None:
        nonlocal asked
        asked = True
        raise stop

    def on_dropped(dropped: "sys.UnraisableHookArgs") -> None:
        if dropped.exc_value is stop:
            threading.Timer(_RETRY, os.kill, (os.getpid(), signal.SIGTERM)).start()
        else:
            usual_hook(dropped)

    signal.signal(signal.SIGTERM, on_signal)
    sys.unraisablehook = on_dropped
    try:
        yield
    finally:
        sys.unraisablehook = usual_hook
        signal.signal(signal.SIGTERM, signal.SIG_DFL)
        if asked:
            raise stop
