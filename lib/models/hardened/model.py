"""The hardened normalizer: repair the spelling, weigh sparse and dense evidence, split composites, and abstain."""

import json
from collections.abc import Iterable, Sequence
from dataclasses import asdict, dataclass, field, replace
from pathlib import Path
from typing import NamedTuple
from zipfile import BadZipFile

import numpy as np
import pandas as pd
from scipy.special import expit, softmax

from lib.data.text import split_composite
from lib.errors import ModelError
from lib.models.backbone.encoder import Encoder
from lib.models.backbone.hardware import Hardware
from lib.models.composites import join_parts
from lib.models.dictionary import Dictionary
from lib.models.hardened.evidence import FEATURES, Candidates, Evidence
from lib.models.hardened.spelling import canonical
from lib.models.lexical import CharacterIndex, Tfidf
from lib.models.triplet.search import DenseSearch
from lib.overwriting import checksums, read_record, refuse_damaged, saving_model
from lib.protocols import Answer, Hit
from lib.storage import fingerprint, write_json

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
