"""Which cells of a reference's tables a rerun cannot have, because it left out a notebook that only adds rows."""

from collections.abc import Sequence
from pathlib import Path

import pandas as pd

from lib.report.rows import open_rows
from lib.run.manifest import read_manifest


def _drawn_from(folder: Path, table: str) -> list[str]:
    sections = read_manifest(folder)["notebooks"].values()
    return [file for section in sections if f"{table}.csv" in section["results"] for file in section.get("rows", ())]


def added_cells(name: str, table: pd.DataFrame, folder: Path, reference: Path, notebooks: Sequence[str]) -> pd.Series:
    """The cells that name a model or a seed of such a notebook alone. A cell that pools seeds is not among them."""
    asked, rerun = tuple(Path(notebook).stem for notebook in notebooks), _drawn_from(folder, name)
    own, added = set[str](), set[str]()
    for file in _drawn_from(reference, name):
        if (path := reference / "rows" / file).exists():
            notes = open_rows(path).notes
            left_out = (
                f".{notes['notebook']}." in file and not notes["notebook"].startswith(asked) and file not in rerun
            )
            for model, seed in notes["systems"]:
                (added if left_out else own).update([str(model), f"seed {seed}"])
    labels = " " + table["model"].astype(str) + " " + table["condition"].astype(str) + " "
    return labels.map(lambda label: any(f" {mark} " in label for mark in added - own)).astype(bool)
