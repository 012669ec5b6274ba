"""The one place where bytes become lines: gzip, encodings, line ends and size limits."""

import codecs
import gzip
import io
import warnings
import zlib
from collections.abc import Iterator
from pathlib import Path
from typing import IO, cast

from lib.errors import InputError, InputWarning

MAX_BYTES = 4 * 2**30  # unpacked; a full UMLS MRCONSO.RRF is a little over half of this
MAX_LINE = 2**24
CHUNK = 2**20
MARKS = {
    codecs.BOM_UTF32_LE: "utf-32",
    codecs.BOM_UTF32_BE: "utf-32",
    codecs.BOM_UTF16_LE: "utf-16",
    codecs.BOM_UTF16_BE: "utf-16",
}


def open_bytes(path: Path) -> IO[bytes]:
    """Open a file, unpacking it if its first bytes say gzip."""
    try:
        with path.open("rb") as stream:
            packed = stream.read(2) == b"\x1f\x8b"
    except OSError as error:
        raise InputError(path, None, f"cannot be opened ({error.strerror})") from None
    return cast(IO[bytes], gzip.open(path)) if packed else path.open("rb")


def chunks(path: Path, limit: int = MAX_BYTES) -> Iterator[bytes]:
    """The unpacked bytes of a file, refusing it past `limit`."""
    too_large = InputError(path, None, f"is over the limit of {limit / 2**20:,.0f} MiB unpacked; split it")
    with open_bytes(path) as stream:
        if path.stat().st_size > limit:
            raise too_large
        size = 0
        try:
            while chunk := stream.read(CHUNK):
                size += len(chunk)
                if size > limit:
                    raise too_large
                yield chunk
        except (EOFError, OSError, zlib.error) as error:
            raise InputError(path, None, f"is a damaged or unfinished gzip file ({error})") from None


def _undecodable_line(path: Path, encoding: str, limit: int) -> int | None:
    """The first line that is not valid in `encoding`, if any."""
    decoder, line = codecs.getincrementaldecoder(encoding)(), 1
    try:
        for chunk in chunks(path, limit):
            text = decoder.decode(chunk)
            if "\0" in text:
                raise InputError(path, line + text[: text.index("\0")].count("\n"), "holds binary data, not text")
            line += text.count("\n")
        decoder.decode(b"", final=True)
    except UnicodeDecodeError as error:
        return line + error.object[: error.start].count(b"\n")
    return None


def _declared_encoding(head: bytes) -> str | None:
    for mark, encoding in MARKS.items():
        if head.startswith(mark):
            return encoding
    for offset, encoding in ((1, "utf-16-le"), (0, "utf-16-be")):  # Latin text without a byte-order mark
        if head[offset::2].count(0) > len(head) / 3 > 10 * head[1 - offset :: 2].count(0):
            return encoding
    return None


def choose_encoding(path: Path, encoding: str | None = None, limit: int = MAX_BYTES) -> str:
    """The stated encoding, else the one that the file declares, else UTF-8, else Windows-1252 with a warning."""
    stated = encoding or _declared_encoding(next(chunks(path, limit), b"")[:4096])
    try:
        bad = _undecodable_line(path, stated or "utf-8", limit)
    except LookupError:
        raise InputError(path, None, f"there is no encoding called {encoding!r}") from None
    if bad is None:
        return stated or "utf-8"
    if stated or _undecodable_line(path, "cp1252", limit):
        raise InputError(path, bad, f"is not valid {stated or 'UTF-8'}; name its encoding with --encoding")
    message = f"{path}, line {bad}: not UTF-8, so read as Windows-1252; if that is wrong, pass --encoding"
    warnings.warn(message, InputWarning, stacklevel=2)
    return "cp1252"


def numbered_lines(path: Path, encoding: str | None = None, limit: int = MAX_BYTES) -> Iterator[tuple[int, str]]:
    """Each line with its number, without its line end or byte-order mark."""
    encoding = choose_encoding(path, encoding, limit)
    with io.TextIOWrapper(open_bytes(path), encoding=encoding) as stream:
        for number, line in enumerate(iter(lambda: stream.readline(MAX_LINE + 1), ""), 1):
            if len(line) > MAX_LINE:
                raise InputError(path, number, f"is longer than the limit of {MAX_LINE:,} characters")
            yield number, line.removesuffix("\n").lstrip("\ufeff")
