"""What a pair classifier must beat: always saying "no match", and a threshold on character overlap."""

from collections.abc import Iterable, Sequence

import numpy as np
from sklearn.linear_model import LogisticRegression

from lib.data.corpus import Corpus
from lib.models.lexical import Retriever, Tfidf
from lib.protocols import Answer, Pair


class Constant:
    def score_pairs(self, pairs: Sequence[Pair]) -> np.ndarray:
        return np.zeros(len(pairs))


class TfidfPairs:
    """TF-IDF, with its cosine turned into a match probability by a logistic curve fitted on dev candidates."""

    def __init__(self, tfidf: Tfidf, corpus: Corpus, dev_tfidf: Tfidf, dev_retriever: Retriever) -> None:
        self.tfidf = tfidf
        dev = corpus.mentions("dev")
        rows = [
            ((text, hit.name), corpus.vocabulary.matches(hit.concept, gold), count)
            for text, gold, count, hits in zip(
                dev["text"], dev["gold"], dev["count"], dev_retriever.candidates(dev["text"].tolist()), strict=True
            )
            for hit in hits
        ]
        pairs, labels, counts = zip(*rows, strict=True)
        self._curve = LogisticRegression(C=1e4).fit(dev_tfidf.pair_cosines(pairs)[:, None], labels, counts)

    def without(self, concepts: Iterable[str]) -> Tfidf:
        return self.tfidf.without(concepts)

    def normalize(self, mentions: Sequence[str]) -> list[Answer]:
        return self.tfidf.normalize(mentions)

    def score_pairs(self, pairs: Sequence[Pair]) -> np.ndarray:
        return self._curve.predict_proba(self.tfidf.pair_cosines(pairs)[:, None])[:, 1]
