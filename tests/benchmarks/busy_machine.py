"""The notebooks from an empty cache, alone and beside one busy process. Arguments: [PROFILE [NOTEBOOK...]]"""

import subprocess
import sys
import tempfile
import time
from pathlib import Path

profile, *notebooks = sys.argv[1:] or ["quick"]


def run(folder):
    command = [sys.executable, "-m", "normprobe.cli", "reproduce", *notebooks, "--profile", profile]
    start = time.perf_counter()
    subprocess.run([*command, "--out", folder / "out", "--cache", folder / "cache"], check=True, capture_output=True)
    return time.perf_counter() - start, {path.name: path.read_bytes() for path in folder.glob("out/*.csv")}


with tempfile.TemporaryDirectory() as scratch:
    alone, first = run(Path(scratch, "alone"))
    print(f"alone: {alone:.0f} s", flush=True)
    busy = subprocess.Popen([sys.executable, "-c", "while True: pass"])
    try:
        beside, second = run(Path(scratch, "beside"))
    finally:
        busy.kill()
print(f"beside one busy process: {beside:.0f} s, or {beside / alone:.2f} times as long")
print(f"{len(first.items() & second.items())} of {len(first)} tables have the same bytes")
