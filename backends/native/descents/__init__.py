"""Levenberg-Marquardt descents in C, for many starts or groups at a time.

tape     a formula and its slopes -> instructions on blocks of rows
running  jobs -> the kernel of c/descent.h, on threads

One kernel runs every tape. A fit of a small curve is over sooner than a C compiler starts, so it could not wait for its
own; and so what is in the cache changes no result.
"""

from mxjit.backends.native.descents.running import Descents, Found, Kernel, load_kernel
from mxjit.backends.native.descents.tape import Tape, tape_of

__all__ = ["Descents", "Found", "Kernel", "Tape", "load_kernel", "tape_of"]
