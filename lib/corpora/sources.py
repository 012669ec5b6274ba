"""Public data files: found under NORMPROBE_DATA or downloaded on first use, and always checked."""

import hashlib
import json
import os
from collections.abc import Mapping
from contextlib import suppress
from pathlib import Path

import pooch
import requests
import tenacity
from urllib3.exceptions import InvalidHeader, MaxRetryError
from urllib3.util import Retry

from normprobe.cache import default_cache
from normprobe.errors import InputError, NormprobeError
from normprobe.progress import say_once
from normprobe.storage import atomic, file_sha256

SOURCES: dict[str, dict[str, str]] = json.loads(Path(__file__).with_name("sources.json").read_text())
ATTEMPTS, LONGEST_WAIT = 6, 600  # seconds; a host that asks for more gets no further attempt


def _asked_wait(error: BaseException | None) -> float:
    """The seconds of a response's Retry-After, which may be a date."""
    if isinstance(error, requests.HTTPError) and error.response is not None:
        with suppress(KeyError, InvalidHeader):
            return Retry().parse_retry_after(error.response.headers["Retry-After"])
    return 0


def _may_pass(error: BaseException) -> bool:
    """A rate limit, a fault of the server, or a dropped connection. Not a host that cannot be reached at all."""
    if isinstance(error, requests.HTTPError) and error.response is not None:
        status = error.response.status_code
        return (status == 429 or status >= 500) and _asked_wait(error) <= LONGEST_WAIT
    dropped = (requests.ConnectionError, requests.ReadTimeout, requests.exceptions.ChunkedEncodingError)
    return isinstance(error, dropped) and not isinstance(error.args[0], MaxRetryError)


def _wait(state: tenacity.RetryCallState) -> float:
    error = state.outcome.exception() if state.outcome else None
    return max(tenacity.wait_exponential_jitter()(state), _asked_wait(error))


def _say_waiting(state: tenacity.RetryCallState) -> None:
    say_once(f"{state.outcome and state.outcome.exception()}; trying again in {state.upcoming_sleep:.0f} s")


@tenacity.retry(
    retry=tenacity.retry_if_exception(_may_pass),
    wait=_wait,
    stop=tenacity.stop_after_attempt(ATTEMPTS),
    before_sleep=_say_waiting,
    reraise=True,
)
def download(url: str, path: Path) -> None:
    pooch.HTTPDownloader(timeout=30)(url, str(path), None)


def checksum(path: Path, kind: str) -> str:
    if kind == "git-blob":
        content = path.read_bytes()
        return "git-blob:" + hashlib.sha1(b"blob %d\0" % len(content) + content).hexdigest()
    return "sha256:" + file_sha256(path)


class Sources:
    """Finds a file by its name in `sources.json`. The folder that the user supplies is never written to."""

    def __init__(self, cache: Path | None = None, registry: Mapping[str, Mapping[str, str]] = SOURCES) -> None:
        supplied = os.environ.get("NORMPROBE_DATA")
        self.supplied = Path(supplied).expanduser() if supplied else None
        self.downloads = (cache or default_cache()) / "data"
        self.registry = registry

    def _intact(self, name: str, path: Path) -> bool:
        expected = self.registry[name]["hash"]
        return path.is_file() and checksum(path, expected.partition(":")[0]) == expected

    def find(self, name: str) -> Path | None:
        """The file, if it is here already."""
        if self.supplied and (path := self.supplied / name).exists():
            if not self._intact(name, path):
                url = self.registry[name]["url"]
                raise InputError(path, None, f"does not match its checksum; replace it with a copy of {url}")
            return path
        return self.downloads / name if self._intact(name, self.downloads / name) else None

    def fetch(self, name: str) -> Path:
        if found := self.find(name):
            return found
        url = self.registry[name]["url"]
        try:
            with atomic(self.downloads / name) as scratch:
                download(url, scratch)
                if not self._intact(name, scratch):
                    raise OSError("the download does not match its checksum")
        except OSError as error:
            place = self.supplied / name if self.supplied else f"DIR/{name}, and set NORMPROBE_DATA=DIR"
            raise NormprobeError(
                f"{name} is missing and could not be downloaded ({error}).\nGet {url}\nand save it as {place}"
            ) from None
        return self.downloads / name
