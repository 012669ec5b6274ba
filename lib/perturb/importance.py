"""Word importances: a model's own if it has gradients, else by deleting each word for real."""

from collections.abc import Sequence

from lib.protocols import Explainer, Normalizer


def deletions(text: str) -> list[str]:
    words = text.split()
    return [" ".join(words[:at] + words[at + 1 :]) for at in range(len(words))]


def importances_by_deletion(model: Normalizer, mentions: Sequence[str]) -> list[list[float]]:
    """How far the score of the model's answer falls without each word. A concept that is not listed scores 0."""
    texts = list(dict.fromkeys(text for mention in mentions for text in (mention, *deletions(mention)) if text))
    answers = dict(zip(texts, model.normalize(texts), strict=True))

    def fall(mention: str, shorter: str) -> float:
        best = answers[mention].best
        hits = answers[shorter].hits if shorter else ()
        return best.score - next((hit.score for hit in hits if hit.concept == best.concept), 0.0)

    return [[fall(mention, shorter) for shorter in deletions(mention)] for mention in mentions]


def importances(model: object, mentions: Sequence[str], by_deletion: bool = False) -> list[list[float]]:
    if isinstance(model, Explainer) and not by_deletion:
        return model.importances(mentions)
    if isinstance(model, Normalizer):
        return importances_by_deletion(model, mentions)
    return [[0.0] * len(mention.split()) for mention in mentions]
