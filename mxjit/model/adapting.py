"""From a formula's own graph to one for a table, whose sequences are padded and whose labels may be new."""

from __future__ import annotations

from collections.abc import Collection
from dataclasses import replace
from functools import partial

from mxjit.ir.errors import DataError
from mxjit.ir.graph import Graph
from mxjit.model.program import Program
from mxjit.passes import masking, rules
from mxjit.passes.lookups import with_mean_rows
from mxjit.passes.modes import with_lengths


def adapted(sample: Graph, steps: int | None, *, masked: bool, labelled: Collection[str] = ()) -> Graph:
    """With `steps` for each free length, of which `row.length` are real if `masked`; and a mean row for new labels."""
    sample = with_mean_rows(sample, labelled)
    if steps is None:
        return sample
    lengths = {dim: steps for node in sample.inputs for dim in node.shape if isinstance(dim, str)}
    return with_lengths(_masked(sample) if masked else sample, lengths)


def _masked(sample: Graph) -> Graph:
    """The rules come first, since the masks would hide the forms that they look for."""
    return masking.masked(rules.stabilize(rules.canonicalize(sample), []))


def served_at_any_length(plain: Program, labelled: Collection[str]) -> Program:
    """Masked and with rows for new labels, but with its lengths still free."""
    return plain.rewritten(lambda graph: _masked(with_mean_rows(graph, labelled)))


def adapted_program(plain: Program, steps: int | None, *, masked: bool, labelled: Collection[str] = ()) -> Program:
    if steps is None and not labelled:
        return plain
    if steps and steps > (most := min(plain.longest.values(), default=steps)):
        raise DataError(f"a sequence has {steps:,} steps, but the formula's table of positions has {most:,} rows")
    adapt = partial(adapted, steps=steps, masked=masked, labelled=labelled)
    return replace(plain.rewritten(adapt), longest={})
