"""The inputs that a model is asked: variants of a corpus's mentions, and sets whose answer should change or be none.

Each set is a function from a `Setting` to rows like those of `Perturber`. An empty `gold` means "no concept".
"""

import re
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import cached_property, partial
from random import Random

import pandas as pd

from normprobe.progress import progress
from normprobe.protocols import Explainer, Normalizer
from normprobe.storage import seed_from
from normprobe.text.contrasts import KINDS, Contrasts, Question
from normprobe.text.corpus import Corpus
from normprobe.text.edits import TERMS, Transformation, lookup, plural, sample

REJECTION = ("nil", "missing_concept", "wrong_type", "word_salad")
CHANGING = ("minimal_pair", "minimal_pair_plural")
CONTRASTS = tuple(KINDS)
_MINIMAL = (
    *((rf"\b{a}(?=[a-z]{{3}})", b) for a, b in (("hyper", "hypo"), ("micro", "macro"), ("tachy", "brady"))),
    *((rf"\b{a}\b", b) for a, b in (("acute", "chronic"), ("dominant", "recessive"), ("primary", "secondary"))),
    *((rf"\b{a}\b", b) for a, b in (("left", "right"), ("increased", "decreased"), ("1", "2"), ("i", "ii"))),
)
MISSING_SHARE = 0.3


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


@dataclass
class Perturber:
    corpus: Corpus
    model: object = None  # gives word importances
    seed: int = 0
    limit: int = 3  # variants kept for each mention
    fraction: float = 0.0  # of the words that Drop, Repeat and Replace edit; 0 means one word
    by_deletion: bool = False  # find important words by deleting them, even if the model has gradients
    spare_one_word: bool = False  # from destructive edits, which leave nothing of it that a model could get right

    @cached_property
    def _context(self) -> dict[str, object]:
        return {"terms": TERMS[self.corpus.domain], "words": self.corpus.words, "fraction": self.fraction}

    def _allowed(self, transformation: Transformation, text: str, gold: str, variant: str) -> bool:
        """The paper's variants may not be names at all; an answer-keeping one may not name another concept."""
        corpus = self.corpus
        if transformation.kind != "keep":
            return variant.lower() != text.lower() and variant.lower() not in corpus.concepts_by_name
        if not (named := corpus.concepts_by_name.get(variant.lower())):
            return True
        own = {*corpus.concepts_by_name.get(text.lower(), ()), *corpus.vocabulary.concepts_of(gold)}
        return not own.isdisjoint(named)

    def variants(self, name: str, texts: Sequence[str], golds: Sequence[str]) -> list[tuple[list[str], int]]:
        """For each text, the variants kept and the number removed as names."""
        transformation, context = lookup(name), dict(self._context)
        if "importance" in transformation.needs:
            distinct = list(dict.fromkeys(texts))
            measure = partial(importances, self.model, by_deletion=self.by_deletion)
            known = dict(zip(distinct, measure(distinct), strict=True))
            context["importance"] = lambda text: known[text] if text in known else measure([text])[0]
        results = []
        for text, gold in zip(texts, golds, strict=True):
            rng = Random(seed_from(self.seed, name, text))
            spared = self.spare_one_word and transformation.kind == "destructive" and len(text.split()) < 2
            made = [] if spared else [variant for variant in transformation(text, rng, **context) if variant != text]
            kept = [variant for variant in made if self._allowed(transformation, text, gold, variant)]
            results.append((sample(kept, self.limit, rng), len(made) - len(kept)))
        return results

    def __call__(self, name: str, mentions: pd.DataFrame) -> pd.DataFrame:
        """One row for each variant. A mention without any keeps one unchanged row, and its rows share its weight.

        `variant` is what the model is given as the mention; `candidate`, if not empty, replaces every candidate.
        """
        texts, golds = mentions["text"].tolist(), mentions["gold"].tolist()
        results = [([], 0)] * len(texts) if name == "clean" else self.variants(name, texts, golds)
        sizes = [max(1, len(kept)) for kept, _ in results]
        rows = mentions.assign(
            condition=name,
            changed=[bool(kept) for kept, _ in results],
            removed=[removed for _, removed in results],
            weight=mentions["count"] / sizes,
            variant=[kept or [text] for text, (kept, _) in zip(texts, results, strict=True)],
            candidate="",
        ).explode("variant", ignore_index=True)
        if name != "clean" and lookup(name).edits_candidate:
            rows = rows.assign(candidate=rows["variant"].where(rows["changed"], ""), variant=rows["text"])
        return rows.assign(edits_candidate=name != "clean" and lookup(name).edits_candidate)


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

    @cached_property
    def contrasts(self) -> Contrasts:
        corpus = self.corpus
        names = corpus.concepts_by_name.keys() | set(corpus.known_before(self.split)["text"].str.lower())

        def is_name(text: str) -> bool:
            return text.lower() in names or corpus.preprocess(text).lower() in names

        return Contrasts(corpus.vocabulary, str if self.as_written else corpus.preprocess, is_name)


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
    named, any_contrast = corpus.concepts_by_name, re.compile("|".join(pattern for pattern, _ in _MINIMAL))
    spell = str.lower if setting.as_written else lambda name: corpus.preprocess(name).lower()
    forms = {spell(name) for concept in corpus.vocabulary for name in concept.names}
    for name in sorted(filter(any_contrast.search, forms)):
        for pattern, opposite in _MINIMAL:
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


def contrast(name: str, setting: Setting) -> pd.DataFrame:
    """Both sides of pairs such as type 1 and type 2, in words that are no name."""
    asked = setting.contrasts.questions(name, setting.rng(name), setting.size)
    return pd.DataFrame(asked, columns=Question._fields).assign(count=1)


PROBE_SETS: dict[str, Callable[[Setting], pd.DataFrame]] = {
    **{
        make.__name__: make
        for make in (minimal_pair, minimal_pair_plural, nil, missing_concept, wrong_type, word_salad)
    },
    **{name: partial(contrast, name) for name in CONTRASTS},
}


def probe_rows(name: str, setting: Setting) -> pd.DataFrame:
    rows = PROBE_SETS[name](setting).reset_index(drop=True)
    rows = rows.assign(condition=name, weight=rows["count"].astype(float), changed=True, edits_candidate=False)
    return rows if "variant" in rows else rows.assign(variant=rows["text"])


def questions_for(names: Sequence[str], mentions: pd.DataFrame, perturb: Perturber, setting: Setting) -> pd.DataFrame:
    """What a model is asked under each of these conditions: `clean`, a transformation, or a probe set.

    A set that is empty for a corpus, as `nil` is for NCBI, gives no rows.
    """
    frames = [
        probe_rows(name, setting) if name in PROBE_SETS else perturb(name, mentions)
        for name in progress(names, "perturbing")
        if name in PROBE_SETS or len(mentions)
    ]
    return pd.concat([frame for frame in frames if len(frame)] or frames, ignore_index=True)
