"""The folder that `normprobe train` writes: a saved hardened model, its vocabulary as written, and a record of both."""

from __future__ import annotations

import json
import os
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from pathlib import Path
from typing import TYPE_CHECKING, Any, TypeVar

from normprobe.errors import ModelError, ParameterError
from normprobe.files.vocabulary import Concept, KnownIds, Vocabulary
from normprobe.link.dictionary import Dictionary
from normprobe.storage import (
    check_model_folder,
    file_sha256,
    files_in,
    read_record,
    refuse_damaged,
    saving_model,
    write_json,
    write_text,
)
from normprobe.text.names import Preprocessing, canonical

if TYPE_CHECKING:
    from normprobe.link.hardened import Hardened

FORMAT = 1  # of RECORD and VOCABULARY. The model's own files have a version of their own
RECORD, VOCABULARY = "trained.json", "vocabulary.json"
T = TypeVar("T")


def load_hardened(folder: str | Path) -> Hardened:
    """A saved hardened normalizer, with `normalize(mentions)` and `save(folder)`."""
    from normprobe.link.hardened import Hardened

    return Hardened.load(folder)


def is_saved_model(source: object) -> bool:
    """Without loading torch."""
    return isinstance(source, str | Path) and os.path.isfile(Path(source).expanduser() / "hardened.json")


@contextmanager
def _reading(folder: Path) -> Iterator[dict[str, Any]]:
    """The record. Whatever is missing or misshapen, in it or in what the block reads, is reported as damage."""
    try:
        record = json.loads((folder / RECORD).read_text(encoding="utf-8"))
        if record["format"] != FORMAT:
            raise ModelError(f"{folder / RECORD} has format {record['format']}, and this release reads format {FORMAT}")
        yield record
    except (OSError, ValueError, LookupError, TypeError) as error:
        raise ModelError(f"{folder} is not a whole saved model: {error!r}") from None


def _trained(model: object) -> Path | None:
    """The model's folder, if `normprobe train` wrote it."""
    folder = Path(str(model)).expanduser() if is_saved_model(model) else None
    return folder if folder and (folder / RECORD).exists() else None


def vocabulary_for(model: object, given: T | None) -> T | Vocabulary:
    """The vocabulary that is given, or else the one saved with the model."""
    if given is not None:
        return given
    if not (folder := _trained(model)):
        cause = f"{model} is not a folder that `normprobe train` wrote, so " * isinstance(model, str | Path)
        raise ParameterError(f"{cause}a vocabulary is needed; give it with --vocabulary")
    with _reading(folder) as record:
        refuse_damaged(folder, record.get("checksums", {}))
        concepts = json.loads((folder / VOCABULARY).read_text(encoding="utf-8"))
        return Vocabulary(Concept(id_, *map(tuple, fields)) for id_, *fields in concepts)


def mentions_learnt(model: object) -> int:
    """The labelled mentions in a trained model's dictionary. Of any other model, 0."""
    if not (folder := _trained(model)):
        return 0
    with _reading(folder) as record:
        return int(record["mentions"])


def differences(dictionary: Dictionary, ids: KnownIds) -> list[str]:
    """How a vocabulary differs from the one that a saved model's dictionary was built on. Empty if it does not."""
    vocabulary, plain = ids.vocabulary, Preprocessing()
    spelt = {id_: ids.answer(id_) for id_ in dictionary.names_by_concept}  # `MESH:D1` is not another concept than `D1`
    known: dict[str, list[str]] = {}
    for id_, own in dictionary.names_by_concept.items():
        known.setdefault(spelt[id_], []).extend(own)
    listed = dictionary.entries["concept"][dictionary.entries["listed"]].unique().tolist()
    names = ((name, known[concept.id]) for concept in vocabulary if concept.id in known for name in concept.names)
    found = {
        "concepts that the model can never answer": [concept.id for concept in vocabulary if concept.id not in known],
        "concepts that only the model has": [id_ for id_ in listed if spelt[id_] not in vocabulary],
        "names that the model lacks": [n for n, own in names if plain(n) not in own and canonical(n) not in own],
    }
    return [f"{what} ({len(items):,}, such as {items[0][:60]!r})" for what, items in found.items() if items]


def _earlier_files(folder: Path) -> set[str]:
    record = read_record(folder / RECORD)
    return {RECORD, *record.get("files", ())} if record else set()


def check_folder(out: str | Path, force: bool) -> None:
    """Refuse a folder that holds anything but what an earlier training wrote."""
    check_model_folder(folder := Path(out).expanduser(), _earlier_files(folder), force)


def save(model: Hardened, vocabulary: Vocabulary, record: Mapping[str, object], out: str | Path, force: bool) -> None:
    with saving_model(folder := Path(out).expanduser(), _earlier_files(folder), force) as scratch:
        model.save(scratch)
        write_text(scratch / VOCABULARY, json.dumps(list(vocabulary)))
        listing = {"files": files_in(scratch), "checksums": {VOCABULARY: file_sha256(scratch / VOCABULARY)}}
        write_json(scratch / RECORD, {"format": FORMAT, **listing, **record})
