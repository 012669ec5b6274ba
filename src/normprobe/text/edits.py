"""Word-level transformations, by name. Adding one is one function under `@register`."""

import inspect
import re
import unicodedata
import warnings
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from functools import cache, cached_property, lru_cache
from importlib.resources import files
from random import Random
from typing import Literal, TypeVar, get_args

from num2words import num2words
from roman import toRoman

from normprobe.digest import digest
from normprobe.errors import ParameterError
from normprobe.storage import fingerprint

Kind = Literal["variant", "reorder", "destructive", "keep"]
Rule = TypeVar("Rule", bound=Callable[..., list[str]])
CHAIN_WIDTH = 16  # variants carried from one step of a chain to the next
CONTEXT = ("terms", "words", "importance", "fraction")  # the keyword-only arguments that are filled in
RESERVED = (  # unchanged input, the mean over the harmless edits, and the probe sets
    *("clean", "answer_keeping", "minimal_pair", "minimal_pair_plural"),
    *("nil", "missing_concept", "wrong_type", "word_salad"),
)
BUILT_IN: set[str] = set()  # filled at the end of this file
Importance = Callable[[str], Sequence[float]]
PREPOSITIONS = ("in", "with", "on", "of")
MULTIPLES = {1: "single", 2: "double", 3: "triple", 4: "quadruple"}
_DISORDERS = "disease disorder condition syndrome symptom abnormality event episode issue impairment"
_CHEMICALS = (
    "suppressant inhibitor substance perlonget alcohol poison agent vaccine acid antigen antidepressant drug extract"
)
TERMS: dict[str, Sequence[Sequence[str]]] = {  # each group is the forms of one word
    "disease": [(term, re.sub("y$", "ie", term) + "s") for term in _DISORDERS.split()] + [("nos",)],
    "chemical": [(term,) for term in _CHEMICALS.split()],
}
KEEPING = ("typo", "case", "unicode_dash", "greek", "plural", "british")
_ROWS = ("qwertyuiop", "asdfghjkl", "zxcvbnm")
_PLACES = {key: (row, column + row / 2) for row, keys in enumerate(_ROWS) for column, key in enumerate(keys)}
NEIGHBOURS = {
    key: [other for other, (r, c) in _PLACES.items() if other != key and abs(r - row) <= 1 and abs(c - column) <= 1]
    for key, (row, column) in _PLACES.items()
}
DASHES = "\N{HYPHEN}\N{NON-BREAKING HYPHEN}\N{EN DASH}\N{MINUS SIGN}"
GREEK = {
    name: unicodedata.lookup(f"GREEK SMALL LETTER {name.upper()}")
    for name in ("alpha", "beta", "gamma", "delta", "epsilon", "zeta", "theta", "kappa", "sigma", "omega")
}
BRITISH = {  # an American spelling, and the British one
    r"(tum|behavi|\bcol|\blab)or(s|al)?\b": r"\1our\2",
    r"(?<!epid)(?<!end)(?<!pand)(?<!syst)(?<=[^\Wae])(emi(?:as?|c))\b": r"a\1",
    r"\b(h)(em(?:at|o|ang))": r"\1a\2",
    r"\b(p(?=ediatr)|an(?=esthe)|par(?=esthe)|gyn(?=ec)|f(?=eces|ecal))": r"\1a",
    r"(?<!o)(edema|esophag|\bestr(?:ogen|adiol|one|iol))": r"o\1",
    r"(rrh(?=ea)|pn(?=ea)|\bc(?=eliac))": r"\1o",
    r"(?<=\w{3}i)z(ation|ed\b|ing\b)": r"s\1",
    r"(sul)f": r"\1ph",
    r"\b(fib|goit)er\b": r"\1re",
}


@dataclass(frozen=True)
class Transformation:
    """One or more rules, each `rule(text, rng) -> variants`, applied in turn.

    A rule's keyword-only arguments name what else it needs, from CONTEXT.
    """

    name: str
    kind: Kind
    rules: tuple[Callable[..., list[str]], ...]
    edits_candidate: bool = False  # the output replaces the candidate's name, and the mention stays

    @cached_property
    def _needs_by_rule(self) -> list[Sequence[str]]:
        return list(map(_needs, self.rules))

    @property
    def needs(self) -> set[str]:
        return {name for rule in self.rules for name in _needs(rule)}

    @property
    def key(self) -> str:
        """Changes when a rule is edited, so cached predictions do not outlive it."""
        return fingerprint(self.name, self.kind, self.edits_candidate, digest(self.rules).hash)

    def __call__(self, text: str, rng: Random, **context: object) -> list[str]:
        """A step that has nothing to change in a text passes it on."""
        texts = [text]
        for rule, needs in zip(self.rules, self._needs_by_rule, strict=True):
            texts = sample(texts, CHAIN_WIDTH, rng)
            given = {name: context[name] for name in needs if name in context}
            texts = list(dict.fromkeys(new for old in texts for new in rule(old, rng, **given) or [old]))
        return texts


def _needs(rule: Callable[..., list[str]]) -> Sequence[str]:
    return inspect.getfullargspec(rule).kwonlyargs


def sample(texts: list[str], limit: int, rng: Random) -> list[str]:
    return rng.sample(texts, limit) if len(texts) > limit else texts


_REGISTRY: dict[str, Transformation] = {}
TRANSFORMATIONS: Mapping[str, Transformation] = _REGISTRY


def _add(new: Transformation) -> None:
    """Registering a name again replaces it, so that a notebook's cell can be rerun."""
    if new.kind not in get_args(Kind):
        raise ParameterError(f"{new.name}: the kind must be one of {', '.join(get_args(Kind))}, not {new.kind!r}")
    if new.name in RESERVED:
        raise ParameterError(f"{new.name}: that name is taken by a condition that is not a transformation")
    if not new.rules:
        raise ParameterError(f"{new.name}: a chain needs at least one step")
    for rule in new.rules:
        if unknown := set(_needs(rule)) - set(CONTEXT) - set(inspect.getfullargspec(rule).kwonlydefaults or ()):
            raise ParameterError(f"{new.name}: nothing fills in {min(unknown)!r}; a rule may ask for {CONTEXT}")
    if new.name in BUILT_IN and new != _REGISTRY[new.name]:
        warnings.warn(f"{new.name} is built in; results under that name now come from your rule", stacklevel=3)
    _REGISTRY[new.name] = new


def register(name: str, kind: Kind, edits_candidate: bool = False) -> Callable[[Rule], Rule]:
    """A decorator that adds a transformation: a function from a text and a `Random` to a list of its variants."""

    def add(rule: Rule) -> Rule:
        _add(Transformation(name, kind, (rule,), edits_candidate))
        return rule

    return add


def register_chain(name: str, kind: Kind, *steps: str) -> None:
    """Add a transformation that applies those named in `steps`, one after another."""
    _add(Transformation(name, kind, tuple(rule for step in steps for rule in lookup(step).rules)))


def lookup(name: str) -> Transformation:
    if name not in _REGISTRY:
        raise ParameterError(f"there is no transformation called {name!r}; choose from {', '.join(_REGISTRY)}")
    return _REGISTRY[name]


def substitutions(pattern: str, text: str, forms: Callable[[str], Sequence[str]]) -> list[str]:
    """The text with one match at a time replaced by each of its other forms."""
    matches = re.finditer(pattern, text)
    return [text[: match.start()] + form + text[match.end() :] for match in matches for form in forms(match[0])]


@register("hyphenation", "variant")
def hyphenation(text: str, rng: Random) -> list[str]:
    """Undo one hyphen, or, if there is none, hyphenate one pair of words."""
    undone = substitutions(r"(?<=\S)-(?=\S)", text, lambda _: [" "])
    return undone or substitutions(r"(?<=\S) (?=\S)", text, lambda _: ["-"])


@register("subject_object", "variant")
def subject_object(text: str, rng: Random) -> list[str]:
    """Substitute a preposition, or swap the two sides of it; with none, move an end word across a new one."""
    words = text.split()
    variants = []
    for at, word in enumerate(words):
        if word.lower() in PREPOSITIONS:
            before, after = words[:at], words[at + 1 :]
            variants += [[*before, other, *after] for other in PREPOSITIONS if other != word.lower()]
            variants += [after + before] if before and after else []
    if not variants and len(words) > 1:
        variants += [[words[-1], preposition, *words[:-1]] for preposition in PREPOSITIONS]
        variants += [[*words[1:], preposition, words[0]] for preposition in PREPOSITIONS]
    return list(dict.fromkeys(map(" ".join, variants)))


def number_forms(digits: str) -> list[str]:
    if len(digits) > 12:  # a code that nobody would read out
        return []
    value = int(digits)
    roman = toRoman(value).lower() if 0 < value < 4000 else None
    return [form for form in (num2words(value), roman, MULTIPLES.get(value)) if form]


@register("number", "variant")
def number(text: str, rng: Random) -> list[str]:
    """Write one run of digits as a cardinal, a Roman numeral or a multiple."""
    return substitutions("[0-9]+", text, number_forms)


@register("concatenation", "variant")
def concatenation(text: str, rng: Random, *, terms: Sequence[Sequence[str]] = TERMS["disease"]) -> list[str]:
    """Append a generic word that the text does not hold yet."""
    present = set(re.findall(r"\w+", text.lower()))
    return [f"{text} {form}" for forms in terms if present.isdisjoint(forms) for form in forms]


@cache
def _stemmer() -> Callable[[re.Match[str]], str]:
    from nltk.stem import PorterStemmer
    from sklearn.feature_extraction.text import ENGLISH_STOP_WORDS

    stem = lru_cache(2**16)(PorterStemmer().stem)
    return lambda word: word[0] if word[0].lower() in ENGLISH_STOP_WORDS else stem(word[0], to_lowercase=False)


@register("stemming", "variant")
def stemming(text: str, rng: Random) -> list[str]:
    """Porter-stem every word but the stop words."""
    return [re.sub(r"[^\W\d_]+", _stemmer(), text)]


register_chain("h_soc", "variant", "hyphenation", "subject_object")
register_chain("h_soc_nr", "variant", "h_soc", "number")
register_chain("h_soc_nr_c_s", "variant", "h_soc_nr", "concatenation", "stemming")


@register("copy_sort", "reorder", edits_candidate=True)
@register("sort", "reorder")
def sort(text: str, rng: Random) -> list[str]:
    return [" ".join(sorted(text.split(), key=str.lower))]


@register("reverse", "reorder")
def reverse(text: str, rng: Random) -> list[str]:
    return [" ".join(reversed(text.split()))]


@register("shuffle", "reorder")
def shuffle(text: str, rng: Random) -> list[str]:
    """One random order other than the original."""
    words = order = text.split()
    while order == words and len(set(words)) > 1:
        order = rng.sample(words, len(words))
    return [" ".join(order)]


def edit_least_important(text: str, importance: Importance, fraction: float, edit: Callable[[str], str]) -> list[str]:
    """Edit the least important word, or that `fraction` of the words. An edit may not leave nothing."""
    words, scores = text.split(), importance(text)
    chosen = set(sorted(range(len(words)), key=scores.__getitem__)[: max(1, int(fraction * len(words)))])
    edited = " ".join(filter(None, [edit(word) if at in chosen else word for at, word in enumerate(words)]))
    return [edited] if edited else []


@register("drop", "destructive")
def drop(text: str, rng: Random, *, importance: Importance, fraction: float = 0.0) -> list[str]:
    return edit_least_important(text, importance, fraction, lambda word: "")


@register("repeat", "destructive")
def repeat(text: str, rng: Random, *, importance: Importance, fraction: float = 0.0) -> list[str]:
    return edit_least_important(text, importance, fraction, lambda word: f"{word} {word}")


@register("replace", "destructive")
def replace(
    text: str, rng: Random, *, importance: Importance, words: Sequence[str], fraction: float = 0.0
) -> list[str]:
    def another(word: str) -> str:
        return next((other for other in rng.sample(words, min(2, len(words))) if other != word), word)

    return edit_least_important(text, importance, fraction, another)


@register("copy_one", "destructive", edits_candidate=True)
def copy_one(text: str, rng: Random, *, importance: Importance) -> list[str]:
    """The most important word alone."""
    words, scores = text.split(), importance(text)
    return [words[max(range(len(words)), key=scores.__getitem__)]] if words else []


def _slips(word: str) -> list[str]:
    slips = []
    for at in range(1, len(word)):
        before, letter, after = word[:at], word[at], word[at + 1 :]
        keys = [key.upper() if letter.isupper() else key for key in NEIGHBOURS[letter.lower()]]
        slips += [before + key + after for key in keys]
        slips += [before + after, before + letter * 2 + after, before + after[:1] + letter + after[1:]]
    return [slip for slip in dict.fromkeys(slips) if slip != word]


@register("typo", "keep")
def typo(text: str, rng: Random) -> list[str]:
    """A neighbouring key, or a letter lost, doubled or swapped, after the first letter of a word of five or more."""
    words = list(re.finditer(r"\b[A-Za-z]{5,40}\b", text))
    chosen = rng.sample(words, min(len(words), 8))
    return [text[: word.start()] + slip + text[word.end() :] for word in chosen for slip in _slips(word[0])]


@register("case", "keep")
def case(text: str, rng: Random) -> list[str]:
    return [text.upper(), text.title(), text.lower()]


@register("unicode_dash", "keep")
def unicode_dash(text: str, rng: Random) -> list[str]:
    """Hyphens as typeset. Preprocessing may have stripped them, so without any, one pair of words is joined."""
    if "-" in text:
        return [text.replace("-", dash) for dash in DASHES]
    return substitutions(r"(?<=\w) (?=\w)", text, lambda _: DASHES)


@register("greek", "keep")
def greek(text: str, rng: Random) -> list[str]:
    """Spell a Greek letter out, or write a spelt one as the letter."""
    other = GREEK | {letter: name for name, letter in GREEK.items()}
    pattern = rf"(?<![A-Za-z])(?ai:{'|'.join(GREEK)})(?![A-Za-z])|[{''.join(GREEK.values())}]"
    return substitutions(pattern, text, lambda found: [other[found.lower()]])


@register("plural", "keep")
def plural(text: str, rng: Random) -> list[str]:
    """Of the head word: the last before any preposition. A word that may be plural already is left alone."""
    head = re.search(rf"\b[a-z]{{4,}}(?= (?:{'|'.join(PREPOSITIONS)}) |$)", text, re.IGNORECASE)
    if not head or re.search(r"(?<!si|.s)s$|ed$|al$", head[0], re.IGNORECASE):
        return []
    endings = (("sis$", "ses"), ("(?<=[^aeiou])y$", "ies"), ("(?:(?<=[sxz])|(?<=[cs]h))$", "es"), ("$", "s"))
    ending, new = next(rule for rule in endings if re.search(rule[0], head[0]))
    return [text[: head.start()] + re.sub(ending, new, head[0]) + text[head.end() :]]


@register("british", "keep")
def british(text: str, rng: Random) -> list[str]:
    for pattern, spelling in BRITISH.items():
        text = re.sub(pattern, spelling, text, flags=re.IGNORECASE)
    return [text]


@cache
def misspellings() -> dict[str, list[str]]:
    """Real misspellings by the word that was meant, from codespell. One that could mean several words is left out."""
    found: dict[str, list[str]] = {}
    for line in (files("codespell_lib") / "data/dictionary.txt").read_text(encoding="utf-8").splitlines():
        wrong, _, meant = line.partition("->")
        if "," not in meant:
            found.setdefault(meant, []).append(wrong)
    return found


@register("misspelling", "keep")
def misspelling(text: str, rng: Random) -> list[str]:
    """One word as people have really misspelt it. It is not in KEEPING, so no model of ours is tuned on it."""
    return substitutions(r"[^\W\d_]+", text, lambda word: misspellings().get(word.lower(), []))


BUILT_IN.update(TRANSFORMATIONS)
