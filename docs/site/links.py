"""What is wrong with a built site: a link that leads nowhere, or something that is loaded from another host."""

import re
from html.parser import HTMLParser
from pathlib import Path
from urllib.parse import unquote, urlsplit


class _Page(HTMLParser):
    def __init__(self, path: Path) -> None:
        super().__init__()
        self.anchors, self.addresses = {""}, list[tuple[str, str]]()
        self.feed(path.read_text(encoding="utf-8"))

    def handle_starttag(self, tag: str, attrs: list[tuple[str, str | None]]) -> None:
        self.anchors.update(value for name, value in attrs if name == "id" and value)
        self.addresses += [(tag, value) for name, value in attrs if name in ("href", "src", "data") and value]


def faults(site: Path) -> list[str]:
    """Links to other sites are not followed."""
    pages, found = {path.resolve(): _Page(path) for path in site.rglob("*.html")}, []
    for path, page in pages.items():
        for tag, address in page.addresses:
            parts = urlsplit(address)
            target = (path.parent / unquote(parts.path)).resolve() if parts.path else path
            if parts.scheme or parts.netloc:
                found += [f"{path.name} loads {address}"] * (tag != "a" and parts.scheme != "data")
            elif not target.is_file() or (target in pages and unquote(parts.fragment) not in pages[target].anchors):
                found.append(f"{path.name} links to {address}, which is not there")
    styles = (
        path
        for path in site.rglob("*.css")
        if re.search(r"""(url\(|@import )["']?(https?:)?//""", path.read_text("utf-8"))
    )
    return found + [f"{path.name} loads from another host" for path in styles]
