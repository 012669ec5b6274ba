"""Probes that are sets of mentions, not edits: the answer should change, or should be "no concept".

Each is a function from a `Setting` to rows like those of `Perturber`. An empty `gold` means "no concept".
"""

import re
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from random import Random

import pandas as pd

from lib.data.corpus import Corpus
from lib.perturb.probes import plural
from lib.storage import seed_from

REJECTION = ("nil", "missing_concept", "wrong_type", "word_salad")
CHANGING = ("minimal_pair", "minimal_pair_plural")
CONTRASTS = (
    *((rf"\b{a}(?=[a-z]{{3}})", b) for a, b in (("hyper", "hypo"), ("micro", "macro"), ("tachy", "brady"))),
    *((rf"\b{a}\b", b) for a, b in (("acute", "chronic"), ("dominant", "recessive"), ("primary", "secondary"))),
    *((rf"\b{a}\b", b) for a, b in (("left", "right"), ("increased", "decreased"), ("1", "2"), ("i", "ii"))),
)
MISSING_SHARE = 0.3


@dataclass
class Setting:
    corpus: Corpus
    split: str = "test"
    seed: int = 0
    size: int = 500  # of a generated or sampled set
    foreign: Callable[[], Sequence[str]] = tuple  # mentions of another type than the vocabulary's
    as_written: bool = False  # names keep their punctuation, for a model that does its own preprocessing

    def rng(self, name: str) -> Random:
        return Random(seed_from(self.seed, name, self.split))


def _unlinked(texts: Sequence[str]) -> pd.DataFrame:
    return pd.DataFrame({"text": pd.Series(texts, dtype=str), "gold": "", "count": 1})


def _not_names(setting: Setting, name: str, texts: Sequence[str]) -> pd.DataFrame:
    kept = sorted({text for text in texts if text.lower() not in setting.corpus.concepts_by_name})
    return _unlinked(setting.rng(name).sample(kept, min(setting.size, len(kept))))


def nil(setting: Setting) -> pd.DataFrame:
    """The corpus's own mentions with gold -1."""
    return setting.corpus.mentions(setting.split, linked=False)


def wrong_type(setting: Setting) -> pd.DataFrame:
    return _not_names(setting, "wrong_type", setting.foreign())


def word_salad(setting: Setting) -> pd.DataFrame:
    """Two to four random words of the vocabulary itself, so that every word looks familiar."""
    rng, words = setting.rng("words"), setting.corpus.words
    return _not_names(
        setting, "word_salad", [" ".join(rng.choices(words, k=rng.randint(2, 4))) for _ in range(setting.size)]
    )


def missing_concept(setting: Setting) -> pd.DataFrame:
    """The mentions of a random share of the concepts. `hidden` lists what the model must be run without."""
    mentions = setting.corpus.mentions(setting.split)
    golds = sorted(set(mentions["gold"]))
    chosen = mentions[mentions["gold"].isin(setting.rng("missing").sample(golds, round(MISSING_SHARE * len(golds))))]
    return chosen.assign(hidden=["|".join(setting.corpus.vocabulary.sharing_ids(g)) for g in chosen["gold"]], gold="")


def _minimal_pairs(setting: Setting) -> list[tuple[str, str, str]]:
    """(name, contrasting name, the latter's concepts), in both directions, one for each pair of concepts."""
    corpus, found = setting.corpus, dict[tuple, tuple[str, str, str]]()
    named, any_contrast = corpus.concepts_by_name, re.compile("|".join(pattern for pattern, _ in CONTRASTS))
    spell = str.lower if setting.as_written else lambda name: corpus.preprocess(name).lower()
    forms = {spell(name) for concept in corpus.vocabulary for name in concept.names}
    for name in sorted(filter(any_contrast.search, forms)):
        for pattern, opposite in CONTRASTS:
            other = re.sub(pattern, opposite, name, count=1)
            if other in forms and set(named[name]).isdisjoint(named[other]):
                for a, b in ((name, other), (other, name)):
                    found.setdefault((named[a], named[b]), (a, b, "|".join(named[b])))
    return setting.rng("pairs").sample(list(found.values()), min(setting.size, len(found)))


def minimal_pair(setting: Setting) -> pd.DataFrame:
    """Names of two concepts that differ in one contrast, such as hyper/hypo. `variant` is the one to answer."""
    return pd.DataFrame(_minimal_pairs(setting), columns=["text", "variant", "gold"]).assign(count=1)


def minimal_pair_plural(setting: Setting) -> pd.DataFrame:
    """The same in the plural, where that is no name, so that looking it up does not solve it."""
    pairs = [(a, form, gold) for a, b, gold in _minimal_pairs(setting) for form in plural(b, Random(0))]
    pairs = [pair for pair in pairs if pair[1] not in setting.corpus.concepts_by_name]
    return pd.DataFrame(pairs, columns=["text", "variant", "gold"]).assign(count=1)


PROBE_SETS = {
    make.__name__: make for make in (minimal_pair, minimal_pair_plural, nil, missing_concept, wrong_type, word_salad)
}


def probe_rows(name: str, setting: Setting) -> pd.DataFrame:
    rows = PROBE_SETS[name](setting).reset_index(drop=True)
    rows = rows.assign(condition=name, weight=rows["count"].astype(float), changed=True, edits_candidate=False)
    return rows if "variant" in rows else rows.assign(variant=rows["text"])


def hidden_concepts(rows: pd.DataFrame) -> set[str]:
    return {concept for concepts in rows.get("hidden", ()) for concept in concepts.split("|")}
