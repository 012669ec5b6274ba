"""The hardened normalizer on a user's vocabulary: set some text aside, train, score on that text, and save."""

from collections import defaultdict
from collections.abc import Iterable
from dataclasses import replace
from pathlib import Path
from typing import NamedTuple

import pandas as pd

from normprobe import __version__
from normprobe.cache import Cache, default_cache
from normprobe.errors import InputError, warn
from normprobe.files.mentions import name_of
from normprobe.files.vocabulary import Vocabulary
from normprobe.link import saved
from normprobe.link.dictionary import Dictionary
from normprobe.link.hardened import FEATURES, SIGNALS, Evidence, Hardened, Settings
from normprobe.link.hardened_training import CONFIDENCE_PRIOR, RANKING_PRIOR, hardened
from normprobe.link.inputs import Inputs, describe
from normprobe.link.lexical import Tfidf
from normprobe.link.linker import Linker
from normprobe.link.models import BASELINE
from normprobe.link.params import Params
from normprobe.link.predict import predict_concepts
from normprobe.link.triplet import DenseSearch, search_of
from normprobe.link.workspace import Workspace
from normprobe.report.scores import cell, contrast, score
from normprobe.report.tables import show
from normprobe.storage import fingerprint
from normprobe.text.corpus import COLUMNS, Corpus
from normprobe.text.names import canonical, search_form

FEWEST = 50  # distinct strings, under which none are set aside
SHARE, MOST = 0.2, 1000  # of them, for dev and again for test


class Split(NamedTuple):
    kind: str  # of what dev and test hold: "mentions" or "synonyms"
    vocabulary: Vocabulary  # without the synonyms that are set aside
    train: pd.DataFrame
    dev: pd.DataFrame
    test: pd.DataFrame


def wording(text: str) -> str:
    """Texts that differ only in case, punctuation or the order of words have one wording, and are never parted."""
    return " ".join(sorted(canonical(text).split()))


def _set_aside(wordings: Iterable[str], seed: int) -> tuple[list[str], list[str]] | None:
    shuffled = sorted(set(wordings), key=lambda text: fingerprint(seed, text))
    size = min(MOST, int(SHARE * len(shuffled)))
    return (shuffled[:size], shuffled[size : 2 * size]) if len(shuffled) >= FEWEST else None


def _of_mentions(vocabulary: Vocabulary, mentions: pd.DataFrame, seed: int) -> Split | None:
    """Mentions with no concept go to dev, where they teach the model to abstain."""
    wordings, linked = mentions["text"].map(wording), mentions["gold"] != ""
    if not (aside := _set_aside(wordings[linked], seed)):
        return None
    in_dev, in_test = map(wordings.isin, aside)
    train = mentions[linked & ~in_dev & ~in_test]
    leaks = train["raw"].map(wording).isin([*aside[0], *aside[1]])  # a short form that is also a mention set aside
    train = train.assign(raw=train["raw"].mask(leaks, train["text"]))
    dev = mentions[(in_dev | ~linked) & ~in_test]
    dev = dev.assign(raw=dev["raw"].mask(dev["raw"].map(wording).isin(aside[1]), dev["text"]))
    return Split("mentions", vocabulary, train, dev, mentions[linked & in_test])


def _of_synonyms(vocabulary: Vocabulary, mentions: pd.DataFrame, seed: int) -> Split | None:
    """Only a synonym of one concept, and never one worded like a preferred name or a labelled mention."""
    owners: dict[str, dict[str, str]] = defaultdict(dict)
    for concept in vocabulary:
        for name in concept.names:
            owners[wording(name)].setdefault(concept.id, name)
    staying = set(map(wording, [*(concept.names[0] for concept in vocabulary), *mentions["raw"], *mentions["text"]]))
    if not (aside := _set_aside((text for text, ids in owners.items() if len(ids) == 1 and text not in staying), seed)):
        return None
    dev, test = (
        pd.DataFrame([("", name, name, id_) for text in part for id_, name in owners[text].items()], columns=COLUMNS)
        for part in aside
    )
    gone = {*aside[0], *aside[1]}
    rest = Vocabulary(c._replace(names=tuple(n for n in c.names if wording(n) not in gone)) for c in vocabulary)
    linked = mentions["gold"] != ""
    return Split("synonyms", rest, mentions[linked], pd.concat([dev, mentions[~linked]], ignore_index=True), test)


def hold_out(vocabulary: Vocabulary, mentions: pd.DataFrame, seed: int) -> Split | None:
    """Labelled mentions if there are enough, or else synonyms. None if there are too few of both."""
    return _of_mentions(vocabulary, mentions, seed) or _of_synonyms(vocabulary, mentions, seed)


def _labelled(inputs: Inputs) -> pd.DataFrame:
    """The mentions whose gold is in the vocabulary, or is "no concept". Any that are left out are reported."""
    if isinstance(inputs.mentions, tuple) and not inputs.mentions:
        return pd.DataFrame(columns=COLUMNS, dtype=str)
    rows, name = inputs.labelled_rows, name_of(inputs.mentions, "the mentions given")
    known = rows["gold"].map(lambda gold: "|".join(inputs.concepts.concepts_of(gold)))
    if not (known != "").any():
        fix = "name the column of ids with --id-column, or leave the file out to learn from synonyms alone"
        raise InputError(name, None, f"no mention has a gold id that is in the vocabulary; {fix}")
    if not (usable := rows["labelled"] & ((known != "") | (rows["gold"] == ""))).all():
        warn(f"{name}: mentions without an id from the vocabulary are not trained on ({(~usable).sum():,} found)")
    return rows.assign(gold=known, document="")[usable][COLUMNS]


def _warn_of_lost_signs(vocabulary: Vocabulary) -> None:
    alike: dict[str, dict[str, tuple[str, str]]] = defaultdict(dict)
    for concept in vocabulary:
        for name in concept.names:
            alike[canonical(name)].setdefault(search_form(name), (concept.id, name))
    if clashes := [list(dict(found.values()).values()) for found in alike.values() if len(dict(found.values())) > 1]:
        example = " and ".join(map(repr, clashes[0][:2]))
        warn(f"the model drops signs and accents, so it confuses {example} ({len(clashes):,} such); tfidf does not")


def _corpus(vocabulary: Vocabulary, train: pd.DataFrame, dev: pd.DataFrame) -> Corpus:
    """With all text in the form that the model brings a mention to, and no test split for training to see."""
    plain = Vocabulary(concept._replace(names=tuple(map(canonical, concept.names))) for concept in vocabulary)
    train, dev = (
        rows.assign(raw=rows["raw"].map(canonical), text=rows["text"].map(canonical)) for rows in (train, dev)
    )
    return Corpus("own", plain, {"train": train, "dev": dev, "test": dev[:0]})


def _fitted(study: Workspace, split: Split) -> Hardened:
    """Tuning needs mentions that are not names already, so without any the encoder learns from synonyms alone."""
    corpus = _corpus(split.vocabulary, split.train, split.dev)
    has_new_mentions = not corpus.splits["train"]["text"].isin(corpus.concepts_by_name.keys()).all()
    return hardened(study, corpus, off=() if has_new_mentions else ["tuning"]).model


def _unfitted(study: Workspace, corpus: Corpus) -> Hardened:
    """The encoder as it was published, under the weights that fitting would have started from."""
    checkpoint = study.checkpoint(study.params.triplet_encoders[0])
    evidence = Evidence(study.tfidf(corpus), search_of(study, corpus, checkpoint, study.params.pooling))
    ranking = [RANKING_PRIOR.get(name, 0.0) for name in FEATURES]
    return Hardened(evidence, Settings((), ranking, [CONFIDENCE_PRIOR.get(name, 0.0) for name in SIGNALS]))


def _over(model: Hardened, dictionary: Dictionary) -> Hardened:
    """The same encoder and weights, searching a larger dictionary. Only the new names are embedded."""
    dense = DenseSearch(model.evidence.dense.encoder, dictionary, model.evidence.dense.embed(dictionary.names))
    return replace(model, evidence=Evidence(Tfidf(dictionary), dense))


def held_out_scores(model: Hardened, split: Split) -> pd.DataFrame:
    """Beside `--model tfidf`, given the same names and mentions. Each distinct string counts once."""
    known = pd.concat([split.train, split.dev]).query("gold != ''")
    known = pd.concat([known, known.query("raw != text").assign(text=lambda rows: rows["raw"])])[["text", "gold"]]
    tfidf = Linker(split.vocabulary, BASELINE, train=known)
    test = split.test.drop_duplicates(["text", "gold"])
    test = test.assign(
        variant=test["text"], weight=1.0, dataset=split.kind, condition="clean", model="hardened - tfidf"
    )
    ours, theirs = (predict_concepts(each, test, split.vocabulary) for each in (model, tfidf))
    both = pd.concat([ours.assign(model="hardened"), theirs.assign(model=BASELINE)])
    return pd.concat(
        [score(both, ["acc1", "acc1_forced", "rejected"]), contrast(ours, theirs, "acc1")], ignore_index=True
    )


def _findings(scores: pd.DataFrame, kind: str) -> list[str]:
    ours, theirs = (cell(scores, model=model, metric="acc1") for model in ("hardened", BASELINE))
    gap, rejected = cell(scores, metric="acc1_difference"), cell(scores, model="hardened", metric="rejected")
    forced = cell(scores, model="hardened", metric="acc1_forced")
    words = "better than" if gap.low > 0 else "worse than" if gap.high < 0 else "not shown to differ from"
    return [
        f"Held-out accuracy, in percent with 95% intervals, on {ours.n:,} distinct {kind} that training never saw:",
        f"  hardened    {show(ours)}",
        f"  TF-IDF      {show(theirs)}",
        f"  difference  {show(gap)}, so it is {words} TF-IDF",
        f"It withholds {show(rejected, False)}% of its answers, counted as wrong. Forced to answer: {show(forced)}.",
        f"The saved model's dictionary also holds the {kind} that were set aside, so do not test it on them.",
    ]


def train_and_save(inputs: Inputs, out: str | Path, params: Params, force: bool = False) -> list[str]:
    """Saves the model in `out`, and returns sentences on how well it did."""
    saved.check_folder(out, force)  # before the slow work
    mentions, vocabulary, study = _labelled(inputs), inputs.concepts, Workspace(params, Cache(default_cache()))
    if len(vocabulary) < 2:
        raise InputError(name_of(inputs.vocabulary, "the vocabulary given"), None, "needs two concepts to choose from")
    _warn_of_lost_signs(vocabulary)
    whole, scores = _corpus(vocabulary, mentions, mentions[:0]), []
    if split := hold_out(vocabulary, mentions, params.seeds[0]):
        table = held_out_scores(model := _fitted(study, split), split)
        model, findings = _over(model, Dictionary.for_split(whole, "test")), _findings(table, split.kind)
        scores = table[["dataset", "model", "metric", "value", "low", "high", "n"]].to_dict("records")
    else:
        model = _unfitted(study, whole)
        findings = [
            f"Held-out accuracy is not measured: that needs {FEWEST} distinct labelled mentions or {FEWEST} synonyms.",
            "Nothing is fitted either: the encoder is as published, scores are not calibrated, and it never abstains.",
        ]
    record = {
        "normprobe": __version__,
        "inputs": [
            describe(source) for source in (inputs.mentions, inputs.vocabulary) if isinstance(source, str | Path)
        ],
        "mentions": int((mentions["gold"] != "").sum()),
        "settings": {
            "profile": params.profile,
            "encoder": Path(params.triplet_encoders[0]).name,
            "seed": params.seeds[0],
        },
        "held_out": scores,
    }
    saved.save(model, vocabulary, record, out, force)
    return findings
