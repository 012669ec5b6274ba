"""What the cache holds, and keeping it under a size: the least recently used goes first, and rows stay."""

import os
import re
import stat
from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path
from typing import NamedTuple

from lib.cache_claims import claimed
from lib.errors import ParameterError
from lib.storage import remove

RECEIPT, ROWS = "receipt.json", "rows.parquet"
LIMIT = "NORMPROBE_CACHE_LIMIT"
_UNITS = {"kb": 10**3, "mb": 10**6, "gb": 10**9, "tb": 10**12}
_NAME = re.compile(r"(?P<partial>\.partial-\w{6}-\d+-\w{8}-(old-)?)?(?P<key>[0-9a-f]{20}(-\w+)?)")


def parse_size(text: str, source: str) -> int:
    """In bytes. `source` is the option or variable that gave it."""
    if text.strip() == "0":
        return 0
    if not (match := re.fullmatch(rf"(\d{{1,12}}(?:\.\d+)?) ?({'|'.join(_UNITS)})", text.strip().lower())):
        raise ParameterError(f"{source}: expected a size such as 10GB or 500MB, got {text!r}")
    return round(float(match[1]) * _UNITS[match[2]])


def in_units(size: float) -> str:
    return f"{size / 1e9:,.1f} GB" if size >= 1e9 else f"{size / 1e6:.1f} MB"


def cache_limit() -> int | None:
    return parse_size(text, LIMIT) if (text := os.environ.get(LIMIT)) else None


class Entry(NamedTuple):
    path: Path
    kind: str
    size: int
    used: float  # when it was last opened or written
    stays: bool  # rows, which are small and spare all retraining, and downloads, which may have been put there by hand
    claim: Path  # the entry that it is, or is being written to become


def _entry(root: Path, folder: Path, claim: Path, stays: bool = False) -> Iterator[Entry]:
    """Nothing if the folder goes while it is being read."""
    with suppress(FileNotFoundError):
        files = {path: path.lstat() for path in folder.rglob("*") if not path.is_dir()}
        used = max(status.st_mtime for status in [folder.stat(), *files.values()])
        kind = (folder if stays else folder.parent).relative_to(root).as_posix()
        stays = stays or (folder == claim and set(files) == {folder / ROWS, folder / RECEIPT})
        yield Entry(folder, kind, sum(status.st_size for status in files.values()), used, stays, claim)


def entries(root: Path) -> list[Entry]:
    """Least recently used first. A folder is ours only if a key names it and it is scratch or has a receipt."""
    found = list(_entry(root, root / "data", root / "data", stays=True))
    for folder in [*root.glob("*/*"), *root.glob("scratch/*/*")]:
        if (name := _NAME.fullmatch(folder.name)) and folder.is_dir() and not folder.is_symlink():
            is_scratch = folder.parent.parent == root / "scratch"
            if is_scratch or name["partial"] or (folder / RECEIPT).is_file():
                found += _entry(root, folder, folder.with_name(name["key"]))
    return sorted(found, key=lambda entry: entry.used)


def keep_private(root: Path, kind: str) -> None:
    """Make a kind's folder, for its owner alone. So is the cache's, unless that holds other things too."""
    (root / kind).mkdir(0o700, parents=True, exist_ok=True)
    ours = {root / kind}
    if root.stat().st_mode & 0o077:
        ours |= {root / entry.kind.partition("/")[0] for entry in entries(root)}
        is_only_ours = {*root.iterdir()} <= ours | {root / name for name in ("in-use", "exports", "scratch")}
        ours |= {root} if is_only_ours and not root.stat().st_mode & stat.S_ISVTX else set()
    for folder in ours:
        with suppress(OSError):
            folder.chmod(folder.stat().st_mode & 0o7700)


def discard(entry: Entry) -> None:
    """The receipt goes last, so that what a kill leaves is still known to be ours."""
    for path in [path for path in entry.path.glob("*") if path.name != RECEIPT]:
        remove(path)
    remove(entry.path)


def prune(root: Path, limit: int) -> int:
    """Remove entries until the cache fits or nothing more may go, and return its size."""
    found = entries(root)
    if (size := sum(entry.size for entry in found)) > limit:
        with claimed(root) as in_use:
            for entry in found:
                if size > limit and not entry.stays and entry.claim not in in_use:
                    discard(entry)
                    size -= 0 if entry.path.exists() else entry.size
    return size


def clear(root: Path) -> int:
    """Remove all that may hold a user's text, which is all but the downloads. Returns how many entries are left."""
    with claimed(root) as in_use:
        for entry in entries(root):
            if entry.kind != "data" and entry.claim not in in_use:
                discard(entry)
    return sum(entry.kind != "data" for entry in entries(root))
