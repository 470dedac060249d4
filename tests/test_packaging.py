"""Installed outside the checkout, the package is whole and runs the main job."""

import json
import os
import shutil
import subprocess
import sys
from pathlib import Path

import pytest

ROOT = Path(__file__).resolve().parents[1]
LAYERS = ("ir", "passes", "backends")
PIP_FLAGS = ("--no-deps", "--no-build-isolation", "--no-compile")


def run(*command, **options):
    done = subprocess.run([*map(str, command)], capture_output=True, text=True, **options)
    assert done.returncode == 0, done.stdout + done.stderr
    return done.stdout


@pytest.fixture(scope="module")
def repository(tmp_path_factory):
    """A git repository of the source as it stands, committed or not."""
    folder = tmp_path_factory.mktemp("repository")
    for name in ("mxjit", *LAYERS):
        shutil.copytree(ROOT / name, folder / name, symlinks=True, ignore=shutil.ignore_patterns("__pycache__"))
    for name in ("pyproject.toml", "README.md"):
        shutil.copy(ROOT / name, folder)
    for step in (["init"], ["add", "."], ["-c", "user.name=test", "-c", "user.email=", "commit", "-m", "source"]):
        run("git", *step, cwd=folder)
    return folder


@pytest.fixture(scope="module")
def clone_without_links(repository, tmp_path_factory):
    """As git makes it on Windows."""
    folder = tmp_path_factory.mktemp("clone")
    run("git", "clone", "--config", "core.symlinks=false", repository, folder)
    assert (folder / "mxjit" / "ir").is_file()
    return folder


def test_a_clone_without_links_runs(clone_without_links):
    command = ["-m", "mxjit", "ir", "y = m x + b", "--stage", "native"]
    assert "mxjit_run" in run(sys.executable, *command, cwd=clone_without_links)


def files_under(folder):
    return {path.relative_to(folder) for path in folder.rglob("*") if path.is_file() and path.suffix != ".pyc"}


def install(source, site, repository):
    run(sys.executable, "-m", "pip", "install", *PIP_FLAGS, "--target", site, source)
    assert {path.name for path in site.iterdir() if path.suffix != ".dist-info"} == {"bin", "mxjit"}
    layers = {layer / path for layer in LAYERS for path in files_under(repository / layer)}
    assert files_under(site / "mxjit") == files_under(repository / "mxjit") | layers


def test_an_install_from_git_has_every_file(repository, tmp_path):
    install(f"git+{repository.as_uri()}", tmp_path, repository)


def test_an_installed_wheel_trains(repository, clone_without_links, tmp_path, penguins_csv):
    run(sys.executable, "-m", "build", "--no-isolation", "--outdir", tmp_path, clone_without_links)
    (wheel,), site = tmp_path.glob("*.whl"), tmp_path / "site"
    install(wheel, site, repository)

    outside = {"cwd": tmp_path, "env": os.environ | {"PYTHONPATH": str(site)}}
    assert run(sys.executable, "-c", "import mxjit.ir; print(mxjit.ir.__file__)", **outside).startswith(str(site))
    formula = "y = σ(W₂·ReLU(W₁x+b₁)+b₂)"
    report = run(
        site / "bin" / "mxjit", "train", formula, penguins_csv, "--target", "sex", "--seed", 0, "--json", **outside
    )
    assert json.loads(report)["metrics"]["accuracy"] > 0.8
