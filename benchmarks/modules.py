"""A module's call beside hand-written PyTorch, eager and under `torch.compile`, as tables for the docs.

Run `python -m benchmarks.modules [NAME ...]`. mxjit starts with no kernel built. torch keeps its usual cache, since
filling that takes a quarter of an hour.
"""

import argparse
import math
import os
import tempfile
import time
import warnings
from statistics import geometric_mean

import pandas as pd
import torch

import mxjit
from benchmarks.module_cases import CASES
from benchmarks.peak import peak_flops
from benchmarks.tables import markdown
from benchmarks.whole_cases import WHOLE_CASES
from mxjit.ir import reserved
from mxjit.ir.cost import Work, runs
from mxjit.module.benchmark.peers import results_of
from mxjit.passes.modes import with_lengths

CORES = torch.get_num_threads()
# Each side is timed in at least, and at most, so many rounds; the latter only within so many seconds for all sides.
ROUNDS, ROUND_SECONDS, MOST_SECONDS = (3, 40), 0.003, 1.5
# `auto` gets this long to move up.
WARMING_SECONDS = 4
# A smaller share of the peak says only that the call is not bound by its products.
LEAST_MULTIPLY_ADDS = 5e6


def call_of(model, inputs, cotangents):
    """A forward pass without gradients, or with cotangents both passes."""
    if cotangents is None:
        return lambda: model(*inputs)
    leaves = [*inputs, *model.parameters()]

    def both():
        for leaf in leaves:
            leaf.grad = None
        torch.autograd.backward(model(*inputs), cotangents)

    return both


def seconds_each(call, count=1):
    began = time.perf_counter()
    for _ in range(count):
        call()
    return (time.perf_counter() - began) / count


def best_times(sides):
    """The sides take turns, so that a busy moment of the machine does not fall on one alone."""
    best, deadline = dict.fromkeys(sides, math.inf), time.perf_counter() + MOST_SECONDS
    for turn in range(max(ROUNDS)):
        if turn >= min(ROUNDS) and time.perf_counter() > deadline:
            break
        for side, (call, threads) in sides.items():
            torch.set_num_threads(threads)
            once = seconds_each(call)
            count = int(ROUND_SECONDS / once)
            best[side] = min(best[side], seconds_each(call, count) if count else once)
    torch.set_num_threads(CORES)
    return best


def warm(model, call):
    """Call until `auto` has decided. Gives the seconds until then, and those of the call that built the kernels."""
    notes, began, last = len(model.traces[0].notes), time.perf_counter(), 0
    while len(model.traces[0].notes) == notes and time.perf_counter() - began < WARMING_SECONDS:
        last = seconds_each(call)
    return (time.perf_counter() - began, last) if len(model.traces[0].notes) > notes else (None, None)


def measure(case, rows, backward, backend, compiles):
    torch.manual_seed(0)
    inputs = [each.requires_grad_(case.is_inner and backward) for each in case.inputs(rows, *case.shape)]
    model = mxjit.compile(case.formula, backend=backend, **case.options)
    with torch.set_grad_enabled(backward):
        first = seconds_each(lambda: model(*inputs))
        by_hand = case.by_hand(**dict(model.named_parameters()))
        cotangents = [torch.randn_like(each) for each in results_of(by_hand(*inputs))] if backward else None
        ours, eager = call_of(model, inputs, cotangents), call_of(by_hand, inputs, cotangents)
        is_native = any("native" in note for note in model.traces[0].notes)
        moved, built = (first, first) if is_native else warm(model, ours)
        sides = {"mxjit": (ours, CORES), "eager": (eager, CORES), "one thread": (eager, 1)}
        if compiles:
            torch.compiler.reset()
            sides["compiled"] = (call_of(torch.compile(by_hand, dynamic=False), inputs, cotangents), CORES)
            sides["compiled"][0]()
        times = best_times(sides)
        (trace,) = model._cache.traces.values()
        if case.has_same_weights:
            is_random = reserved.DRAW in trace.graph.named_inputs()
            results = (each.train(not is_random)(*inputs) for each in (model, by_hand))
            torch.testing.assert_close(*results, rtol=1e-3, atol=1e-3)
    multiply_adds = Work.of(runs(with_lengths(trace.graph, {"T": sum(case.shape[:1])})), rows).multiply_adds * (
        3 if backward else 1
    )
    return {
        "group": case.group,
        "case": f"{case.name}{' †' if case.is_held_out else ''}, {rows:,}",
        "pass": "both" if backward else "forward",
        "eager": 1e6 * min(times["eager"], times["one thread"]),
        "compile": 1e6 * times.get("compiled", float("nan")),
        "mxjit": 1e6 * times["mxjit"],
        "tier": "native" if any("went native" in note for note in model.traces[0].notes) else "eager",
        "moved": moved,
        "built": built,
        "flops": 2 * multiply_adds / times["mxjit"] if multiply_adds > LEAST_MULTIPLY_ADDS else None,
    }


def report(records):
    frame = pd.DataFrame(records).astype({"moved": float, "built": float, "flops": float})
    frame["times"] = frame[["eager", "compile"]].min(axis=1) / frame["mxjit"]
    frame["% of peak"] = 100 * frame["flops"] / (peak := peak_flops(CORES))
    frame["name"] = frame["case"] + ", " + frame["pass"]
    is_held_out = frame["case"].str.contains("†")
    summary = {
        "Times as fast": frame.groupby("group", sort=False)["times"].agg(geometric_mean),
        "On formulas not tuned on": frame[is_held_out].groupby("group")["times"].agg(geometric_mean),
        "Lowest": frame.groupby("group")["times"].min(),
        "Longest build, s": frame.groupby("group")["built"].max(),
    }
    columns = {"times": "times as fast", "moved": "native after, s", "built": "of which building, s"}
    each = frame.set_index("name")[["eager", "compile", "mxjit", "times", "% of peak", "moved", "built"]]
    losses = [f"{row.name} ({row.times:.2f}×, {row.tier})" for row in frame.itertuples() if row.times < 1]
    return "\n\n".join(
        [
            markdown(pd.DataFrame(summary).loc[frame["group"].unique()]),
            f"Microseconds for a call, by formula, batch and pass. The peak is {peak / 1e9:.0f} GFLOP/s.",
            markdown(each.rename(columns=columns)),
            f"Losses: {'; '.join(losses) or 'none'}.",
            f"Stayed eager: {'; '.join(frame['name'][frame['tier'] == 'eager']) or 'none'}.",
        ]
    )


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("names", nargs="*", help="of cases or their groups; by default, all")
    parser.add_argument("--backend", default="auto")
    parser.add_argument("--no-compile", action="store_true", help="leave out the peer under torch.compile")
    args = parser.parse_args()
    warnings.simplefilter("ignore")
    records = []
    for case in CASES + WHOLE_CASES:
        if not args.names or {case.name, case.group} & {*args.names}:
            for rows, backward in ((rows, backward) for rows in case.batches for backward in (False, True)):
                with tempfile.TemporaryDirectory() as os.environ["MXJIT_CACHE_DIR"]:
                    records.append(measure(case, rows, backward, args.backend, not args.no_compile))
    print(report(records))


if __name__ == "__main__":
    main()
