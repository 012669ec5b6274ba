"""Annotated documents in BioC (XML or JSON) and in BioSyn's `.concept` folders."""

import json
from collections import Counter
from collections.abc import Mapping
from pathlib import Path
from typing import Any
from xml.etree import ElementTree

from lib.data.ids import parse_gold
from lib.data.pubtator import Annotation, Document
from lib.data.textfile import chunks, numbered_lines
from lib.errors import InputError

_ID_KEYS = ("identifier", "concept_id", "conceptid", "mesh", "omim", "cui", "concept", "id")


def _from_xml(element: Any) -> dict[str, Any]:
    """An element in the shape of BioC's JSON."""
    node = {
        f"{tag}s": [_from_xml(child) for child in element.findall(tag)]
        for tag in ("document", "passage", "sentence", "annotation")
    }
    infons = {infon.get("key", ""): infon.text for infon in element.findall("infon")}
    fields = {name: element.findtext(name) for name in ("id", "text", "offset")}
    return node | fields | {"infons": infons, "locations": [place.attrib for place in element.findall("location")]}


def _add_passage(path: Path, document: Document, passage: Mapping[str, Any], tally: Counter[str]) -> None:
    shift = len(document.text) - int(passage.get("offset") or 0)
    document.text += (passage.get("text") or "") + " "
    for annotation in passage.get("annotations") or ():
        infons = {key.lower(): str(value or "") for key, value in (annotation.get("infons") or {}).items()}
        if infons.get("compositerole") == "IndividualMention":
            tally["part of a composite mention"] += 1
            continue
        if not (text := (annotation.get("text") or "").strip()):
            raise InputError(path, None, f"an annotation of document {document.id} has no text")
        start = next((int(place["offset"]) + shift for place in annotation.get("locations") or ()), -1)
        gold = next((parse_gold(infons[key], tally) for key in _ID_KEYS if infons.get(key)), None)
        placed = start >= 0 and document.text.startswith(text, start)
        document.annotations.append(Annotation(text, infons.get("type", ""), gold, 0, start if placed else None))
    for sentence in passage.get("sentences") or ():
        _add_passage(path, document, sentence, tally)


def read_bioc(path: Path, encoding: str | None, limit: int) -> tuple[list[Document], Counter[str]]:
    content, tally, documents = b"".join(chunks(path, limit)), Counter[str](), []
    try:
        if content[:64].lstrip(b"\xef\xbb\xbf\xff\xfe\0 \r\n\t").startswith(b"<"):
            if b"<!ENTITY" in content:
                raise InputError(path, None, "declares XML entities, which BioC does not use")
            root: Any = _from_xml(ElementTree.fromstring(content.decode(encoding) if encoding else content.lstrip()))
        else:
            root = json.loads("\n".join(line for _, line in numbered_lines(path, encoding, limit)))
        tops = root if isinstance(root, list) else root.get("PubTator3", [root])
        for node in (node for top in tops for node in top.get("documents") or [top]):
            documents.append(Document(str(node.get("id"))))
            for passage in [*(node.get("passages") or ()), {"annotations": node.get("annotations")}]:
                _add_passage(path, documents[-1], passage, tally)
    except ElementTree.ParseError as error:
        raise InputError(path, error.position[0], f"is not well-formed XML ({error})") from None
    except (ValueError, KeyError, TypeError, AttributeError, LookupError, RecursionError) as error:
        raise InputError(path, getattr(error, "lineno", None), f"is not BioC ({error})") from None
    return documents, tally


def read_concept_files(path: Path, encoding: str | None, limit: int) -> tuple[list[Document], Counter[str]]:
    """One `.concept` file or a folder of them. A `.txt` of the same name is the abstract."""
    documents, tally = [], Counter[str]()
    for file in sorted([*path.glob("*.concept"), *path.glob("*.concept.gz")]) if path.is_dir() else [path]:
        name = file.name.removesuffix(".gz").removesuffix(".concept")
        abstracts = [found for end in (".txt", ".txt.gz") if (found := file.with_name(name + end)).exists()]
        lines = numbered_lines(abstracts[0], encoding, limit) if abstracts else iter(())
        documents.append(document := Document(name, " ".join(line for _, line in lines)))
        for number, line in numbered_lines(file, encoding, limit):
            if line.strip():
                if len(fields := line.split("||")) != 5 or not fields[3].strip():
                    raise InputError(file, number, "expected document||start|end||type||mention||id")
                gold = parse_gold(fields[4], tally) if fields[4].strip() else None
                document.annotations.append(Annotation(fields[3].strip(), fields[2].strip(), gold, number))
    return documents, tally
