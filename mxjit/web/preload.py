"""Importing this does once what every worker would otherwise do for itself."""

import importlib

from mxjit.reading import syntax

MODULES = (
    "matplotlib.backends.backend_svg",
    "mxjit.backends.native",
    "mxjit.outputs.report.plots",
    "mxjit.fitting.exact.lbfgs",
    "mxjit.fitting.exact.lm",
    "mxjit.fitting.adam.training",
    "mxjit.fitting.solving",
    "mxjit.outputs.report.frames",
    "mxjit.web.runs",
)

for name in MODULES:
    importlib.import_module(name)
syntax.parse("y = x")
