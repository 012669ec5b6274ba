import shutil
from pathlib import Path
from types import SimpleNamespace

import pytest

from normprobe.errors import ModelError
from normprobe.link.checkpoints import find_checkpoint


@pytest.fixture
def mirror(monkeypatch, tmp_path, bert):
    """A hub that serves single files and no listing. Gives the files that it fails on, and those asked for."""
    snapshot, broken, asked = tmp_path / "abc123", set(), []
    snapshot.mkdir()

    def download(name, file, revision=None):
        asked.append((file, revision))
        if file in broken or not (Path(bert) / file).exists():
            error = OSError(f"no {file}")
            error.response = SimpleNamespace(status_code=503 if file in broken else 404)
            raise error
        return shutil.copy(Path(bert) / file, snapshot)

    def cached(name, file):
        return str(snapshot / file) if (snapshot / file).exists() else None

    monkeypatch.setattr("huggingface_hub.hf_hub_download", download)
    monkeypatch.setattr("huggingface_hub.try_to_load_from_cache", cached)
    monkeypatch.setattr("huggingface_hub.snapshot_download", None)
    return broken, asked


def test_a_model_is_downloaded_file_by_file_from_one_commit_and_only_once(mirror, bert):
    _, asked = mirror
    assert find_checkpoint("some/model").revision == find_checkpoint(bert).revision
    assert {revision for _, revision in asked[1:]} == {"abc123"} and asked[-1][0] == "model.safetensors"
    asked.clear()
    find_checkpoint("some/model")
    assert asked == []


def test_a_file_that_fails_to_download_is_not_taken_for_one_that_the_model_lacks(mirror, bert):
    broken, _ = mirror
    broken.add("tokenizer_config.json")
    with pytest.raises(ModelError, match="no tokenizer_config.json"):
        find_checkpoint("some/model")
    broken.clear()
    assert find_checkpoint("some/model").revision == find_checkpoint(bert).revision
