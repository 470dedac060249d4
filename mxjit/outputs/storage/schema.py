"""A model file, key by key. Each released format is read for good, so a later key is `omissible`."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import replace
from functools import partial
from types import SimpleNamespace
from typing import Any, get_args

from mxjit.data import Preparation, Request, Target
from mxjit.data.features import Category, Date, Number
from mxjit.data.lookups import Lookup
from mxjit.data.request import Numbering
from mxjit.ir import reserved
from mxjit.model.constraints import Constraint
from mxjit.model.distributions import DISTRIBUTIONS
from mxjit.model.family import FAMILIES, Loss
from mxjit.model.fitted import FittedModel, Record
from mxjit.model.likelihood import Likelihood
from mxjit.model.program import Init, Program, Transform
from mxjit.model.recipe import AdamRecipe, Recipe, Scaling, Schedule
from mxjit.model.scores import Score
from mxjit.model.solution import Solution, Solver
from mxjit.outputs.storage.fields import (
    ARRAY,
    COUNT,
    FLAG,
    LABEL,
    MATRIX,
    REAL,
    SIZE,
    TEXT,
    Field,
    Place,
    list_of,
    map_of,
    omissible,
    one_of,
    optional,
    record,
    tagged,
)
from mxjit.outputs.storage.graphs import GRAPH, graph_field
from mxjit.portable.conventions import Conventions
from mxjit.portable.splits import Split

TEXTS = list_of(TEXT)
NAMES = list_of(TEXT, tuple)
SOLVER = one_of(*get_args(Solver))

INIT = record(Init, kind=one_of("weight", "bias", "fill", "normal"), fan_in=SIZE, fan_out=SIZE, value=REAL)


def _later(field: Field, absent: Callable[[], Any]) -> Field:
    """A key that older files lack. It is null where it says nothing."""
    return Field(
        lambda value, place: field.write(value, place) if value else None,
        lambda value, place: absent() if value is None else field.read(value, place),
        omissible=True,
    )


def _program(free: bool) -> Field:
    return record(
        Program,
        formula=TEXT,
        graph=graph_field(free=free),
        inits=map_of(INIT),
        explanation=TEXT,
        open_head=FLAG,
        explicit=omissible(replace(TEXT, write=lambda text, _: str(text))),
        objective=omissible(graph_field(reserved.LOSS, free=free)),
        longest=_later(map_of(SIZE), dict),
        constraints=_later(
            list_of(record(Constraint, text=TEXT, graph=GRAPH, relation=one_of(">", ">=", "==")), tuple), tuple
        ),
        terms=_later(map_of(TEXT), dict),
        likelihood=omissible(
            record(
                Likelihood,
                names=list_of(one_of(*DISTRIBUTIONS), tuple),
                graph=graph_field(free=free),
                is_censored=FLAG,
                event=optional(TEXT),
            )
        ),
    )


PROGRAM = _program(free=False)
TRANSFORM = record(Transform, text=TEXT, forward=GRAPH, inverse=GRAPH)

NUMBERING = record(Numbering, symbols=NAMES, rows=optional(SIZE), is_learnt=FLAG, has_classes=FLAG)
REQUEST = record(
    Request,
    targets=NAMES,
    task=one_of("number", "labels", "binary", "auto"),
    inputs=map_of(TEXT),
    vector=optional(TEXT),
    features=optional(NAMES),
    reserved=NAMES,
    steps=FLAG,
    window=optional(SIZE),
    series=omissible(TEXT),
    sequence=optional(NAMES),
    reference_level=FLAG,
    lookups=_later(list_of(NUMBERING, tuple), tuple),
    masked=_later(NAMES, tuple),
    stepwise=_later(FLAG, bool),
    blanks=_later(FLAG, bool),
)
CONVENTIONS = record(
    Conventions,
    headers=TEXTS,
    headerless=FLAG,
    targets=TEXTS,
    missing=TEXTS,
    categories=TEXTS,
    encoding=optional(TEXT),
    renamed=TEXTS,
    decimal=optional(one_of(".", ",")),
    dates=map_of(TEXT),
    units=map_of(TEXT),
    case=omissible(one_of("auto", "keep", "ignore")),
    levels=omissible(map_of(list_of(LABEL))),
)
NUMBER = record(Number, column=TEXT, fill=list_of(REAL), shape=list_of(SIZE))
CATEGORY = record(
    Category,
    column=TEXT,
    levels=list_of(LABEL),
    reference=optional(LABEL),
    commonest=LABEL,
    other=FLAG,
    missing=FLAG,
    rare=optional(list_of(LABEL)),
)
DATE = record(Date, column=TEXT, fill=REAL, origin=REAL, trend=FLAG, cycles=list_of(one_of("year", "week", "day")))
PREPARATION = record(
    Preparation,
    request=REQUEST,
    target=record(Target, columns=NAMES, classes=optional(list_of(LABEL, tuple))),
    conventions=CONVENTIONS,
    parts=list_of(tagged({"number": (Number, NUMBER), "category": (Category, CATEGORY), "date": (Date, DATE)})),
    shapes=map_of(list_of(SIZE, tuple)),
    shift=ARRAY,
    scale=ARRAY,
    origins=map_of(REAL),
    report=map_of(TEXT),
    most_steps=omissible(SIZE),
    lookups=_later(map_of(record(Lookup, rows=SIZE, levels=optional(list_of(LABEL)), unseen=list_of(COUNT))), dict),
)

# Its parameters are the fit's, which are stored once.
SOLUTION = record(
    partial(Solution, params={}),
    solver=SOLVER,
    loss=TEXT,
    stderr=map_of(ARRAY),
    entries=NAMES,
    root=MATRIX,
    dof=REAL,
    noise=REAL,
    metrics=map_of(REAL),
    converged=FLAG,
    notes=NAMES,
    remarks=map_of(TEXT),
    method=_later(one_of("wald", "profile", "bootstrap"), lambda: "wald"),
    ends=omissible(ARRAY),
)
SCORE = record(Score, rows=COUNT, model=map_of(REAL), baseline=map_of(REAL))
RECORD = record(
    Record,
    source=TEXT,
    rows=COUNT,
    dropped=map_of(COUNT),
    seed=COUNT,
    account=TEXTS,
    notes=TEXTS,
    stopped=FLAG,
    first_dropped=_later(map_of(TEXT), dict),
    spellings=_later(map_of(TEXT), dict),
    fixed=_later(map_of(REAL), dict),
    ranges=_later(map_of(list_of(REAL)), dict),
    checksum=_later(list_of(REAL), tuple),
    derived=_later(map_of(list_of(REAL)), dict),
)
SCALING = record(Scaling, shift=ARRAY, scale=ARRAY)
ADAM_RECIPE = record(
    AdamRecipe,
    epochs=SIZE,
    rows_per_update=SIZE,
    schedule=record(Schedule, kind=one_of("constant", "cosine", "linear", "warmup-cosine"), peak=REAL, settles=FLAG),
    patience=optional(SIZE),
    clip=REAL,
    weight_decay=REAL,
    inputs=map_of(SCALING),
    target=optional(SCALING),
    init=map_of(ARRAY),
    xavier=FLAG,
)
RECIPE = record(
    Recipe,
    split=record(Split, kind=one_of("random", "stratified", "time", "group"), column=optional(TEXT)),
    validation=REAL,
    test=REAL,
    sample_weight=optional(TEXT),
    sigma=optional(LABEL),
    class_weights=optional(list_of(REAL)),
    balanced=FLAG,
    bounds=map_of(list_of(ARRAY, tuple)),
    open_threshold=FLAG,
    adam=optional(ADAM_RECIPE),
    weight_formula=omissible(TEXT),
)
# What each group has for itself, beside its share of the parameters.
RUN = {
    "loss": record(Loss, kind=one_of(*FAMILIES), delta=REAL, graph=optional(GRAPH)),
    "backend": TEXT,
    "scores": map_of(SCORE, key=one_of("test", "validation", "cross-validation", "training")),
    "history": map_of(list_of(REAL)),
    "record": RECORD,
    "solution": optional(SOLUTION),
}
# Where a group has none, those of the whole fit apply.
MEASURES = record(dict, fills=list_of(list_of(REAL)), shift=ARRAY, scale=ARRAY, standardised=FLAG)
FIT = record(
    dict,
    program=PROGRAM,
    plain=omissible(_program(free=True)),
    params=map_of(ARRAY),
    statistics=_later(map_of(ARRAY), dict),
    constants=map_of(ARRAY),
    preparation=PREPARATION,
    standardised=FLAG,
    transform=optional(TRANSFORM),
    solver=SOLVER,
    dtype=one_of("f32", "f64"),
    **RUN,
    recipe=omissible(RECIPE),
    by=optional(TEXT),
    groups=list_of(record(dict, label=LABEL, **RUN, measures=omissible(MEASURES), recipe=omissible(RECIPE))),
)


def write_fit(fit: FittedModel, place: Place) -> Any:
    groups = [SimpleNamespace(**vars(each) | _own(each), label=label) for label, each in fit.groups.items()]
    return FIT.write(SimpleNamespace(**vars(fit) | {"groups": groups}), place)


def _own(group: FittedModel) -> dict[str, Any]:
    own = group.preparation
    measures = SimpleNamespace(fills=own.fills, shift=own.shift, scale=own.scale, standardised=group.standardised)
    return {
        "measures": None if own.request.vector is None else measures,
        "recipe": group.recipe if group.solver == "adam" else None,
    }


def read_fit(model: Any, place: Place) -> FittedModel:
    fields = FIT.read(model, place)
    runs = fields.pop("groups")
    whole, groups = _joined(FittedModel(**fields)), {}
    stacks = {"params": whole.params, "statistics": whole.statistics}
    for key, arrays in stacks.items() if runs else ():
        for name, value in arrays.items():
            (place / key / name).require(value.shape[:1] == (len(runs),), "an array with an entry for each group")
    for index, run in enumerate(runs):
        label = run.pop("label")
        run |= {key: {name: value[index, ...] for name, value in arrays.items()} for key, arrays in stacks.items()}
        run["recipe"] = run["recipe"] or whole.recipe
        if own := run.pop("measures"):
            is_sized = list(map(len, own["fills"])) == list(map(len, whole.preparation.fills))
            (place / "groups" / index / "measures").require(is_sized, "an object with the fills of each feature")
            preparation = replace(whole.preparation.with_fills(own["fills"]), shift=own["shift"], scale=own["scale"])
            run |= {"preparation": preparation, "standardised": own["standardised"]}
        groups[label] = _joined(replace(whole, by=None, **run))
    return replace(whole, groups=groups)


def _joined(fit: FittedModel) -> FittedModel:
    """The fit, with its parameters in its solution, in the order of that solution's entries."""
    if fit.solution is None:
        return fit
    params = {name: fit.params[name] for name in fit.solution.stderr if name in fit.params}
    return replace(fit, solution=replace(fit.solution, params=params))
