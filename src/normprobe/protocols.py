"""What experiments ask of a model. A model offers `Normalizer`, and whichever of the rest it can."""

from collections.abc import Callable, Iterable, Sequence
from typing import TYPE_CHECKING, NamedTuple, Protocol, runtime_checkable

import numpy as np

if TYPE_CHECKING:
    from torch import Tensor

Pair = tuple[str, str]  # a mention and a candidate name


class Hit(NamedTuple):
    """One candidate concept. A higher score is a surer match."""

    concept: str
    score: float
    name: str = ""  # the dictionary entry that matched


class Answer(NamedTuple):
    """Concepts, best first. A model that abstains may still say what it would have answered."""

    hits: Sequence[Hit]
    abstained: bool = False
    others: tuple[str, ...] = ()  # the concepts of the other parts of a composite mention

    @property
    def best(self) -> Hit:
        return self.hits[0] if self.hits else Hit("", 0.0)


@runtime_checkable
class Normalizer(Protocol):
    def normalize(self, mentions: Sequence[str]) -> list[Answer]: ...


@runtime_checkable
class PairScorer(Protocol):
    def score_pairs(self, pairs: Sequence[Pair]) -> np.ndarray:
        """The probability that each pair is a match."""


@runtime_checkable
class Embedder(Protocol):
    def embed(self, texts: Sequence[str]) -> np.ndarray:
        """One unit vector for each text."""


@runtime_checkable
class Explainer(Protocol):
    def importances(self, mentions: Sequence[str]) -> list[list[float]]:
        """For each word of each mention, the rise in loss if it were removed."""


@runtime_checkable
class Shrinkable(Protocol):
    def without(self, concepts: Iterable[str]) -> Normalizer:
        """The same model with these concepts taken out of its dictionary."""


class Exposed(NamedTuple):
    """Texts opened up at their word embeddings."""

    embedded: "Tensor"  # (texts, pieces, width)
    editable: "Tensor"  # (texts, pieces): false for special tokens and padding
    forward: Callable[["Tensor"], "Tensor"]  # word embeddings to unit vectors, differentiably
    tokens: "Tensor"  # (tokens, width): the embeddings of the real tokens


class Attackable(Normalizer, Embedder, Protocol):
    """An offset is a (pieces, width) tensor that is added to the editable word embeddings of one text."""

    def expose(self, texts: Sequence[str]) -> Exposed: ...

    def normalize_shifted(self, mentions: Sequence[str], offsets: Sequence["Tensor"]) -> list[Answer]: ...

    def score_shifted_names(self, pairs: Sequence[Pair], offsets: Sequence["Tensor"]) -> np.ndarray:
        """On the scale of `Hit.score`, with each pair's name shifted."""
