"""Find the C compiler and run it."""

from __future__ import annotations

import importlib.util
import os
import platform
import shlex
import shutil
import subprocess
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

from mxjit.ir.errors import BackendError

# The generator has already vectorised, tiled and unrolled, so -O1 runs as fast as -O3 and builds far sooner.
# CFLAGS is ignored: with -ffast-math, merely loading the library would change the whole process's arithmetic.
FLAGS = ("-std=gnu11", "-O1", "-ffp-contract=off", "-fno-math-errno", "-fPIC", "-shared", "-pipe", "-pthread", "-w")
# These passes gain a kernel nothing, yet take a fifth of gcc's time or more. clang knows none of them.
GCC_FLAGS = ("-fno-tree-bit-ccp", "-fno-tree-pta", "-fno-tree-dse", "-fno-dse")
# Left alone, Zig uses all that this processor has, which the cache's key does not name.
ZIG_FLAGS = ("-mcpu=baseline", "-g0")
TIME_LIMIT = 600
HOW_TO_GET_ONE = "install gcc or clang, or pip install 'mxjit[compiler]'"


@dataclass(frozen=True)
class Compiler:
    command: tuple[str, ...]

    def identity(self) -> str:
        """Changes when the compiler or the C library does. Asking for the version would cost a process."""
        path = Path(self.command[0]).resolve()
        status = path.stat()
        system = (platform.system(), platform.machine(), platform.libc_ver() if platform.system() == "Linux" else "")
        return repr((self.command, str(path), status.st_size, status.st_mtime_ns, system, self._flags))

    @property
    def _is_zig(self) -> bool:
        return Path(self.command[0]).stem == "zig"

    @property
    def _flags(self) -> tuple[str, ...]:
        """On macOS, gcc is a name for clang."""
        is_gcc = platform.system() == "Linux" and "gcc" in Path(self.command[0]).resolve().name
        return FLAGS + (GCC_FLAGS if is_gcc else ZIG_FLAGS if self._is_zig else ())

    def build(self, source: str, flags: Sequence[str], library: Path) -> None:
        environment = None
        if self._is_zig:  # it has other names for processors, and would keep its own copy of every kernel
            flags = [flag for flag in flags if not flag.startswith("-mtune=")]
            environment = os.environ | {"ZIG_LOCAL_CACHE_DIR": str(library.parent)}
        command = [*self.command, *self._flags, *flags, "-x", "c", "-", "-o", str(library), "-lm"]
        try:
            done = subprocess.run(
                command, input=source.encode(), env=environment, capture_output=True, timeout=TIME_LIMIT, check=False
            )
        except (OSError, subprocess.TimeoutExpired) as error:
            raise self._failure(str(error)) from error
        if done.returncode or not library.is_file():
            lines = done.stderr.decode(errors="replace").strip().splitlines()
            raise self._failure(next((line for line in [*(x for x in lines if "error" in x), *lines]), "no library"))

    def _failure(self, reason: str) -> BackendError:
        return BackendError(
            f"the C compiler {self.command[0]} could not build a kernel: {reason}",
            help='set CC to a working gcc or clang, or use backend="eager"',
        )


def find_compiler() -> Compiler | None:
    """The compiler that CC names, if it is set; otherwise the first on the PATH, or else the extra's."""
    try:
        named = shlex.split(os.environ.get("CC", ""))
    except ValueError:
        return None
    for program, *arguments in [named] if named else [[name] for name in _usual_names()]:
        if path := shutil.which(program):
            return Compiler((path, *(word for word in arguments if not _changes_arithmetic(word))))
    return None if named else packaged_compiler()


def packaged_compiler() -> Compiler | None:
    """Zig's build of clang, which the extra `compiler` installs."""
    spec = importlib.util.find_spec("ziglang")
    path = shutil.which("zig", path=str(Path(spec.origin).parent)) if spec and spec.origin else None
    return Compiler((path, "cc")) if path else None


def _usual_names() -> tuple[str, ...]:
    # MinGW's gcc spills AVX registers to a misaligned stack, which crashes the process (GCC bug 54412).
    return () if platform.system() == "Windows" else ("gcc", "clang", "cc")


def require_compiler() -> Compiler:
    compiler = find_compiler()
    if compiler is None:
        named = os.environ.get("CC", "").strip()
        raise BackendError(
            f"the C compiler that CC names, {named}, was not found" if named else "no C compiler was found",
            help=f'{HOW_TO_GET_ONE}, or use backend="eager"',
        )
    return compiler


def _changes_arithmetic(flag: str) -> bool:
    return flag in ("-Ofast", "-ffast-math", "-funsafe-math-optimizations", "-ffinite-math-only")
