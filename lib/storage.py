"""Fingerprints and atomic writes, shared by everything that touches the disk."""

import errno
import glob
import hashlib
import json
import os
import platform
import re
import shutil
import uuid
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

import psutil

_NO_ROOM = re.compile(r"No space left on device|Disk quota exceeded|File too large|\d+ requested and \d+ written")


class DiskFull(OSError):
    """There is no room for the file that it names."""


def fingerprint(*parts: object) -> str:
    """A short hash of JSON-like values that is the same in every process."""
    return hashlib.sha256(json.dumps(parts, sort_keys=True).encode()).hexdigest()[:20]


def seed_from(*parts: object) -> int:
    return int(fingerprint(*parts)[:15], 16)


def file_sha256(path: Path) -> str:
    with path.open("rb") as stream:
        return hashlib.file_digest(stream, "sha256").hexdigest()


def remove(path: Path) -> None:
    if path.is_dir():
        shutil.rmtree(path, ignore_errors=True)
    else:
        path.unlink(missing_ok=True)


@contextmanager
def writing(path: str | Path) -> Iterator[None]:
    """Make a full disk name `path`. Libraries report it each in their own way, and seldom with a path."""
    try:
        yield
    except Exception as error:
        if not _NO_ROOM.search(str(error)) or isinstance(error, DiskFull):
            raise
        code = getattr(error, "errno", None) or errno.ENOSPC
        raise DiskFull(code, os.strerror(code), str(path)) from error


def _scratch_beside(path: Path) -> Path:
    """A hidden name that says which process made it. What dead processes left for this path is cleared up."""
    machine = f".partial-{fingerprint(platform.node())[:6]}"
    for left in path.parent.glob(f"{machine}-*-{glob.escape(path.name)}"):
        _, _, process, _, name = left.name.split("-", 4)
        if not psutil.pid_exists(int(process)):
            _put_back(left, path) if name == f"old-{path.name}" else remove(left)
    return path.with_name(f"{machine}-{os.getpid()}-{uuid.uuid4().hex[:8]}-{path.name}")


def _put_back(earlier: Path, path: Path) -> None:
    """A folder that was moved aside returns, unless the new one took its place."""
    if earlier.exists() and not path.exists():
        earlier.rename(path)
    remove(earlier)


@contextmanager
def atomic(path: Path) -> Iterator[Path]:
    """Yield a scratch path, for a file or a folder, that becomes `path` only if the block finishes."""
    with writing(path):
        path.parent.mkdir(parents=True, exist_ok=True)
        scratch = _scratch_beside(path)
        earlier = scratch.with_name(scratch.name.removesuffix(path.name) + f"old-{path.name}")
        try:
            yield scratch
            if not scratch.is_dir():
                with scratch.open("rb+") as stream:
                    os.fsync(stream.fileno())
            elif path.exists():
                path.rename(earlier)  # in one step: a kill while deleting it would leave half of it
            scratch.replace(path)
        finally:
            _put_back(earlier, path)
            remove(scratch)


def write_text(path: Path, text: str) -> None:
    with atomic(path) as scratch:
        scratch.write_text(text, encoding="utf-8", newline="")


def write_json(path: Path, value: object) -> None:
    write_text(path, json.dumps(value, indent=1, sort_keys=True) + "\n")
