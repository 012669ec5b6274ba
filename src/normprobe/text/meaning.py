"""What tells two similar names apart: numbers, negation, opposites, the order of words, and the case of symbols."""

import re
from collections.abc import Iterator
from functools import lru_cache
from itertools import pairwise
from typing import NamedTuple

_OPPOSITES = (  # each side's words, as `read` gives them
    ("positive", "negative"),
    ("under", "over"),
    ("left", "right"),
    ("with", "without"),
    ("acute", "chronic"),
    ("upper", "lower"),
    ("increased elevated high raised", "decreased reduced low"),
    ("dominant", "recessive"),
    ("benign", "malignant"),
    ("anterior", "posterior"),
    ("proximal", "distal"),
    ("male", "female"),
    ("unilateral", "bilateral"),
)
_OPPOSITE_WORDS = {
    word: other.split() for pair in _OPPOSITES for own, other in (pair, pair[::-1]) for word in own.split()
}
_DIRECTIONS = {"to", "into", "from", "after", "before", "on"}
_BINDING = {*_DIRECTIONS, "positive", "negative", "with", "without"}
_PREFIXES = (("hyper", "hypo"), ("micro", "macro"), ("tachy", "brady"), ("abduct", "adduct"))
_NEGATED = re.compile(r"(?:non(?=\w{3})|(?:un|in|a)(?=\w{6}))(\w+)")
_ENDING = re.compile(
    r"(?<=\w{4})(?:atous|[aeo]tic|ical|[eo]sis|etes|ation|iveness|ness|ing|ous|ism|i[ac]ity|ity|ive|ion|ian|ial|ic|al|ar|ia|ed|u[ms]|[aey])$"
)
_SYMBOL = re.compile(r"\b(?:[^\W_]{1,2}|[A-Z]{3,4}s?|[^\W_]*(?:[a-z][A-Z]|\d)[^\W_]*)\b")
SMALL_WORDS = frozenset(("of", "in", "and", "or", "to", "with", "for", "on", "by", "s"))


class Meaning(NamedTuple):
    words: frozenset[str]
    stems: frozenset[str]  # without the small words
    numbers: frozenset[str]
    letters: frozenset[str]  # that stand alone, as in hepatitis B
    said: frozenset[str]  # its words, and phrases whose order matters, such as `left to right` and `er positive`
    denied: dict[str, str]  # each word or phrase that would say the opposite, and what it would deny


@lru_cache(2**17)
def stem(word: str) -> str:
    """Without an ending that only makes it a noun or an adjective: `asthmatic` and `asthma` are `asthm`."""
    return _ENDING.sub("", word)


def stems_of(name: str) -> frozenset[str]:
    return frozenset(map(stem, name.split())) - SMALL_WORDS


@lru_cache(2**17)
def opposites(word: str) -> tuple[str, ...]:
    """Most of these are not words. Only one that another name holds has any effect."""
    swapped = [b + word[len(a) :] for pair in _PREFIXES for a, b in (pair, pair[::-1]) if word.startswith(a)]
    return *_OPPOSITE_WORDS.get(word, ()), *swapped, *(found.groups() if (found := _NEGATED.fullmatch(word)) else ())


def _bound_phrases(words: list[str]) -> Iterator[tuple[str, str]]:
    """Each phrase that says what a direction, a sign or a `without` belongs to, and its opposite."""
    for before, word, after in zip(["", *words], words, [*words[1:], ""], strict=False):
        if word in _DIRECTIONS and before and after:
            yield f"{before} {word} {after}", f"{after} {word} {before}"
        elif word in ("positive", "negative") and before:
            yield f"{before} {word}", f"{before} {opposites(word)[0]}"
        elif word in ("with", "without") and after:
            yield f"{word} {after}", f"{opposites(word)[0]} {after}"


def meaning_of(name: str) -> Meaning:
    """Of a name as `read` gives it."""
    words = said = frozenset(ordered := name.split())
    denied = {other: word for word in words for other in opposites(word)}
    if not words.isdisjoint(_BINDING):
        denied |= {other: phrase for phrase, other in _bound_phrases(ordered)}
        said = words.union(phrase for phrase, _ in _bound_phrases(ordered))
    return Meaning(
        words,
        stems_of(name),
        frozenset([word for word in words if word[0].isdecimal()]),
        frozenset([word for word in words if len(word) == 1 and word.islower()]),
        said,
        {other: own for other, own in denied.items() if other not in said},
    )


def differ(first: frozenset[str], second: frozenset[str]) -> bool:
    """Does each hold something that the other lacks? If only one does, it is just the more specific."""
    return not (first <= second or second <= first)


def _denies(first: Meaning, second: Meaning) -> bool:
    return not second.said.isdisjoint(first.denied) and any(
        other in second.said and own not in second.said for other, own in first.denied.items()
    )


def contradict(first: Meaning, second: Meaning) -> bool:
    """`type 1` and `type 2` do, as do `toxic` and `nontoxic`, or `left` and `right`."""
    return differ(first.numbers, second.numbers) or _denies(first, second) or _denies(second, first)


def shared_order(first: str, second: str) -> int:
    """The pairs of neighbouring words that two names have in common."""
    return len(set(pairwise(map(stem, first.split()))) & set(pairwise(map(stem, second.split()))))


def shared_symbols(first: str, second: str) -> int:
    """Of texts as they are written. Case tells `CO` from `Co`, but in a longer word it is a matter of style."""
    shared = set(_SYMBOL.findall(first)).intersection(_SYMBOL.findall(second)) - SMALL_WORDS
    return sum(not symbol.isdecimal() for symbol in shared)
