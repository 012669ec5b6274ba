"""The papers' words for the keys in our tables. Figures and views show the words; CSV files keep the keys."""

import re

import yaml

from lib.bundle import PARAMS

_LISTED = yaml.safe_load((PARAMS / "published" / "words.yaml").read_text(encoding="utf-8"))
WORDS: dict[str, str] = _LISTED["keys"]
ENCODERS: dict[str, str] = _LISTED["encoders"]
FAMILIES: dict[str, str] = _LISTED["families"]


def in_words(key: object) -> str:
    """`ranker:ms-marco-MiniLM-L6-v2` gives `MiniLM ranker`. A key without other words is returned as it is."""
    if (key := str(key)) in WORDS:
        return WORDS[key]
    if key.endswith(" (published only)"):
        return in_words(key.removesuffix(" (published only)"))
    if " - " in key:
        return " - ".join(map(in_words, key.split(" - ")))
    if key.endswith("+tfidf"):
        return in_words(key.removesuffix("+tfidf")) + " + TF-IDF (MAX)"
    if (model := re.fullmatch(r"(\w+)(?::(\S+))?(.*)", key)) and model[1] in FAMILIES:
        return FAMILIES[model[1]].format(ENCODERS.get(model[2], model[2] or "")).strip() + model[3]
    return key


def markdown_text(text: str) -> str:
    """Text that stays text in Markdown: no emphasis, link, image, HTML, formula, table cell or new line."""
    special = r"[\\|*<`$~&]|(?<![^\W_])_|_(?![^\W_])|(?<=\])[(\[]|(?<=!)\[|:(?=//)|(?<=www)\."
    return re.sub(special, r"\\\g<0>", re.sub(r"[\r\n]+", " ", text))


def in_prose(key: object) -> str:
    """`in_words`, for a sentence of Markdown. The key may be the name of a user's corpus or model."""
    return markdown_text(in_words(key))
