"""Loading torch and Lightning quickly, and with what must be set before they load."""

import gc
import os
import sys
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path


@contextmanager
def heavy_imports() -> Iterator[None]:
    """Keep the garbage collector off the objects that imports make, for a quarter of their time.

    Only the first time: later, a finished job's networks would be kept for ever with them.
    """
    if "torch" in sys.modules:
        yield
        return
    # Each training step maps its activations anew, which in small pages is a tenth of its time.
    if Path("/sys/kernel/mm/transparent_hugepage").exists():
        os.environ.setdefault("THP_MEM_ALLOC_ENABLE", "1")
    gc.disable()
    try:
        yield
    finally:
        gc.freeze()
        gc.enable()
