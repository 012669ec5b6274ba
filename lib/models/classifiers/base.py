"""What makes a classifier a normalizer, and the TF-IDF (MAX) features that any of them can take."""

from collections.abc import Iterable, Sequence
from copy import copy
from typing import Self

import numpy as np
from sklearn.feature_extraction.text import TfidfVectorizer

from lib.data.vocabulary import Vocabulary
from lib.models.lexical import words
from lib.protocols import Answer, Hit

BLOCK = 512


class Classifier:
    """The classes are the vocabulary's concepts, in its order."""

    def __init__(self, vocabulary: Vocabulary) -> None:
        self.concepts = list(vocabulary)
        self.number = {concept.id: at for at, concept in enumerate(self.concepts)}
        self._allowed = np.ones(len(self.concepts), dtype=bool)

    def class_scores(self, phrases: Sequence[str]) -> np.ndarray:
        raise NotImplementedError

    def without(self, concepts: Iterable[str]) -> Self:
        view = copy(self)
        view._allowed = self._allowed & ~np.isin(list(self.number), list(concepts))
        return view

    def normalize(self, mentions: Sequence[str]) -> list[Answer]:
        answers, allowed = [], np.flatnonzero(self._allowed)
        for start in range(0, len(mentions), BLOCK):
            scores = self.class_scores(mentions[start : start + BLOCK]).astype(float).round(6)
            for row, best in zip(scores, allowed[np.argsort(-scores[:, allowed], kind="stable")[:, :10]], strict=True):
                answers.append(Answer([Hit(self.concepts[at].id, row[at], self.concepts[at].names[0]) for at in best]))
        return answers


class MaxSimilarity:
    """One feature for each class: the best TF-IDF cosine between the phrase and that concept's terms."""

    def __init__(self, vocabulary: Vocabulary) -> None:
        terms = [name.lower() for concept in vocabulary for name in concept.names]
        sizes = np.array([len(concept.names) for concept in vocabulary])
        self._starts, self._terms = np.cumsum(sizes) - sizes, np.array(terms, dtype=object)
        self._vectorizer = TfidfVectorizer(analyzer=words, dtype=np.float32)
        self._vectors = self._vectorizer.fit_transform(terms).T.tocsr()

    def __call__(self, phrases: Sequence[str], training: bool = False) -> np.ndarray:
        """For `training` rows, a term that is the phrase itself does not count."""
        cosines = (self._vectorizer.transform(phrases) @ self._vectors).toarray()
        if training:
            cosines[np.array([phrase.lower() for phrase in phrases], dtype=object)[:, None] == self._terms] = 0
        return np.maximum.reduceat(cosines, self._starts, axis=1)
