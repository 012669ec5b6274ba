"""The first paper's own protocol: name pairs under a transformation, scored only where it changes them."""

from collections.abc import Sequence
from functools import cache
from random import Random

import numpy as np
import pandas as pd
import torch
from torch import Tensor
from torch.nn import functional as F

from normprobe.cache import key_of
from normprobe.link.forward import Batch
from normprobe.link.predict import pair_counts
from normprobe.link.ranker import MATCH, Ranker, class_logits
from normprobe.link.workspace import System, Workspace
from normprobe.progress import progress
from normprobe.protocols import PairScorer
from normprobe.text.corpus import Corpus
from normprobe.text.edits import lookup
from normprobe.text.probes import Perturber

from ..models.ranker import name_pairs
from ..params import Papers
from .pieces import Graded, edited, graded, outputs

PIECE_EDITS = {  # the authors' code edits the candidate, where their text says the mention
    **{edit: (edit, "candidate") for edit in ("drop", "repeat", "replace", "copy_one")},
    **{f"{edit}_mention": (edit, "mention") for edit in ("drop", "repeat", "replace")},
}


def pairs_of(study: Papers, corpus: Corpus, split: str = "test") -> pd.DataFrame:
    """A split's name pairs. The names are the vocabulary's and the training mentions."""
    key = key_of([name_pairs, Workspace], corpus.key, split)
    return study.cache.frame("pairs", key, lambda: name_pairs(corpus, split, study.tfidf(corpus, "dev")))


def summed(pairs: pd.DataFrame, before: np.ndarray, after: np.ndarray, **totals: np.ndarray) -> pd.DataFrame:
    """One row for each mention, or variant of one, with the counts over its pairs. Every pair weighs the same."""
    owner = pairs.groupby([name for name in ("owner", "variant") if name in pairs], sort=False).ngroup().to_numpy()
    rows = pairs[~pd.Series(owner).duplicated().to_numpy()].reset_index(drop=True)
    counts = pair_counts(owner, len(rows), pairs["label"].to_numpy(bool), before, after)
    rows = rows.filter(["text", "gold", "mention", "split"]).assign(count=1, weight=1.0)
    return rows.join(counts).assign(**{name: np.bincount(owner, values) for name, values in totals.items()})


def transformed(pairs: pd.DataFrame, condition: str, perturb: Perturber) -> pd.DataFrame:
    """The pairs that a transformation changes, each with its new `variant` and `candidate` and its old label."""
    if condition == "clean":
        return pairs.assign(variant=pairs["text"], candidate=pairs["name"])
    if lookup(condition).edits_candidate:
        copies = [lookup(condition)(text, Random(perturb.seed))[0] for text in pairs["text"]]
        return pairs.assign(variant=pairs["text"], candidate=copies).query("candidate != name")
    variants = perturb(condition, pairs.drop_duplicates("owner")).query("changed")
    return pairs.merge(variants[["owner", "variant"]]).assign(candidate=lambda merged: merged["name"])


def _scores(model: PairScorer, pairs: pd.DataFrame, *columns: str) -> np.ndarray:
    return model.score_pairs(list(pairs[list(columns)].itertuples(index=False, name=None)))


def scored(model: PairScorer, pairs: pd.DataFrame) -> pd.DataFrame:
    """Rows for pairs from `transformed`. `identical` counts the matches whose name is the mention's own string."""
    if pairs.empty:
        return pd.DataFrame()
    before, after = _scores(model, pairs, "text", "name"), _scores(model, pairs, "variant", "candidate")
    return summed(pairs, before, after, identical=(pairs["label"] & (pairs["text"] == pairs["name"])).to_numpy())


def _graded(model: Ranker, pairs: pd.DataFrame) -> list[Graded]:
    labels = torch.tensor(pairs["label"].to_numpy(int) * MATCH, device=model.encoder.hardware.device)

    def loss(positions: list[int], batch: Batch, embedded: Tensor) -> Tensor:
        return F.cross_entropy(class_logits(model.encoder.logits(batch, embedded)), labels[positions], reduction="sum")

    return graded(model.encoder, list(zip(pairs["text"], pairs["name"], strict=True)), loss)


def _piece_rows(model: Ranker, pairs: pd.DataFrame, items: list[Graded], condition: str, seed: int) -> pd.DataFrame:
    def match(batch: Batch) -> Tensor:
        return class_logits(model.encoder.logits(batch)).double().softmax(1)[:, MATCH]

    if not (changed := edited(model.encoder, items, *PIECE_EDITS[condition], seed)):
        return pd.DataFrame()
    pairs = pairs.iloc[list(changed)]
    return summed(pairs, _scores(model, pairs, "text", "name"), outputs(model.encoder, list(changed.values()), match))


def pair_rows(study: Papers, system: System, conditions: Sequence[str]) -> pd.DataFrame:
    """Rows for the test pairs under each condition. PIECE_EDITS need a ranker; the others, any scorer of pairs."""
    pairs, limit = pairs_of(study, system.corpus), study.params.max_variants
    gradients = cache(lambda: _graded(system.model, pairs))

    def rows(condition: str) -> pd.DataFrame:
        def compute() -> pd.DataFrame:
            if condition in PIECE_EDITS:
                return _piece_rows(system.model, pairs, gradients(), condition, system.seed)
            return scored(
                system.model, transformed(pairs, condition, Perturber(system.corpus, None, system.seed, limit))
            )

        rule = condition if condition in ("clean", *PIECE_EDITS) else (lookup(condition).key, limit)
        found = study.cache.frame(
            "pair_rows", key_of(pair_rows, system.key, system.corpus.key, system.seed, rule), compute
        )
        return found.assign(condition=condition, changed=condition != "clean")

    frames = [rows(condition) for condition in progress(conditions, f"{system.label} on name pairs")]
    system.release()
    return system.labelled(pd.concat(filter(len, frames), ignore_index=True))
