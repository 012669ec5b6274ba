"""Results of long work, stored under a key made of everything that affects them.

An entry is a folder that appears whole or not at all, and is checked against its own checksums when it is opened.
A large file is hashed again only if it has been written to since it was last checked.
"""

import json
import os
import time
from collections.abc import Callable, Mapping
from contextlib import suppress
from pathlib import Path
from typing import TypedDict

import numpy as np
import pandas as pd
from filelock import FileLock

from lib.cache_bound import LIMIT, RECEIPT, ROWS, cache_limit, in_units, keep_private, prune
from lib.cache_claims import Claim
from lib.digest import digest
from lib.errors import warn
from lib.storage import atomic, file_sha256, fingerprint, write_json

LARGE = 2**20  # bytes


class Receipt(TypedDict):
    files: dict[str, str]  # the checksum of each
    large: dict[str, list[int]]  # the stamp of each large file: its size and times of change, when it was last hashed
    seconds: dict[str, float]  # what it took to make this entry, and each entry that it was made from


def key_of(code: object, *parts: object) -> str:
    """A key from the function that makes an entry, or a list of them, and the JSON-like values that it depends on."""
    return fingerprint(digest(code).hash, *parts)


def _inspect(folder: Path, earlier: Mapping[str, Mapping]) -> tuple[dict[str, str], dict[str, list[int]]]:
    """A receipt's checksums and stamps. A file with the stamp of an `earlier` receipt has that one's checksum."""
    files, stamps = dict[str, str](), dict[str, list[int]]()
    for path in folder.rglob("*"):
        if path.is_file() and not path.name.endswith(RECEIPT):
            name, status = path.relative_to(folder).as_posix(), path.stat()
            stamp = [status.st_size, status.st_mtime_ns, status.st_ctime_ns]
            is_unchanged = earlier.get("large", {}).get(name) == stamp
            files[name] = earlier["files"][name] if is_unchanged else file_sha256(path)
            stamps |= {name: stamp} if status.st_size >= LARGE else {}
    return files, stamps


def checked_receipt(folder: Path, hash_all: bool = False) -> Receipt | None:
    """None if the entry is absent or damaged."""
    try:
        stored = json.loads((folder / RECEIPT).read_text())
        files, stamps = _inspect(folder, {} if hash_all else stored)
        if files != stored["files"]:
            return None
        receipt = Receipt(files=files, large=stamps, seconds=dict(stored["seconds"]))
        if stamps != stored.get("large", {}):  # as after the cache was copied
            with suppress(OSError):
                write_json(folder / RECEIPT, receipt)
        return receipt
    except (OSError, ValueError, KeyError, TypeError, AttributeError):
        return None


def _touch(path: Path) -> None:
    with suppress(OSError):
        os.utime(path)


class Cache:
    """What is opened is safe from pruning until its job ends or, outside a job, for as long as this object lasts."""

    def __init__(self, root: Path) -> None:
        self.root, self.limit = root, cache_limit()
        self._claim = Claim(root)
        self._costs: list[dict[str, float]] = [{}]  # one for this run, and one for each entry being built
        self._built = 0.0

    @property
    def seconds(self) -> float:
        """How long the entries used so far took to make, whenever that was."""
        return sum(self._costs[0].values())

    def scratch(self, kind: str, key: str) -> Path:
        """A place for an entry's resume points and memos."""
        keep_private(self.root, "scratch")
        self._claim.add(folder := self.root / "scratch" / kind / key)
        _touch(folder)
        return folder

    def folder(self, kind: str, key: str, build: Callable[[Path], object]) -> Path:
        """The entry, built first if it is absent or damaged. A second process waits instead of repeating the work."""
        self._claim.add(folder := self.root / kind / key)
        if self._open(folder, build):
            self._prune()
        _touch(folder / RECEIPT)
        return folder

    def _open(self, folder: Path, build: Callable[[Path], object]) -> bool:
        """Whether the entry had to be built or waited for."""
        keep_private(self.root, folder.parent.name)
        if (receipt := (found := checked_receipt(folder))) is None:
            self._claim.add(folder)
            with FileLock(folder.with_suffix(".lock")):
                receipt = checked_receipt(folder) or self._build(folder, build)
        self._costs[-1].update(receipt["seconds"])
        return found is None

    def _prune(self) -> None:
        if self.limit is not None and prune(self.root, self.limit) > self.limit:
            warn(f"the cache's rows and the entries in use take more than {LIMIT}, which is {in_units(self.limit)}")

    def _build(self, folder: Path, build: Callable[[Path], object]) -> Receipt:
        self._costs.append({})
        start, built_before = time.monotonic(), self._built
        try:
            with atomic(folder) as scratch:
                scratch.mkdir()
                build(scratch)
                own = time.monotonic() - start - (self._built - built_before)
                self._built += own
                files, stamps = _inspect(scratch, {})
                receipt = Receipt(files=files, large=stamps, seconds=self._costs[-1] | {folder.name: own})
                write_json(scratch / RECEIPT, receipt)
        finally:
            self._costs.pop()
        return receipt

    def frame(self, kind: str, key: str, compute: Callable[[], pd.DataFrame]) -> pd.DataFrame:
        """Rows, which pruning never removes. Those of the kind `job` end the claim on whatever made them."""
        folder, outer = self.root / kind / key, self._claim
        self._claim = own = Claim(self.root) if kind == "job" else outer
        try:
            is_new = self._open(folder, lambda f: compute().to_parquet(f / ROWS))
        finally:
            self._claim = outer
            if own is not outer:
                own.close()
        if is_new and own is not outer:
            self._prune()
        return pd.read_parquet(folder / ROWS)

    def array(self, kind: str, key: str, compute: Callable[[], np.ndarray]) -> np.ndarray:
        return np.load(self.folder(kind, key, lambda f: np.save(f / "array.npy", compute())) / "array.npy")
