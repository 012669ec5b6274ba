"""The hardened normalizer: repair the spelling, weigh sparse and dense evidence, split composites, and abstain."""

import json
import re
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import asdict, dataclass, field, replace
from functools import cached_property
from pathlib import Path
from typing import NamedTuple
from zipfile import BadZipFile

import numpy as np
import pandas as pd
from scipy.special import expit, softmax

from normprobe.cache import recall
from normprobe.errors import ModelError
from normprobe.link.dictionary import Dictionary, join_parts
from normprobe.link.encoder import Encoder
from normprobe.link.hardware import Hardware
from normprobe.link.lexical import CharacterIndex, Tfidf
from normprobe.link.triplet import DenseSearch
from normprobe.progress import progress
from normprobe.protocols import Answer, Hit
from normprobe.storage import checksums, fingerprint, read_record, refuse_damaged, saving_model, write_json
from normprobe.text.names import Speller, canonical, split_composite

FEATURES = (
    *("sparse", "sparse_first", "words_covered", "words_needed", "numbers_differ"),
    *("dense", "dense_first", "dense_mean"),
    *("exact", "exact_uses", "concept_uses", "concept_names"),
)
_ROMAN = {numeral: str(value) for value, numeral in enumerate(("i", "ii", "iii", "iv", "v", "vi", "vii", "viii"), 1)}
FORMAT = 2  # the encoder's folder states its pooling; in format 1 it is always mean
SETTINGS_FILE = "hardened.json"
PARTS = ("spelling", "sparse", "dense", "priors", "composites")
SIGNALS = (*FEATURES, "share", "corrected", "bias")  # the best candidate's features, and how it was found
_FILES_WITHOUT_CHECKSUMS = (  # of a model that was saved without a list of its files
    *("dictionary.parquet", "grams.json", "idf.npy", "postings.npz", "vectors.npy", "encoder/model.safetensors"),
    *(f"encoder/{name}.json" for name in ("config", "modules", "tokenizer", "tokenizer_config", "1_Pooling/config")),
)
_FEATURES_OF = {
    "sparse": ("sparse", "sparse_first", "words_covered", "words_needed", "numbers_differ"),
    "dense": ("dense", "dense_first", "dense_mean"),
    "priors": ("exact_uses", "concept_uses", "concept_names"),
}


class Candidates(NamedTuple):
    concepts: list[str]
    names: list[str]  # each concept's nearest name
    features: np.ndarray  # (concepts, FEATURES)
    found_by: dict[str, np.ndarray]  # for "sparse" and "dense", which concepts that search found


def _stems(text: str) -> set[str]:
    return {_ROMAN.get(word, word[:6]) for word in text.split()}


def _numbers(text: str) -> set[str]:
    return {*re.findall("[0-9]+", text), *(_ROMAN[word] for word in text.split() if word in _ROMAN)}


class Evidence:
    def __init__(self, sparse: Tfidf, dense: DenseSearch) -> None:
        self.sparse, self.dense, self.dictionary = sparse, dense, sparse.dictionary
        used = self.dictionary.entries.query("frequency > 0")
        self._entry_uses = dict(zip(zip(used["name"], used["concept"], strict=True), used["frequency"], strict=True))
        self._concept_uses = used.groupby("concept")["frequency"].sum().to_dict()
        self._rows: dict[str, np.ndarray] = {}
        self._known: dict[str, Candidates] = {}

    @cached_property
    def speller(self) -> Speller:
        return Speller(self.dictionary.names)

    def without(self, concepts: Iterable[str]) -> "Evidence":
        hidden = set(concepts)
        view = Evidence(self.sparse.without(hidden), self.dense.without(hidden))
        by_concept = self.dictionary.names_by_concept
        view.speller = Speller(name for concept, names in by_concept.items() if concept not in hidden for name in names)
        return view

    def _name_rows(self, concept: str) -> np.ndarray:
        if concept not in self._rows:
            names = self.sparse.dictionary.names_by_concept[concept]
            self._rows[concept] = np.array([self.dictionary.position[name] for name in names])
        return self._rows[concept]

    def _weigh(self, text: str, vector: np.ndarray, by_dense: list[str]) -> Candidates:
        overlaps = self.sparse.name_scores(text)
        by_sparse = [hit.concept for hit in self.sparse.best_concepts(overlaps)]
        concepts, stems, numbers = list(dict.fromkeys(by_sparse + by_dense)), _stems(text), _numbers(text)
        own_row, names, rows = self.dictionary.position.get(text, -1), [], []
        for concept in concepts:
            at = self._name_rows(concept)
            sparse, dense, exact = overlaps[at], self.dense.vectors[at] @ vector, own_row in at
            names.append(text if exact else self.dictionary.names[at[(sparse + dense).argmax()]])
            theirs = _stems(names[-1])
            shared = len(stems & theirs)
            uses = (self._entry_uses.get((text, concept), 0), self._concept_uses.get(concept, 0), len(at))
            rows.append(
                (sparse.max(), concept in by_sparse[:1], shared / max(1, len(stems)), shared / max(1, len(theirs)))
                + (
                    numbers != _numbers(names[-1]),
                    dense.max(),
                    concept in by_dense[:1],
                    dense.mean(),
                    exact,
                    *np.log1p(uses),
                )
            )
        found_by = {"sparse": np.isin(concepts, by_sparse), "dense": np.isin(concepts, by_dense)}
        return Candidates(concepts, names, np.array(rows, dtype=float).reshape(-1, len(FEATURES)), found_by)

    def _weigh_all(self, texts: list[str]) -> Iterator[Candidates]:
        found = zip(texts, self.dense.embed(texts), self.dense.candidates(texts), strict=True)
        for text, vector, hits in progress(found, "weighing candidates", len(texts)):
            yield self._weigh(text, vector, [hit.concept for hit in hits])

    def __call__(self, texts: Sequence[str]) -> list[Candidates]:
        return recall(self._known, texts, self._weigh_all)


def saved_files(folder: Path) -> set[str]:
    """The files of the model that is saved in a folder, if there is one."""
    notes = read_record(folder / SETTINGS_FILE)
    return {SETTINGS_FILE, *notes.get("checksums", _FILES_WITHOUT_CHECKSUMS)} if notes else set()


@dataclass(frozen=True)
class Settings:
    """What is fitted on dev. `off` names the parts that an ablation leaves out."""

    off: Sequence[str] = ()
    ranking: Sequence[float] = field(default_factory=lambda: [0.0] * len(FEATURES))  # a weight for each feature
    confidence: Sequence[float] = ()  # a weight for each of SIGNALS
    threshold: float = 0.0


class Reading(NamedTuple):
    """One text's candidates, best first, with the evidence for trusting the best."""

    candidates: Candidates
    order: np.ndarray
    shares: np.ndarray
    signals: np.ndarray


@dataclass(frozen=True)
class Hardened:
    """The best hit's score is the fitted probability that it is right; under the threshold, the model abstains."""

    evidence: Evidence
    settings: Settings = Settings()

    def without(self, concepts: Iterable[str]) -> "Hardened":
        return replace(self, evidence=self.evidence.without(concepts))

    def _usable(self, found: Candidates) -> Candidates:
        off = self.settings.off
        if not set(off) & set(_FEATURES_OF):
            return found
        kept = np.flatnonzero(np.any([rows for search, rows in found.found_by.items() if search not in off], axis=0))
        unused = np.isin(FEATURES, [name for part in off for name in _FEATURES_OF.get(part, ())])
        concepts, names = ([values[at] for at in kept] for values in (found.concepts, found.names))
        return Candidates(concepts, names, found.features[kept] * ~unused, {})

    def read(self, mentions: Sequence[str]) -> list[Reading]:
        names, written = self.evidence.dictionary.position, list(mentions)
        texts = written
        if "spelling" not in self.settings.off:
            written = [mention if mention in names else canonical(mention) for mention in mentions]
            texts = [self.evidence.speller.correct(text, names) for text in written]
        readings = []
        for before, text, found in zip(written, texts, map(self._usable, self.evidence(texts)), strict=True):
            scores = (found.features @ self.settings.ranking).round(6)
            order = np.argsort(-scores, kind="stable")
            shares = softmax(scores[order]) if len(order) else scores
            best = [*found.features[order[0]], shares[0]] if len(order) else [0.0] * (len(FEATURES) + 1)
            readings.append(Reading(found, order, shares, np.array([*best, before != text, 1.0])))
        return readings

    def _answer(self, reading: Reading) -> Answer:
        confidence, found = float(expit(reading.signals @ self.settings.confidence)), reading.candidates
        hits = [
            Hit(found.concepts[at], round(confidence * float(share / reading.shares[0]), 6), found.names[at])
            for at, share in zip(reading.order[:10], reading.shares, strict=False)
        ]
        return Answer(hits, abstained=not hits or hits[0].score < self.settings.threshold)

    def normalize(self, mentions: Sequence[str]) -> list[Answer]:
        """A composite that is not itself a name is split if each part is surer than the whole."""
        names = self.evidence.dictionary.position
        split = {
            mention: split_composite(mention.lower())
            for mention in mentions
            if "composites" not in self.settings.off and canonical(mention) not in names
        }
        split = {mention: parts for mention, parts in split.items() if len(parts) > 1}
        texts = list(dict.fromkeys([*mentions, *(part for parts in split.values() for part in parts)]))
        answers = dict(zip(texts, map(self._answer, self.read(texts)), strict=True))
        for mention, parts in split.items():
            if min(answers[part].best.score for part in parts) > answers[mention].best.score:
                answers[mention] = join_parts([answers[part] for part in parts])
        return [answers[mention] for mention in mentions]

    def save(self, folder: str | Path, force: bool = False) -> None:
        """Everything needed to answer, the dictionary included. Only an earlier saved model is replaced."""
        folder, dense = Path(folder).expanduser(), self.evidence.dense
        with saving_model(folder, saved_files(folder), force) as scratch:
            dense.encoder.save(scratch / "encoder")
            self.evidence.sparse.index.save(scratch)
            self.evidence.dictionary.entries.to_parquet(scratch / "dictionary.parquet")
            np.save(scratch / "vectors.npy", dense.vectors)
            notes = {"format": FORMAT, "max_pieces": dense.encoder.max_pieces, "settings": asdict(self.settings)}
            notes["checksums"] = checksums(scratch)
            write_json(scratch / SETTINGS_FILE, notes | {"checksum": fingerprint(notes)})

    @classmethod
    def load(cls, folder: str | Path, hardware: Hardware | None = None) -> "Hardened":
        folder = Path(folder)
        try:
            notes = json.loads((folder / SETTINGS_FILE).read_text())
            if notes["format"] not in (1, FORMAT):
                raise ValueError(f"it has format {notes['format']}, and this release reads formats 1 and {FORMAT}")
            if (own := notes.pop("checksum", None)) and own != fingerprint(notes):
                raise ValueError(f"{SETTINGS_FILE} is not as it was saved")
            refuse_damaged(folder, notes.get("checksums", {}))
            names = Dictionary(pd.read_parquet(folder / "dictionary.parquet"))
            sparse, vectors = Tfidf(names, index=CharacterIndex.load(folder)), np.load(folder / "vectors.npy")
        except (OSError, ValueError, KeyError, EOFError, BadZipFile) as error:
            raise ModelError(f"{folder} is not a whole saved model: {error}") from None
        pooling = "mean" if notes["format"] == 1 else "auto"
        dense = DenseSearch(Encoder(folder / "encoder", None, hardware, notes["max_pieces"], pooling), names, vectors)
        return cls(Evidence(sparse, dense), Settings(**notes["settings"]))
