"""A user's files, read into the vocabulary, dictionary and corpus that `normalize` and `audit` work on."""

from collections import defaultdict
from collections.abc import Iterable, Iterator, Mapping
from dataclasses import dataclass, fields
from functools import cached_property
from pathlib import Path
from typing import TypeAlias

import pandas as pd

from lib.audit.kept import Reading, kept, kept_vocabulary, load_index, save_index
from lib.audit.saved import is_saved_model
from lib.data.columns import Cursor, Layout
from lib.data.corpus import COLUMNS, Corpus
from lib.data.gold import with_gold
from lib.data.known_ids import KnownIds
from lib.data.text import Preprocessing, search_form
from lib.data.user_files import Mention, Mentions, Source, name_of, read_mentions, stream_mentions
from lib.data.user_vocabulary import READERS, read_vocabulary
from lib.data.vocabulary import Vocabulary
from lib.errors import InputError, ParameterError
from lib.models.dictionary import Dictionary, both_forms
from lib.models.lexical import CharacterIndex
from lib.storage import file_sha256, fingerprint

CHOICES = {
    "format": ("table", "xlsx", "jsonl", "lines", "pubtator", "bioc", "concept"),
    "vocabulary_format": ("table", "xlsx", "jsonl", *READERS),
    "pooling": ("auto", "mean", "cls"),
    "domain": ("disease", "chemical"),
}
Concepts: TypeAlias = Source | Vocabulary | Mapping[str, str | Iterable[str]]  # a mapping is from id to names


def describe(source: object) -> str | None:
    """A file's name and checksum, for the record of an audit."""
    if isinstance(source, str | Path):
        path = Path(source).expanduser()
        return f"{path.name} (SHA-256 {file_sha256(path)[:16]})" if path.is_file() else path.name
    if isinstance(source, Vocabulary):
        return f"a vocabulary of {len(source):,} concepts"
    return None if source is None else f"a {type(source).__name__}"


@dataclass
class Inputs:
    """The options are those of the command line, with underscores; docs/audit.md describes them."""

    mentions: Mentions
    vocabulary: Concepts
    train: Source | None = None
    pooling: str = "auto"
    domain: str = "disease"
    type: str | None = None
    abbreviations: bool = True
    format: str | None = None
    encoding: str | None = None
    separator: str | None = None
    sheet: str | None = None
    header: bool = True
    mention_column: str | None = None
    id_column: str | None = None
    vocabulary_format: str | None = None
    vocabulary_encoding: str | None = None
    vocabulary_separator: str | None = None
    vocabulary_sheet: str | None = None
    vocabulary_header: bool = True
    vocabulary_id_column: str | None = None
    vocabulary_name_column: str | None = None
    vocabulary_synonym_column: str | None = None
    vocabulary_parent_column: str | None = None
    vocabulary_alternate_column: str | None = None

    def __post_init__(self) -> None:
        for name, choices in CHOICES.items():
            if getattr(self, name) not in (None, *choices):
                raise ParameterError(f"{name}: choose from {', '.join(choices)}, not {getattr(self, name)!r}")

    @property
    def name(self) -> str:
        return Path(name_of(self.mentions, "")).name.partition(".")[0] or "mentions"

    @cached_property
    def cursor(self) -> Cursor:
        """Follows the table of mentions as it is read."""
        return Cursor()

    def _how_to_read(self, cursor: Cursor | None = None) -> tuple[Layout, str | None, str | None, str | None, bool]:
        layout = Layout(self.format, self.encoding, self.separator, self.sheet, self.header, cursor=cursor)
        return layout, self.mention_column, self.id_column, self.type, self.abbreviations

    def stream(self) -> Iterator[Mention]:
        return stream_mentions(self.mentions, *self._how_to_read(self.cursor))

    @cached_property
    def rows(self) -> pd.DataFrame:
        return read_mentions(self.mentions, *self._how_to_read(self.cursor), wants_gold=True)

    @cached_property
    def labelled_rows(self) -> pd.DataFrame:
        """`rows`, with their gold ids in the vocabulary's spelling."""
        name, layout = name_of(self.mentions, "the mentions given"), self._how_to_read(self.cursor)[0]
        return with_gold(self.rows, self.ids, name, layout, self.id_column)

    @property
    def columns_read(self) -> dict[str, str]:
        """Which column of `rows`' table was taken for the mention, and for the gold id. Empty if it was no table."""
        header, places = self.cursor.header, self.cursor.places
        if not isinstance(self.mentions, str | Path | pd.DataFrame):
            return {}
        names = {role: header[at].strip() for role, at in places.items()}
        return {role: f"“{name}”" if name else str(places[role] + 1) for role, name in names.items()}

    def _read_vocabulary(self) -> Vocabulary:
        if is_saved_model(source := self.vocabulary):
            raise InputError(str(source), None, "is a saved model; give it as the model, and leave the vocabulary out")
        if isinstance(source, Mapping):
            source = pd.DataFrame(source.items(), columns=["id", "name"], dtype=object)
        if not isinstance(source, str | Path | pd.DataFrame | Vocabulary):
            kinds = "a path, a DataFrame, a Vocabulary or a dict from id to names"
            raise ParameterError(f"vocabulary: expected {kinds}, not a {type(source).__name__}")
        saved_as = self.vocabulary_format, self.vocabulary_encoding, self.vocabulary_separator, self.vocabulary_sheet
        return read_vocabulary(
            source,
            Layout(*saved_as, self.vocabulary_header),
            id=self.vocabulary_id_column,
            name=self.vocabulary_name_column,
            synonyms=self.vocabulary_synonym_column,
            parents=self.vocabulary_parent_column,
            alternates=self.vocabulary_alternate_column,
        )

    @cached_property
    def _reading(self) -> Reading:
        options = {f.name: getattr(self, f.name) for f in fields(self) if f.name.startswith("vocabulary_")}
        return kept_vocabulary(self.vocabulary, options, self._read_vocabulary)

    @property
    def concepts(self) -> Vocabulary:
        return self._reading.vocabulary

    @cached_property
    def ids(self) -> KnownIds:
        return KnownIds(self.concepts)

    @cached_property
    def training(self) -> pd.DataFrame:
        """The training mentions that have a concept, as written."""
        if self.train is None:
            return pd.DataFrame(columns=COLUMNS)
        name = name_of(self.train, "the training mentions")
        how = self._how_to_read(Cursor())
        rows = with_gold(read_mentions(self.train, *how), self.ids, name, how[0], self.id_column)
        if not (rows["gold"] != "").any():
            raise InputError(name, None, "training mentions need gold ids; name their column with --id-column")
        return rows[rows["gold"] != ""].assign(document="")[COLUMNS]

    @cached_property
    def training_names(self) -> dict[str, set[str]]:
        """The training mentions of each concept, as written."""
        names: dict[str, set[str]] = defaultdict(set)
        for raw, text, gold in zip(self.training["raw"], self.training["text"], self.training["gold"], strict=True):
            for concept in self.concepts.labels_of(gold):
                names[concept] |= {raw, text}
        return dict(names)

    @cached_property
    def _dictionary_key(self) -> str | None:
        return self._reading.key and fingerprint(self._reading.key, self.training.to_numpy().tolist())

    def _build_dictionary(self) -> Dictionary:
        training = self.training.assign(text=self.training["text"].map(search_form))
        return Dictionary.build(self.concepts, search_form, both_forms(training, search_form))

    def dictionary(self) -> Dictionary:
        return kept("dictionary", self._dictionary_key, self._build_dictionary, Dictionary.save, Dictionary.load)

    def index(self, names: list[str]) -> CharacterIndex:
        """Of the names of `dictionary`."""
        return kept("index", self._dictionary_key, lambda: CharacterIndex.fit(names), save_index, load_index)

    def corpus(self) -> tuple[Corpus, pd.DataFrame]:
        """The corpus of labelled mentions, and the distinct mentions to perturb: linked ones, then unlabelled ones."""
        rows, name = self.labelled_rows.assign(document=""), name_of(self.mentions, "the mentions given")
        training = self.training.assign(text=self.training["text"].map(Preprocessing()))
        splits = {"train": training, "dev": training[:0], "test": rows[rows["labelled"]][COLUMNS]}
        corpus = Corpus(self.name, self.concepts, splits, domain=self.domain)
        unlabelled = rows[~rows["labelled"]].groupby(["text", "gold"]).size().reset_index(name="count")
        parts = [corpus.mentions("test").assign(labelled=True), unlabelled.assign(labelled=False, unseen_concept=False)]
        if not (parts := [part for part in parts if len(part)]):
            raise InputError(name, None, "every mention is labelled as having no concept, so there is nothing to probe")
        distinct = pd.concat(parts, ignore_index=True)
        return corpus, distinct.assign(unseen_string=~distinct["text"].map(corpus.preprocess).isin(training["text"]))
