"""Writing a table of links to a file, in the format that its suffix names."""

import re
from collections.abc import Callable, Iterable, Iterator
from contextlib import suppress
from pathlib import Path
from urllib.parse import quote

import pandas as pd
import yaml

from normprobe import __version__
from normprobe.cache import default_cache
from normprobe.errors import ParameterError
from normprobe.files.vocabulary import KnownIds, shorten
from normprobe.link.inputs import Inputs
from normprobe.report.tables import spreadsheet_safe
from normprobe.storage import atomic, file_sha256, fingerprint, refuse_to_replace, write_text

Blocks = Iterable[pd.DataFrame]
SUFFIXES = (".sssom.tsv", ".tsv", ".csv", ".xlsx", ".jsonl")
SHEET_ROWS, CELL_CHARACTERS = 2**20, 2**15 - 1  # Excel's limits
SSSOM_COLUMNS = [
    *("subject_id", "subject_label", "predicate_id", "object_id", "object_label", "mapping_justification"),
    *("match_string", "confidence"),
]
_PREFIXES = {"mention": "urn:normprobe:mention:", "concept": "urn:normprobe:concept:"}  # for what has no address
_ADDRESSES = {
    "mesh": "http://id.nlm.nih.gov/mesh/",
    "omim": "https://omim.org/entry/",
    "snomedct": "http://snomed.info/id/",
    "umls": "https://uts.nlm.nih.gov/uts/umls/concept/",
    "orphanet": "http://www.orpha.net/ORDO/Orphanet_",
    "efo": "http://www.ebi.ac.uk/efo/EFO_",
    **{
        name.lower(): f"http://purl.obolibrary.org/obo/{name}_"
        for name in ("HP", "MONDO", "DOID", "GO", "CL", "CHEBI", "UBERON", "NCIT", "MP", "NCBITaxon", "PR", "SO")
    },
}
_PREDICATES = {  # a concept's narrow synonym is narrower than it, so from that mention the concept is the broader
    "related synonym": "skos:relatedMatch",
    "narrow synonym": "skos:broadMatch",
    "broad synonym": "skos:narrowMatch",
}


def _suffix(path: Path) -> str:
    if not (found := [suffix for suffix in SUFFIXES if path.name.lower().endswith(suffix)]):
        raise ParameterError(f"out: {path} must end in one of {', '.join(SUFFIXES)}")
    return found[0]


def _receipt(path: Path) -> Path:
    """A table cannot say who wrote it, or whether it was edited since, so the cache remembers each one's checksum."""
    return default_cache() / "exports" / f"links-{file_sha256(path)}"


def check_output(out: str | Path, inputs: Inputs, force: bool) -> None:
    _suffix(path := Path(out).expanduser())
    if path.is_dir():
        raise ParameterError(f"out: {path} is a folder")
    sources = inputs.mentions, inputs.vocabulary, inputs.train
    refuse_to_replace([path], lambda _: _receipt(path).exists(), "as `normalize` left it", force, sources)


def as_text(blocks: Blocks, separator: str, for_spreadsheet: bool) -> Iterator[str]:
    for number, block in enumerate(blocks):
        block = spreadsheet_safe(block) if for_spreadsheet else block
        yield block.to_csv(sep=separator, index=False, header=not number, lineterminator="\n")


def _write_workbook(path: Path, blocks: Blocks) -> None:
    """Text is stored as text, so it needs no apostrophe. A control character, which XML cannot hold, is escaped."""
    from openpyxl import Workbook
    from openpyxl.cell import WriteOnlyCell

    def cell(value: object) -> object:
        if not isinstance(value, str):
            return None if pd.api.types.is_scalar(value) and pd.isna(value) else value
        if len(value) > CELL_CHARACTERS:
            raise ParameterError(f"out: a cell of a workbook holds {CELL_CHARACTERS:,} characters; write TSV or CSV")
        text = WriteOnlyCell(sheet, re.sub(r"[\0-\x08\x0b\x0c\x0e-\x1f]", lambda char: f"_x{ord(char[0]):04X}_", value))
        text.data_type = "s"
        return text if value else None

    book, rows = Workbook(write_only=True), 1
    sheet = book.create_sheet("links")
    try:
        for number, block in enumerate(blocks):
            if (rows := rows + len(block)) > SHEET_ROWS:
                raise ParameterError(f"out: a sheet holds {SHEET_ROWS:,} rows; write TSV or CSV")
            for row in [block.columns] * (not number) + block.to_numpy(object).tolist():
                sheet.append(list(map(cell, row)))
    finally:
        book.save(path)


def _curie(id_: str, ids: KnownIds) -> str:
    """An id with the prefix that it has, or that of its source, or else ours."""
    prefix, colon, code = shorten(id_).partition(":")
    if not (colon and re.fullmatch(r"[A-Za-z][\w.]*", prefix, re.ASCII)):
        sources = ids.vocabulary.details(id_).sources if id_ in ids.vocabulary else ()
        prefix, code = next((name for name in sources[:1] if name in ("MESH", "OMIM", "UMLS")), "concept"), id_
    return f"{prefix}:{quote(code, safe='')}"


def _mappings(block: pd.DataFrame, ids: KnownIds) -> Iterator[tuple[object, ...]]:
    """A mention is an exact match only of a name that it spells. Each part of a composite is narrower than it."""
    (mention,) = (name for name in block if name.casefold() == "mention")
    columns = [mention, "concept_id", "score", "matched_name", "matched_kind", "other_ids"]
    for text, id_, score, matched, kind, others in block[columns].astype({mention: str}).to_numpy().tolist():
        text, parts = (
            " ".join(text.split()),
            [part for each in (id_, *others.split("|")) if each for part in ids.concepts_in(each)],
        )
        close = "skos:exactMatch" if text.casefold() == matched.casefold() else "skos:closeMatch"
        for at, part in enumerate(parts):
            predicate = "skos:narrowMatch" if len(parts) > 1 else _PREDICATES.get(kind, close)
            subject, sure = f"mention:{fingerprint(text)}", score if 0 <= score <= 1 and not at else None
            yield (
                subject,
                text,
                predicate,
                _curie(part, ids),
                ids.name(part),
                "semapv:LexicalMatching",
                matched * (not at),
                sure,
            )


def _as_sssom(blocks: Blocks, ids: KnownIds, for_spreadsheet: bool) -> Iterator[str]:
    """Each distinct mapping once. A mention with no answer has none."""
    found = {row[:4]: row for block in blocks for row in _mappings(block, ids)}
    table = pd.DataFrame(found.values(), columns=SSSOM_COLUMNS)
    used = sorted({curie.partition(":")[0] for curie in table["object_id"]} - set(_PREFIXES))
    metadata = {
        "curie_map": {name: _ADDRESSES.get(name.lower(), f"https://bioregistry.io/{name}:") for name in used}
        | _PREFIXES,
        "license": "https://w3id.org/sssom/license/unspecified",
        "mapping_set_id": f"https://w3id.org/sssom/mappings/{fingerprint(list(found))}",
        "mapping_tool": "normprobe",
        "mapping_tool_version": __version__,
    }
    yield "".join(f"#{line}\n" for line in yaml.safe_dump(metadata).splitlines())
    yield from as_text([table], "\t", for_spreadsheet)


def write_output(out: str | Path, blocks: Blocks, inputs: Inputs, for_spreadsheet: bool = True) -> None:
    """The file appears whole, or not at all."""
    texts: dict[str, Callable[[], Iterable[str]]] = {
        ".tsv": lambda: as_text(blocks, "\t", for_spreadsheet),
        ".csv": lambda: as_text(blocks, ",", for_spreadsheet),
        ".jsonl": lambda: (
            each.to_json(orient="records", lines=True, force_ascii=False, date_format="iso") for each in blocks
        ),
        ".sssom.tsv": lambda: _as_sssom(blocks, inputs.ids, for_spreadsheet),
    }
    with atomic(path := Path(out).expanduser().resolve()) as scratch:
        if (suffix := _suffix(Path(out))) == ".xlsx":
            _write_workbook(scratch, blocks)
        else:
            with scratch.open("w", encoding="utf-8", errors="backslashreplace", newline="") as stream:
                stream.writelines(texts[suffix]())
    with suppress(OSError):
        write_text(_receipt(path), "")
