import json

import pytest

from normprobe import load_hardened, normalize
from normprobe.errors import ModelError, ParameterError
from normprobe.link import hardened_training as training
from normprobe.link.hardened_training import hardened
from normprobe.link.training import Schedule
from normprobe.text.names import Speller, canonical

from lib.models.baselines import spelled


def test_the_released_model_gives_its_recorded_answers(real_data):
    if not (folder := real_data.parent / "released/hardened-format-1").is_dir():
        pytest.skip("needs the model that release 1e0b442 saved, beside NORMPROBE_DATA")
    recorded = json.loads(folder.with_suffix(".answers.json").read_text(encoding="utf-8"))
    answers = load_hardened(folder).normalize([row["mention"] for row in recorded])
    assert [(a.best.concept, a.abstained) for a in answers] == [(row["id"], row["abstained"]) for row in recorded]
    assert [a.best.score for a in answers] == pytest.approx([row["score"] for row in recorded], abs=1e-3)


def test_the_released_folder_of_train_gives_its_recorded_answers(real_data):
    if not (folder := real_data.parent / "released/trained-format-1").is_dir():
        pytest.skip("needs the folder that release edfd86a trained, beside NORMPROBE_DATA")
    recorded = json.loads(folder.with_suffix(".answers.json").read_text(encoding="utf-8"))
    linked = normalize([row["mention"] for row in recorded], model=folder)
    assert linked["concept_id"].tolist() == [row["id"] for row in recorded]


@pytest.mark.parametrize(("later", "kept"), [(1.0, "untuned"), (1.1, "tuned")])
def test_tuning_keeps_epoch_0_unless_it_is_beaten(encoder, monkeypatch, later, kept):
    def spoil(network, *_):
        network.get_input_embeddings().weight.data.zero_()
        return [{"epoch": 1, "dev": later}]

    monkeypatch.setattr(training, "fit", spoil)
    model, easy = encoder(), [training.Choice(["lung pain"], ["lung pain"], ["skin cancer"])]
    assert training.tune_encoder(model, easy, easy, Schedule())[0] == {"epoch": 0, "dev": 1.0}
    assert ("untuned" if model.word_embeddings.weight.any() else "tuned") == kept


def test_an_unknown_part_cannot_be_left_out(study, corpus):
    with pytest.raises(ParameterError, match="no part 'speling'"):
        hardened(study(), corpus, off=["speling"])


def test_tfidf_behind_the_speller_reads_a_typo_as_the_name(study, corpus):
    model = spelled(study(), corpus, 0).model
    assert model.normalize(["Kidnye FAILURE"])[0].best == ("kidney.failure", pytest.approx(1), "kidney failure")
    kidneys = [concept.id for concept in corpus.vocabulary if "kidney" in concept.id]
    assert model.without(kidneys).speller.correct("kidnye") == "kidnye"


def test_spelling():
    assert canonical("β\u2011Cell  TUMÖR") == "beta cell tumor"
    speller = Speller(["heart failure", "hearth fire", "hearth stone", "c7"])
    assert speller.correct("hearts faliure", {"heart failure"}) == "heart failure"
    assert speller.correct("hearts c8 zzzzz") == "hearth c8 zzzzz"


@pytest.fixture
def model(study, corpus):
    return hardened(study(), corpus).model


def test_it_undoes_harmless_edits_splits_composites_and_abstains(model):
    texts = ["kidney failure", "KIDNEY\u2013FAILURES", "kidnye failure", "lung and skin cancer", "z@", "", "9" * 999]
    clean, *edited, composite, symbol, empty, digits = model.normalize(texts)
    assert {answer.best.concept for answer in (clean, *edited)} == {"kidney.failure"} and not clean.abstained
    assert {composite.best.concept, *composite.others} == {"lung.cancer", "skin.cancer"}
    assert symbol.abstained and empty.abstained and digits.abstained


def test_it_saves_loads_and_says_what_is_wrong_with_a_folder(model, corpus, tmp_path, write):
    model.save(folder := tmp_path / "saved")
    texts = ["acute lung tumour", "pain of bone", "z@"]
    assert load_hardened(folder).normalize(texts) == model.normalize(texts)
    assert normalize(["Lung tumour"], corpus.vocabulary, folder)["concept_id"].tolist() == ["lung.cancer"]
    with pytest.raises(ParameterError, match="thesis.txt: not part of an earlier model"):
        model.save(write("mine/thesis.txt", "years of work").parent)
    (folder / "postings.npz").write_bytes((folder / "postings.npz").read_bytes()[:99])
    with pytest.raises(ModelError, match="not a whole saved model"):
        load_hardened(folder)
    (folder / "hardened.json").write_text(json.dumps({"format": 99}))
    with pytest.raises(ModelError, match="format 99"):
        load_hardened(folder)


def test_the_test_split_cannot_affect_what_is_fitted(study, corpus):
    from dataclasses import replace

    other = replace(corpus, splits={**corpus.splits, "test": corpus.splits["test"].assign(gold="lung.pain")})
    first, second = (hardened(study(precision="float32"), version).training for version in (corpus, other))
    assert first == second
