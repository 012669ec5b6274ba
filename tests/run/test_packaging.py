"""The project outside its checkout. `make colab` goes further, and runs every notebook from a real install."""

import os
import shutil
import subprocess
import sys

import pytest

from lib.bundle import NOTEBOOKS, PARAMS, REFERENCE, ROOT


def pip(*arguments):
    subprocess.run([sys.executable, "-m", "pip", "--quiet", *arguments, "--no-deps"], check=True)


def wheel(folder):
    pip("wheel", ROOT, "--wheel-dir", folder)
    return next(folder.glob("*.whl"))


def git_url(folder):
    for name in ("lib", "notebooks", "params", "figures/cpu"):
        shutil.copytree(ROOT / name, folder / name)
    for name in ("pyproject.toml", "README.md", "LICENSE", ".gitignore"):
        shutil.copy(ROOT / name, folder)
    for command in ("init", "add .", "-c user.name=test -c user.email= -c commit.gpgsign=false commit -m all"):
        subprocess.run(["git", *command.split()], cwd=folder, check=True, capture_output=True)
    return f"git+{folder.as_uri()}"


@pytest.mark.parametrize("source", [wheel, git_url])
def test_an_installed_package_reproduces_audits_and_verifies(source, tmp_path, write):
    pip("install", "--target", site := tmp_path / "site", source(tmp_path / "source"))
    for folder, pattern in ((NOTEBOOKS, "*.ipynb"), (PARAMS, "*.yaml"), (PARAMS, "*/*.csv"), (REFERENCE, "*.csv")):
        for path in folder.glob(pattern):
            assert (site / "lib/bundle" / path.relative_to(ROOT)).read_bytes() == path.read_bytes()

    def normprobe(command):
        env = os.environ | {"PYTHONPATH": str(site), "NORMPROBE_CACHE": str(tmp_path / "cache")}
        words = [sys.executable, site / "bin/normprobe", *command.split()]
        return subprocess.run(words, cwd=tmp_path, env=env, capture_output=True, text=True)

    assert normprobe("reproduce 00 --profile smoke").stdout.strip() == str(tmp_path / "figures/smoke")
    assert '"commit": null' in (tmp_path / "figures/smoke/manifest.json").read_text()
    assert normprobe(f"verify {REFERENCE} --only baselines").returncode == 0  # against the copy that was installed
    assert normprobe("verify figures/smoke --only baselines").returncode == 1
    write("v.csv", "id,name\n1,gout\n2,breast tumor\n")
    write("m.csv", "mention,concept_id\nbreast tumours,2\n")
    assert normprobe("audit m.csv --vocabulary v.csv --out audit --fail-under 1").returncode == 0
    assert "<html" in (tmp_path / "audit/report.html").read_text(encoding="utf-8")
