"""A reader's own corpus: a folder with `train`, `test`, `vocabulary` and perhaps `dev`, as an audit reads them."""

from collections import Counter
from pathlib import Path

import pandas as pd

from lib.data.columns import Cursor, Layout
from lib.data.corpus import COLUMNS, SPLITS, Corpus
from lib.data.gold import with_gold
from lib.data.known_ids import KnownIds
from lib.data.text import Preprocessing
from lib.data.user_files import read_mentions
from lib.data.user_vocabulary import read_vocabulary
from lib.errors import InputError, warn
from lib.storage import file_sha256, fingerprint

ROLES = {
    **dict.fromkeys(["train", "training"], "train"),
    **dict.fromkeys(["dev", "devel", "development", "val", "valid", "validation"], "dev"),
    **dict.fromkeys(["test", "testing"], "test"),
    **dict.fromkeys(["vocabulary", "vocab"], "vocabulary"),
}
HELD_OUT = 5  # without dev, one in so many of the distinct training mentions
FEWEST = 2  # distinct linked mentions in a split


def find_parts(folder: Path) -> dict[str, Path]:
    """The file or folder for each role, by its name up to the first dot."""
    if not folder.is_dir():
        raise InputError(folder, None, "is not a folder; a corpus is one that holds train, test and vocabulary")
    parts: dict[str, Path] = {}
    for path in sorted(folder.glob("[!.~]*")):
        stem = path.name.partition(".")[0].strip().casefold()
        if stem not in (*ROLES, "readme", "license", "licence"):
            warn(f"{path} is not read; a corpus's files are named train, dev, test and vocabulary")
        elif stem in ROLES and (first := parts.setdefault(ROLES[stem], path)) != path:
            raise InputError(folder, None, f"has both {first.name} and {path.name}; keep one as its {ROLES[stem]}")
    if missing := [role for role in ("train", "test", "vocabulary") if role not in parts]:
        raise InputError(folder, None, f"has no file named {' or '.join(missing)}, such as {missing[0]}.csv")
    return parts


def load_own_corpus(folder: Path, name: str, preprocess: Preprocessing, type_: str | None = None) -> Corpus:
    """`type_` keeps one type of annotation. Mentions without a gold id are left out, and counted."""
    parts = find_parts(folder)
    ids, splits, tally = KnownIds(read_vocabulary(parts["vocabulary"], Layout(prefix=None))), {}, Counter[str]()
    for split in filter(parts.__contains__, SPLITS):
        layout = Layout(prefix=None, cursor=Cursor())
        read = read_mentions(parts[split], layout, type_=type_, expand=preprocess.expand_abbreviations, wants_gold=True)
        rows = with_gold(read, ids, parts[split], layout)
        tally += {"mentions without a gold id, left out": int((~rows["labelled"]).sum())}
        splits[split] = rows.assign(document="", text=rows["text"].map(preprocess))[rows["labelled"]][COLUMNS]
    if "dev" not in splits:
        train = splits["train"]
        held = train["text"].isin(sorted(set(train["text"]), key=fingerprint)[::HELD_OUT])
        splits |= {"train": train[~held], "dev": train[held]}
        tally["training mentions held out as dev"] = int(held.sum())
    for split, rows in splits.items():
        if (linked := _linked(rows, ids)) < FEWEST:
            cause = f"gives {split} {linked} distinct mentions with an id of the vocabulary, and it needs {FEWEST}"
            raise InputError(parts.get(split, parts["train"]), None, cause)
    files = [file for part in parts.values() for file in ([part] if part.is_file() else sorted(part.glob("*.*")))]
    checksums = {f"{name}/{file.relative_to(folder).as_posix()}": "sha256:" + file_sha256(file) for file in files}
    domain = "chemical" if (type_ or "").casefold() == "chemical" else "disease"
    ordered = {split: splits[split].reset_index(drop=True) for split in SPLITS}
    return Corpus(name, ids.vocabulary, ordered, preprocess, domain, checksums, tally + ids.vocabulary.tally)


def _linked(rows: pd.DataFrame, ids: KnownIds) -> int:
    return len(
        {text for text, gold in zip(rows["text"], rows["gold"], strict=True) if ids.vocabulary.concepts_of(gold)}
    )
