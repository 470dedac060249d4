"""From a formula and a table to a `FittedModel`. NumPy only: torch is imported by a back end that needs it, if at all.

A fit is a few steps, each of which makes immutable data that may be shared among threads and reused:

    task = pose(formula, table, FitOptions(...))    # roles, usable rows, loss and solver
    split = task.split(rows)                        # training, validation and test rows
    prepared = prepare(task, split.training)        # encodings and scaling learnt on those rows; the Program
    trained = solved(prepared, split, Runtime())    # Adam or an exact solver
    model = assembled(prepared, split, trained)     # plain data, with its scores

`fit_rows(task, rows, runtime)` is the last four together.
"""
