"""Failures that a user can fix. The command line prints them without a traceback."""

from pathlib import Path


class NormprobeError(Exception):
    """A problem with what the user supplied; the message says how to fix it."""


class InputError(NormprobeError):
    """A file that cannot be read as it is."""

    def __init__(self, path: str | Path, line: int | None, cause: str) -> None:
        super().__init__(path, line, cause)
        self.path, self.line, self.cause = path, line, cause

    def __str__(self) -> str:
        place = f"{self.path}, line {self.line}" if self.line else str(self.path)
        return f"{place}: {self.cause}"


class ParameterError(NormprobeError):
    """A misspelt, mistyped or out-of-range parameter."""


class ModelError(NormprobeError):
    """A model that cannot be loaded, or that does not answer as a normalizer must."""


class InputWarning(UserWarning):
    """The input was read, but on an assumption that the user should check."""
