"""Replacing or adding one model's rows keeps the others, each with the record of its own run."""

import pandas as pd
import pytest

from normprobe import NormprobeError, ParameterError, Study, System, load_rows, with_text
from normprobe.report.rows import open_rows
from normprobe.report.scores import score
from normprobe.report.tables import wide
from normprobe.study.reproduce import declared


def named(study, corpus, seed, name):
    return System(name, name, corpus, seed, object)


@pytest.fixture
def run(study, corpus):
    """Measures some models, each of which is right on its first `right` mentions, and gives the rows and caption."""

    def run(models, right=0, optional=(), **given):
        session = study(**given)
        params, jobs = session.params, [job for name in models for job in session.grid(named, ["hpo"], name=name)]
        session.declare({"seen": jobs}, writes=["seen.csv"], optional=optional)

        @session.experiment
        def seen(system):
            mentions = system.corpus.mentions()[right : right + 6]
            return mentions.assign(condition="c", weight=1.0, hit=mentions.index < 2 * right, level=params.alpha)

        cells = score(rows := session.rows("seen"), ["acc1_forced"])
        session.save("seen", cells, wide(cells), "")
        return rows, session.out / "seen.md"

    return run


def test_one_model_is_replaced_and_another_added(run, tmp_path):
    before, _ = run(["one", "two", "three"], right=1)
    after, _ = run(["one", "two", "three", "four"], right=3, only_jobs=["named two", "seen: * four"], max_variants=9)
    assert after.groupby("model", sort=False)["hit"].sum().to_dict() == {"one": 1, "two": 3, "three": 1, "four": 3}
    assert after["model"].unique().tolist() == ["one", "two", "three", "four"]
    kept = (rows[rows["model"].isin(["one", "three"])].reset_index(drop=True) for rows in (before, after))
    pd.testing.assert_frame_equal(*kept)
    runs = open_rows(tmp_path / "out/rows/seen.hpo.parquet").runs
    assert [(each.notes["systems"], each.notes["parameters"]["max_variants"]) for each in runs] == [
        ([["one", 0], ["three", 0]], 2),
        ([["two", 0], ["four", 0]], 9),
    ]
    joined = with_text(load_rows("seen", tmp_path / "out"))
    assert joined["text"].nunique() == joined["string"].nunique() == len(joined.groupby(["text", "string"])) == 8


def test_a_run_is_forgotten_with_its_last_model_and_a_whole_run_keeps_nothing(run, tmp_path):
    run(["one", "two"])
    for models, only, sizes in ((["one"], "one", [1, 1]), (["two"], "two", [1, 1]), (["three"], [], [1])):
        run(models, only_jobs=only)
        assert [len(each.systems) for each in open_rows(tmp_path / "out/rows/seen.hpo.parquet").runs] == sizes


def test_a_kept_model_with_other_settings_leaves_the_table_but_not_the_file(run, tmp_path):
    run(["one", "two"])
    rows, view = run(["one", "two"], only_jobs="two", alpha=0.5)
    assert (
        set(rows["model"]) == {"two"}
        and "one in seen.hpo.parquet is left out: it has another alpha" in view.read_text()
    )
    assert set(load_rows("seen", tmp_path / "out")["model"]) == {"one", "two"}


def test_an_experiment_without_any_rows_is_an_error_unless_it_is_optional(run):
    with pytest.raises(NormprobeError, match="only_jobs leaves out its jobs"):
        run(["one"], only_jobs="two")
    assert run(["one"], only_jobs="two", optional=["seen"])[0].empty


def test_a_pattern_that_fits_no_job_is_refused(tmp_path):
    given = {"profile": "smoke", "out": tmp_path}
    with pytest.raises(ParameterError, match="only_jobs: no job is like recurent"):
        declared(["07"], given | {"only_jobs": "recurent"})
    experiments = Study.of("07", given | {"only_jobs": "classifiers: recurrent"}).plan.experiments
    assert {name: len(each.jobs) for name, each in experiments.items() if each.jobs} == {"classifiers": 5}
