"""A black-box attack: the fewest answer-keeping edits that make a right answer wrong, within a query budget."""

from dataclasses import dataclass, field
from itertools import chain, zip_longest
from random import Random

import pandas as pd

from normprobe.protocols import Answer, Normalizer
from normprobe.storage import seed_from
from normprobe.text.edits import KEEPING
from normprobe.text.probes import Perturber

MAX_EDITS = 3
BEAM = 3
Path = tuple[str, tuple[str, ...]]  # a text, and the edits that led to it


@dataclass
class _Hunt:
    text: str
    gold: str
    outcome: str
    beam: list[Path]
    asked: set[str] = field(default_factory=set)
    found: Path = ("", ())


def _next_queries(hunt: _Hunt, perturber: Perturber, allowance: int) -> list[Path]:
    """New texts one edit on from the beam, taken from each kind of edit in turn. No kind is used twice."""
    groups = []
    for text, edits in hunt.beam:
        for name in (name for name in KEEPING if name not in edits):
            variants = perturber.variants(name, [text], [hunt.gold])[0][0]
            Random(seed_from(perturber.seed, text)).shuffle(variants)
            groups.append([(variant, (*edits, name)) for variant in variants])
    paths = dict(path for path in chain(*zip_longest(*groups)) if path and path[0] not in {hunt.text, *hunt.asked})
    return list(paths.items())[:allowance]


def search_attack(model: Normalizer, mentions: pd.DataFrame, perturber: Perturber, budget: int) -> pd.DataFrame:
    """One row for each mention, whose `outcome` is succeeded, failed or already wrong.

    Single edits are tried first, then the texts with the smallest margin are edited again. Each depth gets an equal
    part of the budget that is left, so `edits` is the fewest found, and an upper bound on the fewest possible.
    """
    vocabulary, perturber = perturber.corpus.vocabulary, Perturber(perturber.corpus, seed=perturber.seed, limit=budget)

    def margin(answer: Answer, gold: str) -> float:
        rivals = [hit.score for hit in answer.hits if not vocabulary.matches(hit.concept, gold)]
        return answer.best.score - max(rivals, default=0.0)

    texts = mentions["text"].tolist()
    hunts = [
        _Hunt(text, gold, "failed" if vocabulary.matches(answer.best.concept, gold) else "already wrong", [(text, ())])
        for text, gold, answer in zip(texts, mentions["gold"], model.normalize(texts), strict=True)
    ]
    for left in range(MAX_EDITS, 0, -1):
        active = [hunt for hunt in hunts if hunt.outcome == "failed"]
        queries = [_next_queries(hunt, perturber, (budget - len(hunt.asked)) // left) for hunt in active]
        answers = iter(model.normalize([text for paths in queries for text, _ in paths]))
        for hunt, paths in zip(active, queries, strict=True):
            hunt.asked.update(text for text, _ in paths)
            tried = [(path, next(answers)) for path in paths]
            if flips := [path for path, answer in tried if not vocabulary.matches(answer.best.concept, hunt.gold)]:
                hunt.outcome, hunt.found = "succeeded", flips[0]
            hunt.beam = [path for path, _ in sorted(tried, key=lambda t: margin(t[1], hunt.gold))[:BEAM]]
    rows = [
        (h.text, h.gold, h.outcome, h.found[0], " + ".join(h.found[1]), len(h.found[1]), len(h.asked)) for h in hunts
    ]
    return pd.DataFrame(rows, columns=["text", "gold", "outcome", "variant", "path", "edits", "queries"])
