import numpy as np
import pytest
import torch

from normprobe.link.dictionary import Dictionary
from normprobe.link.hardware import Hardware
from normprobe.link.lexical import Tfidf
from normprobe.link.ranker import PairMemo, Ranker
from normprobe.link.training import Schedule, dev_accuracy, fit

from lib.models.ranker import concept_pairs, train_ranker


@pytest.fixture
def tfidf(corpus):
    return Tfidf(Dictionary.for_split(corpus, "dev"))


def test_training_pairs_have_a_match_that_is_not_the_mention_itself(corpus, tfidf):
    pairs = concept_pairs(corpus, tfidf)
    own = pairs[pairs["mention"] == pairs["name"]]
    assert set(own["name"]) <= set(corpus.concepts_by_name)
    assert (pairs.groupby("mention")["label"].sum() == 1).all()


@pytest.mark.parametrize("dtype", [torch.float32, torch.bfloat16, torch.float16])
def test_training_lowers_the_loss_and_keeps_the_best_epoch(encoder, corpus, tfidf, dtype):
    model = encoder(1)
    model.hardware = Hardware("cpu", dtype)
    history = train_ranker(model, corpus, tfidf, concept_pairs(corpus, tfidf), Schedule(3, 3e-3))
    assert history[-1]["loss"] < history[0]["loss"]
    assert dev_accuracy(Ranker(model, tfidf), corpus) == max(row["dev"] for row in history)


def test_a_resumed_run_ends_with_the_same_weights(tmp_path):
    def train(scores, resume):
        torch.manual_seed(0)
        network = torch.nn.Sequential(torch.nn.Dropout(0.5), torch.nn.Linear(4, 1))
        scores = iter(scores)

        def step(batch, backward):
            backward(network(torch.tensor(batch).float()).square().mean())

        fit(
            network, lambda rng: rng.random((3, 2, 4)), step, lambda: next(scores), Schedule(4, 0.1), Hardware(), resume
        )
        return network[1].weight

    with pytest.raises(StopIteration):
        train([1, 2], tmp_path / "resume")
    assert torch.equal(train([3, 0], tmp_path / "resume"), train([1, 2, 3, 0], None))
    assert not torch.equal(train([1, 2, 3, 4], None), train([1, 2, 3, 0], None))


def test_no_pair_is_scored_twice_even_after_a_restart(tmp_path):
    scored = []

    def compute(pairs):
        scored.extend(pairs)
        return np.array([[len(a + b)] for a, b in pairs], float)

    assert PairMemo(compute, 1, tmp_path)([("a", "b"), ("NA", ""), ("a", "b")]).ravel().tolist() == [2, 2, 2]
    PairMemo(compute, 1, tmp_path)([("a", "b"), ("a", "cc"), ("NA", "")])
    assert scored == [("a", "b"), ("NA", ""), ("a", "cc")]
    for shard in tmp_path.iterdir():
        shard.write_bytes(shard.read_bytes()[:-20])
    assert PairMemo(compute, 1, tmp_path)([("a", "cc")]).tolist() == [[3]]


def test_importance_is_the_rise_in_loss_as_a_word_fades(encoder, tfidf):
    ranker, mention = Ranker(encoder(1), tfidf), "acute xy-z kidney"
    pair = (mention, ranker.normalize([mention])[0].best.name)
    batch = ranker.encoder.batch([pair], words=True)
    assert batch.words[0, :8].tolist() == [-1, 0, 1, 1, 1, 1, 2, -1]

    def loss(word, fade):
        embedded = ranker.encoder.word_embeddings(batch.ids) * (1 - fade * (batch.words == word))[..., None]
        return -torch.nn.functional.logsigmoid(ranker.encoder.logits(batch, embedded)).item()

    slopes = [(loss(word, 0.01) - loss(word, -0.01)) / 0.02 for word in range(3)]
    assert ranker.importances([mention])[0] == pytest.approx(slopes, abs=2e-5, rel=0.02)


def test_the_threshold_abstains_but_keeps_the_ranking(encoder, tfidf):
    unsure, nothing = Ranker(encoder(1), tfidf, threshold=1.0).normalize(["lung cancer", "z@"])
    assert unsure.abstained and len(unsure.hits) == 10 and nothing.abstained and not nothing.hits
