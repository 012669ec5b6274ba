"""`normalize` and `audit` on MEDIC, then at ten times the mentions, then at ten times the vocabulary.

Times are CPU seconds, from an empty cache. More mentions and names are made by adding words, so all are distinct.
"""

import tempfile
from itertools import product
from pathlib import Path

import pandas as pd
from commands import labelled, medic, normprobe

from normprobe.files.concepts import read_vocabulary

WORDS = ["", "mild ", "early ", "late ", "rare ", "known ", "severe ", "likely ", "recent ", "typical "]
ENDINGS = ["", " onset", " episode", " history", " signs"]
KINDS = ["", " alpine", " coastal", " desert", " forest", " island", " polar", " river", " tropical", " urban"]

with tempfile.TemporaryDirectory() as scratch:
    folder, concepts = Path(scratch), read_vocabulary(medic)
    for copies in (1, 10):
        lines = (
            f"{'|'.join(id_ + kind.strip() for id_ in (c.id, *c.alternates))}||{'|'.join(n + kind for n in c.names)}\n"
            for kind, c in product(KINDS[:copies], concepts)
        )
        (folder / f"names-{copies}.txt").write_text("".join(lines))
    longer = (labelled.assign(text=word + labelled["text"] + end) for word, end in product(WORDS, ENDINGS))
    mentions = pd.concat(longer).drop_duplicates("text").sample(100_000, random_state=0)
    for command, size, options in ("normalize", 10_000, []), ("audit", 1000, ["--out", folder / "out"]):
        costs = []
        for count, copies in (size, 1), (10 * size, 1), (size, 10):
            mentions[:count].to_csv(path := folder / "m.csv", index=False)
            cache = folder / f"cache-{command}-{count}-{copies}"
            costs.append(normprobe(command, path, folder / f"names-{copies}.txt", *options, cache=cache))
            (seconds, memory), (first_seconds, first_memory) = costs[-1], costs[0]
            print(
                f"{command}, {count:,} mentions on {copies} x MEDIC: {seconds:.1f} s ({seconds / first_seconds:.1f}"
                f" times the first) and {memory:.2f} GB ({memory / first_memory:.1f} times)",
                flush=True,
            )
