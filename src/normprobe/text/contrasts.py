"""Concepts of a vocabulary whose names differ in one way that changes the meaning, asked for in other words.

Nothing here uses the linker's reading of names, so that the linker is not judged by its own rules.
"""

import re
from collections import Counter, defaultdict
from collections.abc import Callable, Container, Iterable, Iterator, Mapping
from decimal import Decimal
from functools import partial
from itertools import combinations
from random import Random
from typing import NamedTuple

from num2words import num2words
from roman import fromRoman, toRoman

from normprobe.files.vocabulary import Vocabulary
from normprobe.text.edits import british, plural
from normprobe.text.names import DASHES, MINUS

LONGEST = 200  # characters of a name; a longer one is a formula, which nobody types
MOST_ORDERS = 8  # of one set of words that are compared
_COUNTED = r"\b(?:type|stage|grade|class|factor|group|phase|complex)"
_ROMAN = re.compile(r"(?i)(?<=\w[ -])(?a:x{0,3}(?:i[xv]|v?i{1,3}|v))(?![\w'])|(?:(?<=type )|(?<=factor ))x\b")
_ARABIC = re.compile(rf"(?i)({_COUNTED} |[a-z],? (?=\d+$))([1-9]|[1-3]\d)(?=$|,? )")  # where a numeral may stand
_SIGNS = {  # each with its words, and with a pattern of the ways to say it
    "≤": ("at most", r"<=|\bless than or equal to"),
    "≥": ("at least", r">=|\b(?:more|greater) than or equal to"),
    "<": ("less than", r"\b(?:less than|under|below)(?= \d)"),
    ">": ("more than", r"\b(?:more than|greater than|over|above)(?= \d)"),
    "+": ("positive", r"\bpositive\b|\+ve\b"),
    "−": ("negative", r"\bnegative\b|-ve\b"),
}
_SAID = re.compile("|".join(f"({pattern})" for _, pattern in _SIGNS.values()), re.IGNORECASE)
_MAY_SAY = re.compile(r"[<>]=|than|under|below|over |above|tive|[+-]ve")
_SIGN = f"[{''.join(_SIGNS)}]"
_TOKEN = re.compile(rf"\d+(?:\.\d+)?|[^\W\d_]+|{_SIGN}")
_RELATION = re.compile(rf"(?:\w+ )?(?:to|into|from|after|before|following|on|by|without|induced)|{_SIGN}")
_ADJECTIVE = re.compile(r"(?i)(?:ic|ive|ous|ar|ary|ant|ent|ile|ate|acute|left|right)$")  # ends an inverted name
Forms = Mapping[str, str]  # each with the first name that has it
Families = Iterator[list[str]]  # of forms, each of which means something else than the rest


def _sign(said: re.Match[str]) -> str:
    return list(_SIGNS)[(said.lastindex or 1) - 1]


def form_of(name: str) -> str:
    """A name's words, with one way to write each number, sign and `non`: `non-HER2+ II` is `nonher 2 + 2`."""
    text = _with_digits(DASHES.sub("-", name.strip().lower()))
    text = MINUS.sub("−", _SAID.sub(_sign, text) if _MAY_SAY.search(text) else text)
    tokens = [f"{Decimal(token).normalize():f}" if token[0].isdecimal() else token for token in _TOKEN.findall(text)]
    return re.sub(r"\bnon ", "non", " ".join(tokens))


def _alike_but_for(slot: str, forms: Forms) -> Families:
    """Forms that are the same outside one match of the pattern."""
    families, pattern = defaultdict(list), re.compile(slot)
    for form in forms:
        for found in pattern.finditer(form):
            families[form[: found.start()], form[found.end() :]].append(form)
    return (sorted(family, key=lambda form: (len(form), form)) for family in families.values() if len(family) > 1)


def _negated(forms: Forms) -> Families:
    negation = re.compile(r"\bnon(?=\w{3})|\bun(?=\w{5})|\bnot |(?<=\bwith)out\b")
    for form in forms:
        for found in negation.finditer(form):
            if (plain := form[: found.start()] + form[found.end() :]) in forms:
                yield [plain, form]


def _swap_roles(first: list[str], second: list[str], written: list[str]) -> bool:
    """Most other orders mean the same, as `anemia, congenital` does. These three seldom do.

    Two phrases change places around a relation (`left to right`), two signs or numbers change places, or the halves of
    a compound do (`cone-rod`).
    """
    differing = [at for at, (a, b) in enumerate(zip(first, second, strict=True)) if a != b]
    first, second = (words[differing[0] : differing[-1] + 1] for words in (first, second))
    if len(first) == 2:
        return all("-".join(words) in name.lower() for words, name in zip((first, second), written, strict=True))
    if len(differing) == 2 and not (first[0].isalpha() or second[0].isalpha()):
        return True
    return any(
        first[end:] + first[start:end] + first[:start] == second and _RELATION.fullmatch(" ".join(first[start:end]))
        for start, end in combinations(range(1, len(first)), 2)
    )


def _reordered(forms: Forms) -> Families:
    orders = defaultdict(list)
    for form in forms:
        orders[" ".join(sorted(form.split()))].append(form)
    pairs = (pair for same in orders.values() for pair in combinations(same[:MOST_ORDERS], 2))
    return ([a, b] for a, b in pairs if _swap_roles(a.split(), b.split(), [forms[a], forms[b]]))


def _with_digits(name: str) -> str:
    return _ROMAN.sub(lambda found: str(fromRoman(found[0].upper())), name)


def _other_numerals(name: str) -> str:
    if (changed := _with_digits(name)) != name:
        return changed
    case = str.lower if name.islower() else str.upper
    return _ARABIC.sub(lambda found: found[1] + case(toRoman(int(found[2]))), name)


def _number_words(name: str) -> str:
    return _ARABIC.sub(lambda found: found[1] + num2words(int(found[2])), _with_digits(name))


def _other_signs(name: str) -> str:
    if _SAID.search(name):
        said = _SAID.sub(lambda found: {"+": " +ve", "−": " -ve"}.get(_sign(found), _sign(found)), name)
    else:
        said = re.sub(_SIGN, lambda found: f" {_SIGNS[found[0]][0]} ", MINUS.sub("−", DASHES.sub("-", name)))
    return " ".join(said.replace("- ", " ").split())


def _other_negation(name: str) -> str:
    name = re.sub(r"(?i)\bwithout\b", "with no", name)
    return re.sub(r"(?i)\b(non)([ -]?)(?=\w{3})", lambda found: found[1] + ("" if found[2] else "-"), name)


class Kind(NamedTuple):
    families: Callable[[Forms], Families]
    respellings: tuple[Callable[[str], str], ...] = (str,)  # of the part that differs


KINDS = {
    "contrast_number": Kind(partial(_alike_but_for, r"\d+(?:\.\d+)?"), (_other_numerals, _number_words)),
    "contrast_negation": Kind(_negated, (_other_negation,)),
    "contrast_sign": Kind(partial(_alike_but_for, _SIGN), (_other_signs,)),
    "contrast_left_right": Kind(partial(_alike_but_for, r"\b(?:left|right)\b")),
    "contrast_hyper_hypo": Kind(partial(_alike_but_for, r"\bhyp(?:er|o)")),
    "contrast_acute_chronic": Kind(partial(_alike_but_for, r"\b(?:acute|chronic)\b")),
    "contrast_word_order": Kind(_reordered),
}
_REWORDINGS: list[Callable[[str], str]] = [  # of the rest, where a respelling is not enough
    lambda name: name if _ADJECTIVE.search(name) else next(iter(plural(name, Random(0))), name),
    lambda name: british(name, Random(0))[0],
    lambda name: f"known {name}",
]


class Question(NamedTuple):
    text: str
    gold: str
    family: str  # the gold and its opposites, joined by `|`. For a number, those are all the other numbers


class Contrasts:
    """`spell` gives a name as the model's dictionary has it, and `is_name` says what a look-up would find."""

    def __init__(self, vocabulary: Vocabulary, spell: Callable[[str], str], is_name: Callable[[str], bool]) -> None:
        self._spell, self._is_name = spell, is_name
        self._names: dict[str, str] = {}
        self._concepts: dict[str, tuple[str, ...]] = {}
        for concept in vocabulary:
            for name in (name for name in concept.names if len(name) <= LONGEST):
                self._names.setdefault(form := form_of(name), name)
                if (known := self._concepts.get(form, ()))[-1:] != (concept.id,):
                    self._concepts[form] = (*known, concept.id)

    def _pairs(self, families: Iterable[list[str]]) -> Iterator[tuple[str, str, str]]:
        """Neighbours in a family, once for any two concepts. A concept with two of the forms is left out."""
        seen = set[frozenset]()
        for family in families:
            counts = Counter(id_ for form in family for id_ in self._concepts[form])
            forms = [form for form in family if all(counts[id_] == 1 for id_ in self._concepts[form])]
            ids = "|".join(id_ for form in forms for id_ in self._concepts[form])
            for a, b in zip(forms[::2], forms[1::2], strict=False):
                if (both := frozenset((self._concepts[a], self._concepts[b]))) not in seen:
                    seen.add(both)
                    yield a, b, ids

    def _wordings(self, kind: Kind, forms: tuple[str, str], rng: Random, taken: Container[str]) -> list[str]:
        """Both sides under the first rewording that makes neither a name. Empty if there is none."""
        names = [self._spell(self._names[form]) for form in forms]
        if tuple(map(form_of, names)) != forms:  # the dictionary has lost the difference, as it may a sign
            return []
        for reword in [str, *rng.sample(_REWORDINGS, len(_REWORDINGS))]:
            for respell in kind.respellings:
                texts = [reword(respell(name)) for name in names]
                if not any(self._is_name(text) or text in taken for text in texts):
                    return texts
        return []

    def questions(self, condition: str, rng: Random, size: int) -> list[Question]:
        """Both sides of a sample of the pairs of one kind."""
        kind, asked = KINDS[condition], dict[str, Question]()
        pairs = list(self._pairs(kind.families(self._names)))
        for a, b, family in rng.sample(pairs, len(pairs)):
            if len(asked) + 2 > size:
                break
            for text, form in zip(self._wordings(kind, (a, b), rng, asked), (a, b), strict=False):
                asked[text] = Question(text, "|".join(self._concepts[form]), family)
        return list(asked.values())
