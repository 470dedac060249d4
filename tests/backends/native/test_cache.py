"""The cache and the toolchain, when things go wrong."""

import os
import stat
import subprocess
import sys

import pytest

from mxjit.backends.native import NativeBackend, available, cache, source
from mxjit.backends.native.toolchain import Compiler, find_compiler
from mxjit.ir.errors import BackendError
from mxjit.passes.graphs import forward_graph
from tests.samples import network

IN_NEW_PROCESS = """
from mxjit.backends.native.cache import load_library
from mxjit.backends.native.toolchain import find_compiler
print(load_library("int answer(void) { return 42; }", (), find_compiler()).answer())
"""


@pytest.fixture
def folder(tmp_path, monkeypatch):
    monkeypatch.setenv("MXJIT_CACHE_DIR", str(tmp_path))
    return tmp_path / "kernels"


@pytest.fixture
def builds(monkeypatch):
    """The sources that have been compiled."""
    sources, build = [], Compiler.build
    monkeypatch.setattr(Compiler, "build", lambda self, text, *rest: sources.append(text) or build(self, text, *rest))
    return sources


def answer(number=42, flags=()):
    return cache.load_library(f"int answer(void) {{ return {number}; }}", flags, find_compiler()).answer()


def start_process():
    return subprocess.Popen([sys.executable, "-c", IN_NEW_PROCESS], stdout=subprocess.PIPE, text=True)


def test_a_kernel_is_built_once_for_each_source_and_instruction_set(folder, builds):
    assert [answer(), answer(), answer(7), answer(flags=["-DOTHER_PROCESSOR"])] == [42, 42, 7, 42]
    assert len(builds) == len(list(folder.iterdir())) == 3
    assert stat.S_IMODE(folder.stat().st_mode) == 0o700


def test_processes_may_build_the_same_kernel_at_once(folder):
    assert [process.communicate()[0] for process in [start_process() for _ in range(3)]] == ["42\n"] * 3
    assert len(list(folder.iterdir())) == 1


@pytest.mark.parametrize("damage", [lambda old: b"", lambda old: old[:5000], lambda old: old[:4200] + old[4201:]])
def test_a_damaged_entry_is_rebuilt(folder, builds, damage):
    start_process().communicate()
    (entry,) = folder.iterdir()
    entry.write_bytes(damage(entry.read_bytes()))
    assert [answer(), answer()] == [42, 42]
    assert len(builds) == 1


def test_a_cache_that_cannot_be_made_is_done_without(tmp_path, monkeypatch):
    (tmp_path / "file").touch()
    monkeypatch.setenv("MXJIT_CACHE_DIR", str(tmp_path / "file" / "cache"))
    assert answer() == 42


def test_a_folder_that_others_can_write_to_is_not_trusted(folder):
    folder.mkdir()
    folder.chmod(0o777)
    assert answer() == 42
    assert not list(folder.iterdir())


def test_the_least_recently_used_entries_go_first(folder, builds, monkeypatch):
    answer(1), answer(2)
    for entry in folder.iterdir():
        os.utime(entry, (0, 0))
    monkeypatch.setattr(cache, "SIZE_LIMIT", 2.5 * entry.stat().st_size)
    assert [answer(1), answer(3), answer(1)] == [1, 3, 1]
    assert (len(builds), len(list(folder.iterdir()))) == (3, 2)


def test_an_equal_graph_is_not_even_looked_up_again(folder, builds):
    NativeBackend().function(forward_graph(network(), "f32"))
    for entry in folder.glob("*.so"):
        entry.unlink()
    builds.clear()
    NativeBackend().function(forward_graph(network(), "f32"))
    assert not builds


def test_without_a_compiler_there_is_source_but_no_kernel(tmp_path, monkeypatch):
    monkeypatch.delenv("CC", raising=False)
    monkeypatch.setenv("PATH", str(tmp_path))
    monkeypatch.setitem(sys.modules, "ziglang", None)
    graph = forward_graph(network(), "f32")
    assert not available()
    assert "mxjit_run" in source(graph)
    with pytest.raises(BackendError, match=r"(?s)no C compiler.*mxjit\[compiler\]"):
        NativeBackend().function(graph)


@pytest.mark.parametrize(("compiler", "message"), [("false", "could not build"), ("no-such-cc", "no-such-cc")])
def test_a_broken_compiler_is_named(folder, monkeypatch, compiler, message):
    monkeypatch.setenv("CC", compiler)
    with pytest.raises(BackendError, match=message):
        NativeBackend().function(forward_graph(network(), "f32"))
    assert not list(folder.glob("*"))


def test_fast_math_never_reaches_the_compiler(folder, monkeypatch):
    monkeypatch.setenv("CC", f"{find_compiler().command[0]} -ffast-math")
    monkeypatch.setenv("CFLAGS", "-Ofast")
    text = "int answer(void) {\n#ifdef __FAST_MATH__\nreturn 0;\n#endif\nreturn 42; }"
    assert cache.load_library(text, (), find_compiler()).answer() == 42


def test_on_windows_gcc_is_used_only_if_it_is_named(monkeypatch):
    monkeypatch.delenv("CC", raising=False)
    gcc = find_compiler().command[0]
    monkeypatch.setattr("platform.system", lambda: "Windows")
    assert gcc not in getattr(find_compiler(), "command", ())
    monkeypatch.setenv("CC", gcc)
    assert find_compiler().command == (gcc,)
