"""Targets, weights, splits and scores."""

import math

import numpy as np
import torch
import torch.nn.functional as F

from mxjit.portable.script.declared import Array, Model, Table, prepare, transformed, untransformed
from mxjit.portable.script.predicting import complete, probabilities, results, scaled, with_integers
from mxjit.portable.script.settings import (
    BALANCED,
    BLANKS,
    CLASS_WEIGHTS,
    CLASSES,
    GROUPS,
    ID,
    LOOKED_UP,
    OBJECTIVE,
    ONE_HOT,
    ONE_SIGMA,
    PICKS_BY_TARGET,
    SAMPLE_WEIGHT,
    SEED,
    SIGMA,
    SIGMA_POWER,
    SPLIT,
    SPLIT_BY,
    STEPWISE,
    TARGET_SHAPE,
    TARGETS,
    TEST,
    TRANSFORMED,
    VALIDATION,
    WEIGHED_BY,
    WINDOW,
)
from mxjit.portable.script.tables import (
    from_start,
    header_of,
    label_codes,
    numbers,
    places,
    sequences_in,
    times_of,
    windows,
)
from mxjit.portable.splits import balanced_weights, held_share


def evaluate(model: Model, table: Table, rows: torch.Tensor | None = None) -> dict[str, float]:
    """Scores on the usable samples, or on those in `rows`."""
    rows = usable(table) if rows is None else rows
    weights = np.ones(len(rows))
    if SAMPLE_WEIGHT or SIGMA:
        is_weighed = all(header_of(table, column) is not None for column in WEIGHED_BY)
        weights = row_weights(table, rows)[rows].numpy() if is_weighed else weights
    scores = {}
    if OBJECTIVE:
        arguments = [values[rows] for values in loss_arguments(model, table)]
        with torch.no_grad():
            scores["loss"] = float(np.average(model.eval().loss(*arguments).numpy(), 0, weights))
    if not TARGETS:
        return scores
    truth = targets(table)[rows]
    found = probabilities(model, table).argmax(-1)[rows.numpy()] if CLASSES else results(model, table)[rows].numpy()
    if STEPWISE:
        known = known_steps(truth)
        truth, found, weights = truth[known], found[known.numpy()], np.repeat(weights, known.sum(1).numpy())
    return scores | compared(found.reshape(len(truth), -1), truth.numpy().reshape(len(truth), -1), weights)


def compared(found: Array, truth: Array, weights: Array) -> dict[str, float]:
    if CLASSES:
        return {"accuracy": float(np.average(found == truth, 0, weights).mean())}
    if BLANKS:
        weights, truth = weights[:, None] * np.isfinite(truth), np.nan_to_num(truth)
        found, truth, weights = (each[:, weights.any(0)] for each in (found, truth, weights))
    squares = np.average((found - truth) ** 2, 0, weights)
    variances = np.average((truth - np.average(truth, 0, weights)) ** 2, 0, weights)
    mean = np.average(squares, weights=weights.sum(0)) if BLANKS else squares.mean()
    return {"rmse": math.sqrt(mean), "r2": float(np.mean(1 - squares / variances))}


def targets(table: Table) -> torch.Tensor:
    """What the model should give for each sample, or NaN."""
    if CLASSES:
        classes = np.column_stack([places(table, name, CLASSES) for name in TARGETS])
        values = np.where(classes < 0, math.nan, classes)
    else:
        values = np.column_stack([numbers(table, name) for name in TARGETS])
    if ID and STEPWISE:
        values = from_start(values, sequences_in(table), math.nan)
    if ID and not STEPWISE:
        values = values[sequences_in(table).last_rows(known=~np.isnan(values.sum(axis=1)))]
    target = torch.tensor(values).flatten()
    if TRANSFORMED:
        target = transformed(target)
    return target.reshape(len(values), -1, *TARGET_SHAPE) if STEPWISE else target.reshape(-1, *TARGET_SHAPE)


def known_steps(target: torch.Tensor) -> torch.Tensor:
    """For each sample, which of its steps have a target."""
    return complete(target.flatten(0, 1)).reshape(target.shape[:2])


def loss_arguments(model: Model, table: Table) -> list[torch.Tensor]:
    """For each sample: the model's inputs and then any target, as Adam sees them."""
    given = prepare(table, model.place) if GROUPS else prepare(table)
    if TARGETS:
        given["target"] = targets(table)
    if TARGETS and STEPWISE and OBJECTIVE:
        known, rows = known_steps(given["target"]), usable(table)
        lengths = torch.tensor(sequences_in(table).lengths)[rows] if ID else known.shape[1]
        if (known[rows].sum(1) < lengths).any():
            raise ValueError("a step has no target, and the loss takes in a whole sequence")
        given["target"] = given["target"].nan_to_num()  # the model masks its padding, which must be finite
    given = scaled(model, given)
    if ONE_HOT:
        given["target"] = as_one_hot(given["target"])
    if PICKS_BY_TARGET:
        given["target"] = given["target"].nan_to_num().long()
    return list(with_integers(given).values()) if LOOKED_UP else list(given.values())


def as_one_hot(classes: torch.Tensor) -> torch.Tensor:
    """A 0 or 1 for each class, or NaN where it is not known."""
    return F.one_hot(classes.nan_to_num().long(), len(CLASSES)) + 0 * classes.unsqueeze(-1)


def usable(table: Table) -> torch.Tensor:
    """The samples that have their inputs and any target that the model needs."""
    needed = list(prepare(table).values())
    if STEPWISE and TARGETS:
        return (complete(*needed) & known_steps(targets(table)).any(1)).nonzero()[:, 0]
    if BLANKS:
        return (complete(*needed) & targets(table).isfinite().any(1)).nonzero()[:, 0]
    if TARGETS:
        needed.append(targets(table))
    if WINDOW and TARGETS:
        # And every target in their window.
        needed.append(torch.tensor(windows(needed[-1].numpy(), table)))
    return complete(*needed).nonzero()[:, 0]


def split(table: Table) -> tuple[torch.Tensor, torch.Tensor, torch.Tensor]:
    """The samples for training, validation and testing. On the fit's table, they are the fit's own."""
    rows = usable(table)
    if SAMPLE_WEIGHT:
        rows = rows[row_weights(table, rows)[rows] > 0]
    rows, test = hold_out(table, rows, TEST, SEED + 1)
    rows, validation = hold_out(table, rows, VALIDATION, SEED)
    return rows, validation, test


def hold_out(table: Table, rows: torch.Tensor, share: float, seed: int) -> tuple[torch.Tensor, torch.Tensor]:
    """The rows to keep, and those to hold out."""
    if not share or len(rows) < 2:
        return rows, rows[:0]
    held = held_share(SPLIT, split_keys(table, rows.numpy()), share, np.random.default_rng(seed))
    return rows[~held], rows[held]


def split_keys(table: Table, rows: Array) -> Array:
    if SPLIT_BY:
        keys = label_codes(table, SPLIT_BY) if SPLIT == "group" else times_of(table, SPLIT_BY)
        if ID:
            keys = keys[sequences_in(table).last_rows()]
        return keys.take(rows)
    if SPLIT == "stratified":
        return targets(table).long().numpy().take(rows)
    return rows if SPLIT == "time" else np.zeros_like(rows)


def loss_weights(table: Table, training: torch.Tensor, rows: torch.Tensor) -> torch.Tensor:
    """What each sample counts for in the loss. Those in `rows` must have a weight."""
    if BALANCED or CLASS_WEIGHTS:
        classes = targets(table).flatten().nan_to_num().long()
        by_class = balanced_weights(classes[training].numpy(), len(CLASSES)) if BALANCED else CLASS_WEIGHTS
        weights = torch.tensor(by_class, dtype=torch.float64)[classes]
        return weights * row_weights(table, rows) if SAMPLE_WEIGHT or SIGMA else weights
    return row_weights(table, rows, SIGMA_POWER) if SIGMA else row_weights(table, rows)


def row_weights(table: Table, rows: torch.Tensor, sigma_power: int = 2) -> torch.Tensor:
    weights = amounts(table, SAMPLE_WEIGHT) if SAMPLE_WEIGHT else torch.tensor(1.0)
    if SIGMA:
        weights = weights / deviations(table) ** sigma_power
    if not (weights[rows].isfinite() & (weights[rows] >= 0)).all():
        raise ValueError("the weight of some row is missing, infinite or negative")
    return weights


def deviations(table: Table) -> torch.Tensor:
    """Each sample's sigma."""
    sigma = torch.full((len(targets(table)),), SIGMA, dtype=torch.float64) if ONE_SIGMA else amounts(table, SIGMA)
    if TRANSFORMED:
        # It is stretched by the slope of the formula's left side.
        target = untransformed(targets(table).flatten()).requires_grad_()
        sigma = sigma * torch.autograd.grad(transformed(target).sum(), target)[0].abs()
    return sigma


def amounts(table: Table, column: str) -> torch.Tensor:
    """A column of weights or deviations, with a value for each sample."""
    if header_of(table, column) is None:
        raise ValueError(f"the fit weighed its rows, so the table needs the column {column!r}")
    values = torch.tensor(numbers(table, column))
    return values[sequences_in(table).last_rows()] if ID else values
