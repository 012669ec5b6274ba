import hashlib
import threading
import time
from email.utils import formatdate
from functools import partial
from http.server import HTTPServer, SimpleHTTPRequestHandler

import pytest

from normprobe.errors import NormprobeError

from lib.corpora.sources import ATTEMPTS, Sources, checksum, download

CONTENT = b"D1||gout\n"


@pytest.fixture
def sources(tmp_path, write, monkeypatch):
    """Sources for one file, served on loopback from tmp_path/served."""
    monkeypatch.delenv("NORMPROBE_DATA", raising=False)
    monkeypatch.setenv("no_proxy", "127.0.0.1")
    folder = write("served/v.txt", CONTENT).parent
    server = HTTPServer(("127.0.0.1", 0), partial(SimpleHTTPRequestHandler, directory=folder))
    threading.Thread(target=server.serve_forever, args=(0.01,), daemon=True).start()
    entry = {
        "url": f"http://127.0.0.1:{server.server_port}/v.txt",
        "hash": f"sha256:{hashlib.sha256(CONTENT).hexdigest()}",
    }
    yield lambda: Sources(tmp_path / "cache", {"toy/v.txt": entry})
    server.shutdown()
    server.server_close()


def test_downloads_once_and_again_if_damaged(sources, tmp_path):
    sources().fetch("toy/v.txt").write_bytes(b"D1")
    assert sources().fetch("toy/v.txt").read_bytes() == CONTENT
    (tmp_path / "served/v.txt").unlink()
    assert sources().fetch("toy/v.txt").read_bytes() == CONTENT


def test_a_wrong_download_is_not_kept(sources, write, tmp_path):
    write("served/v.txt", b"something else")
    with pytest.raises(NormprobeError, match="checksum"):
        sources().fetch("toy/v.txt")
    assert not [path for path in (tmp_path / "cache").rglob("*") if path.is_file()]


def test_with_neither_the_error_says_which_file_goes_where(sources, tmp_path):
    (tmp_path / "served/v.txt").unlink()
    with pytest.raises(NormprobeError, match=r"(?s)Get http.*save it as DIR/toy/v.txt.*NORMPROBE_DATA"):
        sources().fetch("toy/v.txt")


def test_the_supplied_folder_is_used_and_checked(sources, write, tmp_path, monkeypatch):
    monkeypatch.setenv("NORMPROBE_DATA", str(tmp_path / "mine"))
    assert write("mine/toy/v.txt", CONTENT) == sources().fetch("toy/v.txt")
    write("mine/toy/v.txt", b"edited")
    with pytest.raises(NormprobeError, match="mine.*checksum"):
        sources().fetch("toy/v.txt")


def test_git_blob_ids(write):
    assert checksum(write("a", "hello\n"), "git-blob") == "git-blob:ce013625030ba8dba906f756967f9e9ca394464a"


@pytest.fixture
def waits(monkeypatch):
    monkeypatch.setattr(download.retry, "sleep", (slept := []).append)
    return slept


def test_a_download_outlasts_limits_faults_and_dropped_connections_and_waits_as_it_is_told(serve, waits, tmp_path):
    in_a_minute, cut_short = formatdate(time.time() + 60, usegmt=True), (200, {"Content-Length": 99}, b"D1")
    refusals = [(429, {"Retry-After": 30}, b""), (503, {"Retry-After": in_a_minute}, b""), (500, {}, b"")]
    download(serve([*refusals, None, cut_short, (200, {}, CONTENT)]), tmp_path / "v.txt")
    assert (tmp_path / "v.txt").read_bytes() == CONTENT
    assert waits[0] == 30 and 30 < waits[1] <= 60 and 4 <= waits[2] < waits[3] < waits[4]


@pytest.mark.parametrize(
    ("reply", "attempts"), [((502, {}, b""), ATTEMPTS), ((404, {}, b""), 1), ((429, {"Retry-After": 7200}, b""), 1)]
)
def test_it_gives_up(serve, waits, tmp_path, reply, attempts):
    with pytest.raises(OSError, match=str(reply[0])):
        download(serve([reply] * 9), tmp_path / "v.txt")
    assert len(waits) == attempts - 1
