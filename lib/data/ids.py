"""Concept ids as corpora and vocabularies write them, reduced to one spelling."""

import re
from collections import Counter

NO_CONCEPT = {"-1", "-", "", "nil", "none", "cui-less", "concept_less"}
_PREFIX = re.compile(r"^(?:MESH|MSH|OMIM|UMLS):\s*", re.IGNORECASE)


def clean_id(raw: str) -> str:
    """Drop padding, and the prefixes that MEDIC and its corpora use inconsistently. `HP:…` keeps its own."""
    return _PREFIX.sub("", raw.strip())


def parse_gold(raw: str, tally: Counter[str]) -> str:
    """The gold ids of one mention, joined by `|`; empty if it has no concept."""
    parts = re.split(r"[|+;,]", raw)
    ids = [clean_id(part) for part in parts]
    linked = [id_ for id_ in ids if id_.lower() not in NO_CONCEPT]
    oddities = {
        "padded id": any(part != part.strip() for part in parts),
        "prefixed id": any(_PREFIX.match(part.strip()) for part in parts),
        "composite with |": "|" in raw,
        "composite with +": "+" in raw,
        "no concept (-1)": not linked,
        "composite with a -1 part": 0 < len(linked) < len(ids),
    }
    tally.update(name for name, found in oddities.items() if found)
    return "|".join(dict.fromkeys(linked))


def gold_ids(gold: str) -> list[str]:
    return gold.split("|") if gold else []
