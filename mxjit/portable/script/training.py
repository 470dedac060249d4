"""Training."""

import copy
import math

import torch
from torch import nn

from mxjit.portable.schedules import rate_share
from mxjit.portable.script.declared import START, Model, Table, losses, prepare
from mxjit.portable.script.predicting import with_integers
from mxjit.portable.script.saving import as_scaling, as_tensors, place_of
from mxjit.portable.script.scoring import (
    as_one_hot,
    deviations,
    known_steps,
    loss_arguments,
    loss_weights,
    split,
    targets,
    usable,
)
from mxjit.portable.script.settings import (
    BATCH_SIZE,
    BLANKS,
    BOUNDS,
    CLIP,
    EPOCHS,
    FROM_LOGITS,
    GROUP_TRAINING_SCALING,
    GROUPS,
    HAS_STATISTICS,
    HAS_THRESHOLD,
    HUBER_DELTA,
    LOOKED_UP,
    LR,
    OBJECTIVE,
    ONE_HOT,
    OPEN_THRESHOLD,
    PATIENCE,
    PICKS_EPOCH,
    ROBUST,
    SCALES_TARGET,
    SCHEDULE,
    SIGMA,
    STEPWISE,
    TEST,
    TRAINING_SCALING,
    VALIDATION,
    WEIGHT_DECAY,
    WEIGHTED,
)


def train_by_adam(table: Table, epochs: int = EPOCHS, batch_size: int = BATCH_SIZE, lr: float = LR) -> Model:
    """A new model."""
    model = Model().double()
    model.scaling = as_scaling(TRAINING_SCALING)
    if START:
        model.load_state_dict(as_tensors(START), strict=False)
    return run_adam(model, table, epochs, batch_size, lr)


def train_group_by_adam(
    table: Table, group: object, epochs: int = EPOCHS, batch_size: int = BATCH_SIZE, lr: float = LR
) -> Model:
    """A new model, from the rows of one group."""
    model = Model().double()
    model.place = place_of(group)
    model.scaling = as_scaling(GROUP_TRAINING_SCALING[model.place])
    if START:
        model.load_state_dict(as_tensors({name: values[model.place] for name, values in START.items()}), strict=False)
    return run_adam(model, table, epochs, batch_size, lr)


def run_adam(model: Model, table: Table, epochs: int, batch_size: int, lr: float) -> Model:
    if BOUNDS:
        keep_within_bounds(model)
    if PICKS_EPOCH:
        training, validation, _ = split(table)
    else:
        training = split(table)[0] if VALIDATION or TEST else usable(table)
    if OBJECTIVE:
        arguments = loss_arguments(model, table)
    else:
        *inputs, target = loss_arguments(model, table)
    if WEIGHTED:
        weights = loss_weights(table, training, usable(table))
    if OPEN_THRESHOLD:
        seen = target[training][known_steps(target[training])] if STEPWISE else target[training]
        gaps = (seen - seen.quantile(0.5, dim=0)).abs()
        delta = torch.ones_like(target) * (gaps.quantile(0.5) or gaps.mean() or 1.0)  # the target's typical deviation
    if HAS_THRESHOLD and not OPEN_THRESHOLD:
        delta = torch.full_like(target, HUBER_DELTA)
        if SCALES_TARGET:
            delta = delta / model.scaling["target"][1]

    def loss_on(rows: torch.Tensor) -> torch.Tensor:
        if WEIGHTED:
            shares = weights[rows]
        if OBJECTIVE:
            each = model.loss(*(values[rows] for values in arguments))
        else:
            batch = [values[rows] for values in inputs]
            prediction = model.logits(*batch) if FROM_LOGITS else model(*batch)
            operands = [prediction, target[rows], delta[rows]] if HAS_THRESHOLD else [prediction, target[rows]]
            if STEPWISE:
                known = known_steps(target[rows])  # each of which counts as a row
                operands = [values[known] for values in operands]
                if WEIGHTED:
                    shares = shares.repeat_interleave(known.sum(1))
            each = losses(*operands)
        return each @ shares / shares.sum().clamp(min=1e-300) if WEIGHTED else each.mean()

    optimizer = torch.optim.AdamW(model.parameters(), lr=lr, weight_decay=WEIGHT_DECAY)
    if PICKS_EPOCH:
        # The result is the epoch with the least loss on the validation rows.
        best_loss, best_epoch, best_weights = math.inf, 0, model.state_dict()
    for epoch in range(epochs):
        optimizer.param_groups[0]["lr"] = lr * rate_share(SCHEDULE, epoch / epochs, (epoch + 1) / epochs)
        model.train()
        batches = torch.split(training[torch.randperm(len(training))], batch_size)
        if HAS_STATISTICS:
            # One row has no variance, so it joins the batch before it.
            batches = (*batches[:-2], torch.cat(batches[-2:])) if len(batches[-1]) == 1 else batches
        for batch in batches:
            optimizer.zero_grad()
            torch.autograd.backward(loss_on(batch))
            if CLIP:
                nn.utils.clip_grad_norm_(model.parameters(), CLIP)
            optimizer.step()
            if BOUNDS:
                keep_within_bounds(model)
        if PICKS_EPOCH:
            model.eval()
            with torch.no_grad():
                loss = loss_on(validation).item()
            if loss < best_loss or 0 < loss == best_loss < math.inf:
                best_loss, best_epoch, best_weights = loss, epoch, copy.deepcopy(model.state_dict())
            elif PATIENCE and epoch - best_epoch >= PATIENCE:
                break
    if PICKS_EPOCH:
        model.load_state_dict(best_weights)
    return model.eval()


def train_by_newton(table: Table, start: Model, epochs: int = EPOCHS) -> Model:
    """A copy of the model `start`, fitted by damped Newton steps."""
    rows = split(table)[0] if VALIDATION or TEST else usable(table)
    if WEIGHTED:
        weights = loss_weights(table, rows, rows)[rows]
        rows, weights = rows[weights > 0], weights[weights > 0] / weights.sum()
    prepared = prepare(table, start.place) if GROUPS else prepare(table)
    if LOOKED_UP:
        prepared = with_integers(prepared)
    *inputs, target = (values[rows] for values in [*prepared.values(), targets(table)])
    if STEPWISE:
        # Each step that has a target counts as a row.
        known = known_steps(target)
        target = target[known]
        if WEIGHTED:
            weights = weights.repeat_interleave(known.sum(1))
    if BLANKS and not OBJECTIVE:
        # A blank cell gets a number, and a prediction that meets it.
        known, target = target.isfinite(), target.nan_to_num(0.5)
    if ONE_HOT:
        target = as_one_hot(target)
    if HAS_THRESHOLD:
        sigma = deviations(table)[rows].view_as(target) if SIGMA else torch.ones_like(target)
        if not OPEN_THRESHOLD:
            delta = HUBER_DELTA * sigma
    model = copy.deepcopy(start)

    def predicted() -> torch.Tensor:
        prediction: torch.Tensor = model.logits(*inputs) if FROM_LOGITS else model(*inputs)
        if BLANKS and not OBJECTIVE:
            prediction = prediction.where(known, target)
        return prediction[known] if STEPWISE else prediction

    if ROBUST and not OBJECTIVE:
        # Beside a fill value such as 1e20 no gain would show. From nearer by, it pulls as hard.
        near, reach = predicted().detach(), 1e5 * target.abs().median().item() or math.inf
        target = target.clamp(near - reach, near + reach)

    def loss_of(prediction: torch.Tensor) -> torch.Tensor:
        if OBJECTIVE:
            each: torch.Tensor = model.loss(*inputs, target)
        else:
            each = losses(prediction, target, delta) if HAS_THRESHOLD else losses(prediction, target)
        return each @ weights if WEIGHTED else each.mean()

    parameters, damping = list(model.parameters()), 1e-6
    if BOUNDS:
        low, high = limits(model)
    for _ in range(epochs):
        here, prediction = nn.utils.parameters_to_vector(parameters).detach(), predicted()
        if OPEN_THRESHOLD:
            misses = (prediction.detach() - target).abs() / sigma
            delta = 1.345 * misses.quantile(0.5) / 0.6744897501960817 * sigma  # robust deviations
        loss = loss_of(prediction)
        gradient = gradient_of(parabolas(loss, prediction, target) if ROBUST and not OBJECTIVE else loss, parameters)
        hessian = torch.stack([gradient_of(entry, parameters).detach() for entry in gradient])
        gradient = gradient.detach()
        if BOUNDS:
            free = ~((here <= low) & (gradient > 0) | (here >= high) & (gradient < 0))
            gradient, hessian = gradient * free, hessian * free * free[:, None]
        scale = hessian.diagonal().abs().clamp(min=1e-30).sqrt()
        while damping < 1e12:
            system = hessian / scale / scale[:, None] + damping * torch.eye(len(scale), dtype=scale.dtype)
            there = here - torch.linalg.solve_ex(system, gradient / scale).result / scale
            nn.utils.vector_to_parameters(there.clamp(low, high) if BOUNDS else there, parameters)
            if loss_of(predicted()) < loss:
                break
            damping *= 10
        else:  # no step lowers the loss any more
            nn.utils.vector_to_parameters(here, parameters)
            break
        damping = max(damping / 10, 1e-15)
    return model


def parabolas(loss: torch.Tensor, prediction: torch.Tensor, target: torch.Tensor) -> torch.Tensor:
    """A sum of squares with the loss's slope here. Unlike a loss of straight lines, it has a curvature to go by."""
    (slope,) = torch.autograd.grad(loss, prediction, retain_graph=True)
    gap, move = (prediction - target).detach().abs(), prediction - prediction.detach()
    curvature = slope.abs() / gap.clamp(min=1e-9 * gap.mean().item() + 1e-300)
    return (slope * move + curvature * move**2 / 2).sum()


def gradient_of(value: torch.Tensor, parameters: list[nn.Parameter]) -> torch.Tensor:
    parts = torch.autograd.grad(value, parameters, create_graph=True, materialize_grads=True)
    return torch.cat([part.flatten() for part in parts])


def limits(model: Model) -> list[torch.Tensor]:
    """The lowest and highest values of all the parameters, end to end."""
    ends = [
        [value.new_tensor(end).expand_as(value).flatten() for end in BOUNDS.get(name, (-math.inf, math.inf))]
        for name, value in model.named_parameters()
    ]
    return [torch.cat(side) for side in zip(*ends, strict=True)]


def keep_within_bounds(model: Model) -> None:
    values = nn.utils.parameters_to_vector(model.parameters()).detach()
    nn.utils.vector_to_parameters(values.clamp(*limits(model)), model.parameters())
