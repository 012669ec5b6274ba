"""Running the notebooks through papermill."""

import sys
import time
from collections.abc import Callable, Mapping, Sequence
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import joblib

from lib.data.sources import default_cache
from lib.errors import NormprobeError
from lib.overwriting import refuse_to_replace
from lib.report.rows import files_of
from lib.run.executed import execute, is_executed, store_outputs
from lib.run.manifest import read_manifest
from lib.run.notebook import find_notebooks
from lib.run.plan import require
from lib.run.replay import unreadable
from lib.run.study import Study, resolve
from lib.run.workers import MOST_WORKERS, one_thread, usual_count, working_ahead
from lib.storage import file_sha256


def _run(study: Study, parameters: Mapping[str, object], store: bool) -> None:
    (notebook,) = find_notebooks([study.name])
    sys.stderr.write(f"{study.name} ({'replay of ' * study.params.replay}{study.params.profile})\n")
    start, target = time.monotonic(), study.out / "notebooks" / notebook.name
    execute(notebook, target, parameters, any(map(study.params.is_private, study.plan.datasets)))
    if unwritten := set(study.plan.writes) - set(read_manifest(study.out)["notebooks"][study.name]["results"]):
        raise NormprobeError(f"{study.name} declares {', '.join(sorted(unwritten))}, but did not write it")
    if store:
        store_outputs(target, notebook)
    print(f"  {study.name[:2]} done in {time.monotonic() - start:.0f} s", file=sys.stderr, flush=True)


def _is_outdated(out: Path, name: str) -> bool:
    """Have the rows or tables that a notebook's results were drawn from changed since, or have rows been added?"""
    section = read_manifest(out)["notebooks"][name]
    inputs = section.get("inputs", {})
    experiments = {file.partition(".")[0] for file in inputs if file.endswith(".parquet")}
    now = {file.path.name: file.notes.get("digest") for each in experiments for file in files_of(out / "rows", each)}
    now |= {
        file: file_sha256(out / file) if (out / file).exists() else None for file in inputs if file.endswith(".csv")
    }
    return bool(section["results"]) and now != inputs


def run_in_order(
    names: Sequence[str], parameters: Mapping[str, object], store: bool = False, before: Callable[[Study], object] = id
) -> None:
    """Afterwards every table in the folder follows from all of its rows, as a replay would draw it."""
    for name in names:
        before(study := Study.of(name, parameters))
        _run(study, parameters, store)
    out = Path(str(parameters["out"]))
    for name, section in sorted(read_manifest(out)["notebooks"].items()):
        if _is_outdated(out, name):
            again = {"replay": True, "rows_folder": str(out), "out": str(out), "force": parameters.get("force", False)}
            again["profile"] = section["parameters"]["profile"]
            _run(Study.of(name, again), again, store)


def replay(studies: Sequence[Study], parameters: Mapping[str, object], store: bool, count: int) -> None:
    """`count` notebooks at a time. One without experiments reads the others' tables, so it waits for them."""
    with one_thread(), ThreadPoolExecutor(count) as pool:
        for reads_rows in (True, False):
            chosen = [study for study in studies if bool(study.plan.experiments) == reads_rows]
            list(pool.map(lambda study: _run(study, parameters, store), chosen))


def declared(names: Sequence[str], overrides: Mapping[str, object]) -> tuple[list[Study], dict[str, object]]:
    """The notebooks' studies, and the overrides as typed values with the profile and the folders made explicit."""
    params, out, rows = resolve(overrides)
    folders = {"out": out, "cache": params.cache or default_cache()} | (
        {"rows_folder": rows} if params.rows_folder else {}
    )
    parameters = {name: getattr(params, name) for name, value in overrides.items() if value is not None}
    parameters = {name: "" if value is None else value for name, value in parameters.items()} | {
        "profile": params.profile,
        "replay": params.replay,
    }
    parameters |= {name: str(Path(path).expanduser().resolve()) for name, path in folders.items()}
    studies = [Study.of(path.stem, parameters) for path in find_notebooks(names)]
    if params.corpus and not names:  # without the notebooks that have corpora of their own
        studies = [each for each in studies if {params.own_dataset} >= each.plan.datasets]
    return studies, parameters


def check(studies: Sequence[Study]) -> None:
    """Fetch whatever the notebooks need or, for a replay, read their rows; report all that is not to be had."""
    targets = [study.out / "notebooks" / f"{study.name}.ipynb" for study in studies]
    refuse_to_replace(targets, is_executed, "an executed notebook", studies[0].params.force, find_notebooks())
    for study in studies:
        study.check_destination()
    if not studies[0].params.replay:
        return require({name: find for study in studies for name, find in study.needs().items()})
    owned = [(study.owner(each), each) for study in studies for each in study.plan.experiments.values()]
    if lines := [line for owner, each in owned for line in unreadable(owner, each, owner.rows_folder, whole=True)]:
        raise NormprobeError("nothing was replayed, because:\n" + "\n".join(dict.fromkeys(lines)))


def reproduce(
    names: Sequence[str], overrides: Mapping[str, object], store: bool = False, workers: int | None = None
) -> Path:
    """Run notebooks in order and return the results folder. With 0 `workers`, each notebook does its own jobs."""
    studies, parameters = declared(names, overrides)
    check(studies)
    names = [study.name for study in studies]
    if studies[0].params.replay:
        replay(studies, parameters, store, min(joblib.cpu_count(), MOST_WORKERS) if workers is None else workers or 1)
    elif count := usual_count(studies[0]) if workers is None else workers:
        with working_ahead(studies, parameters, count) as wait_for:
            run_in_order(names, parameters, store, wait_for)
    else:
        run_in_order(names, parameters, store)
    return studies[0].out
