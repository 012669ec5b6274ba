"""Tables as LaTeX: nothing is lost, text stays text, and every table compiles within the page."""

import re
import shutil
import subprocess

import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st

from normprobe.compendium import REFERENCE
from normprobe.report.latex import latex_text, to_latex

needs_latex = pytest.mark.skipif(not shutil.which("pdflatex"), reason="needs pdflatex and booktabs")


def view_of(groups, rows, corpora, models):
    index = pd.MultiIndex.from_product([[f"Group {n}" for n in range(groups)], [f"Row {n}" for n in range(rows)]])
    names = [f"A model with a long name, {n}" for n in range(models)]
    columns = pd.MultiIndex.from_product([[f"Corpus {n}" for n in range(corpora)], names])
    numbers = np.arange(len(index) * len(columns)).reshape(len(index), -1)
    return pd.DataFrame(numbers, index, columns).map(lambda number: f"{number}.5 [-10.0, 99.9]")


def complaints(folder, tables):
    body = "\\clearpage\n".join(tables)
    preamble = r"\documentclass{article}\usepackage{array,booktabs,longtable}"
    page = f"{preamble}\\begin{{document}}\n{body}\\end{{document}}"
    (folder / "page.tex").write_text(page, encoding="utf-8")
    for _ in range(2):  # the second pass knows the labels
        subprocess.run(["pdflatex", "-interaction=batchmode", "-no-shell-escape", "page.tex"], cwd=folder)
    log = (folder / "page.log").read_text(errors="replace")
    assert "Output written" in log
    return re.findall(r"(?m)^(?:!|Overfull|LaTeX Warning|Missing character).*", log)


@given(st.integers(1, 4), st.integers(1, 30), st.integers(1, 3), st.integers(1, 5))
def test_each_cell_stands_once_under_one_caption_and_label(groups, rows, corpora, models):
    view = view_of(groups, rows, corpora, models)
    latex = to_latex(view, "A caption.", "name_1")
    assert sorted(map(int, re.findall(r"(\d+)\.5[ \\]", latex))) == list(range(view.size))
    assert latex.count(r"\caption{") == latex.count(r"\label{tab:name_1}") == 1 and "resizebox" not in latex


def test_a_wide_view_is_cut_into_panels_that_leave_out_their_empty_rows():
    view = pd.DataFrame("64.9 [56.8, 73.1]", ["Everywhere", "First only"], list("abcdef"))
    view.iloc[1, 1:] = ""
    latex = to_latex(view, "")
    assert (latex.count(r"\begin{longtable}"), latex.count("Everywhere"), latex.count("First only")) == (2, 2, 1)


def test_text_stays_text():
    latex = to_latex(pd.DataFrame({"a_b": [r"\input{x} 5% & $"]}), "#1", "a}b")
    assert r"\textbackslash{}input\{x\} 5\% \& \$" in latex and r"a\_b" in latex and r"\#1" in latex
    assert r"\label{tab:a-b}" in latex
    assert latex_text("-1.5 [-2, 0], MiniLM-L6-v2, λ") == r"$-$1.5 {[}$-$2, 0], MiniLM-L6-v2, $\lambda$"


@needs_latex
def test_a_wide_and_long_table_fits_the_page_and_one_that_cannot_is_noticed(tmp_path):
    assert complaints(tmp_path, [to_latex(view_of(3, 40, 3, 5), "A long caption. " * 20)]) == []
    assert complaints(tmp_path, [to_latex(view_of(3, 40, 2, 2), "Its headings wrap. " * 20)]) == []
    assert "Overfull" in complaints(tmp_path, [to_latex(pd.DataFrame({"a": ["x" * 200]}), "", "wide")])[0]


@needs_latex
def test_every_committed_table_compiles_within_the_page(tmp_path):
    tables = [path.read_text(encoding="utf-8") for path in sorted(REFERENCE.glob("*.tex"))]
    assert len(tables) == len(list(REFERENCE.glob("*.csv"))) and complaints(tmp_path, tables) == []
    assert all(table.count(r"\label{") == 1 and "resizebox" not in table for table in tables)
