"""Whether a study may write into a results folder."""

from pathlib import Path

from lib.errors import InputError
from lib.overwriting import read_record, refuse_to_replace
from lib.params import Params
from lib.report.rows import open_rows
from lib.run.manifest import Section
from lib.storage import file_sha256, fingerprint

BESIDE = {".csv": (".csv", ".md", ".tex"), ".png": (".png", ".pdf")}  # the files of a table, and of a figure


def corpus_place(params: Params) -> str | None:
    """Tells two corpora of one name apart in a manifest, which holds no path."""
    return fingerprint(str(Path(params.corpus).resolve())) if params.corpus else None


def _is_same_study(section: Section, params: Params) -> bool:
    """The same profile on the same corpus, which may since have been edited or moved, but not both."""
    recorded = section.get("parameters", {})
    if recorded.get("profile") != params.profile or bool(recorded.get("corpus")) != bool(params.corpus):
        return False
    if not params.corpus or params.replay or section.get("corpus_place") == corpus_place(params):
        return True
    files = {Path(params.corpus, name.partition("/")[2]): found for name, found in section.get("data", {}).items()}
    return bool(files) and all(p.is_file() and "sha256:" + file_sha256(p) == found for p, found in files.items())


def _is_rows(path: Path) -> bool:
    try:
        return bool(open_rows(path))
    except InputError:
        return not path.is_dir() and path.read_bytes()[:4] == b"PAR1" and b"normprobe" in path.read_bytes()


def check_destination(params: Params, out: Path, rows_folder: Path, writes: list[str], rows: list[Path]) -> None:
    """Refuse another study's folder, and any file to be written that the folder's manifest does not list."""
    manifest = out / "manifest.json"
    sections: dict[str, Section] = read_record(manifest).get("notebooks", {})
    drawn_from_others = params.replay and any(out.glob("rows/*.parquet")) and not rows_folder.samefile(out / "rows")
    is_same = not drawn_from_others and all(_is_same_study(section, params) for section in sections.values())
    study = f"the profile {params.profile}" + f" on the corpus {params.corpus}" * bool(params.corpus)
    what = f"drawn from the rows in {rows_folder}" if drawn_from_others else f"the results of {study}"
    refuse_to_replace([out], lambda _: is_same, what, params.force)
    listed = {name for section in sections.values() for name in (*section.get("writes", ()), *section["results"])}
    files = {(out / name).with_suffix(suffix): name for name in writes for suffix in BESIDE[Path(name).suffix]}

    def is_ours(path: Path) -> bool:
        return bool(sections) if path == manifest else files[path] in listed if path in files else _is_rows(path)

    refuse_to_replace([manifest, *files, *rows], is_ours, "written by an earlier run", params.force)
