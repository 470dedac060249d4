"""Imports point one way, and slow libraries load only when a run needs them."""

import ast
import subprocess
import sys
from functools import cache
from pathlib import Path

import pytest

ROOT = Path(__file__).resolve().parents[1]
# From the top down. A part imports only from those on later lines, even inside a function or for its types.
LAYERS = [
    "__main__",
    "cli",
    "web sklearn",
    "__init__",
    "comparison",
    "facade",
    "module",
    "outputs",
    "inference",
    "fitting stages timing",
    "reading",
    "language",
    "model",
    "data",
    "portable",
    "files renamed",
    "backends",
    "passes",
    "ir",
]
DEPTH = {part: depth for depth, line in enumerate(LAYERS) for part in line.split()}
PARTS = sorted(path.stem for path in (ROOT / "mxjit").iterdir() if path.suffix == ".py" or any(path.glob("*.py")))


def files_of(part):
    return [*(ROOT / "mxjit").glob(f"{part}.py"), *(ROOT / "mxjit" / part).rglob("*.py")]


@cache
def imported(path):
    names = []
    for node in ast.walk(ast.parse(path.read_text("utf-8"))):
        if isinstance(node, ast.Import):
            names += [alias.name for alias in node.names]
        elif isinstance(node, ast.ImportFrom):
            assert not node.level, f"{path} has a relative import"
            names += [f"{node.module}.{alias.name}" for alias in node.names]
    return names


@pytest.mark.parametrize("part", PARTS)
def test_a_part_imports_only_those_below_it(part):
    assert part in DEPTH, f"give mxjit/{part} its place in LAYERS"
    for path in files_of(part):
        for name in imported(path):
            package, inside, *_ = *name.split("."), "__init__"
            assert package not in ("ir", "passes", "backends"), f"{path} imports {name} without mxjit in front"
            if package == "mxjit" and inside != part:
                assert DEPTH.get(inside, DEPTH["__init__"]) > DEPTH[part], f"{path} imports {name}"


@pytest.mark.parametrize("part", PARTS)
def test_no_package_within_a_part_is_in_a_cycle(part):
    for package in (path.parent for path in files_of(part) if path.stem == "__init__" and path.parent.name != "mxjit"):
        prefix, needs = ".".join(package.relative_to(ROOT).parts) + ".", {}
        for path in package.rglob("*.py"):
            own = path.relative_to(package).parts[0].removesuffix(".py")
            siblings = {name.removeprefix(prefix).split(".")[0] for name in imported(path) if name.startswith(prefix)}
            needs.setdefault(own, set()).update(siblings - {own})
        needs.get("graph", set()).discard("text")  # str() and pickle of a graph call on its text form
        for _ in needs:
            needs = {own: needed.union(*(needs.get(each, ()) for each in needed)) for own, needed in needs.items()}
        assert not [package / own for own in needs if own in needs[own] and (package / own).is_dir()]


@pytest.mark.parametrize("part", ["ir", "passes", "model"])
def test_the_ir_and_plain_data_know_nothing_of_torch(part):
    assert [path for path in files_of(part) if any(name.split(".")[0] == "torch" for name in imported(path))] == []


def loaded_by(*arguments):
    done = subprocess.run(
        [sys.executable, "-X", "importtime", "-c", "from mxjit.cli import main; main()", *arguments],
        cwd=ROOT,
        capture_output=True,
        text=True,
        check=True,
    )
    return {line.rpartition("|")[2].strip() for line in done.stderr.splitlines()}


@pytest.mark.parametrize("arguments", [["--help"], ["ir", "y = σ(Wx + b)", "--shape", "x=3"]], ids=["help", "ir"])
def test_reading_a_formula_needs_no_slow_library(arguments):
    assert not loaded_by(*arguments) & {"torch", "pandas", "scipy", "matplotlib"}


def test_native_training_needs_no_torch(penguins_csv):
    modules = loaded_by("train", "y = W_2 tanh(W_1 x)", str(penguins_csv), "--target", "body_mass_g", "--epochs", "2")
    assert "mxjit.backends.native" in modules
    assert not modules & {"torch", "scipy", "matplotlib"}
