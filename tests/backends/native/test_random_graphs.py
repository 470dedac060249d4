"""Random models with awkward sizes, for every vector width and both compilers."""

import os
import shutil
import subprocess
import sys
from dataclasses import replace
from pathlib import Path

import pytest

from mxjit.backends.native import NativeBackend, source
from mxjit.backends.native.target import AVX2, AVX512, BASELINE, NEON, host
from mxjit.backends.native.toolchain import packaged_compiler
from mxjit.model.family import Loss
from mxjit.passes.graphs import step_graph
from mxjit.passes.step import Optimizer
from tests.backends import models
from tests.backends.native.graphs import (
    check_function,
    check_loop,
    check_on_tensors,
    random_forward,
    random_gradient,
    random_step,
    source_on_tensors,
)

BATCH_SIZES = (1, 17, 32, 65, 300)
# Without its flags, the tiling of another processor runs on this one: the compiler splits or joins the vectors.
TILINGS = [
    target if (target, host()) == (AVX2, AVX512) else replace(target, flags=())
    for target in (AVX512, AVX2, NEON, BASELINE)
    if target != host()
]

needs_clang = pytest.mark.skipif(not shutil.which("clang"), reason="clang is not installed")
needs_extra = pytest.mark.skipif(not packaged_compiler(), reason="the extra `compiler` is not installed")


@pytest.mark.parametrize("seed", range(8))
def test_values(seed):
    dtype = ("f32", "f64")[seed % 2]
    check_function(NativeBackend(), random_forward(seed, dtype), dtype, seed)


@pytest.mark.parametrize("seed", range(8, 18))
def test_gradients(seed):
    dtype = ("f32", "f64")[seed % 2]
    check_function(NativeBackend(), random_gradient(seed, dtype), dtype, seed)


@pytest.mark.parametrize("seed", range(18, 33))
def test_training(seed):
    check_loop(NativeBackend(threads=2), random_step(seed, "f64"), BATCH_SIZES[seed % 5], 1e-6, seed)


@pytest.mark.parametrize("target", TILINGS, ids=lambda target: target.name)
def test_other_vector_widths(target):
    check_function(NativeBackend(target=target), random_gradient(9, "f32"), "f32")
    check_loop(NativeBackend(target=target), random_step(20, "f64"), 17, 1e-6)


@needs_clang
def test_clang(monkeypatch):
    monkeypatch.setenv("CC", "clang")
    check_function(NativeBackend(), random_gradient(9, "f32"), "f32")
    check_loop(NativeBackend(threads=2), random_step(20, "f64"), 65, 1e-6)
    check_loop(NativeBackend(), step_graph(models.reader(), Loss("squared"), Optimizer(), "f64"), 17, 1e-6)


@needs_extra
def test_the_extra_is_found_with_an_empty_path(monkeypatch):
    monkeypatch.delenv("CC", raising=False)
    monkeypatch.setenv("PATH", "")
    check_loop(NativeBackend(threads=2), random_step(20, "f64"), 65, 1e-6)
    check_on_tensors(random_forward(9, "f32"), vectors=1)


@needs_extra
@pytest.mark.parametrize(
    ("system", "target", "flags"),
    # To link for Windows, Zig would first spend a minute on building its C library.
    [("x86_64-windows-gnu", AVX2, ["-c"]), ("aarch64-macos", NEON, [])],
)
def test_kernels_cross_compile(system, target, flags, tmp_path):
    for text in source(random_step(20, "f32"), 3000, target), source_on_tensors(random_forward(9, "f32"), target):
        packaged_compiler().build(text, [*target.flags, "-target", system, *flags], tmp_path / "kernel")
        assert b"mxjit_" in (tmp_path / "kernel").read_bytes()


def compiles(command, text):
    flags = ["-std=gnu11", "-O1", "-Wall", "-Werror", "-Wno-unused", "-x", "c", "-c", "-", "-o", os.devnull]
    done = subprocess.run([*command, *flags], input=text, capture_output=True, text=True, check=False)
    assert done.returncode == 0, done.stderr[:2000]


@pytest.mark.skipif(host() is NEON, reason="the compilers here are not for x86")
@pytest.mark.parametrize("compiler", ["gcc", "clang"])
@pytest.mark.parametrize("dtype", ["f32", "f64"])
def test_avx512_source_compiles(compiler, dtype):
    if not shutil.which(compiler):
        pytest.skip(f"{compiler} is not installed")
    compiles([compiler, *AVX512.flags], source(random_step(20, dtype), 16, AVX512))


@needs_clang
@pytest.mark.parametrize("dtype", ["f32", "f64"])
def test_neon_source_compiles(dtype):
    compiles(["clang", "--target=aarch64-linux-gnu"], source(random_step(20, dtype), 2, NEON))


SANITIZED = """
from tests.backends.native.graphs import *
from tests.backends import models
from tests.samples import gated_cell, layout, matrices
from mxjit.backends.native import NativeBackend

backend = NativeBackend(threads=2)
check_function(backend, random_gradient(9, "f32"), "f32")
check_function(backend, forward_graph(matrices(), "f64"), "f64", rows=(0, 1, 17))
check_loop(backend, random_step(20, "f64"), 17, 1e-6)
check_loop(backend, step_graph(layout(), Loss("squared"), Optimizer(), "f64"), 1, 1e-6)
check_loop(backend, step_graph(gated_cell(), Loss("squared"), Optimizer(), "f64"), 999, 1e-6)
for vectors in (0, 1):
    check_on_tensors(random_forward(9, "f32"), vectors)
    check_on_tensors(forward_graph(gated_cell(), "f64"), vectors, saves=True)
check_loop(backend, step_graph(models.vision(), Loss("squared"), Optimizer(), "f64"), 3, 1e-6)
for model in (models.recommender, models.reader):
    step = step_graph(model(), Loss("squared"), Optimizer(), "f32")
    data, values = training_inputs(step, 0, 50)
    for array in data.values():
        if array.dtype == np.int64:
            array.flat = [-1, 2**31, 2**31 - 1, 700, 300, 200, 18, -(2**63), 2**40 + 1000]
    backend.loop(step, data, 17).run(values, np.arange(50))
    assert np.isfinite(values[reserved.TOTAL_LOSS])
graph = forward_graph(models.reader(), "f32")
check_kernels(graph, kernels_of(graph, Blocking(1, None, 1, False)), 5)

import mxjit
for rows in (5, 129):
    x = np.linspace(0.1, 5, rows)
    mxjit.fit("y = a exp(-k x) + c; c > 1.01", {"x": x, "y": 3 * np.exp(-x) + 1 + np.sin(9 * x) / 99}, validation=0)
"""


def test_kernels_are_clean_under_the_sanitizers():
    found = shutil.which("gcc") and subprocess.check_output(["gcc", "-print-file-name=libasan.so"], text=True).strip()
    if not found or not Path(found).is_absolute():
        pytest.skip("gcc's AddressSanitizer is not installed")
    environment = os.environ | {
        "CC": "gcc -fsanitize=address,undefined -fno-sanitize-recover=all",
        "LD_PRELOAD": found,
        "ASAN_OPTIONS": "detect_leaks=0",
    }
    # The compiler itself need not run under the sanitizer.
    script = f"import os; del os.environ['LD_PRELOAD']\n{SANITIZED}"
    root = Path(__file__).parents[3]
    done = subprocess.run([sys.executable, "-c", script], env=environment, cwd=root, capture_output=True, text=True)
    assert done.returncode == 0, done.stderr[-3000:]
