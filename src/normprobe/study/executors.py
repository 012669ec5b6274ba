"""Where jobs run: in processes on this machine, or on a Dask cluster. Both are a `concurrent.futures.Executor`."""

import multiprocessing
import os
import pickle
import signal
import subprocess
import sys
import threading
import uuid
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import Executor, Future, ProcessPoolExecutor
from contextlib import contextmanager
from multiprocessing.connection import Connection
from pathlib import Path
from typing import Any

from tqdm import tqdm

from normprobe.errors import NormprobeError

WAIT_FOR_WORKERS = 3600  # seconds: a batch queue may be slow to start them


def _start(lifeline: Connection) -> None:
    """In a new process. It ends at once when the other end of the pipe closes, as it does if the parent is killed."""
    tqdm.set_lock(threading.RLock())  # its own is a semaphore, which an abrupt end would leak
    signal.signal(signal.SIGINT, signal.SIG_IGN)
    os.environ["NORMPROBE_PROGRESS"] = "off" if os.environ.get("NORMPROBE_PROGRESS") == "off" else "lines"
    threading.Thread(target=lambda: (lifeline.poll(None), os._exit(0)), daemon=True).start()


class Processes(ProcessPoolExecutor):
    """Fresh Python processes, which never outlive this object. Shutting down drops the work that is left."""

    def __init__(self, count: int) -> None:
        theirs, self._lifeline = multiprocessing.Pipe(duplex=False)
        super().__init__(count, multiprocessing.get_context("spawn"), _start, (theirs,))

    def shutdown(self, wait: bool = True, *, cancel_futures: bool = True) -> None:
        self._lifeline.close()
        super().shutdown(wait, cancel_futures=cancel_futures)


def _in_a_process(function: Callable[..., object], *arguments: object) -> None:
    """Dask runs tasks in threads, which would share torch's random state and never give its memory back."""
    code = "import pickle, sys; function, arguments = pickle.load(sys.stdin.buffer); function(*arguments)"
    done = subprocess.run([sys.executable, "-c", code], input=pickle.dumps((function, arguments)), capture_output=True)
    if done.returncode:
        raise NormprobeError(f"a task on the cluster stopped:\n{done.stderr.decode(errors='replace')[-2000:]}")


class _Cluster(Executor):
    def __init__(self, dask: Executor) -> None:
        self._dask = dask

    def submit(self, function: Callable[..., Any], /, *arguments: Any, **_: Any) -> Future:
        return self._dask.submit(_in_a_process, function, *arguments)


@contextmanager
def cluster(address: str, shared: Sequence[Path]) -> Iterator[Executor]:
    """`address` is a Dask scheduler's, or its scheduler file. Every worker must see the `shared` folders.

    A lost worker's task goes to another, which resumes it.
    """
    try:
        from distributed import Client
    except ImportError:
        raise NormprobeError("--scheduler needs Dask: install the project with its `cluster` extra") from None
    with Client(scheduler_file=address) if address.endswith(".json") else Client(address) as client:
        client.wait_for_workers(1, WAIT_FOR_WORKERS)
        for folder in shared:
            folder.mkdir(parents=True, exist_ok=True)
            (marker := folder / f".shared-{uuid.uuid4().hex}").touch()
            try:
                blind = [worker for worker, sees in client.run(marker.exists).items() if not sees]
            finally:
                marker.unlink()
            if blind:
                raise NormprobeError(f"the worker {blind[0]} cannot see {folder}; share --cache and --out")
        gpus = any("GPU" in worker["resources"] for worker in client.scheduler_info()["workers"].values())
        yield _Cluster(client.get_executor(pure=False, resources={"GPU": 1} if gpus else None))
