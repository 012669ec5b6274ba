"""What a reviewer relies on: the docs, and imports that run one way."""

import ast
import re
import subprocess
import sys

import pytest

from lib.bundle import NOTEBOOKS, REFERENCE, ROOT
from lib.params import Params, load_params
from lib.run.manifest import read_manifest

LAYERS = ["data", "perturb", "models", "measure", "report", "audit", "run", "api"]


def test_the_readme_leads_from_every_result_to_the_notebook_that_made_it():
    lines, sections = (
        (ROOT / "README.md").read_text(encoding="utf-8").splitlines(),
        read_manifest(REFERENCE)["notebooks"],
    )
    assert set(sections) <= (names := {path.stem for path in NOTEBOOKS.glob("*.ipynb")})
    for name in names:
        section = sections.get(name, {"results": {}})
        (row,) = (line for line in lines if line.startswith(f"| [{name}]"))
        assert set(re.findall(r"figures/cpu/([^)]+)", row.replace(".md", ".csv"))) == set(section["results"])
    stored = {path.name for path in REFERENCE.iterdir() if path.suffix in (".csv", ".png")}
    assert stored == {name for section in sections.values() for name in section["results"]}


def test_every_parameter_is_documented_with_its_values():
    text, profiles = (ROOT / "docs/parameters.md").read_text(encoding="utf-8"), ("quick", "cpu", "paper")
    for name, field in Params.model_fields.items():
        values = [getattr(load_params(profile=profile), name) for profile in profiles]
        shown = [
            ", ".join(
                str(v).rpartition("/")[2] for v in (value if isinstance(value, list) else [value]) if v is not None
            )
            for value in values
        ]
        assert f"| `{name}` | {field.description} | {' | '.join(shown)} |" in text


@pytest.mark.parametrize(
    "page", [ROOT / "README.md", *sorted((ROOT / "docs").glob("*.md"))], ids=lambda page: page.name
)
def test_links_lead_somewhere(page):
    targets = re.findall(r"\]\((?!http)([^)#]+)", page.read_text(encoding="utf-8"))
    assert [target for target in targets if not (page.parent / target).exists()] == []


@pytest.mark.parametrize("layer", LAYERS[:-1])
def test_imports_run_one_way(layer):
    nodes = [node for path in (ROOT / "lib" / layer).rglob("*.py") for node in ast.walk(ast.parse(path.read_bytes()))]
    used = {
        node.module.split(".")[1]
        for node in nodes
        if isinstance(node, ast.ImportFrom) and node.module.startswith("lib.")
    }
    forbidden = set(LAYERS[LAYERS.index(layer) + 1 :]) | ({"models", "measure"} if layer == "report" else set())
    assert used and not used & forbidden


def test_opening_a_notebook_for_a_replay_loads_no_transformers():
    names = [path.stem for path in NOTEBOOKS.glob("*.ipynb")]
    script = f"[Study.of(name, {{'profile': 'cpu', 'replay': True}}) for name in {names}]"
    script = f"import sys; from lib.run.study import Study; {script}; sys.exit('transformers' in sys.modules)"
    assert subprocess.run([sys.executable, "-c", script], cwd=ROOT).returncode == 0


def test_reporting_and_reading_rows_load_no_torch():
    modules = ["lib.api", *(f"lib.report.{path.stem}" for path in (ROOT / "lib/report").glob("[!_]*.py"))]
    script = f"import sys, {', '.join(modules)}; sys.exit('torch' in sys.modules)"
    assert subprocess.run([sys.executable, "-c", script]).returncode == 0
