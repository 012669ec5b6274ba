"""Least Similar Entity Concatenation: a candidate name becomes "name and sibling". With its three controls."""

from collections.abc import Callable, Sequence
from itertools import cycle, islice
from random import Random

import numpy as np
import pandas as pd

from lib.data.vocabulary import Vocabulary
from lib.errors import NormprobeError
from lib.protocols import Embedder
from lib.storage import seed_from

CONDITIONS = ("lsec", "random_sibling", "nearest_sibling", "filler")
FILLER = ("other", "items", "listed", "here", "as", "noted", "above")


class Centred:
    """Embeddings without their common direction, which in some encoders puts every cosine above any α."""

    def __init__(self, embedder: Embedder, names: Sequence[str]) -> None:
        self.embedder, self.centre = embedder, embedder.embed(names).mean(axis=0)

    def embed(self, texts: Sequence[str]) -> np.ndarray:
        vectors = self.embedder.embed(texts) - self.centre
        return vectors / np.linalg.norm(vectors, axis=1, keepdims=True).clip(1e-12)


class Siblings:
    """A sibling shares any parent, and goes by its preferred name."""

    def __init__(
        self, vocabulary: Vocabulary, embedder: Embedder, preprocess: Callable[[str], str], seed: int = 0
    ) -> None:
        if not vocabulary.children:
            raise NormprobeError("LSEC needs a hierarchy, but no concept of this vocabulary has a parent")
        self.vocabulary, self.embedder, self.preprocess, self.seed = vocabulary, embedder, preprocess, seed
        self._families: dict[str, tuple[list[str], list[str], np.ndarray]] = {}

    def _family(self, parent: str) -> tuple[list[str], list[str], np.ndarray]:
        if parent not in self._families:
            ids = self.vocabulary.children[parent]
            names = [self.preprocess(self.vocabulary[id_].names[0]) for id_ in ids]
            self._families[parent] = ids, names, self.embedder.embed(names)
        return self._families[parent]

    def _ranked(self, concept: str, name: str) -> list[tuple[float, str, str]]:
        parents = self.vocabulary[concept].parents if concept in self.vocabulary else ()
        vector, found = self.embedder.embed([name])[0], dict[str, tuple[float, str, str]]()
        for ids, names, vectors in map(self._family, parents):
            found.update(zip(ids, zip((vectors @ vector).tolist(), ids, names, strict=True), strict=True))
        return sorted(sibling for id_, sibling in found.items() if id_ != concept)

    def similarities(self, concept: str, name: str) -> pd.DataFrame:
        """The concept's siblings with their cosine to `name`, least similar first."""
        return pd.DataFrame(self._ranked(concept, name), columns=["cosine", "concept", "name"])

    def edits(self, concept: str, name: str) -> tuple[float, dict[str, str]]:
        """The least similar sibling's cosine, and the name under each condition. No sibling gives NaN and no edit."""
        if not (ranked := self._ranked(concept, name)):
            return np.nan, dict.fromkeys(CONDITIONS, name)
        (cosine, _, least), nearest = ranked[0], ranked[-1][2]
        random = Random(seed_from(self.seed, concept, name)).choice(ranked)[2]
        filler = " ".join(islice(cycle(FILLER), len(least.split())))
        added = zip(CONDITIONS, (least, random, nearest, filler), strict=True)
        return cosine, {condition: f"{name} and {words}" for condition, words in added}
