"""From a user's file to the arrays that a back end trains on.

table = read(source, options)                    # columns, as numbers, dates or labels
samples = select(table, Request(...))            # targets, usable rows, weights and splits
train, held = samples.hold_out(0.2, seed=0)
preparation = learn(samples, train)              # plain data, stored with the model
inputs = preparation.encode(table).inputs        # one entry per sample, indexed by `train` and `held`
"""

from mxjit.data.column import Column
from mxjit.data.learning import learn
from mxjit.data.options import parse_options
from mxjit.data.preparation import Encoded, Preparation, Scaling
from mxjit.data.reader import Source, read
from mxjit.data.request import Request
from mxjit.data.samples import Samples, select
from mxjit.data.table import Table
from mxjit.data.target import Target
from mxjit.portable.labels import Label
from mxjit.portable.splits import split_column
from mxjit.portable.writer import print_csv, write_csv

__all__ = [
    "Column",
    "Encoded",
    "Label",
    "Preparation",
    "Request",
    "Samples",
    "Scaling",
    "Source",
    "Table",
    "Target",
    "learn",
    "parse_options",
    "print_csv",
    "read",
    "select",
    "split_column",
    "write_csv",
]
