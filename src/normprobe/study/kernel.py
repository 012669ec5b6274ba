"""Running notebooks through papermill, in a kernel that they share, and keeping their outputs."""

import json
import logging
import os
import re
import sys
from collections.abc import Mapping
from pathlib import Path
from tempfile import TemporaryDirectory, gettempdir
from typing import Any, Self

import nbformat
import papermill
from jupyter_client.kernelspec import KernelSpecManager
from jupyter_client.manager import AsyncKernelManager
from jupyter_core.utils import run_sync
from nbclient import NotebookClient

from normprobe.compendium import ROOT
from normprobe.errors import NormprobeError
from normprobe.storage import write_text
from normprobe.study.manifest import without_folders

_KEPT = ("tags", "jupyter", "cellView")  # of a cell's metadata; the last two fold it in JupyterLab and in Colab
METADATA = {
    "kernelspec": {"display_name": "Python 3", "language": "python", "name": "python3"},
    "language_info": {"name": "python"},
}
_FORGET = "get_ipython().reset(); __import__('gc').collect()"
_ARGUMENTS = [
    "--Application.log_level=CRITICAL",
    "--IPKernelApp.exec_lines=__import__('gc').set_threshold(100_000)",  # as the command does
]


class Kernel(AsyncKernelManager):
    """This very Python, whatever `python3` is registered as. It starts on first use.

    Importing torch and the rest takes longer than many a notebook, so notebooks take turns in one kernel. Each starts
    with no variables and no history.
    """

    def __init__(self) -> None:
        super().__init__(kernel_spec_manager=KernelSpecManager(kernel_dirs=[]))
        self._clients: list[Any] = []

    def client(self, **options: Any) -> Any:
        self._clients.append(super().client(**options))
        return self._clients[-1]

    def forget(self) -> None:
        NotebookClient(nbformat.v4.new_notebook(cells=[nbformat.v4.new_code_cell(_FORGET)]), km=self).execute()
        self._hang_up()

    def _hang_up(self) -> None:
        while self._clients:
            self._clients.pop().stop_channels()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, error: object, *_: object) -> None:
        self._hang_up()
        if self.has_kernel:
            run_sync(self.shutdown_kernel)(now=error is not None)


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


def execute(
    kernel: Kernel, notebook: Path, target: Path, parameters: Mapping[str, object], private: bool = False
) -> None:
    """Run one notebook. `target` gets it with its outputs, up to the error if there is one."""
    os.environ.setdefault("NORMPROBE_PROGRESS", "terminal")
    logging.getLogger("papermill").setLevel(logging.ERROR)  # it calls any parameter outside the cell unknown
    with TemporaryDirectory() as folder:
        try:
            papermill.execute_notebook(
                notebook,
                executed := Path(folder, notebook.name),
                dict(parameters),
                progress_bar=False,
                coalesce_streams=True,  # or where a cell's printing is cut into outputs would depend on timing
                request_save_on_cell_execute=False,
                km=kernel,
                extra_arguments=list(_ARGUMENTS),
            )
            kernel.forget()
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
        cell.metadata = nbformat.from_dict({name: cell.metadata[name] for name in _KEPT if cell.metadata.get(name)})
    for count, cell in enumerate((cell for cell in notebook.cells if cell.cell_type == "code"), 1):
        for holder in (cell, *cell.outputs):
            if "execution_count" in holder:
                holder.execution_count = count
    write_text(source, nbformat.writes(notebook) + "\n")
