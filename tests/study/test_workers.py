"""Local workers fill the cache, and losing one loses no result."""

import os
import subprocess
import sys

import psutil
import pytest

from normprobe.study.executors import Processes
from normprobe.study.jobs import by_model, dry_run, start
from normprobe.study.reproduce import declared, one_thread


@pytest.fixture
def plan(tmp_path, monkeypatch):
    monkeypatch.delenv("OMP_NUM_THREADS", raising=False)
    return declared(["00"], {"profile": "smoke", "out": tmp_path / "out", "cache": tmp_path / "cache"})


def workers():
    return [child for child in psutil.Process().children() if "spawn_main" in " ".join(child.cmdline())]


@pytest.mark.slow
def test_every_job_is_cached_by_one_thread_workers_that_end_with_the_run(plan):
    with one_thread(), Processes(2) as executor:
        start(executor, *plan)(plan[0][0])
        assert [worker.environ()["OMP_NUM_THREADS"] for worker in workers()] == ["1", "1"]
    assert dry_run(plan[0]).count(" cached ") == 6 and not workers() and "OMP_NUM_THREADS" not in os.environ


def test_a_killed_worker_leaves_its_jobs_to_the_notebook(plan):
    (study,) = plan[0]
    with Processes(1) as executor:
        wait_for = start(executor, *plan)
        workers()[0].kill()
        wait_for(study)
    assert dry_run([study]).count(" to run ") == 6 and study.rows("baselines")["model"].nunique() == 3


def test_a_busy_worker_ends_when_its_parent_is_killed():
    script = (
        "pool = Processes(1); print(pool.submit(os.getpid).result(), flush=True); pool.submit(time.sleep, 600).result()"
    )
    script = f"import os, time; from normprobe.study.executors import Processes; {script}"
    with subprocess.Popen([sys.executable, "-c", script], stdout=subprocess.PIPE, stderr=subprocess.DEVNULL) as parent:
        worker = psutil.Process(int(parent.stdout.readline()))
        parent.kill()
        assert parent.stdout.read() == b""  # which returns only when no process holds the pipe
    assert not worker.is_running() or worker.status() == psutil.STATUS_ZOMBIE


def test_under_a_bound_all_notebooks_finish_with_one_model_before_the_next(tmp_path, monkeypatch):
    monkeypatch.setenv("NORMPROBE_CACHE_LIMIT", "1GB")
    studies = declared(["02", "03"], {"profile": "smoke", "seeds": "0,1", "out": tmp_path, "cache": tmp_path})[0]
    assert [{task.notebook[:2] for task in group} for group in by_model(studies)] == [{"02", "03"}] * 2
