"""The measuring half of a study: corpora by name, and jobs into stored rows."""

from functools import cached_property, partial
from pathlib import Path

import pandas as pd

from lib.cache import key_of
from lib.data.corpus import Corpus
from lib.data.datasets import load_corpus
from lib.data.folds import Phrases, load_phrases, phrase_files
from lib.data.hpo import load_hpo
from lib.data.own_corpus import load_own_corpus
from lib.data.sources import Sources
from lib.data.vocabulary_formats import read_mrconso
from lib.errors import NormprobeError, Unavailable
from lib.models.bench import Bench, System
from lib.params import LOCATIONS
from lib.perturb import TRANSFORMATIONS
from lib.progress import progress
from lib.report.rows import (
    MAX_EXAMPLES,
    NOT_RUN,
    Notes,
    Provenance,
    file_name,
    with_text_hidden,
    without_text,
    write_rows,
)
from lib.run import manifest
from lib.run.plan import Experiment, Find, Job, Plan


class Lab(Bench):
    name: str  # the notebook's
    plan: Plan
    _last_recipe: object = None

    @cached_property
    def sources(self) -> Sources:
        return Sources(self.cache.root)

    def corpus(self, name: str) -> Corpus:
        """One of the first paper's corpora, `hpo`, or the reader's own."""
        params = self.params

        def load() -> Corpus:
            if name == params.own_dataset:
                return load_own_corpus(Path(str(params.corpus)), name, params.preprocessing, params.corpus_type)
            if name == "hpo":
                return load_hpo(params.preprocessing, params.hpo_root, params.hpo_mentions)
            return load_corpus(name, params.preprocessing, self.sources, params.chemical_vocabulary)

        corpus = self.once("corpus", name, load)
        self.checksums.update(corpus.checksums)
        return corpus

    @property
    def corpora(self) -> list[Corpus]:
        return [self.corpus(name) for name in self.params.datasets]

    def phrases(self, name: str) -> Phrases:
        """One of the second paper's corpora."""
        params, custom = self.params, self.params.custom_folds
        folders = {"cadec": params.cadec_folder, "smm4h": params.smm4h_folder}
        self.checksums.update({file: self.sources.registry[file]["hash"] for file in phrase_files(name, custom)})
        return self.once(
            "phrases", name, lambda: load_phrases(name, self.sources, folders, params.ugt_concepts, custom)
        )

    def folds(self, name: str) -> dict[str, list[Corpus]]:
        """Its folds, for each way of splitting it."""

        def load() -> dict[str, list[Corpus]]:
            if file := self.params.mrconso_file:
                self.checksum(path := Path(file).expanduser())
            umls = self.once("umls", file, lambda: read_mrconso(path)) if file else None
            return {
                way: folds[: self.params.ugt_folds or None] for way, folds in self.phrases(name).folds(umls).items()
            }

        return self.once("folds", name, load)

    def needs(self, jobs: list[Job] | None = None, download: bool = True) -> dict[str, Find]:
        """What these jobs read; by default, all of the notebook's."""
        jobs = [job for each in self.plan.experiments.values() for job in each.jobs] if jobs is None else jobs
        needs = dict(self.plan.needs(jobs, self.sources, self.params, download))
        for job in jobs:  # what the reader brings is read now, and not after the training
            if job.dataset == self.params.own_dataset:
                needs[job.dataset] = partial(self.corpus, job.dataset)
            if download and "model" in job.options:
                needs[str(job.options["model"])] = partial(self._first_model, job)
        return needs

    def _first_model(self, job: Job) -> object:
        return self.systems(job)[0].model

    def systems(self, job: Job) -> list[System]:
        if job.folds is None:
            corpora = [self.corpus(job.dataset)]
        else:
            ways = [folds for way, folds in self.folds(job.dataset).items() if way not in job.folds.without]
            corpora = [fold for folds in ways for fold in folds[: job.folds.limit or None]]
        return [job.recipe(self, corpus, job.seed, **job.options) for corpus in corpora]

    def job_key(self, experiment: Experiment, job: Job) -> str:
        """The measuring code and the parameters that it reads, the models, and any transformation that it may name."""
        systems = [(system.label, system.key, system.corpus.key) for system in self.systems(job)]
        others = [self.checkpoint(name).revision for name in self.plan.encoders]
        rules = [transformation.key for transformation in TRANSFORMATIONS.values()]
        return key_of(experiment.measure, self.settings(experiment.measure), systems, job.seed, others, rules)

    def run(self, experiment: Experiment, job: Job) -> pd.DataFrame:
        """One job's rows, with their text, from the cache if they are there."""
        if (measure := experiment.measure) is None:
            raise NormprobeError(f"{experiment.name} is declared, but no function of that name is an experiment")

        def compute() -> pd.DataFrame:
            if job.recipe is not self._last_recipe:  # only jobs of one recipe share a network
                self.drop_networks()
            self._last_recipe, systems = job.recipe, self.systems(job)
            try:
                rows = measure(systems if job.folds else systems[0])
            except Unavailable as reason:
                rows = pd.DataFrame({NOT_RUN: [str(reason)]})
            for system in systems:
                system.release()
            if experiment.with_text and len(rows) > MAX_EXAMPLES:
                raise NormprobeError(f"{experiment.name}: at most {MAX_EXAMPLES} rows may keep a corpus's text")
            labels = {"dataset": job.dataset, "model": systems[0].label, "seed": job.seed}
            return rows.assign(**{name: value for name, value in labels.items() if name not in rows})

        return self.cache.frame("job", self.job_key(experiment, job), compute)

    def path_of(self, experiment: Experiment, dataset: str, folder: Path) -> Path:
        return folder / file_name(experiment.name, dataset, self.name if experiment.adds else "")

    def store(self, experiment: Experiment, folder: Path) -> None:
        """Run an experiment's jobs, and write each corpus's rows as they finish."""
        for dataset in dict.fromkeys(job.dataset for job in experiment.jobs):
            jobs = [job for job in experiment.jobs if job.dataset == dataset]
            frames = [self.run(experiment, job) for job in progress(jobs, f"{experiment.name} on {dataset}")]
            rows = pd.concat(frames, ignore_index=True)
            notes: Notes = {
                "experiment": experiment.name,
                "notebook": self.name,
                "dataset": dataset,
                **self.provenance(),
            }
            notes["settings"] = sorted(self.settings(experiment.measure, [job.recipe for job in jobs]))
            notes["corpora"] = {system.corpus.fold: system.corpus.key for job in jobs for system in self.systems(job)}
            if not experiment.with_text:
                rows = without_text(rows)
            elif self.params.is_private(dataset):
                rows = with_text_hidden(rows)
            write_rows(self.path_of(experiment, dataset, folder), rows, notes)

    def provenance(self) -> Provenance:
        encoders = {manifest.without_folders(name): saved.revision for name, saved in self.checkpoints.items()}
        parameters = manifest.without_folders(self.params.model_dump(exclude=set(LOCATIONS)))
        declared = {file: self.sources.registry[file]["hash"] for file in self.plan.files}  # a cached job opens none
        made = Provenance(parameters=parameters, data=self.checksums | declared, encoders=encoders)
        made |= {"training_precision": str(self.hardware), "pair_precision": self.hardware.pair_precision}
        return made | manifest.environment()
