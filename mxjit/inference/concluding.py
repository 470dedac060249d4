"""The answers that a fit carries with it, as its options and its formula ask."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import replace

from mxjit.fitting.kinds import names
from mxjit.fitting.options import FitOptions
from mxjit.inference.derived import Quantity
from mxjit.inference.intervals import interval_ends
from mxjit.ir.errors import Error, collecting_doubts, doubt
from mxjit.model.fitted import FittedModel
from mxjit.model.solution import USUAL_LEVEL


def concluded(fit: FittedModel, options: FitOptions, progress: bool = False) -> FittedModel:
    """With its derived quantities, and intervals by the method asked for. A fault in those must not cost the fit."""
    texts = [*fit.record.derived, *names(options.derive)]
    if not texts and options.intervals == "wald":
        return fit
    quantities = {}
    with collecting_doubts() as doubts:
        for text in texts:
            try:
                quantities[_label(text)] = Quantity.read(text, fit)
            except Error as error:
                doubt(f"{text} cannot be derived: {error.message}" + (f"; {error.help}." if error.help else "."))
        method = "wald" if fit.record.stopped else options.intervals
        groups = {label: _with_answers(each, quantities, method, progress) for label, each in fit.groups.items()}
        fit = (
            replace(fit, record=replace(fit.record, derived={}))
            if groups
            else _with_answers(fit, quantities, method, progress)
        )
    for text in (said := list(dict.fromkeys(doubts))):
        doubt(text)
    return replace(fit, groups=groups, record=replace(fit.record, notes=[*fit.record.notes, *said]))


def _label(text: str) -> str:
    left, equals, right = text.partition("=")
    return (left if equals and right[:1] != "=" and left[-1:] not in "<>!" else text).strip()


def _with_answers(fit: FittedModel, quantities: Mapping[str, Quantity], method: str, progress: bool) -> FittedModel:
    if method != "wald":
        try:
            ends = interval_ends(fit, USUAL_LEVEL, method, progress)
            fit = replace(fit, solution=replace(fit.uncertainty("intervals"), method=method, ends=ends))
        except Error as error:
            doubt(f"There are no {method} intervals: {error.message}" + (f"; {error.help}." if error.help else "."))
            method = "wald"
    derived = {}
    for label, quantity in quantities.items():
        try:
            derived[label] = quantity.estimate(fit, USUAL_LEVEL, method)
        except Error as error:
            doubt(f"The interval of {label} is the delta method's, since {error.message}.")
            derived[label] = quantity.estimate(fit)
    return replace(fit, record=replace(fit.record, derived=derived))
