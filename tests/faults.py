"""Faults to plant in a run, which `verify` must then fail. The cache does not know of them, so use an empty one."""

from dataclasses import replace

from normprobe.text.edits import TRANSFORMATIONS

from lib.models import ranker
from lib.models.ranker import train_ranker


def shuffled_labels(patch):
    def train(encoder, corpus, retriever, pairs, *rest):
        labels = pairs["label"].sample(frac=1, random_state=0).to_numpy()
        return train_ranker(encoder, corpus, retriever, pairs.assign(label=labels), *rest)

    patch.setattr(ranker, "train_ranker", train)


def untrained_model(patch):
    def train(encoder, corpus, retriever, pairs, schedule, *rest):
        return train_ranker(encoder, corpus, retriever, pairs, replace(schedule, rate=0.0), *rest)

    patch.setattr(ranker, "train_ranker", train)


def transformation_off(patch):
    patch.setitem(TRANSFORMATIONS, "reverse", replace(TRANSFORMATIONS["reverse"], rules=(lambda text, rng: [text],)))


FAULTS = {fault.__name__: fault for fault in (shuffled_labels, untrained_model, transformation_off)}
