"""A notebook's session: its checked parameters, its declaration, its rows, and the results that it saves."""

import inspect
import os
import time
from collections.abc import Callable, Mapping, Sequence
from pathlib import Path
from pkgutil import resolve_name
from typing import NoReturn, TypeVar

import pandas as pd
from IPython.display import Image, Markdown, display
from matplotlib.figure import Figure

from lib.bundle import REFERENCE, default_out
from lib.cache import Cache
from lib.data.sources import default_cache
from lib.errors import InputError, NormprobeError, ParameterError
from lib.models.bench import System
from lib.params import Params, load_params
from lib.perturb import TRANSFORMATIONS
from lib.report.figures import notice, write_figure
from lib.report.rows import NOT_RUN, RowsFile, files_of, read_rows
from lib.report.scores import COLUMNS
from lib.report.tables import read_table, wide, write_table
from lib.report.words import in_words, markdown_text
from lib.run import manifest, notebook, replay
from lib.run.destination import check_destination, corpus_place
from lib.run.lab import Lab
from lib.run.plan import Experiment, Folds, Job, Plan, require
from lib.storage import file_sha256

Measure = TypeVar("Measure", bound=Callable[..., pd.DataFrame])


def say(text: str) -> None:
    """Show prose that was computed from results."""
    display(Markdown(text))


def show_source(*functions: Callable) -> None:
    """Put the code of a method that lives in `lib` on the page."""
    say("```python\n" + "\n\n".join(map(inspect.getsource, functions)) + "```")


def resolve(overrides: Mapping[str, object]) -> tuple[Params, Path, Path]:
    """The parameters, the results folder and the rows folder, with the defaults that the environment gives."""
    given = dict(overrides)
    for name in ("profile", "replay"):
        if given.get(name) in (None, ""):
            given[name] = os.environ.get(f"NORMPROBE_{name.upper()}") or None
    params = load_params(**given)
    usual = params.results_name
    if params.rows_folder or usual == REFERENCE.name:  # the committed results are the reference, and stay as they are
        usual = "replay" if params.replay else "rerun"
    out = Path(params.out or os.environ.get("NORMPROBE_OUT") or default_out(usual)).expanduser()
    if not params.replay:
        return params, out, out / "rows"
    folder = replay.folder_of(params)
    return (params if given["profile"] else load_params(**given | {"profile": replay.profile_of(folder)})), out, folder


class Study(Lab):
    def __init__(self, name: str = "study", **overrides: object) -> None:
        """`overrides` are parameters; the profile is NORMPROBE_PROFILE or `quick` unless it is among them."""
        params, self.out, self.rows_folder = resolve(overrides)
        super().__init__(
            replay.recorded_params(params, self.rows_folder, name) if params.replay else params,
            Cache(Path(params.cache).expanduser() if params.cache else default_cache()),
        )
        self.name, self.plan, self.overrides = name, Plan(), overrides
        self.lenders: dict[str, Study] = {}  # for each borrowed experiment, the notebook that defines it
        self._namespace: notebook.Namespace | None = None
        self._read: dict[str, list[RowsFile]] = {}
        self._tables: dict[str, str | None] = {}
        self._saved: dict[str, str] = {}
        self._begun: Plan | None = None
        self._start = time.monotonic()

    @classmethod
    def open(cls, name: str, namespace: notebook.Namespace) -> "Study":
        """From a notebook's `globals()`."""
        study = cls(name, **notebook.given_parameters(namespace))
        notebook.end_parameters(namespace)
        pd.set_option("display.max_rows", 400, "display.max_columns", 60, "display.max_colwidth", 120)  # whole tables
        pd.set_option("display.html.use_mathjax", False)  # a dollar sign in a mention is only text
        study._namespace = namespace
        return study

    @staticmethod
    def of(name: str, parameters: Mapping[str, object]) -> "Study":
        """The study that a notebook opens and declares, without any of its work."""
        return notebook.run_cells(notebook.find_notebooks([name])[0], parameters)["study"]

    def grid(
        self,
        recipe: Callable[..., System] | str,
        datasets: Sequence[str],
        encoders: Sequence[str] | Callable[[str], Sequence[str]] = ("",),
        seeds: Sequence[int] = (),
        folds: Folds | None = None,
        **options: object,
    ) -> list[Job]:
        """A job for each corpus, encoder and seed. Encoders may depend on the corpus; seeds default to `seeds`.

        A recipe in a file of your own may be named as `module:function`.
        """
        recipe = resolve_name(recipe) if isinstance(recipe, str) else recipe
        return [
            Job(recipe, dataset, seed, ({"encoder": encoder} if encoder else {}) | options, folds)
            for dataset in datasets
            for encoder in (encoders(dataset) if callable(encoders) else encoders)
            for seed in seeds or self.params.seeds
        ]

    @staticmethod
    def transformations_of(module: str) -> list[str]:
        """Import a file of your own, and give the names of the transformations that have a rule in it."""
        resolve_name(module)
        if names := [name for name, each in TRANSFORMATIONS.items() if module in {r.__module__ for r in each.rules}]:
            return names
        raise ParameterError(f"{module} registers no transformation")

    def declare(
        self,
        measures: Mapping[str, Sequence[Job]] | None = None,
        borrows: Mapping[str, str] | None = None,
        writes: Sequence[str] = (),
        encoders: Sequence[str] = (),
        files: Sequence[str] = (),
        own_files: Sequence[str] = (),
    ) -> None:
        """Say once what this notebook measures, needs and writes. `Plan` describes the last four arguments.

        `measures` gives each experiment's jobs. `borrows` names the notebook that defines an experiment of another's:
        it is run as declared there or, if it is in `measures` too, on these jobs, whose rows join that notebook's.
        """
        experiments = {name: Experiment(name, jobs) for name, jobs in (measures or {}).items()}
        lenders = {name: Study.of(name, self.overrides) for name in dict.fromkeys((borrows or {}).values())}
        self.lenders = {name: lenders[lender] for name, lender in (borrows or {}).items()}
        for name, lender in self.lenders.items():
            theirs = lender.plan.experiments[name]
            added = Experiment(name, experiments[name].jobs, theirs.measure, adds=True) if name in experiments else None
            experiments[name] = added or theirs
        self.plan = Plan(experiments, writes, encoders, files, {name: getattr(self.params, name) for name in own_files})

    def experiment(self, measure: Measure, with_text: bool = False) -> Measure:
        """Marks the function that turns a system into the rows of the declared experiment with its name."""
        declared = self._declared(measure.__name__)
        declared.measure, declared.with_text = measure, with_text
        return measure

    def example(self, measure: Measure) -> Measure:
        """As `experiment`, for the few rows that a worked example shows. They are stored with their text."""
        return self.experiment(measure, with_text=True)

    def _declared(self, name: str) -> Experiment:
        if name not in self.plan.experiments:
            raise NormprobeError(f"{name} is not among the declared experiments: {', '.join(self.plan.experiments)}")
        return self.plan.experiments[name]

    def owner(self, experiment: Experiment) -> "Study":
        """The study whose files hold an experiment's rows."""
        return self if experiment.adds else self.lenders.get(experiment.name, self)

    def check_destination(self) -> None:
        """Refuse to write over what an earlier run of this study did not write."""
        measured = [] if self.params.replay else self.plan.experiments.values()
        rows = [self.owner(e).path_of(e, job.dataset, self.rows_folder) for e in measured for job in e.jobs]
        check_destination(self.params, self.out, self.rows_folder, list(self.plan.writes), list(dict.fromkeys(rows)))

    def _begin(self) -> None:
        """Before the first file is written, the manifest lists them all, so that a killed run may be resumed."""
        if self._begun is not self.plan:
            self.check_destination()
            self._note()
            self._begun = self.plan

    def rows(self, name: str) -> pd.DataFrame:
        """Measure an experiment, unless this is a replay, and then read all the rows that the folder holds for it."""
        if self._namespace is not None and notebook.has_changed(self._namespace, self.overrides):
            raise ParameterError("a parameter has changed since Study.open; run the notebook again from that cell")
        experiment = self._declared(name)
        owner = self.owner(experiment)
        if not self.params.replay:
            self.once("checked", id(self.plan), lambda: require(self.needs()))
            self._begin()
            owner.store(experiment, self.rows_folder)
        if unmet := replay.unreadable(owner, experiment, self.rows_folder):
            raise NormprobeError("\n".join(unmet))
        try:
            self._read[name] = files_of(self.rows_folder, name)
            rows = read_rows(self._read[name])
        except InputError as error:
            raise NormprobeError(replay.with_remedy(error, owner)) from None
        self._begin()
        self._note()
        if NOT_RUN not in rows:
            return rows
        absent = rows.dropna(subset=NOT_RUN)
        reasons = absent.drop_duplicates(["dataset", NOT_RUN]).itertuples()
        why = " ".join(f"Not run on {in_words(row.dataset)}: {row.not_run}." for row in reasons)
        say(markdown_text(why))
        if len(absent) == len(rows):
            self._end_early(absent, why)
        return rows[rows[NOT_RUN].isna()].drop(columns=NOT_RUN)

    def _end_early(self, absent: pd.DataFrame, why: str) -> NoReturn:
        """Each result that is still to be written says why it was not run. papermill counts this as success."""
        table = absent[["dataset", "model"]].drop_duplicates().assign(condition="all", slice="all", metric="all")
        table = table.reindex(columns=COLUMNS)
        for file in map(Path, [file for file in self.plan.writes if file not in self._saved]):
            if file.suffix == ".csv":
                self.save(file.stem, table, wide(table, "model", "dataset"), why)
            else:
                self.figure(file.stem, notice(why))
        raise SystemExit(0)

    def table(self, name: str) -> pd.DataFrame | None:
        """Another notebook's table in the results folder, or None if it has not been made."""
        path = self.out / f"{name}.csv"
        self._tables[path.name] = file_sha256(path) if path.exists() else None
        return read_table(path) if path.exists() else None

    def save(self, name: str, table: pd.DataFrame, view: pd.DataFrame, caption: str) -> pd.DataFrame:
        """Write a long table with a view of it, and return the view. The caption says what was sampled."""
        units = (
            "percent, with 95% intervals in brackets"
            if view.map(lambda text: "[" in str(text)).any(axis=None)
            else "percent"
        )
        caption += f"{replay.differences(self._read)} Profile {self.params.profile}; {units}."
        self._expect(f"{name}.csv")
        write_table(self.out, name, table, view, caption)
        self._note(**{f"{name}.csv": caption})
        say(f"*{markdown_text(caption)}*")
        return view

    def figure(self, name: str, figure: Figure) -> Image:
        self._expect(f"{name}.png")
        path = write_figure(self.out, name, figure)
        self._note(**{path.name: ""})
        return Image(path.read_bytes())

    def _expect(self, file: str) -> None:
        if (self.plan.experiments or self.plan.writes) and file not in self.plan.writes:
            raise NormprobeError(f"{file} is not among the files that this notebook declares in `writes`")
        self._begin()

    def _note(self, **saved: str) -> None:
        """Bring this notebook's section of the manifest up to date. A replay keeps the record of the measuring."""
        self._saved |= saved
        files = [file for files in self._read.values() for file in files]
        drawn = manifest.Section(results=self._saved, rows={file.path.name: file.notes["commit"] for file in files})
        drawn["inputs"] = {file.path.name: file.notes.get("digest") for file in files} | self._tables
        drawn["writes"] = list(self.plan.writes)
        if self.params.replay:
            return manifest.record(self.out, self.name, drawn, replay.provenance(files, self.params))
        if self.params.corpus:
            drawn["corpus_place"] = corpus_place(self.params)
        drawn["seconds"] = round(time.monotonic() - self._start)
        drawn["seconds_to_fill_cache"] = round(self.cache.seconds)
        drawn["peak_memory_gb"] = round(manifest.peak_memory() / 1e9, 2)
        manifest.record(self.out, self.name, {**drawn, **self.provenance()})
