"""Equations in the parameters alone, such as `t_half = ln(2)/k`, which a fit reports beside them."""

from __future__ import annotations

from collections.abc import Mapping, Sequence, Set

from mxjit.ir.errors import Span
from mxjit.language import tree
from mxjit.reading.meaning.order import needed_by
from mxjit.reading.meaning.references import Definition
from mxjit.reading.names import FEATURES
from mxjit.reading.options import Options
from mxjit.reading.rules import ROLE, guess, rule


@rule(ROLE, "y = a exp(-k x); h = ln(2)/k", "y = a exp(-k x)", leaves="h = ln(2)/k; y = a^{x/h}", headers=["x", "y"])
def derived_quantities(
    definitions: Mapping[str, Definition], needs: Mapping[str, Sequence[str]], likely: Set[str], options: Options
) -> dict[str, Span]:
    """Beside a table, an unused equation in the model's parameters alone is a quantity to report with them."""
    used = {other for others in needs.values() for other in others}
    if not options.headers or len(definitions.keys() - (used - likely)) < 2:
        return {}
    data = {*likely, *FEATURES, *options.headers, *options.columns, *options.wanted, *(options.inputs or ())}

    def symbols(name: str) -> set[str]:
        needed = needed_by(name, needs)
        return needed.union(*(definitions[each].names for each in needed))

    of_data = [name for name, each in definitions.items() if each.arguments or not data.isdisjoint(symbols(name))]
    in_model = set[str]().union(*map(symbols, of_data))
    found = [
        name
        for name, each in definitions.items()
        if name not in in_model and not each.indices and not isinstance(each.right, tree.Number)
        if symbols(name) & in_model - definitions.keys()
        if not name.endswith(("_prime", "_dot")) or symbols(name) - definitions.keys() <= in_model
    ]
    for name in found:
        guess(f"{name} is derived from the parameters", "use it in another equation to fit it", definitions[name].span)
    return {name: definitions[name].span for name in found}
