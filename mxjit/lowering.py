"""Modules pickled by release 0.1 name two classes under this path."""

import sys

from mxjit.reading import options, reading

sys.modules.update({f"{__name__}.options": options, f"{__name__}.reading": reading})
