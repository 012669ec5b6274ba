"""Failures that a user can fix, and doubts that a user should check. The command line prints both plainly."""

import traceback
import warnings
from collections import Counter
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path


def _place(source: str | Path, line: int | None) -> str:
    return f"{source}, line {line}" if line else str(source)


class NormprobeError(Exception):
    """A problem with what the user supplied; the message says how to fix it."""

    def _render_traceback_(self) -> list[str]:
        """What Jupyter shows: the message, under the traceback of the user's own code if that is the cause."""
        cause = traceback.format_exception(self.__cause__) if self.__cause__ else []
        return [*cause, f"{type(self).__name__}: {self}"]


class InputError(NormprobeError):
    """A file that cannot be read as it is."""

    def __init__(self, path: str | Path, line: int | None, cause: str) -> None:
        super().__init__(path, line, cause)
        self.path, self.line, self.cause = path, line, cause

    def __str__(self) -> str:
        return f"{_place(self.path, self.line)}: {self.cause}"


class ParameterError(NormprobeError):
    """A misspelt, mistyped or out-of-range parameter."""


class ModelError(NormprobeError):
    """A model that cannot be loaded, or that does not answer as a normalizer must."""


class Unavailable(NormprobeError):
    """A corpus lacks what an experiment needs. The experiment is then shown as not run, with this as the reason."""


class InputWarning(UserWarning):
    """The input was read, but on an assumption that the user should check."""


_IN_THE_FILE = {
    "encoding": "save the file as UTF-8",
    "separator": "save the file with tabs between its columns",
    "sheet": "keep only one sheet in the workbook",
    "no-header": "add a header row",
}


def advice(prefix: str | None, option: str) -> str:
    """How to settle a doubt about a file: by its option, or by changing a file that takes none (`prefix` is None)."""
    return _IN_THE_FILE[option] if prefix is None else f"pass --{prefix}{option}"


def warn(message: str) -> None:
    warnings.warn(message, InputWarning, stacklevel=2)


class Doubts:
    """What a user should check in one file. Each cause becomes one warning, with its first line and a count."""

    def __init__(self, source: str | Path) -> None:
        self._source = source
        self._first: dict[str, tuple[int | None, str]] = {}
        self._counts: Counter[str] = Counter()

    def add(self, line: int | None, cause: str, example: str = "") -> None:
        self._first.setdefault(cause, (line, example))
        self._counts[cause] += 1

    def warn(self) -> None:
        for cause, (line, example) in self._first.items():
            shown = f" ({example[:100]!r})" if example else ""
            others = f"; {self._counts[cause]:,} in all" if self._counts[cause] > 1 else ""
            warn(f"{_place(self._source, line)}: {cause}{shown}{others}")


@contextmanager
def noting(notes: list[str]) -> Iterator[None]:
    """Add each `InputWarning` of the block to `notes`. The warnings are still shown, when the block ends."""
    try:
        with warnings.catch_warnings(record=True, action="always", category=InputWarning) as caught:
            yield
    finally:
        for warning in caught or ():
            warnings.warn(warning.message, stacklevel=3)
        notes += [str(warning.message) for warning in caught or () if warning.category is InputWarning]
