"""A notebook's set-up and parameters, and running it from outside: only its definitions, or through papermill."""

import ast
import json
import logging
import os
import re
import sys
import warnings
from collections.abc import Mapping, MutableMapping, Sequence
from contextlib import suppress
from functools import cache
from pathlib import Path
from symtable import symtable
from tempfile import TemporaryDirectory, gettempdir
from types import CodeType
from typing import Any

import nbformat
import pandas as pd
import papermill

from normprobe.compendium import NOTEBOOKS, ROOT, lib_name, load_lib_as
from normprobe.errors import NormprobeError, ParameterError
from normprobe.storage import write_text
from normprobe.study.manifest import without_folders
from normprobe.study.params import parameter_names

Namespace = MutableMapping[str, Any]
_FROM_OUTSIDE = "_run_from_outside"
_HISTORY = "_ih"  # where IPython lists the source of every cell that has run
_INJECTED = "# Parameters\n"  # starts the cell that papermill adds
_KEPT = ("tags", "jupyter", "cellView")  # of a cell's metadata; the last two fold it in JupyterLab and in Colab
METADATA = {
    "kernelspec": {"display_name": "Python 3", "language": "python", "name": "python3"},
    "language_info": {"name": "python"},
}


def find_notebooks(names: Sequence[str] = ()) -> list[Path]:
    """By file name or any start of one, such as `01`; all of them if none is named."""
    available = sorted(NOTEBOOKS.glob("*.ipynb"))
    chosen = []
    for name in names:
        if len(found := [path for path in available if path.name.startswith(Path(name).name)]) != 1:
            raise NormprobeError(f"{name} does not name one notebook of {', '.join(p.stem for p in available)}")
        chosen += found
    return chosen or available


def set_up(namespace: Namespace) -> None:
    """For a notebook's first cell: make the compendium's `lib` importable in this kernel, and keep outputs clean."""
    if _FROM_OUTSIDE not in namespace:
        load_lib_as("lib")
        warnings.filterwarnings("ignore", "IProgress not found")  # other libraries' bars, which we do not use
        os.environ.setdefault("HF_HUB_DISABLE_PROGRESS_BARS", "1")
    pd.set_option("display.max_rows", 400, "display.max_columns", 60, "display.max_colwidth", 120)  # whole tables
    pd.set_option("display.html.use_mathjax", False)  # a dollar sign in a mention is only text


def _compiled(source: str, name: str) -> CodeType:
    """A cell, whose imports from `lib` are from the compendium's under the name that it has in this process."""
    tree = ast.parse(source, name)
    for node in ast.walk(tree):
        if isinstance(node, ast.ImportFrom) and node.module and node.module.partition(".")[0] == "lib":
            node.module = lib_name() + node.module.removeprefix("lib")
    return compile(tree, name, "exec")


def run_cells(path: Path, parameters: Mapping[str, object], tags: Sequence[str] | None = ("plan",)) -> Namespace:
    """Run the parameters cell and the cells with one of these tags, or with None every cell, in this process.

    A cell tagged `plan` holds imports, the declaration or definitions. It does no work, so this takes no time.
    """
    namespace: dict[str, Any] = {"__name__": "__main__", _FROM_OUTSIDE: True, _HISTORY: []}
    for number, cell in enumerate(json.loads(path.read_text(encoding="utf-8"))["cells"], 1):
        own = set(cell["metadata"].get("tags", ()))
        if cell["cell_type"] == "code" and (tags is None or own & {"parameters", *tags}):
            namespace[_HISTORY].append(source := "".join(cell["source"]))
            try:
                exec(_compiled(source, f"{path.stem}, cell {number}"), namespace)
            except SystemExit as stop:  # with status 0, the rest of the notebook is "not run"
                if stop.code:
                    raise
                break
        if "parameters" in own:  # as papermill would
            namespace[_HISTORY].append(_INJECTED + "".join(f"{name} = ...\n" for name in parameters))
            namespace.update(parameters)
    return namespace


@cache
def _assigned(source: str) -> set[str]:
    """The public names that a cell binds."""
    with suppress(SyntaxError):
        symbols = symtable(source, "cell", "exec").get_symbols()
        return {symbol.get_name() for symbol in symbols if symbol.is_assigned() and symbol.get_name()[0] != "_"}
    return set()


def given_parameters(namespace: Namespace) -> dict[str, object]:
    """What the parameters cell set, and what papermill or a later cell has changed since it last ran.

    Any name in that cell or in papermill's counts, so that a misspelt one is found. In other cells only a parameter's
    name does, and only with a plain value: an object of yours may be called `model` or `corpus`.
    """
    history, known, named = namespace.get(_HISTORY, []), parameter_names(), set[str]()
    for source in history:
        if source.startswith(_INJECTED):
            named |= _assigned(source)
        elif _assigned(source) >= {"profile", "settings"}:  # the parameters cell, which forgets all before it
            known, named = set(), set(_assigned(source))
        else:
            known |= _assigned(source) & parameter_names()
    plain = {name for name in known if isinstance(namespace.get(name), str | float | int | list | Path)}
    given = {name: namespace.get(name) for name in sorted((named | plain) - {"settings"})}
    if not isinstance(settings := namespace.get("settings", {}), Mapping):
        raise ParameterError(f'settings: expected a dict such as {{"seeds": [0, 1]}}, got {settings!r}')
    return {**given, **settings, **{name: value for name, value in given.items() if value is not None}}


def is_watched(namespace: Namespace) -> bool:
    """Is this a notebook in its own kernel, whose outputs someone will see?"""
    return "get_ipython" in namespace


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
    logging.getLogger("papermill").setLevel(logging.ERROR)  # it calls any parameter outside the cell unknown
    with TemporaryDirectory() as folder:
        try:
            papermill.execute_notebook(
                notebook,
                executed := Path(folder, notebook.name),
                dict(parameters),
                progress_bar=False,
                coalesce_streams=True,  # or where a cell's printing is cut into outputs would depend on timing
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
        cell.metadata = nbformat.from_dict({name: cell.metadata[name] for name in _KEPT if cell.metadata.get(name)})
    for count, cell in enumerate((cell for cell in notebook.cells if cell.cell_type == "code"), 1):
        for holder in (cell, *cell.outputs):
            if "execution_count" in holder:
                holder.execution_count = count
    write_text(source, nbformat.writes(notebook) + "\n")
