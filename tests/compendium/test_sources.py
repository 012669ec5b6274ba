import hashlib
import threading
from functools import partial
from http.server import HTTPServer, SimpleHTTPRequestHandler

import pytest

from normprobe.errors import NormprobeError

from lib.corpora.sources import Sources, checksum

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
