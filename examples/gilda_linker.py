"""Gilda, built on your vocabulary, as a model for `normprobe audit`. It needs `pip install gilda`.

Set VOCABULARY to the same file as --vocabulary, and pass --model examples/gilda_linker.py:link.
"""

import os

from gilda import Grounder, Term
from gilda.process import normalize

from normprobe import read_vocabulary

grounder = Grounder(
    [
        Term(normalize(name), name, "OWN", concept.id, concept.names[0], "synonym" if at else "name", "own")
        for concept in read_vocabulary(os.environ["VOCABULARY"])
        for at, name in enumerate(concept.names)
    ]
)


def link(mentions: list[str]) -> list[list[tuple[str, float]]]:
    """For each mention, (id, score) pairs with the best first. An empty list abstains."""
    return [[(match.term.id, match.score) for match in grounder.ground(mention)] for mention in mentions]
