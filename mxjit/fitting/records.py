"""What a fit remembers of its formula and its rows, for the summary and for questions that come without the data."""

from __future__ import annotations

import numpy as np

from mxjit.fitting.prepared import Prepared
from mxjit.fitting.task import RowSplit, Task
from mxjit.fitting.trained import Trained
from mxjit.ir.types import Array
from mxjit.model.fitted import Record
from mxjit.reading import Reading
from mxjit.reading.syntax import canonical_name


def record_of(prepared: Prepared, split: RowSplit, trained: Trained) -> Record:
    task, reading, samples = prepared.task, prepared.task.reading, prepared.task.samples
    guesses = [f"{guess.chosen}; {guess.otherwise}." for guess in reading.guesses if guess.warn]
    constants = {canonical_name(name): value for name, value in (task.options.constants or {}).items()}
    is_exact = task.solver != "adam"
    return Record(
        source=samples.table.name,
        rows=len(split.training) + len(split.validation) + len(split.test),
        dropped=samples.dropped,
        seed=task.seed,
        account=trained.account,
        notes=[*task.doubts, *trained.doubts, *guesses, *trained.notes],
        stopped=trained.stopped,
        first_dropped={
            reason: samples.where(int(rows[0])).removeprefix(f"{samples.table.name}, ")
            for reason, rows in samples.left_out.items()
        },
        spellings=task.compiled.call(_spellings, reading),
        fixed={name: float(value) for name, value in constants.items() if not np.shape(value)},
        ranges=_ranges(prepared, split.training) if is_exact else {},
        checksum=_checksum(task, split.training) if is_exact else (),
        derived=dict.fromkeys(reading.quantities, ()),
    )


def _spellings(reading: Reading) -> dict[str, str]:
    """`EC50` for `EC_50` and `φ` for `phi`, where the formula has them as plain text."""
    places = [*((each.name, span) for each in reading.symbols for span in each.spans[:1]), *reading.quantities.items()]
    texts = ((name, reading.formula[span.start : span.end]) for name, span in places)
    plain = ((name, text) for name, text in texts if text != name and text.replace("_", "").isalnum())
    return {name: text for name, text in plain if canonical_name(text) == name}


def _ranges(prepared: Prepared, rows: Array) -> dict[str, list[float]]:
    preparation, request = prepared.preparation, prepared.preparation.request
    headers = {name: header for name, header in request.inputs.items() if name not in preparation.lookups}
    headers |= {request.vector: preparation.parts[0].column} if request.vector else {}
    singles = ((header, prepared.inputs[name]) for name, header in headers.items())
    chosen = ((header, _on(values, rows)) for header, values in singles if values.size == len(values))
    return {header: [float(values.min()), float(values.max())] for header, values in chosen}


def _checksum(task: Task, rows: Array) -> list[float]:
    """Sums over the targets, weights and censoring that the rows' order does not change. Nothing cancels in them."""
    observed, weights = task.observed, task.observed.weights(rows)
    sizes = np.fmax(np.abs(_on(observed.target, rows)), 0).reshape(len(rows), -1)  # a blank cell has none
    if weights is None and observed.censored is None:
        return [float(sizes.sum()), float(np.sqrt(sizes).sum()), float(len(rows))]
    marks = 1.0 if weights is None else weights[:, None]
    if observed.censored is not None:
        marks = marks * (1 + _on(observed.censored, rows).reshape(sizes.shape) / np.pi)
    return [float((each * marks).sum()) for each in (sizes, np.sqrt(sizes), np.ones((len(rows), 1)))]


def _on(values: Array, rows: Array) -> Array:
    return values if len(rows) == len(values) else values[rows]
