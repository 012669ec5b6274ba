"""Stored rows: one Parquet file for an experiment and a corpus. docs/results.md describes the columns."""

import json
import re
from collections.abc import Iterator, Sequence
from contextlib import suppress
from itertools import groupby
from pathlib import Path
from typing import NamedTuple, TypedDict, cast

import pandas as pd
import pyarrow as pa
from pyarrow import parquet

from normprobe.errors import InputError
from normprobe.report.tables import CORPORA
from normprobe.storage import atomic, fingerprint

FORMAT = 2  # in format 1, one run made all of a file's rows
TEXT = ("text", "variant", "candidate", "name", "clean_name", "gold_name")  # a corpus's own words: never stored
NOT_RUN = "not_run"  # a job that could not run has one row, with the reason in this column
LABELS = (  # the only other columns that may hold strings: ids, and our own names for things
    *("dataset", "model", "condition", "fold", "split", "slice", "transformation", "quantity"),
    *("gold", "concept", "clean_concept", "hidden", "outcome", "cause", "path", NOT_RUN),
)
MAX_EXAMPLES = 100  # rows of one model that may keep their text
_KEY = b"normprobe"


class Provenance(TypedDict, total=False):
    """What a file of rows, and a notebook's section of the manifest, record of the run that measured."""

    commit: str | None
    parameters: dict[str, object]
    data: dict[str, str]  # the checksum of each file
    encoders: dict[str, str]  # the revision of each
    training_precision: str
    pair_precision: str
    hardware: dict[str, object]
    packages: dict[str, str]


class Notes(Provenance, total=False):
    format: int
    experiment: str
    notebook: str
    dataset: str
    systems: list[tuple[str, int]]  # each model and seed that this run measured
    earlier: list["Notes"]  # the runs whose rows of other models were kept
    digest: str  # of the file's rows alone, so that a table drawn from other rows can be found
    settings: list[str]  # the parameters that the experiment's code reads
    corpora: dict[str, str]  # the key of each fold, or under "" of the corpus


class RowsFile(NamedTuple):
    """The rows that one run left in a file."""

    path: Path
    notes: Notes

    @property
    def systems(self) -> set[tuple]:
        return {(self.notes["dataset"], *system) for system in self.notes["systems"]}

    @property
    def runs(self) -> list["RowsFile"]:
        """The earlier runs that have rows in the file, and then this one."""
        earlier = [run | {"digest": self.notes["digest"]} for run in self.notes.get("earlier", ())]
        return [RowsFile(self.path, notes) for notes in earlier] + [self]


def _text_columns(rows: pd.DataFrame) -> list[str]:
    others = rows.select_dtypes(exclude=["number", "bool"]).columns.difference(LABELS)
    return [column for column in others if any(isinstance(value, str) for value in rows[column])]


def without_text(rows: pd.DataFrame) -> pd.DataFrame:
    """`string` numbers the distinct texts in alphabetical order, which is all that an interval needs of them."""
    if "text" in rows:
        rows = rows.assign(string=pd.factorize(rows["text"], sort=True)[0], words=rows["text"].str.split().str.len())
    rows = rows.drop(columns=list(TEXT), errors="ignore")
    for column in _text_columns(rows):
        raise ValueError(f"the column {column!r} holds text; call it one of {TEXT}, which are not stored")
    return rows


def with_text_hidden(rows: pd.DataFrame) -> pd.DataFrame:
    """A worked example on a private corpus."""
    return rows.assign(**dict.fromkeys(_text_columns(rows), "(private; see share_text)"))


def pooled(frames: Sequence[pd.DataFrame]) -> pd.DataFrame:
    """Rows of several files as one frame, in which `string` has one number for each text of a corpus.

    Each file numbers its own texts. A later one takes the numbers of the earlier ones wherever they share a mention.
    """
    parts, known, following = [], dict[tuple, int](), dict[str, int]()
    corpora = [set(frame["dataset"].unique()) if "string" in frame else set() for frame in frames]
    for frame, names in zip(frames, corpora, strict=True):
        is_shared = sum(not names.isdisjoint(other) for other in corpora) > 1
        if is_shared and (has_text := frame["string"].notna()).any():
            places = frame[has_text].reindex(columns=["dataset", "string", "fold", "split", "mention"])
            places = places.assign(mention=places["mention"].fillna(-1)).astype({"string": int, "mention": int})
            rows = places.astype({"fold": object, "split": object}).fillna("").drop_duplicates().to_numpy().tolist()
            located = [((name, *place), (name, own)) for name, own, *place in rows if place[-1] >= 0]
            shared = {own: known[place] for place, own in located if place in known}
            numbers = {(name, own): following.get(name, 0) + own for name, own, *_ in rows} | shared
            known |= {place: numbers[own] for place, own in located}
            for (name, _), number in numbers.items():
                following[name] = max(following.get(name, 0), number + 1)
            renumbered = list(map(numbers.__getitem__, zip(places["dataset"], places["string"].tolist(), strict=True)))
            frame = frame.assign(string=pd.Series(renumbered, places.index))
        parts.append(frame)
    return pd.concat(parts, ignore_index=True)


def write_rows(path: Path, rows: pd.DataFrame, notes: Notes) -> None:
    systems = rows[["model", "seed"]].drop_duplicates().to_numpy().tolist()
    rows = rows.astype(
        {name: kind for name, kind in {"confidence": "float32", "mention": "Int32"}.items() if name in rows}
    )
    digest = fingerprint(list(rows), pd.util.hash_pandas_object(rows, index=False).tolist())
    notes = {"format": FORMAT, "systems": systems, "digest": digest, **notes}
    table = pa.Table.from_pandas(rows, preserve_index=False).replace_schema_metadata({_KEY: json.dumps(notes)})
    with atomic(path) as scratch:
        parquet.write_table(table, scratch, compression="zstd", compression_level=15, write_page_checksum=True)


def update_rows(path: Path, rows: pd.DataFrame, notes: Notes) -> None:
    """Replace or add the models and seeds of these rows. The file's others stay, each with the notes of its own run."""
    if not path.exists():
        return write_rows(path, rows, notes)
    old, new = _read(open_rows(path)), list(_systems(rows).unique())
    earlier = [
        {name: value for name, value in run.notes.items() if name not in ("earlier", "digest")} | {"systems": left}
        for run in open_rows(path).runs
        if (left := [system for system in run.notes["systems"] if (notes["dataset"], *system) not in new])
    ]
    both = pooled([old[~_systems(old).isin(new)], rows]) if earlier else rows
    places = _systems(old).append(_systems(rows)).unique().get_indexer(_systems(both))  # a model keeps its place
    own = {"systems": [system[1:] for system in new], "earlier": earlier}
    write_rows(path, both.iloc[places.argsort(kind="stable")], cast(Notes, notes | own))


def _systems(rows: pd.DataFrame) -> pd.MultiIndex:
    return pd.MultiIndex.from_frame(rows[["dataset", "model", "seed"]].astype(object))


def _damaged(path: Path, error: Exception) -> InputError:
    return InputError(path, None, f"is damaged, or is not a file of rows ({str(error).strip()[:200]})")


def open_rows(path: Path) -> RowsFile:
    """The last run that wrote to a file. Its `runs` has them all."""
    try:
        notes = json.loads(parquet.read_metadata(path).metadata[_KEY])
        found = notes["format"]
    except (OSError, pa.ArrowException, ValueError, KeyError, TypeError) as error:
        raise _damaged(path, error) from None
    if found not in range(1, FORMAT + 1):
        raise InputError(path, None, f"has format {found}; this release reads formats 1 to {FORMAT}")
    return RowsFile(path, notes)


def readable_files(folder: Path) -> Iterator[RowsFile]:
    """A damaged file is passed over here. It is reported when a notebook needs it."""
    for path in sorted(folder.glob("[!.]*.parquet")):
        with suppress(InputError):
            yield from open_rows(path).runs


def checked_table(path: Path) -> pa.Table:
    try:
        return parquet.ParquetFile(path, page_checksum_verification=True).read(use_threads=False)
    except (OSError, pa.ArrowException, ValueError) as error:
        raise _damaged(path, error) from None


def _read(file: RowsFile) -> pd.DataFrame:
    return checked_table(file.path).to_pandas(use_threads=False)


def rows_folder(folder: Path) -> Path:
    """The rows of a results folder, given that folder or its `rows`."""
    return folder / "rows" if (folder / "rows").is_dir() else folder


def file_name(experiment: str, dataset: str, added_by: str = "") -> str:
    return ".".join(filter(None, [experiment, re.sub(r"[^\w-]", "_", dataset), added_by, "parquet"]))


def files_of(folder: Path, experiment: str) -> list[RowsFile]:
    """An experiment's runs, corpus by corpus, its own notebook's first. A later one that adds no model is left out."""

    def place(path: Path) -> tuple[int, str, int, str]:
        _, dataset, *rest = path.name.split(".")
        return (*CORPORA, dataset).index(dataset), dataset, len(rest), path.name

    files, seen = list[RowsFile](), set[tuple]()
    for path in sorted(folder.glob(f"{experiment}.*.parquet"), key=place):
        for file in open_rows(path).runs:
            if file.systems - seen or not files:
                files.append(file)
                seen |= file.systems
    return files


def read_rows(files: Sequence[RowsFile], source: bool = False) -> pd.DataFrame:
    """A model and seed that two files hold come from the first. `source` adds a column with each row's file."""
    frames, seen = [], set[tuple]()
    for path, runs in groupby(files, lambda file: file.path):
        wanted = set().union(*(run.systems for run in runs)) - seen
        rows, seen = _read(open_rows(path)), seen | wanted
        if wanted != set().union(*(run.systems for run in open_rows(path).runs)):
            rows = rows[_systems(rows).isin(wanted)]
        frames.append(rows.assign(source=str(path)) if source else rows)
    rows = pooled(frames)
    partly = [name for name in rows if rows[name].dtype == object and pd.api.types.infer_dtype(rows[name]) == "boolean"]
    return rows.astype(dict.fromkeys(partly, "boolean") | ({"mention": "Int32"} if "mention" in rows else {}))
