"""Progress for long loops: a bar on a terminal, a line that clears itself in a notebook, and plain lines in a log."""

import os
import sys
from collections.abc import Iterable
from functools import cache
from typing import Any, TextIO, TypeVar

from tqdm import tqdm

T = TypeVar("T")
DELAY = 3.0  # seconds that a loop runs before anything is shown


def _stream() -> TextIO | None:
    """Standard error, or under `reproduce` that of the command. None in a notebook that someone is watching."""
    if not type(sys.stderr).__module__.startswith("ipykernel"):
        return sys.stderr
    terminal = getattr(sys.stderr, "_original_stdstream_copy", None)
    in_batch = terminal is not None and os.environ.get("NORMPROBE_PROGRESS") == "terminal"
    return open(terminal, "w", closefd=False) if terminal is not None and in_batch else None


class _Lines:
    """A file for tqdm. It adds a line to a stream or, without one, rewrites one output of the notebook's cell."""

    def __init__(self, stream: TextIO | None) -> None:
        self._stream = stream
        self._output: Any = None

    def write(self, text: str) -> None:
        line = text.strip()
        if self._stream:
            print(line, end="\n" * bool(line), file=self._stream, flush=True)
        elif self._output:
            self._output.update({"text/plain": line}, raw=True)
        elif line:
            from IPython.display import display

            self._output = display({"text/plain": line}, raw=True, display_id=True)


@cache
def say_once(message: str) -> None:
    """Print a line where progress goes, the first time that this process is given it."""
    print(message, file=_stream() or sys.stdout, flush=True)


def progress(items: Iterable[T], label: str, total: int | None = None) -> Iterable[T]:
    """The items, with their progress shown. NORMPROBE_PROGRESS=off shows nothing, and `lines` no bars."""
    mode, stream = os.environ.get("NORMPROBE_PROGRESS"), _stream()
    if mode == "off":
        return items
    if stream and stream.isatty() and mode != "lines":
        return tqdm(items, label, total, leave=False, file=stream, delay=DELAY, mininterval=2)
    every = 30 if stream else 1  # seconds
    return tqdm(items, label, total, False, _Lines(stream), ncols=0, position=0, delay=DELAY, mininterval=every)
