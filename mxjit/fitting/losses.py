"""The `loss` option: a name, or a formula."""

from __future__ import annotations

import math
import re

import numpy as np

from mxjit.data import Samples
from mxjit.fitting.folding import Folder, Scaling, UnfoldableError
from mxjit.fitting.options import Options
from mxjit.ir.errors import DataError, OptionError, nearest
from mxjit.ir.types import Array
from mxjit.model.family import Loss
from mxjit.model.program import Program
from mxjit.passes.objective import Head
from mxjit.reading import read_loss

KINDS: dict[str, str] = {
    "squared": "squared",
    "mse": "squared",
    "l2": "squared",
    "absolute": "absolute",
    "mae": "absolute",
    "l1": "absolute",
    "huber": "huber",
    "poisson": "poisson",
    "bce": "bce",
    "cross_entropy": "cross_entropy",
    "ce": "cross_entropy",
}
DESCRIPTIONS: dict[str, str] = {
    "squared": "squared error",
    "absolute": "absolute error",
    "huber": "Huber's loss",
    "poisson": "the Poisson loss",
    "bce": "binary cross-entropy",
    "cross_entropy": "cross-entropy",
    "custom": "the given loss",
}


def named_loss(text: str) -> Loss | None:
    """The loss that `text` names, as `mae` and `huber:0.5` do. None for `auto` and for a formula.

    A plain `huber` has NaN for its threshold, which leaves it to the solver.
    """
    match = re.fullmatch(r"([a-z][a-z0-9_ -]*[a-z0-9])(?::(.*))?", text.strip().lower())
    if match is None or match[1] == "auto" or re.search(r"\by(_?hat)?\b", match[1]):
        return None
    name = re.sub("[ -]", "_", match[1])
    if name not in KINDS:
        close = nearest(name, KINDS)
        hint = f"did you mean {close}?" if close else f"name one of {', '.join(KINDS)}, or write a formula in y and ŷ"
        raise OptionError(f"there is no loss called {text!r:.60}", help=hint)
    if match[2] is not None:
        return Loss("huber", _threshold(name, match[2]))
    return Loss("huber", math.nan) if name == "huber" else Loss(KINDS[name])


def with_threshold(loss: Loss, target: Array, rows: Array) -> Loss:
    """For Adam, which cannot know the noise beforehand, an open Huber threshold is the target's typical deviation."""
    if not math.isnan(loss.delta):
        return loss
    gaps = np.abs(target[rows] - np.median(target[rows], axis=0))
    return Loss("huber", float(np.median(gaps) or gaps.mean() or 1.0))


def settled_loss(named: Loss | None, options: Options, samples: Samples, head: Head | None, program: Program) -> Loss:
    """The loss that was named, or written, or else the one that the formula's end and the target call for."""
    target = samples.y[samples.rows]
    if named is None and options.loss.strip().lower() != "auto":
        return Loss("custom", graph=read_loss(options.loss, program.result_shape))
    if named is None and head == "sigmoid":
        return Loss("bce" if np.isin(target, (0, 1)).all() else "squared")
    if named is None:
        return Loss("squared" if samples.target.classes is None else "cross_entropy")
    if named.kind == "poisson" and target.min() < 0:
        raise DataError(f"the Poisson loss needs counts, but the target goes down to {target.min():g}")
    if named.kind in ("bce", "cross_entropy") and not options.bounds and _ends_in_bias(program):
        ending = "σ" if named.kind == "bce" else "softmax"
        raise OptionError(
            f"the {named.kind} loss needs probabilities, but the formula can give any number",
            help=f"put its right side in {ending}(…); the loss is then computed from the logits",
        )
    return Loss("bce") if named.kind == "cross_entropy" and head == "sigmoid" else named


def _ends_in_bias(program: Program) -> bool:
    params = {name: np.ones(shape) for name, shape in program.shapes("param").items()}
    try:
        Folder(program.graph, {}).result(params, Scaling(np.ones(()), np.ones(())))
    except UnfoldableError:
        return False
    return True


def _threshold(name: str, text: str) -> float:
    try:
        threshold = float(text)
    except ValueError:
        threshold = math.nan
    if name != "huber" or not 0 < threshold < math.inf:
        raise OptionError(f"cannot read the loss {name}:{text}", help="only huber takes a number, as in huber:2.5")
    return threshold
