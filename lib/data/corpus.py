"""Labelled mentions in three splits, with the vocabulary that they link to."""

from collections import Counter
from collections.abc import Iterable, Mapping
from dataclasses import asdict, dataclass, field
from functools import cached_property

import pandas as pd

from lib.data.abbreviations import abbreviations_in, expand_abbreviations
from lib.data.pubtator import Document
from lib.data.text import Preprocessing
from lib.data.vocabulary import Vocabulary
from lib.storage import fingerprint

SPLITS = ("train", "dev", "test")
COLUMNS = ["document", "raw", "text", "gold"]


def mention_frame(documents: Iterable[Document], preprocess: Preprocessing, type_: str | None = None) -> pd.DataFrame:
    """One row for each mention (of one type, if given), as written (`raw`) and preprocessed (`text`)."""
    rows = []
    for document in documents:
        defined = abbreviations_in(document) if preprocess.expand_abbreviations else {}
        rows += [
            (document.id, mention.text, preprocess(expand_abbreviations(mention.text, defined)), mention.gold or "")
            for mention in document.annotations
            if type_ in (None, mention.type)
        ]
    return pd.DataFrame(rows, columns=COLUMNS)


@dataclass(eq=False)
class Corpus:
    name: str
    vocabulary: Vocabulary
    splits: Mapping[str, pd.DataFrame]  # COLUMNS; `gold` is ids joined by |, and empty for "no concept"
    preprocess: Preprocessing = Preprocessing()
    domain: str = "disease"  # or "chemical": chooses the terms that concatenation appends
    checksums: Mapping[str, str] = field(default_factory=dict)  # of the files that it was read from
    tally: Counter[str] = field(default_factory=Counter)  # irregularities met while reading
    vocabulary_key: str = ""  # identifies the vocabulary's content; computed if not given

    @cached_property
    def key(self) -> str:
        """Changes with any mention, label, name or switch."""
        mentions = {split: frame[COLUMNS].to_numpy().tolist() for split, frame in self.splits.items()}
        vocabulary = self.vocabulary_key or list(self.vocabulary)
        return fingerprint(self.name, self.domain, vocabulary, mentions, asdict(self.preprocess))

    def known_before(self, split: str) -> pd.DataFrame:
        """The labelled mentions that a dictionary for `split` may hold: train, and for test also dev."""
        earlier = {"train": ["train"], "dev": ["train"], "test": ["train", "dev"]}[split]
        known = pd.concat([self.splits[name] for name in earlier], ignore_index=True)
        return known[known["gold"] != ""]

    def mentions(self, split: str = "test", linked: bool = True) -> pd.DataFrame:
        """The distinct (text, gold) pairs of a split with their `count`; `linked=False` gives the -1 mentions."""
        frame = self.splits[split]
        frame = frame[(frame["gold"] != "") == linked].groupby(["text", "gold"]).size().reset_index(name="count")
        known = self.known_before(split)
        seen = {id_ for gold in set(known["gold"]) for id_ in self.vocabulary.labels_of(gold)}
        frame["unseen_string"] = ~frame["text"].isin(known["text"])
        frame["unseen_concept"] = [seen.isdisjoint(self.vocabulary.labels_of(gold)) for gold in frame["gold"]]
        return frame

    @cached_property
    def concepts_by_name(self) -> dict[str, tuple[str, ...]]:
        """Vocabulary names in lower case, both as written and as preprocessed, with the concepts that they name."""
        named: dict[str, tuple[str, ...]] = {}
        for concept in self.vocabulary:
            for name in {form.lower() for raw in concept.names for form in (raw, self.preprocess(raw))}:
                named[name] = (*named.get(name, ()), concept.id)
        return named

    @cached_property
    def words(self) -> list[str]:
        """The distinct words of the concepts' preferred names, from which random words are drawn."""
        return sorted({word for concept in self.vocabulary for word in self.preprocess(concept.names[0]).split()})
