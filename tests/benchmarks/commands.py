"""`normalize` beside its peers. Times are CPU seconds, user and system, of one-thread processes."""

import os
import subprocess
import sys
import tempfile
from pathlib import Path
from statistics import median

import numpy as np
import pandas as pd

from lib.corpora.abstracts import load_corpus
from lib.corpora.sources import Sources

WORDS = ["", "mild ", "early ", "late ", "rare "]
SCRIPT = r"""
import sys
from sklearn.feature_extraction.text import TfidfVectorizer
rows = [line.partition("||") for line in open(sys.argv[2]).read().splitlines()]
ids, names = zip(*((id_, name) for id_, _, names in rows for name in names.split("|")))
vectorizer = TfidfVectorizer(analyzer="char_wb", ngram_range=(2, 3))
index, mentions = vectorizer.fit_transform(names).T.tocsr(), open(sys.argv[1]).read().splitlines()
for start in range(0, len(mentions), 500):
    scores = (vectorizer.transform(block := mentions[start : start + 500]) @ index).toarray()
    for mention, best, score in zip(block, scores.argmax(axis=1), scores.max(axis=1)):
        print(mention, ids[best], names[best], score, sep="\t")
"""
ENCODER = "sentence-transformers/all-MiniLM-L6-v2"
DENSE_SCRIPT = r"""
import sys, numpy
from sentence_transformers import SentenceTransformer, util
mentions = open(sys.argv[1]).read().splitlines()
queries = SentenceTransformer(sys.argv[3], device="cpu").encode(mentions, convert_to_tensor=True)
for mention, hits in zip(mentions, util.semantic_search(queries, numpy.load(sys.argv[2]))):
    print(mention, hits[0]["corpus_id"], hits[0]["score"], sep="\t")
"""


def cost(*arguments, cache):
    """CPU seconds and peak GB of Python with these arguments."""
    settings = {"OMP_NUM_THREADS": "1", "NORMPROBE_CACHE": cache, "NORMPROBE_PROGRESS": "off"}
    process = subprocess.Popen([sys.executable, *arguments], env=os.environ | settings, stdout=subprocess.DEVNULL)
    _, status, usage = os.wait4(process.pid, 0)
    assert status == 0
    return usage.ru_utime + usage.ru_stime, usage.ru_maxrss / 1e6


def normprobe(command, mentions, vocabulary, *options, **where):
    return cost("-m", "normprobe.cli", command, mentions, "--vocabulary", vocabulary, *options, **where)


def compare(label, ours, peer):
    costs = f"{ours[0]:.2f} s and {ours[1]:.2f} GB against {peer[0]:.2f} s and {peer[1]:.2f} GB"
    print(f"{label}: {costs}, {peer[0] / ours[0]:.1f} times as fast", flush=True)


def many_mentions(folder):
    texts = list(dict.fromkeys(word + text for word in WORDS for text in labelled["text"]))
    (path := folder / "many.txt").write_text("\n".join(texts[:10_000]) + "\n")
    return path


def many(folder):
    peer = cost("-c", SCRIPT, path := many_mentions(folder), medic, cache=folder)
    for model in ("linker", "tfidf"):
        ours = normprobe("normalize", path, medic, "--model", model, cache=folder / model)
        compare(f"{model}, 10,000 distinct mentions and an empty cache, against scikit-learn", ours, peer)


def encoder(folder):
    """The peer is handed the vectors that our first run has kept."""
    (one := folder / "one.txt").write_text("breast cancer\n")
    normprobe("normalize", one, medic, "--encoder", ENCODER, cache=folder)
    np.save(
        vectors := folder / "vectors.npy", np.concatenate([np.load(path) for path in folder.glob("vectors/*/*.npy")])
    )
    ours = normprobe("normalize", path := many_mentions(folder), medic, "--encoder", ENCODER, cache=folder)
    peer = cost("-c", DENSE_SCRIPT, path, vectors, ENCODER, cache=folder)
    compare("--encoder, 10,000 distinct mentions and a kept index, against semantic_search", ours, peer)


def again(folder):
    (path := folder / "one.txt").write_text("breast cancer\n")
    mesh = [Sources().fetch(f"mesh/mesh_{part}id_label_mappings.tsv") for part in ("", "supp_")][0].parent
    for name, vocabulary in ("MEDIC", medic), ("MeSH", mesh.resolve()):
        first, *later = (normprobe("normalize", path, vocabulary, cache=folder) for _ in range(6))
        typical = list(map(median, zip(*later, strict=True)))
        compare(f"normalize, one mention on {name}, the median of five later runs against the first", typical, first)


splits = [split for name in ("ncbi", "bc5cdr-disease") for split in load_corpus(name).splits.values()]
labelled = pd.concat(splits)[["text", "gold"]].query("gold != ''").drop_duplicates("text")
medic = Sources().fetch("medic/medic_06Jul2012.txt").resolve()
if __name__ == "__main__":
    for benchmark in (many, again, encoder):
        if benchmark.__name__ in sys.argv[1:] or not sys.argv[1:]:
            with tempfile.TemporaryDirectory() as scratch:
                benchmark(Path(scratch))
