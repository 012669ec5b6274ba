"""Annotated documents in BioC (XML or JSON) and in BioSyn's `.concept` folders, one document at a time."""

import re
from collections import Counter
from collections.abc import Iterator, Mapping
from itertools import islice
from typing import Any, cast
from xml.etree import ElementTree

from lib.data.ids import parse_gold
from lib.data.pubtator import Annotation, Document
from lib.data.textfile import MAX_LINE, PACKED, InputFile

MAX_DEPTH = 100  # of XML elements
MAX_DOCUMENT_BYTES = 4 * MAX_LINE  # of XML
TEXTLESS = "annotation without text"
_ID_KEYS = (  # patterns for the infons that hold a concept's id, in lower case; an earlier one wins
    *("identifier", "concept_?id", "mesh", "omim", "cui", "concept"),
    *("ncbi ?gene( identifier)?", "ncbi ?taxonomy", ".* identifier", "id"),
)
Node = Mapping[str, Any]  # a document, passage, sentence or annotation, as BioC's JSON has it


def _from_xml(element: ElementTree.Element) -> Node:
    children = {
        f"{tag}s": [_from_xml(child) for child in element.findall(tag)] for tag in ("passage", "sentence", "annotation")
    }
    infons = {infon.get("key", ""): infon.text for infon in element.findall("infon")}
    fields = {name: element.findtext(name) for name in ("id", "text", "offset")}
    return {**children, **fields, "infons": infons, "locations": [at.attrib for at in element.findall("location")]}


def _xml_documents(file: InputFile) -> Iterator[Node]:
    """XML declares its own encoding, so the parser is given bytes unless the user has stated one."""
    parser: ElementTree.XMLPullParser = ElementTree.XMLPullParser(["start", "end"])
    open_elements, held = list[ElementTree.Element](), 0
    pieces: Iterator[str | bytes] = file.text() if file.stated_encoding else file.chunks()
    for at, piece in enumerate(pieces):
        if "<!ENTITY" in str(piece):
            raise file.error(None, "declares XML entities, which BioC does not use")
        if (held := held + len(piece)) > MAX_DOCUMENT_BYTES:
            raise file.error(None, f"has a document over the limit of {MAX_DOCUMENT_BYTES // 2**20} MiB")
        parser.feed(piece if at else piece.lstrip())
        for event, element in cast(Iterator[tuple[str, ElementTree.Element]], parser.read_events()):
            if event == "start":
                open_elements.append(element)
                if len(open_elements) > MAX_DEPTH:
                    raise file.error(None, f"is nested deeper than the limit of {MAX_DEPTH} elements")
            elif open_elements.pop().tag == "document":
                yield _from_xml(element)
                held = 0
                for parent in open_elements[-1:]:
                    parent.remove(element)
    parser.close()


def _json_documents(file: InputFile) -> Iterator[Node]:
    root = file.json()
    for top in root if isinstance(root, list) else root.get("PubTator3", [root]):
        yield from top.get("documents") or [top]


def _add_passage(document: Document, passage: Node, tally: Counter[str]) -> None:
    shift = len(document.text) - int(passage.get("offset") or 0)
    document.text += (passage.get("text") or "") + " "
    for annotation in passage.get("annotations") or ():
        infons = {key.lower(): str(value or "") for key, value in (annotation.get("infons") or {}).items()}
        if infons.get("compositerole") == "IndividualMention":
            tally["part of a composite mention"] += 1
        elif not (text := (annotation.get("text") or "").strip()):
            tally[TEXTLESS] += 1
        else:
            start = next((int(place["offset"]) + shift for place in annotation.get("locations") or ()), -1)
            ids = (value for pattern in _ID_KEYS for key, value in infons.items() if re.fullmatch(pattern, key))
            gold = next((parse_gold(value, tally) for value in ids if value), None)
            placed = start >= 0 and document.text.startswith(text, start)
            document.annotations.append(Annotation(text, infons.get("type", ""), gold, 0, start if placed else None))
    for sentence in passage.get("sentences") or ():
        _add_passage(document, sentence, tally)


def bioc_documents(file: InputFile, tally: Counter[str]) -> Iterator[Document]:
    is_xml = file.start.lstrip(b"\xef\xbb\xbf\xff\xfe\0 \r\n\t").startswith(b"<")
    try:
        for node in _xml_documents(file) if is_xml else _json_documents(file):
            document = Document(str(node.get("id")))
            for passage in [*(node.get("passages") or ()), {"annotations": node.get("annotations")}]:
                _add_passage(document, passage, tally)
            yield document
    except ElementTree.ParseError as error:
        raise file.error(error.position[0], f"is not well-formed XML ({error})") from None
    except (ValueError, LookupError, TypeError, AttributeError, RecursionError) as error:
        raise file.error(None, f"is not BioC ({error!r})") from None


def _concept_lines(file: InputFile, tally: Counter[str]) -> Iterator[Annotation]:
    for number, line in file.lines():
        if line.strip():
            if len(fields := line.split("||")) != 5 or not fields[3].strip():
                raise file.error(number, "expected document||start|end||type||mention||id")
            gold = parse_gold(fields[4], tally) if fields[4].strip() else None
            yield Annotation(fields[3].strip(), fields[2].strip(), gold, number)


def concept_documents(source: InputFile, tally: Counter[str]) -> Iterator[Document]:
    """One `.concept` file or a folder of them. A `.txt` of the same name is the abstract."""
    encoding, endings = source.stated_encoding, ("", *PACKED)
    inside = sorted(path for end in endings for path in source.path.glob(f"*.concept{end}"))
    files = (InputFile(path, encoding, source.limit, source.prefix) for path in inside)
    for file in files if source.path.is_dir() else [source]:
        name = file.path.name.rpartition(".concept")[0] or file.path.name
        abstracts = [path for end in endings if (path := file.path.with_name(f"{name}.txt{end}")).exists()]
        pieces = InputFile(abstracts[0], encoding, MAX_LINE, source.prefix).text() if abstracts else ()
        text = "".join(pieces).replace("\n", " ")
        annotations = _concept_lines(file, tally)
        while some := list(islice(annotations, 10_000)):
            yield Document(name, text, some)
