"""A user's own columns, carried beside the answers of `normalize`."""

import json
from collections.abc import Mapping, Sequence
from pathlib import Path

import pandas as pd

from lib.data.columns import Cursor, plain
from lib.errors import warn

Cells = dict[tuple[str, int], object]  # by a column's header, and how many columns before it have the same


def _json_cell(value: object) -> str:
    return value if isinstance(value, str) else "" if value is None else json.dumps(value, ensure_ascii=False)


class OwnColumns:
    """The columns are fixed by the first block, since the header is printed with it."""

    def __init__(self, source: str | Path, cursor: Cursor) -> None:
        self._source, self._cursor = source, cursor
        self._header: Sequence[str] = ()
        self._keys: list[tuple[str, int]] = []
        self._names: dict[tuple[str, int], str] | None = None
        self._late: set[tuple[str, int]] = set()

    def cells(self) -> Cells:
        """Of the row that was read last."""
        header, row = self._cursor.header, self._cursor.row
        if isinstance(row.values, Mapping):
            return {(key, 0): _json_cell(value) for key, value in row.values.items()}
        if header is not self._header:
            named = [name.strip() or f"column_{number}" for number, name in enumerate(header, 1)]
            self._header, self._keys = header, [(name, named[:at].count(name)) for at, name in enumerate(named)]
        values = row.values or row.cells
        return {key: values[at] if at < len(values) else "" for at, key in enumerate(self._keys)}

    def _choose_names(self, rows: Sequence[Cells], ours: Sequence[str]) -> dict[tuple[str, int], str]:
        """A name that is taken, in any case, gets a prefix. The column of mentions may stand in for our `mention`."""
        keys = list(dict.fromkeys(key for cells in rows for key in cells))
        if not keys:
            warn(f"{self._source}: is not a table, so there are no columns to keep")
        read_as_mention = bool(keys) and plain(self._cursor.header[self._cursor.places["mention"]]) == "mention"
        taken = set(ours) - ({"mention"} if read_as_mention else set())
        names, theirs = {}, {name.casefold() for name, _ in keys}
        for key in keys:
            name = key[0]
            while name.casefold() in taken or (name != key[0] and name.casefold() in theirs):
                name = f"input_{name}"
            names[key] = name
            taken.add(name.casefold())
            if name != key[0]:
                warn(f"{self._source}: the column {key[0]!r} is kept as {name!r}, since that name is taken")
        return names

    def beside(self, answers: pd.DataFrame, rows: Sequence[Cells]) -> pd.DataFrame:
        """`rows` holds the user's cells for each row of `answers`."""
        if self._names is None:
            self._names = self._choose_names(rows, list(answers))
        for key in sorted({key for cells in rows for key in cells} - self._names.keys() - self._late):
            self._late.add(key)
            warn(f"{self._source}: the key {key[0]!r} is not kept, since the first rows lack it; add it to the first")
        own = pd.DataFrame({name: [cells.get(key, "") for cells in rows] for key, name in self._names.items()})
        return pd.concat([own, answers.drop(columns=list(map(str.casefold, own)), errors="ignore")], axis=1)
