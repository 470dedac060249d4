"""Samples that span several rows: windows over a series, and the rows of one id in a long table."""

from dataclasses import dataclass

import numpy as np

from mxjit.ir.types import Array
from mxjit.portable.indices import BLOCK_ROWS, blocks, by_first_appearance


@dataclass(frozen=True)
class Sequences:
    """The ids of a long table, numbered as they first appear."""

    # The table's rows by id, then in order; the rows of id i are `rows[ends[i] - lengths[i] : ends[i]]`.
    rows: Array
    lengths: Array
    ends: Array
    # For each row of the table: its id, and how many steps of that id follow it.
    owners: Array
    following: Array

    @staticmethod
    def of(ids: Array, times: Array) -> "Sequences":
        owners = by_first_appearance(ids)
        rows, lengths = np.lexsort((times, owners)), np.bincount(owners)
        ends, following = np.cumsum(lengths), np.empty(len(ids), np.int64)
        following[rows] = ends[owners[rows]] - 1 - np.arange(len(ids))
        return Sequences(rows, lengths, ends, owners, following)

    def __len__(self) -> int:
        return len(self.lengths)

    def last_rows(self, known: Array | None = None) -> Array:
        """Each id's last row; with `known`, its last row at which that is true, if there is one."""
        if known is None:
            return np.asarray(self.rows[self.ends - 1])
        latest = np.maximum.accumulate(np.where(known[self.rows], np.arange(len(self.rows)), -1))[self.ends - 1]
        return np.asarray(self.rows[np.where(latest >= self.ends - self.lengths, latest, self.ends - 1)])

    def rows_of(self, samples: Array) -> Array:
        return np.flatnonzero(np.isin(self.owners, samples))

    @property
    def steps(self) -> Array:
        """For each row of the table, how many steps of its id come before it."""
        return np.asarray(self.lengths[self.owners] - 1 - self.following)

    def lay_out(self, values: Array, padded: Array, from_start: bool = False) -> Array:
        """Put each sequence's latest steps in `padded`, to end at the last step or else to start at the first."""
        ends = np.minimum(self.lengths, padded.shape[1])[self.owners] if from_start else padded.shape[1]
        steps = ends - 1 - self.following
        kept = steps >= 0
        padded[self.owners[kept], steps[kept]] = values[kept]
        return padded


@dataclass(frozen=True)
class Series:
    """The rows that windows slide over: the whole table in its order, or each group's rows by themselves."""

    # The table's rows, one series after another; and for each of these, how many of its series come before it.
    rows: Array
    depths: Array

    @staticmethod
    def of(groups: Array) -> "Series":
        rows = np.argsort(groups, kind="stable")
        return Series(rows, np.arange(len(rows)) - np.searchsorted(groups[rows], groups[rows]))

    def lacking_past(self, length: int) -> Array:
        """For each row of the table, whether it has no full window."""
        lacking = np.empty(len(self.rows), bool)
        lacking[self.rows] = self.depths < length
        return lacking

    def following(self, marks: Array, length: int) -> Array:
        """For each row of the table, whether its window has a marked row."""
        places, counts = np.arange(len(self.rows)), np.concatenate([[0], np.cumsum(marks[self.rows])])
        found = np.empty(len(self.rows), bool)
        found[self.rows] = counts[:-1] > counts[places - np.minimum(self.depths, length)]
        return found

    def followed(self) -> Array:
        """The rows that are not the last of their series."""
        return np.asarray(self.rows[:-1][self.depths[1:] > 0])

    def lay_out(self, values: Array, out: Array) -> Array:
        """Put in `out` the rows before each row. Where they are too few, others fill in."""
        lags = np.arange(-out.shape[1], 0)
        for block in blocks(len(out), max(1, BLOCK_ROWS // out[0].size)):
            out[self.rows[block]] = values[
                self.rows.take(np.arange(block.start, block.stop)[:, None] + lags, mode="clip")
            ]
        return out
