"""The entrants of the league: other people's linkers, each run by its script in examples/, and our own challenger.

torch is loaded only when the challenger's recipe is called, so a replay can declare it.
"""

import os
import subprocess
import sys
import warnings
from collections.abc import Callable, Iterable, Sequence
from dataclasses import asdict, dataclass, replace
from pathlib import Path
from random import Random
from tempfile import TemporaryDirectory

import pandas as pd

from normprobe.cache import key_of
from normprobe.compendium import ROOT
from normprobe.errors import InputWarning, ModelError
from normprobe.files.vocabulary import Vocabulary
from normprobe.link.workspace import System, Trained
from normprobe.protocols import Answer, Normalizer
from normprobe.storage import file_sha256
from normprobe.text.corpus import COLUMNS, Corpus

from ..params import Papers

EXAMPLES = ROOT / "examples"
_VERSION = "import sys, importlib.metadata as m; print(m.version(sys.argv[1]))"
DEV_SYNONYMS, DEV_DOCUMENTS = 300, 100


@dataclass(frozen=True)
class Absent:
    """In place of a linker that cannot be run here."""

    reason: str


@dataclass(frozen=True, eq=False)
class Scripted:
    """Each call of `normalize` starts the script, which builds the linker anew, so ask for everything at once."""

    python: Path
    script: Path
    version: str
    entries: pd.DataFrame  # `id` and `name`
    read: Callable[[Path], Normalizer]  # from the file of answers

    def without(self, concepts: Iterable[str]) -> "Scripted":
        return replace(self, entries=self.entries[~self.entries["id"].isin(set(concepts))])

    def normalize(self, mentions: Sequence[str]) -> list[Answer]:
        with TemporaryDirectory() as folder:
            dictionary, ask, answers = (Path(folder) / f"{name}.tsv" for name in ("dictionary", "ask", "answers"))
            self.entries.to_csv(dictionary, sep="\t", index=False)
            pd.DataFrame({"mention": sorted(set(mentions))}).to_csv(ask, sep="\t", index=False)
            settled = os.environ | {"PYTHONHASHSEED": "0"}  # Gilda breaks ties in the order of a set
            done = subprocess.run(
                [self.python, self.script, dictionary, ask, answers], capture_output=True, env=settled
            )
            if done.returncode:
                raise ModelError(f"{self.script.name} stopped:\n{done.stderr.decode(errors='replace')[-2000:]}")
            with warnings.catch_warnings(action="ignore", category=InputWarning):  # of ties, where the first id counts
                return self.read(answers).normalize(mentions)


def find_package(name: str, folder: str | None) -> tuple[Path, str] | None:
    """A Python that has the package, and the package's version. The environment `folder/name` comes before our own."""
    own = [Path(folder).expanduser() / name / python for python in ("bin/python", "Scripts/python.exe") if folder]
    for python in filter(Path.is_file, [*own, Path(sys.executable)]):
        if (found := subprocess.run([python, "-c", _VERSION, name], capture_output=True, text=True)).returncode == 0:
            return python, found.stdout.strip()
    return None


def entries_of(study: Papers, corpus: Corpus) -> pd.DataFrame:
    """The dictionary that our own models search, concept by concept, with the preferred name first."""
    entries = study.dictionary(corpus).entries.rename(columns={"concept": "id"})
    preferred = {concept.id: corpus.preprocess(concept.names[0]) for concept in corpus.vocabulary}
    entries = entries.assign(synonym=entries["name"] != entries["id"].map(preferred))
    return entries.sort_values(["id", "synonym", "name"])[["id", "name"]]


def scripted(study: Papers, corpus: Corpus, seed: int, name: str, read: Callable[[Path], Normalizer]) -> System:
    """The linker of the package with this name. Its model is `Absent` if the package or its script is."""
    script, folder = EXAMPLES / f"{name}_answers.py", study.params.linkers_folder
    found = study.once("package", name, lambda: find_package(name, folder))
    if not (found and script.is_file()):
        reason = f"examples/{script.name} comes only with a checkout" if found else "its package is not installed"
        return System(name, key_of(scripted, name, reason), corpus, seed, lambda: Absent(reason))
    python, version = found
    code = [file_sha256(path) for path in (script, EXAMPLES / "answer_files.py")]
    key = key_of([scripted, read], corpus.key, name, version, code)
    return System(name, key, corpus, seed, lambda: Scripted(python, script, version, entries_of(study, corpus), read))


def synonyms_of(corpus: Corpus) -> Corpus:
    """A corpus made of the vocabulary alone. Its only mentions are in dev: a few synonyms, which are held out."""
    if not (rich := [concept for concept in corpus.vocabulary if len(concept.names) > 1]):
        return corpus  # only its mentions can teach anything
    held = {c.id: c.names[-1] for c in Random(0).sample(rich, min(DEV_SYNONYMS, len(rich) // 5 + 1))}
    kept = Vocabulary(c._replace(names=c.names[:-1]) if c.id in held else c for c in corpus.vocabulary)
    dev = pd.DataFrame([("", name, corpus.preprocess(name), id_) for id_, name in held.items()], columns=COLUMNS)
    return Corpus("synonyms", kept, {"train": dev[:0], "dev": dev, "test": dev[:0]}, corpus.preprocess)


def with_small_dev(corpus: Corpus, documents: int = DEV_DOCUMENTS) -> Corpus:
    """Dev keeps a sample of its documents, and the others join train."""
    train, dev = corpus.splits["train"], corpus.splits["dev"]
    ids = sorted(set(dev["document"]))
    stays = dev["document"].isin(Random(0).sample(ids, min(documents, len(ids))))
    moved = {"train": pd.concat([train, dev[~stays]], ignore_index=True), "dev": dev[stays].reset_index(drop=True)}
    return replace(corpus, splits={**corpus.splits, **moved})


def shared_hardened(study: Papers, corpus: Corpus, seed: int, encoder: str) -> Trained:
    """It is tuned against hard negatives, on the mentions that are not names already, and splits no composite."""
    from normprobe.link.encoder import Encoder
    from normprobe.link.hardened import Evidence
    from normprobe.link.hardened_training import fitted, mine_choices, tune_encoder
    from normprobe.link.training import Schedule
    from normprobe.link.triplet import PIECES, DenseSearch, triplet

    base, parted, params = triplet(study, synonyms_of(corpus), seed, encoder), with_small_dev(corpus), study.params
    plan = Schedule(params.hardened_epochs, params.hardened_rate, 16, freeze_words=params.freeze_words, seed=seed)
    key = key_of(shared_hardened, base.key, parted.key, asdict(plan))

    def tune(folder: Path, resume: Path) -> dict[str, object]:
        known, network = study.dictionary(parted, "dev"), Encoder(base.folder(), None, study.hardware, PIECES)
        evidence = Evidence(study.tfidf(parted, "dev"), DenseSearch(network, known, base.model.embed(known.names)))
        train, dev = (mine_choices(evidence, parted, split, {}) for split in ("train", "dev"))
        train = [choice for choice in train if choice.forms[0] not in parted.concepts_by_name] or train
        dev = [choice for choice in dev if choice.forms[0] not in known]
        history = tune_encoder(network, train, dev, plan, resume)
        network.save(folder)
        base.release()
        return {"history": history}

    model = fitted(
        study, replace(base, key=key, corpus=parted, folder=study.trained("tuned", key, tune)), ["composites"]
    )
    return replace(model, corpus=corpus, label=model.label.removesuffix(" without composites"))
