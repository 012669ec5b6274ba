"""The one rule for writing: replace only what normprobe itself wrote, for the same purpose."""

import json
import os
from collections.abc import Callable, Container, Iterable, Iterator, Mapping
from contextlib import contextmanager
from pathlib import Path
from tempfile import TemporaryDirectory

from lib.errors import ModelError, ParameterError
from lib.storage import atomic, file_sha256


def refuse_to_replace(
    paths: Iterable[Path], is_ours: Callable[[Path], bool], what: str, force: bool, inputs: Iterable[object] = ()
) -> None:
    """Call this before work starts. `what` says what may be replaced, such as "an earlier audit's".

    `force` replaces any other file too, but never an input, under any name or link, nor a folder that holds one.
    """
    given = [path for each in inputs if isinstance(each, str | Path) and (path := Path(each).expanduser()).exists()]
    existing = list(filter(Path.exists, paths))
    for output in existing:
        for path in given:
            if any(map(output.samefile, [path, *path.resolve().parents])):
                raise ParameterError(f"{output} would be written over the input {path}; choose another place")
    if not force and (others := [str(path) for path in existing if not is_ours(path)]):
        named = ", ".join(others[:5]) + f" and {len(others) - 5:,} more" * (len(others) > 5)
        raise ParameterError(f"{named}: not {what}, so nothing was written; choose another place, or pass --force")


def files_in(folder: Path) -> list[str]:
    return sorted(path.relative_to(folder).as_posix() for path in folder.rglob("*") if not path.is_dir())


def checksums(folder: Path) -> dict[str, str]:
    return {name: file_sha256(folder / name) for name in files_in(folder)}


def refuse_damaged(folder: Path, expected: Mapping[str, str]) -> None:
    for name, checksum in expected.items():
        if not (path := folder / name).is_file() or file_sha256(path) != checksum:
            state = "is not as it was saved" if path.is_file() else "is missing"
            raise ModelError(f"{folder} is not a whole saved model: {name} {state}; copy it again, or train anew")


def read_record(path: Path) -> dict:
    """What a folder says of itself, in one of our JSON files. Empty if there is no such file, or it is not ours."""
    try:
        record = json.loads(path.read_text(encoding="utf-8"))
    except (OSError, ValueError):
        return {}
    return record if isinstance(record, dict) and isinstance(record.get("format"), int) else {}


def check_model_folder(folder: Path, ours: Container[str], force: bool) -> bool:
    """Refuse a folder that a model cannot be saved in. True if it holds only `ours`, the files of an earlier model."""
    if folder.exists() and (not folder.is_dir() or Path.cwd().is_relative_to(folder.resolve())):
        what = "holds the working folder" if folder.is_dir() else "is a file"
        raise ParameterError(f"{folder} {what}; choose a new folder for the model")
    if not (parent := next(filter(Path.exists, folder.resolve().parents))).is_dir() or not os.access(parent, os.W_OK):
        raise ParameterError(f"{folder} cannot be written, since {parent} is not a folder that you may write in")
    others = [folder / name for name in files_in(folder) if name not in ours]
    refuse_to_replace(others, lambda _: False, "part of an earlier model", force)
    return not others


@contextmanager
def saving_model(folder: Path, ours: Container[str], force: bool) -> Iterator[Path]:
    """Yield a folder to save in, which then replaces the earlier model. Under `force`, other files stay beside it."""
    if check_model_folder(folder, ours, force):
        with atomic(folder.resolve()) as scratch:
            yield scratch
        return
    with TemporaryDirectory(prefix=".partial-", dir=folder) as scratch_name:
        yield (scratch := Path(scratch_name))
        for name in files_in(scratch):
            (folder / name).parent.mkdir(parents=True, exist_ok=True)
            (scratch / name).replace(folder / name)
