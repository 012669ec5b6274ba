"""Running one notebook through papermill, and making what it leaves fit to share."""

import json
import os
import re
import sys
from collections.abc import Mapping
from pathlib import Path
from tempfile import TemporaryDirectory, gettempdir

import nbformat
import papermill

from lib.bundle import ROOT
from lib.errors import NormprobeError
from lib.run.manifest import without_folders
from lib.storage import write_text

METADATA = {
    "kernelspec": {"display_name": "Python 3", "language": "python", "name": "python3"},
    "language_info": {"name": "python"},
}


def _own_kernel() -> type:
    """A kernel manager that starts this very Python, whatever `python3` is registered as."""
    from jupyter_client.kernelspec import KernelSpecManager
    from jupyter_client.manager import AsyncKernelManager

    class OwnKernel(AsyncKernelManager):
        def __init__(self, **options: object) -> None:
            super().__init__(**options, kernel_spec_manager=KernelSpecManager(kernel_dirs=[]))

    return OwnKernel


def is_executed(path: Path) -> bool:
    """Is this a notebook as `execute` leaves it?"""
    try:
        return "papermill" in json.loads(path.read_text(encoding="utf-8"))["metadata"]
    except (OSError, ValueError, LookupError, TypeError):
        return False


def _shareable(executed: Path, parameters: Mapping[str, object], private: bool) -> str:
    """Without this machine's paths, or warnings, which quote the user's files and are on the terminal too."""
    notebook = nbformat.read(executed, 4)
    notebook.metadata.papermill = {"parameters": without_folders(dict(parameters))}
    for cell in notebook.cells:
        if "injected-parameters" in cell.metadata.get("tags", ()):
            lines = (f"{name} = {value!r}" for name, value in notebook.metadata.papermill["parameters"].items())
            cell.source = "\n".join(["# Parameters, with each path cut to its last part", *lines])
        if cell.cell_type == "code":
            cell.outputs = [output for output in cell.outputs if output.get("name") != "stderr"]
            for error in (output for output in cell.outputs if private and output.output_type == "error"):
                error.evalue, error.traceback = (
                    "",
                    [f"{error.ename}; the message may quote the corpus, and is left out"],
                )
    given = [Path(value).parent for value in parameters.values() if isinstance(value, str) and os.path.isabs(value)]
    folders = {*given, ROOT, Path.cwd(), Path.home(), *map(Path, (sys.prefix, sys.base_prefix, gettempdir()))}
    spelt = sorted((json.dumps(f"{f}{os.sep}", ensure_ascii=False)[1:-1] for f in folders if f.name), key=len)
    return (
        re.sub(rf"(?:(?<![\w+/])|(?<=\dm))(?:{'|'.join(map(re.escape, spelt[::-1]))})", "", nbformat.writes(notebook))
        + "\n"
    )


def execute(notebook: Path, target: Path, parameters: Mapping[str, object], private: bool = False) -> None:
    """Run one notebook. `target` gets it with its outputs, up to the error if there is one."""
    os.environ.setdefault("NORMPROBE_PROGRESS", "terminal")
    with TemporaryDirectory() as folder:
        try:
            papermill.execute_notebook(
                notebook,
                executed := Path(folder, notebook.name),
                dict(parameters),
                progress_bar=False,
                kernel_manager_class=_own_kernel(),
                extra_arguments=["--Application.log_level=CRITICAL"],
            )
        except papermill.PapermillExecutionError as error:
            raise NormprobeError(f"{notebook.stem} stopped: {error.ename}: {error.evalue}\nSee {target}") from None
        finally:
            if executed.exists():
                write_text(target, _shareable(executed, parameters, private))


def store_outputs(executed: Path, source: Path) -> None:
    """Copy a run's outputs into the source notebook, without papermill's cell or timings."""
    notebook = nbformat.read(executed, 4)
    notebook.metadata = nbformat.from_dict(METADATA)
    notebook.cells = [cell for cell in notebook.cells if "injected-parameters" not in cell.metadata.get("tags", ())]
    for cell in notebook.cells:
        cell.metadata = nbformat.from_dict({"tags": cell.metadata.tags} if cell.metadata.get("tags") else {})
    for count, cell in enumerate((cell for cell in notebook.cells if cell.cell_type == "code"), 1):
        for holder in (cell, *cell.outputs):
            if "execution_count" in holder:
                holder.execution_count = count
    write_text(source, nbformat.writes(notebook) + "\n")
