"""Progress leaves nothing behind in a notebook, and whole lines in a log."""

import nbformat
import pytest
from nbclient import NotebookClient

from normprobe import progress

LOOP = """
import time
from normprobe import progress
progress.DELAY = 0.01
progress.say_once("a notice")
for _ in progress.progress(range(3), "outer"):
    for _ in progress.progress(range(3), "inner"):
        time.sleep(0.5)
"""


@pytest.mark.slow
def test_a_notebook_is_left_without_bars_or_red_boxes(monkeypatch):
    monkeypatch.delenv("NORMPROBE_PROGRESS")
    notebook = NotebookClient(nbformat.v4.new_notebook(cells=[nbformat.v4.new_code_cell(LOOP)])).execute()
    notice, *bars = notebook.cells[0].outputs
    assert (notice.name, notice.text) == ("stdout", "a notice\n")
    assert bars and all(bar.data == {"text/plain": ""} for bar in bars)


def test_a_log_gets_whole_lines(monkeypatch, capsys):
    monkeypatch.delenv("NORMPROBE_PROGRESS")
    monkeypatch.setattr(progress, "DELAY", 0)
    assert list(progress.progress(range(3), "counting")) == [0, 1, 2]
    logged = capsys.readouterr().err
    assert logged.startswith("counting:") and logged.count("\n") == 1 and "\r" not in logged
