"""`normprobe cache`: show what the cache holds, check it, prune it, and clear it."""

import argparse
from pathlib import Path

from lib.errors import NormprobeError


def add_cache(parser: argparse.ArgumentParser) -> None:
    add = parser.add_argument
    add("--cache", type=Path, metavar="DIR", help="the cache (default: NORMPROBE_CACHE)")
    add("--prune", metavar="SIZE", help="down to a size such as 10GB, or 0; rows and entries in use stay")
    add("--clear", action="store_true", help="remove all that may hold your text: everything but the public downloads")
    add("--check", action="store_true", help="hash every entry, and remove those that are damaged")
    parser.set_defaults(run=_run)


def _check(root: Path) -> int:
    """Returns the number of damaged entries."""
    from lib.cache import checked_receipt
    from lib.cache_bound import RECEIPT, discard, entries
    from lib.cache_claims import claimed

    finished = [entry for entry in entries(root) if entry.path == entry.claim and (entry.path / RECEIPT).exists()]
    damaged = [entry for entry in finished if not checked_receipt(entry.path, hash_all=True) and entry.path.exists()]
    for entry in damaged:
        with claimed(root) as in_use:
            if entry.claim not in in_use:
                discard(entry)
        print(f"damaged, {'and could not be removed yet' if entry.path.exists() else 'and removed'}: {entry.path}")
    print(f"{len(finished) - len(damaged)} of {len(finished)} entries are whole")
    return len(damaged)


def _run(args: argparse.Namespace) -> int:
    """Exits with 1 if an entry was damaged, or if the cache cannot be made as small or as empty as asked."""
    from lib.cache_bound import LIMIT, cache_limit, clear, entries, in_units, parse_size, prune
    from lib.data.sources import default_cache

    root, limit = (args.cache or default_cache()).expanduser(), cache_limit()
    target = None if args.prune is None else parse_size(args.prune, "--prune")
    if args.cache and not root.is_dir():
        raise NormprobeError(f"--cache: {root} is not a folder")
    damaged = _check(root) if args.check else 0
    if left := clear(root) if args.clear and root.is_dir() else 0:
        print(f"{left:,} entries are in use or read-only, and may still hold your text")
    if target is not None:
        before = sum(entry.size for entry in entries(root))
        print(f"removed {in_units(max(0, before - prune(root, target)))}")
    found = entries(root)
    for kind in sorted({entry.kind for entry in found}):
        some = [entry for entry in found if entry.kind == kind]
        note = "  never pruned" * all(entry.stays for entry in some)
        print(f"{kind:20}{len(some):6,}{in_units(sum(entry.size for entry in some)):>11}{note}")
    size = sum(entry.size for entry in found)
    print(f"{in_units(size)} in {root}; {LIMIT} is {'not set' if limit is None else in_units(limit)}")
    if is_over := bool(target and size > target):
        print(f"over {args.prune}: what is left is rows, downloads, in use or read-only")
    return int(bool(damaged or left) or is_over)
