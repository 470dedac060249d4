"""What a stored model can be asked, as tables for `mxjit ask` and the page."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass

import pandas as pd

from mxjit.inference.derived import Quantity
from mxjit.inference.estimates import COLUMNS
from mxjit.inference.inverse import inverted
from mxjit.inference.nested import against
from mxjit.ir.errors import OptionError
from mxjit.model.fitted import FittedModel
from mxjit.model.solution import USUAL_LEVEL


@dataclass(frozen=True)
class Questions:
    derive: Sequence[str] = ()
    invert: Sequence[float] = ()
    # Each as COLUMN=VALUE.
    given: Sequence[str] = ()
    measured: bool = False
    against: FittedModel | None = None
    covariance: bool = False
    level: float = USUAL_LEVEL


def answers(fit: FittedModel, asked: Questions) -> dict[str, pd.DataFrame]:
    """A table for each kind of question, under the name of its flag."""
    tables = {}
    if asked.derive:
        frames = {text: derived_frame(fit, text, asked.level, "wald") for text in asked.derive}
        tables["derive"] = pd.concat(frames, names=["quantity"]) if fit.groups else pd.concat(frames.values())
    if asked.invert:
        for text in (text for text in asked.given if "=" not in text):
            raise OptionError(f"cannot read --given {text}", help="write COLUMN=VALUE")
        given = {name.strip(): value.strip() for name, value in (text.split("=", 1) for text in asked.given)}
        tables["invert"] = inverted(fit, asked.invert, asked.level, given, asked.measured)
    if asked.against is not None:
        tables["against"] = pd.DataFrame([against(fit, asked.against)]).set_index("kind").rename_axis("test")
    if asked.covariance:
        tables["covariance"] = covariance_frame(fit)
    return tables


def derived_frame(fit: FittedModel, text: str, level: float, method: str) -> pd.DataFrame:
    """One row, or one for each group."""
    quantity, members = Quantity.read(text, fit), fit.groups or {text: fit}
    rows = [quantity.estimate(each, level, method) for each in members.values()]
    return pd.DataFrame(rows, pd.Index(list(members), name=fit.by or "quantity"), list(COLUMNS))


def covariance_frame(fit: FittedModel) -> pd.DataFrame:
    solution = fit.uncertainty("covariance")
    return pd.DataFrame(solution.covariance, pd.Index(solution.entries, name="parameter"), list(solution.entries))
