"""The two ways in: `read` for a model, and `parse` for text that is only to be shown."""

from __future__ import annotations

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import replace
from typing import Any

from numpy.typing import ArrayLike

from mxjit.ir.errors import OptionError
from mxjit.language import core, tree
from mxjit.language.vocabulary import function_named
from mxjit.reading import syntax
from mxjit.reading.explicit import ExplicitReading
from mxjit.reading.options import checked_names, checked_options, checked_tolerance
from mxjit.reading.pasted import PastedReading
from mxjit.reading.reading import Reading
from mxjit.reading.reporting import announce
from mxjit.reading.rules import recording
from mxjit.reading.syntax import canonical_name


def read(
    formula: str,
    *,
    inputs: Sequence[str] | None = None,
    shapes: Mapping[str, Any] | None = None,
    constants: Mapping[str, ArrayLike] | None = None,
    columns: Mapping[str, str] | None = None,
    headers: Sequence[str] = (),
    labels: Iterable[str] = (),
    series: Iterable[str] = (),
    levels: Mapping[str, Sequence[object]] | None = None,
    measured: Iterable[str] = (),
    aliases: Mapping[str, str] | None = None,
    target: str | None = None,
    targets: Sequence[str] = (),
    strict: bool = False,
    results: Sequence[str] | None = None,
    functions: Iterable[str] | None = None,
    loss: str | None = None,
    rtol: float | None = None,
    atol: float | None = None,
) -> Reading:
    """Read a formula. `headers` are the data's columns, the target's included; `columns` maps symbols to them.

    `labels` are those that hold text, and `series` those whose earlier steps are earlier rows.
    `levels` has those that hold groups, with their labels if they may be R's factors; `measured` cannot be groups.
    `targets` are those to predict, if there are several.
    `aliases` are other names for headers, which count as if the columns were called so, unless they name a function.
    With `strict`, any guess is an error. `functions` names the caller's own. A `loss` may use the formula's symbols.
    `rtol` and `atol` are the tolerances to which differential equations are solved.
    """
    if not isinstance(formula, str):
        raise OptionError(f"the formula must be text, not {type(formula).__name__}")
    if not isinstance(strict, bool):
        raise OptionError(f"strict must be True or False, not {strict!r}")
    known = {name: header for name, header in (aliases or {}).items() if function_named(name) is None}
    known |= {header: header for header in headers}
    texts = set(labels)
    options = checked_options(inputs, shapes, constants, columns, known, target)
    named, measured = {**options.headers, **options.columns}, set(measured)
    options = replace(
        options,
        levels={name: levels[header] for name, header in named.items() if header in levels} if levels else None,
        measured=frozenset(name for name, header in named.items() if header in measured),
        strict=strict,
        results=tuple(map(canonical_name, checked_names("results", results) or ())),
        functions={
            function_named(name) or canonical_name(name): name for name in checked_names("functions", functions) or ()
        },
        loss=loss,
        rtol=checked_tolerance("rtol", rtol),
        atol=checked_tolerance("atol", atol),
        series=frozenset(series),
        targets=tuple(targets) if targets[1:] else (),
        labels=frozenset(name for name, header in options.headers.items() if header in texts and header != target),
    )
    if core.is_explicit(formula):
        explicit = ExplicitReading.of(formula, options)
        explicit.warn_of_unused()
        return explicit
    pasted = PastedReading.of(formula, options)
    announce(pasted.guesses)
    return pasted


def parse(formula: str, names: Iterable[str] = ()) -> tree.Formula:
    """The equations as they are written. Letters that spell one of `names` are not split."""
    with recording():
        return core.parse(formula).as_formula(formula) if core.is_explicit(formula) else syntax.parse(formula, names)
