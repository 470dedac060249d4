"""The column that `state == "treated"` stands for."""

from __future__ import annotations

from collections.abc import Sequence

import numpy as np

from mxjit.data.column import Column
from mxjit.data.store import Cells
from mxjit.ir.errors import DataError, doubt, nearest
from mxjit.portable.cells import counted, listing, quoted
from mxjit.portable.labels import BLANK, UNKNOWN, Label, label_order, places_among


def indicator(name: str, source: Column, label: str, trained: Sequence[Label] | None) -> Column:
    """1 where the source has the label, NaN where it is blank, and else 0. `trained` are the labels of a fit."""
    flat = source.flat
    known = sorted(flat.labels.names, key=label_order) if trained is None else trained
    if (place := places_among(known, [label], (), flat.style.case)[0]) < 0:
        near = nearest(label, list(map(str, known[:1000])))
        hint = f"did you mean {quoted(near)}?" if near else f"its labels are {listing(known)}"
        raise DataError(f"no row of {quoted(source.name)} has the label {quoted(label)}", help=hint)
    places = flat.match(known)
    if (new := np.flatnonzero(places == UNKNOWN)).size:
        examples = listing(dict.fromkeys(map(flat.cell, new[:50].tolist())), 4)
        doubt(
            f"{flat.where(int(new[0]))}: {quoted(source.name)} has a value that training never saw in"
            f" {counted(new.size, 'row')} ({examples}); each counts as none of the labels that the formula names"
        )
    values = np.where(places == BLANK, np.nan, places == place)
    return Column(name, Cells(values.reshape(len(source), *source.shape)), source.where)
