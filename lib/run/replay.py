"""What a replay needs of a folder of rows: which folder, under which parameters, and whether all of it is there."""

import shlex
from collections.abc import Iterator, Mapping, Sequence
from contextlib import suppress
from pathlib import Path
from typing import cast

from lib.bundle import ROOT, default_out
from lib.errors import InputError, ParameterError
from lib.params import LOCATIONS, Params, load_params
from lib.report.rows import Provenance, RowsFile, open_rows, read_rows, rows_folder
from lib.run.lab import Lab
from lib.run.manifest import without_folders
from lib.run.plan import Experiment


def results_of(profile: str) -> Path:
    """A profile's own results folder or, without one, the results that came with an installed package."""
    own, bundled = default_out(profile), ROOT / "figures" / profile
    return own if own.is_dir() or not bundled.is_dir() else bundled


def folder_of(params: Params) -> Path:
    if not params.rows_folder:
        return results_of(params.results_name) / "rows"
    if not (folder := Path(params.rows_folder).expanduser()).is_dir():
        raise InputError(folder, None, "is not a folder of rows")
    return rows_folder(folder)


def _readable(folder: Path) -> Iterator[RowsFile]:
    """A damaged file is passed over here, and reported by `unreadable` if a notebook needs it."""
    for path in sorted(folder.glob("[!.]*.parquet")):
        with suppress(InputError):
            yield open_rows(path)


def profile_of(folder: Path) -> str | None:
    return next((str(file.notes["parameters"]["profile"]) for file in _readable(folder)), None)


def recorded_params(given: Params, folder: Path, notebook: str) -> Params:
    """The parameters that a notebook's rows were measured under. Asking for others is an error."""
    files = list(_readable(folder))
    if not (file := next(iter([f for f in files if f.notes["notebook"] == notebook] or files), None)):
        return given
    recorded, usual = file.notes["parameters"], load_params(profile=given.profile)
    for name, value in given:
        asked = name == "profile" or (name not in LOCATIONS and value != getattr(usual, name))
        if asked and without_folders(value) != recorded.get(name, value):
            cause = f"{file.path} was measured with {recorded[name]!r}, and a replay cannot make that {value!r}"
            raise ParameterError(f"{name}: {cause}; leave it out, or run without replay")
    return given.model_copy(update=recorded)


def with_remedy(error: InputError, study: Lab) -> str:
    """The error, and the command that makes the rows anew."""
    words = ["normprobe", "reproduce", study.name[:2], "--profile", study.params.profile]
    usual = load_params(profile=study.params.profile)
    for name, value in study.params:
        if name not in LOCATIONS and value != getattr(usual, name):
            words += [
                "-p",
                name,
                ",".join(map(str, value)) if isinstance(value, list) else "" if value is None else str(value),
            ]
    return f"{error}. To make it: {shlex.join([*words, '--out', str(Path(error.path).parent.parent)])}"


def unreadable(study: Lab, experiment: Experiment, folder: Path, whole: bool = False) -> list[str]:
    """A line for each of an experiment's files that is missing, or damaged; `whole` reads them to the end."""
    lines = []
    for dataset in dict.fromkeys(job.dataset for job in experiment.jobs):
        try:
            if not (path := study.path_of(experiment, dataset, folder)).exists():
                raise InputError(path, None, "is missing")
            file = open_rows(path)
            if whole:
                read_rows([file])
        except InputError as error:
            lines.append(with_remedy(error, study))
    return lines


def differences(read: Mapping[str, Sequence[RowsFile]]) -> str:
    """For a caption: the settings in which the corpora of one experiment were not measured alike."""
    mixed = {}
    for files in read.values():
        own = [file.notes for file in files if file.notes["notebook"] == files[0].notes["notebook"]]
        for name in sorted({name for notes in own for name in notes["settings"]} - {"datasets"}):
            values = {notes["dataset"]: notes["parameters"][name] for notes in own}
            if len(set(map(str, values.values()))) > 1:
                mixed[name] = ", ".join(f"{value} on {dataset}" for dataset, value in values.items())
    return "".join(f" The rows differ in {name}: {values}." for name, values in mixed.items())


def provenance(files: Sequence[RowsFile], params: Params) -> Provenance:
    """For the manifest of a folder with no record of the measuring: the first file's, and every file's inputs."""
    if not files:
        return Provenance(parameters={"profile": params.profile})
    made = cast(
        Provenance, {name: value for name, value in files[0].notes.items() if name in Provenance.__annotations__}
    )
    made["data"] = {name: checksum for file in files for name, checksum in file.notes["data"].items()}
    made["encoders"] = {name: revision for file in files for name, revision in file.notes["encoders"].items()}
    return made
