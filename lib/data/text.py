"""Preprocessing of mentions and names: small pure functions, and the switches that choose among them."""

import re
from dataclasses import dataclass

_PUNCTUATION = re.compile(r"[\W_]+")
_COORDINATOR = re.compile(r",?\s+(?:and/or|and or|and|or)\s+|(?<=\w\w)/(?=\w\w)")


def strip_punctuation(text: str) -> str:
    """Punctuation becomes spaces. Text that is nothing else stays as it is, so no mention becomes empty."""
    return _PUNCTUATION.sub(" ", text).strip() or text.strip()


def split_composite(text: str) -> list[str]:
    """`breast and ovarian cancer` gives `breast cancer` and `ovarian cancer`; other text comes back alone."""
    *leading, last = _COORDINATOR.split(text)
    firsts = [part.strip() for piece in leading for part in piece.split(", ")]
    if not firsts or not all(firsts) or not last.strip():
        return [text]
    head = last.split()[1:]
    if head:  # a shared ending, which a part that already ends that way does not need
        return [part if part.split()[-1] == head[-1] else " ".join([part, *head]) for part in firsts] + [last]
    return [*firsts, " ".join([*firsts[0].split()[:-1], last])]  # a shared start: cleft lip and palate


@dataclass(frozen=True)
class Preprocessing:
    """The named switches. Abbreviations need the abstract and composites the dictionary, so they act there."""

    expand_abbreviations: bool = True
    lowercase: bool = True
    strip_punctuation: bool = True
    split_composites: bool = False

    def __call__(self, text: str) -> str:
        text = text.lower() if self.lowercase else text
        return strip_punctuation(text) if self.strip_punctuation else " ".join(text.split())
