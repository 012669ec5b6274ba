"""Making the hardened normalizer: tune the encoder on train, then fit the ranking and the confidence on dev."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import asdict, replace
from pathlib import Path
from typing import NamedTuple

import numpy as np
import pandas as pd
import torch
from scipy.optimize import minimize
from scipy.special import expit, softmax
from torch.nn import functional as F

from normprobe.cache import key_of
from normprobe.errors import ParameterError
from normprobe.files.vocabulary import Vocabulary
from normprobe.link.checkpoints import find_checkpoint
from normprobe.link.encoder import Encoder
from normprobe.link.hardened import FEATURES, PARTS, SIGNALS, Evidence, Hardened, Settings
from normprobe.link.training import Backward, History, Schedule, fit, shuffled_batches
from normprobe.link.triplet import PIECES, SCALE, search_of, triplet
from normprobe.link.workspace import Trained, Workspace, training_notes
from normprobe.text.corpus import Corpus
from normprobe.text.edits import KEEPING, lookup
from normprobe.text.probes import Perturber, Setting, word_salad

NEGATIVES = 6
RIDGE = 0.2
RANKING_PRIOR = {"sparse": 6.0, "dense": 12.0, "exact": 3.0, "exact_uses": 1.0}
CONFIDENCE_PRIOR = {"sparse": 5.0, "dense": 5.0, "share": 2.0, "bias": -8.0}
BOUNDS = {"numbers_differ": (None, 0), "corrected": (None, 0), "bias": (None, None)}  # any other weight is positive
DECOY_SHARE = 0.1  # of the weight in the confidence fit that goes to inputs with no right answer


class Choice(NamedTuple):
    """A mention, in one or more forms, with names that are right and names that are nearly so."""

    forms: Sequence[str]
    right: Sequence[str]
    wrong: Sequence[str]


def mine_choices(evidence: Evidence, corpus: Corpus, split: str, variants: dict[str, list[str]]) -> list[Choice]:
    """The wrong names are those that either search ranks highest."""
    mentions, dictionary = corpus.mentions(split), evidence.dictionary
    texts = mentions["text"].tolist()
    found = [search.candidates(texts, hide_own=split == "train") for search in (evidence.dense, evidence.sparse)]
    choices = []
    for text, gold, dense, sparse in zip(texts, mentions["gold"], *found, strict=True):
        labels = corpus.vocabulary.labels_of(gold)
        own = [name for concept in labels for name in dictionary.names_by_concept.get(concept, ()) if name != text]
        hits = [hit for pair in zip(dense, sparse, strict=False) for hit in pair]
        wrong = [h.name for h in hits if h.name not in (text, *own) and not corpus.vocabulary.matches(h.concept, gold)]
        if own and wrong:
            nearest = np.argsort(-evidence.dense.embed(own) @ evidence.dense.embed([text])[0], kind="stable")[:2]
            forms = [text, *variants.get(text, ())]
            choices.append(Choice(forms, [own[at] for at in nearest], list(dict.fromkeys(wrong))[:NEGATIVES]))
    return choices


def tune_encoder(
    encoder: Encoder, train: list[Choice], dev: list[Choice], schedule: Schedule, resume: Path | None = None
) -> History:
    """Raise the summed probability of the right names, as BioSyn does, for the mention and one of its variants.

    The encoder as it came is epoch 0, and is kept unless a later epoch beats it on dev. So it is if no
    training mention has a second name to be pulled toward.
    """

    def step(batch: list[tuple[list[str], Choice]], backward: Backward) -> None:
        groups = [texts for forms, choice in batch for texts in (forms, [*choice.right, *choice.wrong])]
        with encoder.hardware.mixed():
            vectors = encoder.pooled(encoder.batch([text for texts in groups for text in texts]))
        parts = F.normalize(vectors, dim=1).split([len(texts) for texts in groups])
        losses = [
            -(SCALE * queries @ names.T).log_softmax(dim=1)[:, : len(choice.right)].logsumexp(dim=1).mean()
            for queries, names, (_, choice) in zip(parts[::2], parts[1::2], batch, strict=True)
        ]
        backward(torch.stack(losses).mean())

    def batches(rng: np.random.Generator) -> list[list[tuple[list[str], Choice]]]:
        items = [([c.forms[0], c.forms[int(rng.integers(len(c.forms)))]], c) for c in train]
        return [[items[row] for row in rows] for rows in shuffled_batches(len(items), schedule.batch, rng)]

    def dev_score() -> float:
        texts = list(dict.fromkeys(text for choice in dev for group in choice for text in group))
        vector = dict(zip(texts, encoder.embed(texts, mixed=True), strict=True))
        picks = (max([*c.wrong, *c.right], key=lambda name: vector[name] @ vector[c.forms[0]]) in c.right for c in dev)
        return sum(picks) / max(1, len(dev))

    start, untuned = dev_score(), {name: weight.cpu().clone() for name, weight in encoder.network.state_dict().items()}
    history = fit(encoder.network, batches, step, dev_score, schedule, encoder.hardware, resume) if train else []
    if all(start >= epoch["dev"] for epoch in history):
        encoder.network.load_state_dict(untuned)
    return [{"epoch": 0, "dev": start}, *history]


def _fit(
    loss: Callable[[np.ndarray], tuple[float, np.ndarray]], names: Sequence[str], prior: Mapping[str, float]
) -> list[float]:
    """Minimise a loss, shrinking toward the prior and keeping each weight's sign, so that a small dev set is safe."""
    start = np.array([prior.get(name, 0.0) for name in names])

    def penalised(weights: np.ndarray) -> tuple[float, np.ndarray]:
        value, gradient = loss(weights)
        return value + RIDGE * ((weights - start) ** 2).sum(), gradient + 2 * RIDGE * (weights - start)

    bounds = [BOUNDS.get(name, (0, None)) for name in names]
    return minimize(penalised, start, jac=True, method="L-BFGS-B", bounds=bounds).x.round(4).tolist()


def fit_ranking(model: Hardened, dev: pd.DataFrame, vocabulary: Vocabulary) -> Hardened:
    """The linear score under which the right candidates are likeliest, each distinct mention counting once."""
    found = [reading.candidates for reading in model.read(dev["text"].tolist())]
    width = max(len(candidates.concepts) for candidates in found)
    features, right = np.zeros((len(found), width, len(FEATURES))), np.zeros((len(found), width), dtype=bool)
    padding = np.full(right.shape, -np.inf)
    for row, (candidates, gold) in enumerate(zip(found, dev["gold"], strict=True)):
        size = len(candidates.concepts)
        features[row, :size], padding[row, :size] = candidates.features, 0
        right[row, :size] = [vocabulary.matches(concept, gold) for concept in candidates.concepts]
    features, right, padding = (values[right.any(axis=1)] for values in (features, right, padding))

    def loss(weights: np.ndarray) -> tuple[float, np.ndarray]:
        shares = softmax(features @ weights + padding, axis=1)
        hit = (shares * right).sum(axis=1, keepdims=True) + 1e-12
        return -np.log(hit).sum(), np.einsum("mc,mcf->f", shares - shares * right / hit, features)

    return replace(model, settings=replace(model.settings, ranking=_fit(loss, FEATURES, RANKING_PRIOR)))


def fit_confidence(model: Hardened, dev: pd.DataFrame, decoys: Sequence[str], vocabulary: Vocabulary) -> Hardened:
    """A logistic model of whether the best candidate is right, on dev mentions and on decoys that have no answer."""
    readings = model.read([*dev["text"], *decoys])
    right = [
        bool(len(reading.order)) and vocabulary.matches(reading.candidates.concepts[reading.order[0]], gold)
        for reading, gold in zip(readings, [*dev["gold"], *[""] * len(decoys)], strict=True)
    ]
    each_decoy = DECOY_SHARE / (1 - DECOY_SHARE) * dev["count"].sum() / len(decoys)
    weights = np.concatenate([dev["count"], np.full(len(decoys), each_decoy)])
    weights, signals = weights / weights.mean(), np.array([reading.signals for reading in readings])

    def loss(coefficients: np.ndarray) -> tuple[float, np.ndarray]:
        logits = signals @ coefficients
        return weights @ (np.logaddexp(0, logits) - logits * right), (weights * (expit(logits) - right)) @ signals

    return replace(model, settings=replace(model.settings, confidence=_fit(loss, SIGNALS, CONFIDENCE_PRIOR)))


def rejection_threshold(scores: np.ndarray, weights: np.ndarray, rate: float) -> float:
    """The highest threshold under which at most `rate` of these valid mentions fall."""
    order = np.argsort(scores)
    return float(scores[order][np.searchsorted(np.cumsum(weights[order]), rate * weights.sum(), side="right")])


def fit_on_dev(evidence: Evidence, corpus: Corpus, off: Sequence[str], false_rejection: float, seed: int) -> Settings:
    """The ranking, the confidence and the threshold. The decoys are dev's own -1 mentions and word salad."""
    dev, vocabulary = corpus.mentions("dev"), corpus.vocabulary
    decoys = [*corpus.mentions("dev", linked=False)["text"], *word_salad(Setting(corpus, "dev", seed))["text"]]
    model = fit_confidence(fit_ranking(Hardened(evidence, Settings(off)), dev, vocabulary), dev, decoys, vocabulary)
    scores = np.array([answer.best.score for answer in model.normalize(dev["text"].tolist())])
    return replace(model.settings, threshold=rejection_threshold(scores, dev["count"].to_numpy(), false_rejection))


def _evidence(study: Workspace, corpus: Corpus, encoder: Path, split: str) -> Evidence:
    """Shared by a model and its ablations, so that no text is searched twice."""

    kept: dict[str, Evidence] = study.once("network and evidence", encoder, dict, keep=1)
    if "test" not in kept:
        kept["test"] = Evidence(study.tfidf(corpus), search_of(study, corpus, find_checkpoint(encoder)))
    if split not in kept:
        kept[split] = Evidence(study.tfidf(corpus, split), kept["test"].dense.narrowed(study.dictionary(corpus, split)))
    return kept[split]


def _tuned(study: Workspace, base: Trained) -> Trained:
    """The triplet encoder, trained further on the training mentions and their answer-keeping variants."""
    corpus, params = base.corpus, study.params
    scale = params.chemical_rate / params.triplet_rate if params.uses_chemical_encoder(corpus.name) else 1
    rate = params.hardened_rate * scale
    plan = Schedule(params.hardened_epochs, rate, 16, freeze_words=params.freeze_words, seed=base.seed)
    key = key_of(_tuned, base.key, asdict(plan), [lookup(name).key for name in KEEPING])

    def train(folder: Path, resume: Path) -> dict[str, object]:
        perturb, evidence = Perturber(corpus, seed=base.seed, limit=2), _evidence(study, corpus, base.folder(), "dev")
        rows = pd.concat(perturb(name, corpus.mentions("train")) for name in KEEPING)
        variants = rows[rows["changed"]].groupby("text")["variant"].agg(list).to_dict()
        choices = mine_choices(evidence, corpus, "train", variants), mine_choices(evidence, corpus, "dev", {})
        del evidence
        study.drop_networks()
        network = Encoder(base.folder(), None, study.hardware, PIECES)
        history = tune_encoder(network, *choices, plan, resume)
        network.save(folder)
        return {"history": history}

    return replace(base, key=key, folder=study.trained("tuned", key, train))


def hardened(
    study: Workspace, corpus: Corpus, seed: int | None = None, off: Sequence[str] = (), encoder: str = ""
) -> Trained:
    """By default with the profile's first seed and triplet encoder. `off` leaves out any of PARTS, or `tuning`."""
    if unknown := set(off) - {*PARTS, "tuning"}:
        raise ParameterError(f"off: there is no part {min(unknown)!r}; choose from {', '.join(PARTS)} and tuning")
    base = triplet(study, corpus, study.params.seeds[0] if seed is None else seed, encoder)
    return fitted(study, base if "tuning" in off else _tuned(study, base), off)


def fitted(study: Workspace, dense: Trained, off: Sequence[str] = ()) -> Trained:
    """The hardened normalizer around a trained encoder, with its ranking and confidence fitted on dev."""
    corpus, rejection = dense.corpus, study.params.false_rejection
    key = key_of(hardened, dense.key, sorted(off), rejection)

    def fit(folder: Path, resume: Path) -> dict[str, object]:
        evidence = _evidence(study, corpus, dense.folder(), "dev")
        settings = fit_on_dev(evidence, corpus, off, rejection, dense.seed)
        return {"settings": asdict(settings), "history": dense.training["history"]}

    def build() -> Hardened:
        settings = Settings(**training_notes(folder())["settings"])
        return Hardened(_evidence(study, corpus, dense.folder(), "test"), settings)

    label = dense.label.replace("triplet", "hardened", 1) + "".join(f" without {part}" for part in off)
    folder = study.trained("hardened", key, fit)
    return Trained(label, key, corpus, dense.seed, build, folder)
