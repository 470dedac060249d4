"""Seeded ways to hold rows out. Every function takes one entry per row, and marks the rows held."""

from typing import Literal, NamedTuple

import numpy as np

from mxjit.ir.errors import DataError, OptionError
from mxjit.ir.types import Array
from mxjit.portable.indices import by_first_appearance


class Split(NamedTuple):
    kind: Literal["random", "stratified", "time", "group"]
    column: str | None = None


def parse_split(text: str) -> Split:
    kind, _, column = (part.strip() for part in str(text).partition(":"))
    match kind.lower(), bool(column):
        case "random", False:
            return Split("random")
        case "stratified", False:
            return Split("stratified")
        case "time", _:
            return Split("time", column or None)
        case "group", True:
            return Split("group", column)
    raise OptionError(f"cannot split by {text!r}", help="use random, stratified, time, time:COLUMN or group:COLUMN")


def split_column(split: str | None) -> str | None:
    """The header that a `split` option names."""
    return parse_split(split).column if split else None


def held_share(kind: str, keys: Array, share: float, rng: np.random.Generator) -> Array:
    """The keys are times, groups or classes; for a random split, all one class."""
    if kind == "time":
        return latest_share(keys, share)
    return (group_share if kind == "group" else stratified_share)(keys, share, rng)


def stratified_share(classes: Array, share: float, rng: np.random.Generator) -> Array:
    """That share of each class, which always keeps a row to train on."""
    counts = np.bincount(classes) if classes.any() else np.array([len(classes)])
    exact = counts * share
    taken = np.minimum(np.floor(exact), np.maximum(counts - 1, 0)).astype(np.int64)
    spare = [index for index in np.argsort(taken - exact, kind="stable") if taken[index] + 1 < counts[index]]
    taken[spare[: max(0, _held_count(len(classes), share) - int(taken.sum()))]] += 1
    order = np.argsort(classes.astype(np.int16), kind="stable") if len(counts) > 1 else None
    held = np.zeros(len(classes), bool)
    for start, count, size in zip(np.cumsum(counts) - counts, counts, taken, strict=True):
        chosen = rng.choice(count, size, replace=False, shuffle=False)
        held[chosen if order is None else order[start + chosen]] = True
    return held


def stratified_folds(classes: Array, count: int, rng: np.random.Generator) -> list[tuple[Array, Array]]:
    folds = np.empty(len(classes), np.int32)
    order = rng.permutation(len(classes))
    folds[order[np.argsort(classes.astype(np.int16)[order], kind="stable")]] = np.arange(len(classes)) % count
    return [(folds != fold, folds == fold) for fold in range(count)]


def group_share(groups: Array, share: float, rng: np.random.Generator) -> Array:
    """Whole groups that come nearest to that share of the rows."""
    groups, sizes = _shuffled_groups(groups, 2, rng)
    taken = np.abs(np.cumsum(sizes)[:-1] - share * len(groups)).argmin() + 1
    return np.asarray(groups < taken)


def group_folds(groups: Array, count: int, rng: np.random.Generator) -> list[tuple[Array, Array]]:
    """The largest groups are dealt out first, each to the fold with the fewest rows."""
    groups, sizes = _shuffled_groups(groups, count, rng)
    fold_of, loads = np.empty(len(sizes), np.int32), [0] * count
    for group in np.argsort(-sizes, kind="stable").tolist():
        fold_of[group] = fold = loads.index(min(loads))
        loads[fold] += int(sizes[group])
    return [(fold_of[groups] != fold, fold_of[groups] == fold) for fold in range(count)]


def latest_share(times: Array, share: float) -> Array:
    """The latest rows. Rows of one time stay together."""
    ordered = np.sort(times)
    first_held = ordered[len(times) - _held_count(len(times), share)]
    return np.asarray(times >= first_held if first_held > ordered[0] else times > first_held)


def time_folds(times: Array, count: int) -> list[tuple[Array, Array]]:
    """Each fold is scored on one stretch of time, and trained on all that came before."""
    distinct = np.unique(times)
    if len(distinct) <= count:
        raise DataError(f"{count} folds by time need {count + 1} different times, but there are {len(distinct)}")
    stretches = np.array_split(distinct, count + 1)[1:]
    return [(times < stretch[0], (times >= stretch[0]) & (times <= stretch[-1])) for stretch in stretches]


def balanced_weights(classes: Array, count: int) -> Array:
    """For each of `count` classes, the weight that makes it count for as much as any other in these rows."""
    sizes = np.bincount(classes, minlength=count)
    return np.asarray(len(classes) / np.count_nonzero(sizes) / np.maximum(sizes, 1))


def _held_count(rows: int, share: float) -> int:
    return min(rows - 1, max(1, round(rows * share)))


def _shuffled_groups(groups: Array, least: int, rng: np.random.Generator) -> tuple[Array, Array]:
    groups = by_first_appearance(groups)
    if (count := int(groups.max()) + 1) < least:
        raise DataError(f"this split by group needs {least} groups, but the rows have {count}")
    groups = rng.permutation(count)[groups]
    return groups, np.bincount(groups)
