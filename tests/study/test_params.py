from pathlib import Path

import pytest

from normprobe.cli import main
from normprobe.compendium import PARAMS
from normprobe.errors import ParameterError
from normprobe.study.params import load_params, read_params_file

from lib.params import PaperParams


@pytest.mark.parametrize("path", sorted(PARAMS.glob("*.yaml")), ids=lambda path: path.stem)
def test_each_profile_names_itself(path):
    """papermill's -f gives a notebook the file alone, so the file must say which profile it is."""
    assert read_params_file(path)["profile"] == path.stem


@pytest.mark.parametrize(
    ("name", "value", "message"),
    [
        ("ranker_epoch", 2, "did you mean ranker_epochs"),
        ("ranker_epochs", "two", "valid integer"),
        ("ranker_epochs", True, "valid integer"),
        ("ranker_epochs", 1.5, "valid integer"),
        ("ranker_epochs", 0, "greater than"),
        ("fraction", 1.5, "less than"),
        ("ranker_rate", float("nan"), "finite"),
        ("lowercase", "maybe", "valid boolean"),
        ("datasets", "ncbi,nbci", "nbci"),
        ("seeds", [1, 1], "twice"),
        ("profile", "fast", "smoke"),
    ],
)
def test_a_bad_parameter_is_named(name, value, message):
    with pytest.raises(ParameterError, match=f"{name}: .*{message}"):
        load_params(**{name: value})


def test_values_as_papermill_passes_them():
    params = load_params(lowercase="false", datasets="ncbi,hpo", seeds=3, ranker_rate="1e-5", fraction=1, out=2026)
    assert (params.lowercase, params.datasets, params.seeds) == (False, ["ncbi", "hpo"], [3])
    assert (params.ranker_rate, params.fraction, params.out) == (1e-5, 1.0, "2026")


def test_a_format_1_file_with_every_released_parameter_opens_whole():
    released = read_params_file(Path(__file__).with_name("released_parameters.yaml"))
    loaded = load_params(**released).model_dump()
    assert len(released) == 71 and {name: loaded[name] for name in released} == released
    assert set(released) <= set(PaperParams.model_fields)


def test_cadecs_own_files_mean_our_own_folds():
    assert (load_params().custom_folds, load_params(cadec_folder="cadec").custom_folds) == ("published", "own")
    with pytest.raises(ParameterError, match="cadec_folder: the published custom folds do not read it"):
        load_params(cadec_folder="cadec", custom_folds="published")


def test_the_command_stops_before_any_notebook_runs(tmp_path, capsys):
    assert main(["reproduce", "--out", str(tmp_path), "-p", "max_variant", "2"]) == 2
    assert "max_variant: no such parameter" in capsys.readouterr().err and not list(tmp_path.iterdir())
