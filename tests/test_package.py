"""The package as users install it: from a wheel, and from a git URL."""

import os
import shutil
import subprocess
import sys
import zipfile
from pathlib import Path

import pytest

pytestmark = pytest.mark.slow


def run(*command, **options):
    result = subprocess.run([str(word) for word in command], capture_output=True, text=True, **options)
    assert result.returncode == 0, result.stdout + result.stderr
    return result.stdout


@pytest.fixture(scope="module")
def source(checkout, tmp_path_factory):
    """The working tree as a fresh repository."""
    copy = tmp_path_factory.mktemp("source") / "muntin"
    shutil.copytree(
        checkout, copy, ignore=shutil.ignore_patterns(".*", "runs", "wandb", "build", "*.egg-info", "__pycache__")
    )
    run("git", "init", "-q", copy)
    run("git", "add", ".", cwd=copy)
    run("git", "-c", "user.name=test", "-c", "user.email=test@example.org", "commit", "-qm", "All", cwd=copy)
    return copy


@pytest.mark.parametrize("way", ["wheel", pytest.param("git", marks=pytest.mark.thorough)])
def test_the_installed_command_trains(source, tiny, tmp_path, way):
    pip, offline = [sys.executable, "-m", "pip"], ["--no-deps", "--no-index", "--no-build-isolation"]
    package = f"git+{source.as_uri()}"
    if way == "wheel":
        run(*pip, "wheel", *offline, source)
        (package,) = tmp_path.glob("*.whl")
        shipped = {name for name in zipfile.ZipFile(package).namelist() if "dist-info" not in name}
        files = [name for name in run("git", "ls-files", cwd=source).split() if "/" in name or name == "cli.py"]
        assert shipped == {f"muntin/{n}" for n in files if not n.startswith(("tests/", "docs/", "benchmarks/"))}
    run(*pip, "install", *offline, "--target", "site", package)
    environment = {**os.environ, "PYTHONPATH": str(tmp_path / "site")}
    where = run(sys.executable, "-c", "import muntin.configs as c; print(c.__file__)", env=environment)
    assert where.startswith(str(tmp_path))
    run("site/bin/muntin", "fit", "--config", "sgan.yaml", *tiny, "--out", "run", env=environment)
    assert Path("run/best.ckpt").is_file()
