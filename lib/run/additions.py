"""Adding rows to a table that another notebook wrote, so that a slow model need not hold up the rest of it.

The added rows follow the table's own. The manifest notes where those end, until their notebook runs again.
"""

from pathlib import Path
from typing import Any

import pandas as pd

from lib.report.tables import CELL, read_table, to_csv
from lib.run import manifest
from lib.storage import fingerprint


def _own_rows(folder: Path, file: str, notebook: str) -> tuple[pd.DataFrame, str] | None:
    """The rows and caption that a notebook other than this one saved, without any earlier addition."""
    with manifest.editing(folder) as contents:
        sections = (s for name, s in contents["notebooks"].items() if name != notebook and file in s["results"])
        if (owner := next(sections, None)) is None or not (folder / file).exists():
            return None
        rows = read_table(folder / file)
        if (own := owner.get("own_rows", {}).get(file)) and fingerprint(to_csv(rows[: own["count"]])) == own["hash"]:
            rows = rows[: own["count"]]
        owner.setdefault("own_rows", {})[file] = {"count": len(rows), "hash": fingerprint(to_csv(rows))}
        return rows, owner["results"][file]


def join(folder: Path, name: str, notebook: str, table: pd.DataFrame) -> tuple[pd.DataFrame, str, bool]:
    """The stored table with those cells of `table` that it lacks; its caption; and whether it lacked any."""
    if (stored := _own_rows(folder, f"{name}.csv", notebook)) is None:
        return table, "", True
    rows, caption = stored
    both = pd.concat([rows, table], ignore_index=True).drop_duplicates(CELL, ignore_index=True)
    return both, caption, len(both) > len(rows)


def written_by(sections: dict[str, Any], notebook: str, file: str) -> slice:
    """Which of a stored table's rows one of the manifest's notebooks wrote."""
    for owner, section in sections.items():
        if own := section.get("own_rows", {}).get(file):
            return slice(own["count"]) if owner == notebook else slice(own["count"], None)
    return slice(None)
