"""A formula at the sizes of a table: first as a few rows suggest them, then as the training rows settle them."""

from __future__ import annotations

import math
from collections.abc import Mapping
from contextlib import suppress
from dataclasses import dataclass, replace

from mxjit import data
from mxjit.data import Preparation, Request, Samples
from mxjit.data.learning import changes_in_sequences, learn_lookups
from mxjit.data.lookups import Lookup
from mxjit.fitting.heads import Shapes, settled_target, sketched, specialized
from mxjit.fitting.layout import laid_out, sketched_rows
from mxjit.fitting.memo import Memo
from mxjit.fitting.options import FitOptions
from mxjit.ir import reserved
from mxjit.ir.errors import ShapeError
from mxjit.ir.types import free_length
from mxjit.model.adapting import adapted_program
from mxjit.model.family import Loss
from mxjit.model.program import Program
from mxjit.passes.analysis.lookups import index_limits
from mxjit.passes.objective import Head
from mxjit.reading import Reading

# Sizes are needed to see what kind of formula this is, and the kind decides how columns are encoded. A first guess
# at the sizes, from this many rows, breaks the circle.
GLANCED_ROWS = 256


@dataclass(frozen=True)
class Sizes:
    """All that a program takes from the data."""

    shapes: tuple[tuple[str, tuple[int | None, ...]], ...]
    levels: tuple[tuple[str, int], ...]
    steps: int | None

    @staticmethod
    def of(shapes: Shapes, rows: Mapping[str, int], request: Request) -> Sizes:
        free = {name: (None, *shapes[name][1:]) for name in request.masked}
        steps, levels = shapes[request.masked[0]][0] if free else None, dict(rows)
        # A table of positions has a row for each step of the longest sequence.
        levels |= {free_length(number + 1): steps for number in range(len(free)) if steps}
        return Sizes(tuple({**shapes, **free}.items()), tuple(levels.items()), steps)


@dataclass(frozen=True)
class Programs:
    """The formula itself, and its forms for a table. Without sequences or labels, all three are one."""

    plain: Program
    # At the longest length, and masked if the lengths differ.
    trained: Program
    # Masked in any case, and with a row for new labels.
    served: Program


def drafted(
    reading: Reading, samples: Samples, loss: Loss | None, options: FitOptions, compiled: Memo
) -> tuple[Samples, Head | None, Program]:
    """The samples as the formula needs them, how its result gives probabilities, and the program to train."""
    if stepped := _stepped(samples):
        with suppress(ShapeError):  # the formula may still work at one length, as a weight for each step does
            return _drafted(reading, samples, stepped, loss, options, compiled)
    return _drafted(reading, samples, (), loss, options, compiled)


def programs_for(
    preparation: Preparation, reading: Reading, samples: Samples, head: Head | None, options: FitOptions, compiled: Memo
) -> Programs:
    rows = _rows_of(preparation.lookups)
    programs = _programs(reading, Sizes.of(preparation.shapes, rows, samples.request), samples, head, options, compiled)
    for symbol, limit in index_limits(programs.plain.graph).items() if rows else ():
        if rows[symbol] != limit:
            raise ShapeError(
                f"{symbol} has {rows[symbol]:,} labels in the training rows, but its table has {limit} rows",
                help="leave the number of rows open, as in shapes={'E': (None, 16)}",
            )
    return programs


def _stepped(samples: Samples) -> tuple[str, ...]:
    """The inputs of a long table that have an axis of steps, unless a vector has its steps laid end to end."""
    request = samples.request
    if samples.sequences is None or (request.vector and not request.steps):
        return ()
    named = (symbol for symbol in request.inputs if changes_in_sequences(samples, symbol))
    return (*([request.vector] if request.vector else []), *named)


def _drafted(
    reading: Reading, samples: Samples, masked: tuple[str, ...], loss: Loss | None, options: FitOptions, compiled: Memo
) -> tuple[Samples, Head | None, Program]:
    samples = replace(samples, request=replace(samples.request, masked=masked))
    open_rows = sketched_rows(reading.formula, options)
    shapes, tables = _glanced_shapes(reading, samples), dict.fromkeys(samples.request.labelled, open_rows)
    sizes = Sizes.of(shapes, tables, samples.request)
    sketch = sketched(reading, dict(sizes.shapes), dict(sizes.levels), options)
    samples, head = settled_target(
        reading, samples, laid_out(reading, samples, sketch, open_rows), sketch, loss, options
    )
    rows = samples.sequences.rows_of(samples.rows) if samples.sequences and tables else samples.rows
    sizes = Sizes.of(shapes, _rows_of(learn_lookups(samples, rows)), samples.request)
    return samples, head, _programs(reading, sizes, samples, head, options, compiled).trained


def _rows_of(lookups: Mapping[str, Lookup]) -> dict[str, int]:
    return {name: each.rows for name, each in lookups.items()}


def _programs(
    reading: Reading, sizes: Sizes, samples: Samples, head: Head | None, options: FitOptions, compiled: Memo
) -> Programs:
    def make() -> Programs:
        plain = specialized(reading, dict(sizes.shapes), dict(sizes.levels), samples, head, options)
        if len(reading.results) > 1:
            plain = replace(plain, graph=plain.graph.giving({reserved.RESULT: plain.graph.outputs[reserved.RESULT]}))
        trained = adapted_program(plain, sizes.steps, masked=samples.has_unequal_lengths)
        return Programs(plain, trained, adapted_program(plain, sizes.steps, masked=True, labelled=labelled))

    labelled = samples.request.labelled
    return compiled.once(sizes, make)


def _glanced_shapes(reading: Reading, samples: Samples) -> Shapes:
    rows = samples.rows[:: math.ceil(len(samples.rows) / GLANCED_ROWS)]
    shapes = data.learn(samples, rows, warn=False).shapes
    vector = samples.request.vector
    known = reading.known_shapes().get(vector) if vector else None
    if vector is None or known is None or None in known:
        return shapes
    # The few rows may lack a level of a category. Weights say how many features a step has, but not that there is only
    # one step.
    is_settled = reading.states_shape_of(vector) or len(shapes[vector]) <= max(1, len(known))
    return {**shapes, vector: known} if is_settled else shapes
