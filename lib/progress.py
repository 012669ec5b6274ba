"""Progress for long loops, kept out of a notebook's stored outputs when it runs in batch."""

import os
import sys
from collections.abc import Iterable
from typing import TextIO, TypeVar

from tqdm import tqdm

T = TypeVar("T")


def _stream() -> TextIO:
    """Under papermill, the terminal that started the run; elsewhere, standard error."""
    terminal = getattr(sys.stderr, "_original_stdstream_copy", None)
    if terminal is not None and os.environ.get("NORMPROBE_PROGRESS") == "terminal":
        return open(terminal, "w", closefd=False)
    return sys.stderr


def progress(items: Iterable[T], label: str, total: int | None = None) -> Iterable[T]:
    """Show a bar once a loop has run for three seconds. NORMPROBE_PROGRESS=off silences it."""
    silent = os.environ.get("NORMPROBE_PROGRESS") == "off"
    return tqdm(items, label, total, leave=False, file=_stream(), delay=3, mininterval=2, disable=silent)
