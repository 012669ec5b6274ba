"""The committed rows stay small enough to clone, and each file names the commit that made it."""

import re

from lib.bundle import REFERENCE
from lib.report.rows import open_rows
from lib.run.manifest import read_manifest

FILES = sorted((REFERENCE / "rows").glob("*.parquet"))


def test_they_take_at_most_2_mb_each_and_20_mb_in_all():
    sizes = [path.stat().st_size for path in FILES]
    assert max(sizes) <= 2e6 and sum(sizes) <= 20e6


def test_the_manifest_names_the_clean_commit_that_made_each():
    made = {path.name: open_rows(path).notes["commit"] for path in FILES}
    assert [name for name, commit in made.items() if not re.fullmatch("[0-9a-f]{40}", str(commit))] == []
    sections = read_manifest(REFERENCE)["notebooks"].values()
    read = {pair for section in sections for pair in section.get("rows", {}).items()}
    assert read and read <= made.items()


def test_the_manifest_has_the_checksums_and_encoders_of_every_corpus():
    for section in read_manifest(REFERENCE)["notebooks"].values():
        for name in section.get("rows", {}):
            notes = open_rows(REFERENCE / "rows" / name).notes
            assert notes["data"].items() <= section["data"].items()
            assert notes["encoders"].items() <= section["encoders"].items()
