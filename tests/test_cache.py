import errno
import json
import subprocess
import sys
import threading
from dataclasses import replace

import pandas as pd
import pytest

from normprobe.cache import Cache
from normprobe.storage import atomic
from normprobe.study.measure import predictions

from lib.models.ranker import ranker

ROWS = pd.DataFrame({"a": range(99)})


def never():
    raise AssertionError("this should have come from the cache")


@pytest.mark.parametrize("file", ["rows.parquet", "receipt.json"])
def test_a_truncated_entry_is_made_again(tmp_path, file):
    Cache(tmp_path).frame("kind", "key", lambda: ROWS)
    assert Cache(tmp_path).frame("kind", "key", never).equals(ROWS)
    path = tmp_path / "kind/key" / file
    path.write_bytes(path.read_bytes()[:50])
    assert Cache(tmp_path).frame("kind", "key", lambda: ROWS + 1).equals(ROWS + 1)


@pytest.mark.parametrize(
    "spoil", [lambda r: None, lambda r: [], lambda r: {"files": r["files"]}, lambda r: r | {"seconds": 1}]
)
def test_an_entry_with_a_receipt_of_another_shape_is_made_again(tmp_path, spoil):
    Cache(tmp_path).frame("kind", "key", lambda: ROWS)
    path = tmp_path / "kind/key/receipt.json"
    path.write_text(json.dumps(spoil(json.loads(path.read_text()))))
    assert Cache(tmp_path).frame("kind", "key", lambda: ROWS + 1).equals(ROWS + 1)


def test_a_kill_while_writing_leaves_no_entry_and_no_held_lock(tmp_path):
    script = """
import os, pathlib, sys
from normprobe.cache import Cache
Cache(pathlib.Path(sys.argv[1])).folder("kind", "key", lambda f: [(f / "rows.parquet").write_text("half"), os._exit(9)])
"""
    assert subprocess.run([sys.executable, "-c", script, tmp_path]).returncode == 9
    assert not (tmp_path / "kind/key").exists()
    assert Cache(tmp_path).frame("kind", "key", lambda: ROWS).equals(ROWS)


def test_a_full_disk_leaves_the_old_file(write, tmp_path):
    path = write("table.csv", "old")
    with pytest.raises(OSError), atomic(path) as scratch:
        scratch.write_text("ne")
        raise OSError(errno.ENOSPC, "No space left on device")
    assert path.read_text() == "old" and list(tmp_path.iterdir()) == [path]


def test_two_runs_that_share_a_cache_do_the_work_once(tmp_path):
    started, results = threading.Event(), []
    second = threading.Thread(target=lambda: started.wait() and results.append(Cache(tmp_path).frame("k", "k", never)))

    def slow():
        started.set()
        second.join(0.3)
        return ROWS

    second.start()
    Cache(tmp_path).frame("k", "k", slow)
    second.join()
    assert results[0].equals(ROWS)


def test_a_changed_setting_or_mention_changes_the_key(study, corpus):
    changes = [
        {},
        {"ranker_rate": 0.01},
        {"ranker_pairs": "names"},
        {"retriever": "bm25"},
        {"ranker_epochs": 3},
        {"freeze_words": False},
    ]
    keys = [ranker(study(**change), corpus).key for change in changes]
    edited = replace(corpus, splits={**corpus.splits, "train": corpus.splits["train"][1:]})
    assert len({*keys, ranker(study(), edited).key, ranker(study(), corpus, seed=1).key}) == len(changes) + 2
    assert ranker(study(max_variants=9), corpus).key == keys[0]


def test_a_second_run_builds_no_model_unless_a_setting_needs_it(study, corpus):
    first = predictions(study(), [ranker(study(), corpus)], ["clean", "concatenation"])
    system = ranker(study(), corpus)
    system.build = never
    pd.testing.assert_frame_equal(predictions(study(), [system], ["clean", "concatenation"]), first)
    with pytest.raises(AssertionError, match="from the cache"):
        predictions(study(max_variants=5), [system], ["concatenation"])
