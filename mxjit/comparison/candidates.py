"""What is compared: each formula under each setting of the grid."""

from __future__ import annotations

import itertools
import math
from collections.abc import Iterable, Mapping, Sequence, Set
from contextlib import suppress
from dataclasses import dataclass, replace
from typing import Any, TypeAlias

import numpy as np

from mxjit.data import Table
from mxjit.files import digest
from mxjit.fitting.options import OPTIONS, FitOptions
from mxjit.fitting.task import Task, pose
from mxjit.ir.errors import Error, OptionError
from mxjit.language import tree
from mxjit.model.initial import resolve_seed
from mxjit.reading import parse, syntax

Grid: TypeAlias = Mapping[str, Iterable[Any]] | Sequence[Mapping[str, Iterable[Any]]]
Setting: TypeAlias = Mapping[str, Any]

MOST_CANDIDATES = 10_000
_BY_SYMBOL = [name for name, each in OPTIONS.items() if each.by_symbol]
# Only Adam reads these, and `pose` does not.
_OF_ADAM = [name for name, each in OPTIONS.items() if each.owner == "adam" and not each.fixed]
# Journals hold each run's key, which has always been made of these options, in this order. Any other is added only
# where it is given, so that a new option leaves the keys as they were.
_ALWAYS_IN_KEY = (
    "target features columns window sequence by read loss solver sample_weight class_weight sigma bounds validation"
    " split epochs batch_size lr schedule patience clip weight_decay accumulate matmul_precision inputs shapes outputs"
    " init constants backend dtype seed"
)
# These change no score. The graph stands for `hidden`, which many formulas do not depend on.
_NEVER_IN_KEY = ("hidden", "test", "checkpoint", "distributed", "device", "intervals", "derive")


@dataclass(frozen=True)
class Candidate:
    """A row of the table. It has either a task or the error that posing one met."""

    formula: str
    setting: Setting
    task: Task | None
    error: Error | None = None
    # Equal for candidates that are the same fit, as a line is under any `lr` or `hidden`. They run once.
    key: str = ""


def settings_of(grid: Grid | None, given: Mapping[str, Any], formulas: int) -> list[Setting]:
    """Every combination of a grid's values, checked. `given` are the options that hold for all."""
    grids = [grid or {}] if isinstance(grid, Mapping | None) else grid
    if not (isinstance(grids, Sequence) and grids and all(isinstance(each, Mapping) for each in grids)):
        raise OptionError(f"grid must be a dict from option to values, as in {{'lr': [0.01, 0.001]}}, not {grid!r:.60}")
    axes = [{name: _values(name, values, given) for name, values in each.items()} for each in grids]
    if (count := formulas * sum(math.prod(map(len, each.values())) for each in axes)) > MOST_CANDIDATES:
        raise OptionError(f"that is {count:,} formulas and settings, and the limit is {MOST_CANDIDATES:,}")
    return [dict(zip(each, values, strict=True)) for each in axes for values in itertools.product(*each.values())]


def _values(name: str, values: Any, given: Mapping[str, Any]) -> list[Any]:
    if name in OPTIONS and OPTIONS[name].fixed:
        raise OptionError(f"{name} must be the same for every row, so it cannot be in the grid")
    if name in given and name != "seed":
        raise OptionError(f"{name} is both an option and in the grid", help="give it in one place")
    if isinstance(values, str | Mapping) or not isinstance(values, Iterable):
        raise OptionError(f"the grid needs a list of values for {name}", help=f"write {{{name!r}: [{values!r:.40}]}}")
    listed = [each.item() if isinstance(each, np.generic) else each for each in itertools.islice(values, 10**6)]
    if not listed:
        raise OptionError(f"the grid has no value for {name}")
    for value in listed[:MOST_CANDIDATES]:
        FitOptions.of(**{str(name): resolve_seed(value) if name == "seed" and value is not None else value})
    return listed


def posed(formulas: Sequence[str], settings: Sequence[Setting], table: Table, options: FitOptions) -> list[Candidate]:
    """Candidates that differ only in Adam's options or the seed share one reading, and so its graphs and kernels."""
    named = {name for each in (vars(options), *settings) for option in _BY_SYMBOL for name in _keys(each.get(option))}
    symbols = {formula: _symbols(formula, [*named, *table.names]) if named else set() for formula in formulas}
    tasks: dict[tuple[str, str], Task | Error] = {}
    candidates = []
    for formula, setting in itertools.product(formulas, settings):
        late = {name: value for name, value in setting.items() if name in (*_OF_ADAM, "seed")}
        early = {name: value for name, value in setting.items() if name not in late}
        if (kind := (formula, _fingerprint(early))) not in tasks:
            of_others = set().union(*symbols.values()) - symbols[formula]
            tasks[kind] = _task(formula, table, _without(of_others, replace(options, **early)))
        if isinstance(task := tasks[kind], Error):
            candidates.append(Candidate(formula, setting, None, task))
        else:
            task = _adjusted(task, late)
            candidates.append(Candidate(formula, setting, task, key=_key(formula, task)))
    return candidates


def _keys(option: object) -> list[str]:
    return list(map(str, option)) if isinstance(option, Mapping) else []


def _symbols(formula: str, names: Sequence[str]) -> set[str]:
    with suppress(Error):
        return {name for node in tree.walk(parse(formula, names=names)) if (name := tree.name_of(node))}
    return set()


def _without(symbols: Set[str], options: FitOptions) -> FitOptions:
    """A starting value or a constant is for the formulas that have its symbol. One that none has stays an error."""
    kept: dict[str, Any] = {
        option: {name: value for name, value in given.items() if syntax.canonical_name(str(name)) not in symbols}
        or None
        for option in _BY_SYMBOL
        if isinstance(given := getattr(options, option), Mapping)
    }
    return replace(options, **kept)


def _task(formula: str, table: Table, options: FitOptions) -> Task | Error:
    try:
        return pose(formula, table, options)
    except Error as error:
        if options.features is not None:
            # Likewise `features` is meant for the formulas that have a vector of them.
            plain = _task(formula, table, replace(options, features=None))
            if isinstance(plain, Task) and plain.samples.request.vector is None:
                return plain
        return error


def _adjusted(task: Task, setting: Setting) -> Task:
    seed = task.seed if setting.get("seed") is None else setting["seed"]
    if task.solver != "adam":
        # An option that the solver would warn of ignoring stays, so that it does.
        unused = {name: OPTIONS[name].default for name in _OF_ADAM if not OPTIONS[name].warns_if_ignored}
        setting = {**setting, **unused}
    return replace(task, options=replace(task.options, **{**setting, "seed": seed}), seed=seed)


def _key(formula: str, task: Task) -> str:
    given = [name for name in OPTIONS if name not in _NEVER_IN_KEY and not task.options.is_default(name)]
    options = {name: getattr(task.options, name) for name in (*_ALWAYS_IN_KEY.split(), *given)}
    # Only lm and Adam draw starting values.
    if task.solver not in ("adam", "lm") and task.options.validation in ("auto", 0):
        del options["seed"]
    return digest([formula, task.compiled.call(str, task.draft.graph), _fingerprint(options)])


def _fingerprint(value: Any) -> str:
    """Unlike `repr`, it sees every entry of a long array."""
    if isinstance(value, Mapping):
        return repr([(name, _fingerprint(each)) for name, each in value.items()])
    if hasattr(value, "__array__"):
        return digest([repr(value.tolist() if hasattr(value, "tolist") else np.asarray(value).tolist())])
    return repr(value)
