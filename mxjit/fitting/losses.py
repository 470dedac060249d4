"""The `loss` option: a name, or a formula."""

from __future__ import annotations

import math
import re
from dataclasses import replace

import numpy as np

from mxjit.data import Samples
from mxjit.fitting.folding import Folder, UnfoldableError
from mxjit.fitting.likelihoods import named_likelihood
from mxjit.fitting.options import FitOptions
from mxjit.ir import reserved
from mxjit.ir.errors import DataError, Error, FormulaError, OptionError, collecting_doubts, did_you_mean
from mxjit.ir.graph import Graph
from mxjit.ir.types import Array
from mxjit.model.family import SPELLINGS, STATED, WRITTEN, Loss, loss_for
from mxjit.model.program import Program
from mxjit.model.recipe import Scaling
from mxjit.passes.objective import Head
from mxjit.reading import read_loss


def named_loss(text: str, formula: str = "") -> Loss | None:
    """The loss that `text` names, as `mae` and `huber:0.5` do. None for `auto`, and for one in symbols.

    A plain `huber` has NaN for its threshold, which leaves it to the solver.
    """
    match = re.fullmatch(r"([a-z][a-z0-9_ -]*[a-z0-9])(?::(.*))?", text.strip().lower())
    if match is None or match[1] == "auto" or re.search(r"\by(_?hat)?\b", match[1]):
        return None
    name = re.sub("[ -]", "_", match[1])
    if name not in SPELLINGS and re.search(rf"\b{re.escape(text.split()[0])}\s*=", formula):
        return None
    if name not in SPELLINGS:
        hint = did_you_mean(name, SPELLINGS) or f"name one of {', '.join(SPELLINGS)}, or write a formula in y and ŷ"
        raise OptionError(f"there is no loss called {text!r:.60}", help=hint)
    family = SPELLINGS[name]
    if match[2] is not None:
        return Loss(family.name, _threshold(name, match[2]))
    return Loss(family.name, math.nan) if family.has_threshold else Loss(family.name)


def is_auto(text: str) -> bool:
    return text.strip().lower() == "auto"


def loss_by_name(program: Program) -> Loss | None:
    """The named loss that is the same as the program's likelihood, if there is one."""
    stated = program.likelihood
    name = stated.families[0].loss if stated and len(stated.names) == 1 and not stated.is_censored else None
    return Loss(name) if name else None


def is_objective(text: str, formula: str) -> bool:
    """Whether it is a formula in more than y and ŷ, which must then be read together with the model's."""
    if is_auto(text) or named_loss(text, formula):
        return False
    try:
        with collecting_doubts():
            read_loss(text)
    except Error as error:
        return isinstance(error, FormulaError)
    return False


def with_threshold(loss: Loss, target: Array, rows: Array) -> Loss:
    """For Adam, which cannot know the noise beforehand, an open Huber threshold is the target's typical deviation."""
    if not loss.has_open_threshold:
        return loss
    gaps = np.abs(target[rows] - np.median(target[rows], axis=0))
    return replace(loss, delta=float(np.median(gaps) or gaps.mean() or 1.0))


def settled_loss(
    named: Loss | None, options: FitOptions, samples: Samples, head: Head | None, program: Program
) -> Loss:
    """The loss that was named, or written, or else the one that the formula's end and the target call for."""
    target = samples.y[samples.rows]
    if program.objective is not None:
        _check_objective(program.objective, samples, head)
        if program.likelihood is None or is_auto(options.loss):
            return Loss((STATED if program.likelihood else WRITTEN).name)
        if named is None or named != loss_by_name(program):
            raise OptionError("a distribution sets the loss, so loss cannot be another", help="write = in place of ~")
    if named is None and not is_auto(options.loss):
        written = Loss(WRITTEN.name, graph=read_loss(options.loss, program.result_shape[samples.request.stepwise :]))
        return (options.solver != "adam" and named_likelihood(written, target)) or written
    if named is None:
        if head == "sigmoid" and program.terms:  # only glm's binomial family puts R's terms in a sigmoid
            return loss_for(head)
        # Proportions, and shares under a softmax, are fitted as numbers.
        is_labels = np.isin(target, (0, 1)).all() if head == "sigmoid" else samples.target.classes is not None
        return loss_for(head if is_labels else None)
    family = named.family
    family.check_target(target)
    if family.predicts_probabilities and not options.bounds and _ends_in_bias(program):
        raise OptionError(
            f"the {family.name} loss needs probabilities, but the formula can give any number",
            help=f"put its right side in {'σ' if family.link == 'sigmoid' else family.link}(…);"
            " the loss is then computed from the logits",
        )
    return loss_for(head) if family.takes_classes and head == "sigmoid" else named


def _check_objective(objective: Graph, samples: Samples, head: Head | None) -> None:
    target = objective.named_inputs().get(reserved.TARGET)
    if target is not None and target.dtype == "i64" and not (head == "softmax" and samples.target.classes):
        raise OptionError("the loss picks a class by the target", help="end the formula in softmax(…)")
    if samples.known is not None:
        steps = samples.sequences.lengths if samples.sequences else samples.known.shape[1]
        if len(short := samples.rows[(samples.known.sum(1) < steps)[samples.rows]]):
            raise DataError(
                f"a step has no target ({samples.where(short[0])}), and this loss takes in a whole sequence",
                help="a named loss, or one in y and ŷ alone, leaves such steps out",
            )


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
    if not SPELLINGS[name].has_threshold or not 0 < threshold < math.inf:
        raise OptionError(f"cannot read the loss {name}:{text}", help="only huber takes a number, as in huber:2.5")
    return threshold
