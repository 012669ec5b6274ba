"""Tables as people save them: delimited text, Excel workbooks, JSON Lines and DataFrames. Every cell stays text."""

import csv
import datetime
import io
import json
import re
import zipfile
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from itertools import islice
from pathlib import Path
from typing import Any, NamedTuple

import pandas as pd

from lib.data.textfile import MAX_LINE, chunks, numbered_lines
from lib.errors import InputError

SEPARATORS = "\t,;|"
HEADER_WITHIN = 50  # rows


class Unreadable(NamedTuple):
    """A cell whose text a spreadsheet has lost. It is an error only in a column that is used."""

    cause: str


Row = tuple[int, Sequence[Any]]  # a line number and its cells, each text or Unreadable


@dataclass(frozen=True)
class Column:
    option: str  # the command-line option that names it
    names: Sequence[str]  # headers that mean it, as space-separated groups; an earlier group wins
    required: bool = True
    chosen: str | None = None  # the user's header or 1-based number; "none" says that there is no such column


@dataclass(frozen=True)
class Layout:
    """What a user may have to say about a file that is ambiguous."""

    format: str | None = None
    encoding: str | None = None
    separator: str | None = None
    sheet: str | None = None
    header: bool = True
    prefix: str = ""  # of those options on the command line


def suffix(path: Path) -> str:
    return Path(path.name.lower().removesuffix(".gz")).suffix


def _plain(header: Any) -> str:
    return re.sub(r"[\W_]+", "", header.casefold()) if isinstance(header, str) else ""


def _matches(cells: Sequence[Any], column: Column) -> list[int]:
    headers = [_plain(cell) for cell in cells]
    if column.chosen:
        numbered = (
            [int(column.chosen) - 1] if column.chosen.isdecimal() and 0 < int(column.chosen) <= len(cells) else []
        )
        return [at for at, header in enumerate(headers) if header == _plain(column.chosen)] or numbered
    for group in map(str.split, column.names):
        if found := [at for at, header in enumerate(headers) if header in group or header.removesuffix("s") in group]:
            return found
    return []


def find_header(rows: Iterable[Row], columns: Mapping[str, Column]) -> tuple[int, Row | None]:
    """Of the first rows, the one that names most columns and then is widest, so that a title is passed over."""

    def fit(row: Row) -> tuple[int, int]:
        named = {at for column in columns.values() for at in _matches(row[1], column)[:1]}
        return len(named), sum(map(bool, row[1])) if named else 0

    best = max(islice(rows, HEADER_WITHIN), key=fit, default=None)
    return (fit(best)[0] if best else 0), best


def cell_text(value: Any) -> Any:
    if isinstance(value, datetime.date | datetime.time):
        return Unreadable(f"the spreadsheet turned this cell into a date ({value}); format the column as text")
    if isinstance(value, list | tuple):
        return "|".join(str(cell_text(item)) for item in value)
    if pd.isna(value):
        return ""
    if isinstance(value, float) and value.is_integer():
        return (
            str(int(value)) if abs(value) < 1e15 else Unreadable(f"{value:g} lost digits as a number; store it as text")
        )
    text = " ".join(re.sub("[\0\u200b]", "", str(value)).split())
    if re.search("[\ud800-\udfff]", text):
        return Unreadable("the text holds half of a Unicode character")
    return match[1] if (match := re.fullmatch(r'="(.*)"', text)) else text  # how spreadsheets are made to keep 007


def _split(path: Path, lines: Sequence[str], separator: str, strict: bool = True) -> list[Row]:
    csv.field_size_limit(MAX_LINE)
    rows, start = list[Row](), 1
    reader = csv.reader(
        (line.rstrip(" ") + "\n" for line in lines), delimiter=separator, strict=strict, skipinitialspace=True
    )
    try:
        for cells in reader:
            if separator == "\t" and any("\n" in cell and "\t" in cell for cell in cells):
                raise csv.Error("a quote runs over several rows")
            rows.append((start, [cell_text(cell) for cell in cells]))
            start = reader.line_num + 1
    except csv.Error as error:
        if separator != "\t":
            raise InputError(path, start, f"a quote is not closed, or text follows it ({error})") from None
        return [(n, [cell_text(cell) for cell in line.split("\t")]) for n, line in enumerate(lines, 1)]  # never quoted
    return rows


def delimited_rows(path: Path, layout: Layout, columns: Mapping[str, Column], limit: int) -> list[Row]:
    """The separator is the one under which the header is recognised best, then the one that splits most evenly."""
    lines = [line for _, line in numbered_lines(path, layout.encoding, limit)]
    lines = ["" if re.fullmatch(r"```\w*", line) else line for line in lines]  # the fence around a pasted table
    separator = {"tab": "\t", r"\t": "\t"}.get(layout.separator or "", layout.separator)
    if separator and len(separator) > 1:
        raise InputError(path, None, f"--{layout.prefix}separator must be one character, or `tab`")
    if lines and (declared := re.fullmatch(r'"?sep=(.)"?', lines[0])):
        separator, lines[0] = separator or declared[1], ""

    def fit(candidate: str) -> tuple[int, int]:
        rows = _split(path, lines[:HEADER_WITHIN], candidate, strict=False)
        named, header = find_header(rows, columns) if layout.header else (0, next((r for r in rows if r[1]), None))
        width = len(header[1]) if header else 0
        return named, sum(len(cells) == width > 1 for _, cells in rows)

    if not separator:
        best = max(SEPARATORS, key=fit)
        separator = best if fit(best)[1] else "\t"  # else one column, whose commas are part of the text
    return _split(path, lines, separator)


def _excel_cell(cell: Any) -> Any:
    if cell.data_type == "e":
        return Unreadable(f"the cell holds the spreadsheet error {cell.value}")
    if type(cell.value) is int and re.fullmatch("0+", cell.number_format or ""):  # 7 shown as 007
        return str(cell.value).zfill(len(cell.number_format))
    return cell_text(float(cell.value) if type(cell.value) is int else cell.value)


def excel_rows(path: Path, layout: Layout, columns: Mapping[str, Column], limit: int) -> list[Row]:
    import openpyxl

    content = io.BytesIO(b"".join(chunks(path, limit)))
    try:
        if sum(member.file_size for member in zipfile.ZipFile(content).infolist()) > limit:
            raise InputError(path, None, f"is over the limit of {limit / 2**20:,.0f} MiB unpacked; split it")
        sheets: dict[str, list[Row]] = {}
        for sheet in openpyxl.load_workbook(content, read_only=True, data_only=True).worksheets:
            sheet.reset_dimensions()  # some programs record a wrong size
            sheets[sheet.title] = [(n, list(map(_excel_cell, row))) for n, row in enumerate(sheet.iter_rows(), 1)]
    except (zipfile.BadZipFile, KeyError, ValueError, SyntaxError, OSError) as error:
        raise InputError(path, None, f"is not an xlsx workbook; save it as xlsx or CSV ({error})") from None
    fits = {name: find_header(rows, columns)[0] for name, rows in sheets.items() if any(any(c) for _, c in rows)}
    if layout.sheet:
        chosen = [name for name in sheets if name.strip().casefold() == layout.sheet.strip().casefold()]
    else:
        chosen = [name for name, fit in fits.items() if fit == max(fits.values())] or list(sheets)[:1]
    if len(chosen) != 1:
        raise InputError(path, None, f"has the sheets {', '.join(sheets)}; choose one with --{layout.prefix}sheet")
    return sheets[chosen[0]]


def json_rows(path: Path, layout: Layout, limit: int) -> list[Row]:
    """One object a line. Numbers keep the digits that they were written with."""
    records = []
    for number, line in numbered_lines(path, layout.encoding, limit):
        if line.strip():
            try:
                record = json.loads(line, parse_int=str, parse_float=str)
            except (ValueError, RecursionError) as error:
                raise InputError(path, number, f"is not one JSON value ({getattr(error, 'msg', error)})") from None
            if not isinstance(record, dict | str):
                raise InputError(path, number, "expected a JSON object, or a mention in quotes")
            record = record if isinstance(record, dict) else {"mention": record}
            records.append((number, {_plain(key): value for key, value in record.items()}))
    keys = list(dict.fromkeys(key for _, record in records for key in record))

    def text(value: Any) -> Any:
        return Unreadable("expected text, not an object") if isinstance(value, dict) else cell_text(value)

    return [(0, keys), *((number, [text(record.get(key)) for key in keys]) for number, record in records)]


def frame_rows(frame: pd.DataFrame) -> list[Row]:
    body = frame.itertuples(index=False, name=None)
    return [(0, list(map(str, frame.columns))), *((n, list(map(cell_text, row))) for n, row in enumerate(body, 1))]


def table_rows(path: Path, layout: Layout, columns: Mapping[str, Column], limit: int) -> list[Row]:
    head = next(chunks(path, limit), b"")[:64]
    if head.startswith(b"\xd0\xcf\x11\xe0"):
        raise InputError(path, None, "is an old or password-protected Excel file; save it as xlsx or CSV")
    if layout.format == "xlsx" or head.startswith(b"PK\x03\x04"):
        return excel_rows(path, layout, columns, limit)
    if layout.format == "jsonl" or (
        not layout.format and (suffix(path) in (".jsonl", ".ndjson") or head.startswith(b'{"'))
    ):
        return json_rows(path, layout, limit)
    return delimited_rows(path, layout, columns, limit)


def _places(source: Path | str, header: Row, columns: Mapping[str, Column], layout: Layout) -> dict[str, int]:
    line, cells = header
    places, seen = dict[str, int](), ", ".join(repr(str(cell)[:40]) for cell in cells[:12] if cell)
    for role, column in sorted(columns.items(), key=lambda item: item[1].chosen is None):
        if column.chosen == "none":
            continue
        free = ["" if at in places.values() else cell for at, cell in enumerate(cells)]
        found = _matches(free, column) if layout.header or column.chosen else []
        if len(found) > 1:
            options = " or ".join(f"{cells[at]!r} (column {at + 1})" for at in found)
            raise InputError(source, line, f"the {role} could be {options}; choose with {column.option}")
        if found:
            places[role] = found[0]
        elif column.required or column.chosen:
            cause = f"no {role} column among {seen}; give its name or number with {column.option}"
            raise InputError(source, line, f"{cause}, and --{layout.prefix}no-header if the first row is data")
    return places


def records(
    source: Path | str, rows: Sequence[Row], columns: Mapping[str, Column], layout: Layout
) -> Iterator[tuple[int, dict[str, str]]]:
    """The wanted cells of each row under the header, by role. Empty rows and repeats of the header are passed over."""
    if not (rows := [row for row in rows if any(row[1])]):
        raise InputError(source, None, "is empty")
    header = (find_header(rows, columns)[1] if layout.header and rows[0][0] else None) or rows[0]
    places = _places(source, header, columns, layout)
    for line, cells in rows:
        if layout.header and (line <= header[0] or (len(cells) > 1 and cells == header[1])):
            continue
        if layout.header and any(cells[len(header[1]) :]):
            cause = f"has {len(cells)} fields, but the header has {len(header[1])}"
            raise InputError(
                source, line, f"{cause}; quote text that holds the separator, or pass --{layout.prefix}separator"
            )
        record = {role: cells[at] if at < len(cells) else "" for role, at in places.items()}
        for value in record.values():
            if isinstance(value, Unreadable):
                raise InputError(source, line, value.cause)
        yield line, record
