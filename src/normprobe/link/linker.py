"""Linking mentions: one at a time from Python, or a file in blocks, so that memory does not grow with it."""

import json
import unicodedata
from collections.abc import Iterable, Iterator, Mapping, Sequence
from itertools import chain, islice
from pathlib import Path
from typing import Any, NamedTuple, overload

import pandas as pd

from normprobe.errors import Doubts, InputError, ParameterError, warn
from normprobe.files.columns import Cursor, Unreadable, as_cell, plain, tidy
from normprobe.files.mentions import MAX_MENTION, Mentions, name_of
from normprobe.link.answers import DEPTH, Checked, Oddities
from normprobe.link.inputs import Concepts, Inputs
from normprobe.link.models import BASELINE, Spec, build_model, is_tfidf, label_of
from normprobe.link.saved import is_saved_model, vocabulary_for
from normprobe.progress import progress
from normprobe.protocols import Answer

REMEMBERED = 100_000  # distinct mentions whose answers are kept for when they come again; fewer of longer rankings
Cells = dict[tuple[str, int], object]  # by a column's header, and how many columns before it have the same
BLOCK = 10_000  # mentions; fewer if their rankings are longer than DEPTH


class Link(NamedTuple):
    """Where the model abstains, the id and name are empty."""

    mention: str
    concept_id: str
    name: str
    score: float


class Ranking:
    """A model's checked answers, as links to the vocabulary's preferred names."""

    def __init__(self, inputs: Inputs, model: Spec, top: int = 1) -> None:
        if not pd.api.types.is_integer(top) or top < 1:
            raise ParameterError(f"top: must be a whole number from 1, got {top!r}")
        if inputs.train is not None and is_saved_model(model):
            warn(f"{model} answers from its own dictionary, so --train is not used; `normprobe train` takes mentions")
        self.top, self.depth, self.ids = top, max(DEPTH, min(top, len(inputs.concepts))), inputs.ids
        self.label, self._model = label_of(model), build_model(model, inputs, self.depth)
        self._checked = Checked(self.label, self._model, self.ids, depth=self.depth)

    def answers(self, texts: Sequence[str]) -> list[Answer]:
        if len(self._checked.known) * self.depth > REMEMBERED * DEPTH:
            self._checked.known.clear()
        if is_tfidf(self._model):  # it remembers recent words, and the longest cost it most
            self._checked.normalize(sorted(texts, key=lambda text: sorted(text.lower().split(), key=len, reverse=True)))
        return self._checked.normalize(texts)

    def links(self, mention: str, answer: Answer) -> list[Link]:
        """The best concepts, each once, or one empty link if the model abstains."""
        if answer.abstained:
            return [Link(mention, "", "", answer.best.score)]
        found: dict[str, Link] = {}
        for concept, score, matched in answer.hits:
            found.setdefault(concept, Link(mention, concept, self.ids.name(concept) or matched, score))
            if len(found) == self.top:
                break
        return list(found.values())


def _written(number: int, item: object) -> str:
    """As a table's cell is read, except that a missing value stays, as an empty mention."""
    if not pd.api.types.is_scalar(item) or isinstance(item, bytes):
        raise InputError("the mentions given", number, f"expected text, not a {type(item).__name__}")
    if isinstance(text := tidy(as_cell(item)), Unreadable):
        raise InputError("the mentions given", number, str(text))
    if len(text) > MAX_MENTION:
        cause = f"the mention has {len(text):,} characters; the limit is {MAX_MENTION:,}"
        raise InputError("the mentions given", number, cause)
    return text


class Linker:
    """`Linker("concepts.csv")("breast tumours").concept_id`. The options are those of `normalize`.

    `top` is the length of the rankings that `candidates` gives.
    """

    def __init__(
        self, vocabulary: Concepts | None = None, model: Spec = BASELINE, *, top: int = DEPTH, **options: Any
    ) -> None:
        inputs = Inputs((), vocabulary_for(model, vocabulary), **options)
        self.vocabulary, self._ranking = inputs.concepts, Ranking(inputs, model, top)

    def _answered(self, mentions: Iterable[object]) -> list[tuple[str, Answer]]:
        if not pd.api.types.is_list_like(mentions) or isinstance(mentions, pd.DataFrame | Mapping):
            raise ParameterError(f"expected a mention, or a list or Series of them, not a {type(mentions).__name__}")
        written = [_written(number, item) for number, item in enumerate(mentions, 1)]
        found = self._ranking.answers([unicodedata.normalize("NFC", text) for text in written if text])
        (oddities := Oddities(self._ranking.label, self._ranking.ids)).count(found)
        for note in oddities.notes:
            warn(note)
        answers = iter(found)
        return [(text, next(answers) if text else Answer([], abstained=True)) for text in written]

    def normalize(self, mentions: Sequence[str]) -> list[Answer]:
        """The whole answers, with the other parts of a composite. It lets a linker be audited as a model."""
        return [answer for _, answer in self._answered(mentions)]

    def candidates(self, mention: str) -> list[Link]:
        """The best concepts for one mention, best first. Empty if the model abstains."""
        return [link for link in self._ranking.links(*self._answered([mention])[0]) if link.concept_id]

    @overload
    def __call__(self, mentions: str | float | None) -> Link: ...
    @overload
    def __call__(self, mentions: list[str] | tuple[str, ...]) -> list[Link]: ...
    @overload
    def __call__(self, mentions: pd.Series) -> pd.DataFrame: ...
    def __call__(self, mentions: Any) -> Link | list[Link] | pd.DataFrame:
        """One link for a mention, a list for a list, and for a Series a table with the same index."""
        is_one = pd.api.types.is_scalar(mentions)
        links = [self._ranking.links(*found)[0] for found in self._answered([mentions] if is_one else mentions)]
        if isinstance(mentions, pd.Series):
            return pd.DataFrame(links, mentions.index, Link._fields)
        return links[0] if is_one else links


def _json_cell(value: object) -> str:
    return value if isinstance(value, str) else "" if value is None else json.dumps(value, ensure_ascii=False)


class UserColumns:
    """The columns are fixed by the first block, since the header is printed with it."""

    def __init__(self, source: str | Path, cursor: Cursor) -> None:
        self._source, self._cursor = source, cursor
        self._header: Sequence[str] = ()
        self._keys: list[tuple[str, int]] = []
        self._names: dict[tuple[str, int], str] | None = None
        self._late: set[tuple[str, int]] = set()

    def cells(self) -> Cells:
        """Of the row that was read last."""
        header, row = self._cursor.header, self._cursor.row
        if isinstance(row.values, Mapping):
            return {(key, 0): _json_cell(value) for key, value in row.values.items()}
        if header is not self._header:
            named = [name.strip() or f"column_{number}" for number, name in enumerate(header, 1)]
            self._header, self._keys = header, [(name, named[:at].count(name)) for at, name in enumerate(named)]
        values = row.values or row.cells
        return {key: values[at] if at < len(values) else "" for at, key in enumerate(self._keys)}

    def _choose_names(self, rows: Sequence[Cells], ours: Sequence[str]) -> dict[tuple[str, int], str]:
        """A name that is taken, in any case, gets a prefix. The column of mentions may stand in for our `mention`."""
        keys = list(dict.fromkeys(key for cells in rows for key in cells))
        if not keys:
            warn(f"{self._source}: is not a table, so there are no columns to keep")
        read_as_mention = bool(keys) and plain(self._cursor.header[self._cursor.places["mention"]]) == "mention"
        taken = set(ours) - ({"mention"} if read_as_mention else set())
        names, theirs = {}, {name.casefold() for name, _ in keys}
        for key in keys:
            name = key[0]
            while name.casefold() in taken or (name != key[0] and name.casefold() in theirs):
                name = f"input_{name}"
            names[key] = name
            taken.add(name.casefold())
            if name != key[0]:
                warn(f"{self._source}: the column {key[0]!r} is kept as {name!r}, since that name is taken")
        return names

    def beside(self, answers: pd.DataFrame, rows: Sequence[Cells]) -> pd.DataFrame:
        """`rows` holds the user's cells for each row of `answers`."""
        if self._names is None:
            self._names = self._choose_names(rows, list(answers))
        for key in sorted({key for cells in rows for key in cells} - self._names.keys() - self._late):
            self._late.add(key)
            warn(f"{self._source}: the key {key[0]!r} is not kept, since the first rows lack it; add it to the first")
        own = pd.DataFrame({name: [cells.get(key, "") for cells in rows] for key, name in self._names.items()})
        return pd.concat([own, answers.drop(columns=list(map(str.casefold, own)), errors="ignore")], axis=1)


def linked_blocks(
    inputs: Inputs, model: Spec, top: int | None = None, keep_columns: bool = False
) -> Iterator[pd.DataFrame]:
    name = name_of(inputs.mentions, "the mentions given")
    own, doubts = UserColumns(name, inputs.cursor), Doubts(name)
    mentions = ((mention, own.cells() if keep_columns else {}) for mention in progress(inputs.stream(), "linking"))
    first = list(islice(mentions, BLOCK))  # a bad file is refused before a slow model is built
    ranking, waiting = Ranking(inputs, model, 1 if top is None else top), chain(first, mentions)
    oddities = Oddities(ranking.label, inputs.ids)
    while block := list(islice(waiting, max(1, BLOCK * DEPTH // ranking.depth))):
        oddities.count(answers := ranking.answers([mention.text for mention, _ in block]))
        rows, kept = [], []
        for (mention, cells), answer in zip(block, answers, strict=True):
            links = ranking.links(mention.raw, answer)
            rows += [(*link, rank) for rank, link in enumerate(links, 1)]
            kept += [cells] * len(links)
            if answer.others and not answer.abstained:
                doubts.add(None, "a mention names several concepts, and only its surest part is shown", mention.raw)
        table = pd.DataFrame(rows, columns=[*Link._fields, "rank"]).drop(columns=[] if top else ["rank"])
        yield own.beside(table, kept) if keep_columns else table
    doubts.warn()
    for note in oddities.notes:
        warn(note)


def normalize(
    mentions: Mentions,
    vocabulary: Concepts | None = None,
    model: Spec = BASELINE,
    *,
    top: int | None = None,
    keep_columns: bool = False,
    **options: Any,
) -> pd.DataFrame:
    """One row for each mention, in order, or up to `top`. Where the model abstains, the id and name are empty."""
    inputs = Inputs(mentions, vocabulary_for(model, vocabulary), **options)
    return pd.concat(linked_blocks(inputs, model, top, keep_columns), ignore_index=True)
