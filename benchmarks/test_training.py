"""One epoch of each workload on each side. A peer runs in each of its variants, and its fastest one is timed."""

import math
import os
import time
from functools import partial

import pytest
import torch

from benchmarks import ours, peers, table_peers
from benchmarks.memory import peak_growth
from benchmarks.workloads import WORKLOADS
from mxjit.ir.cost import Work, runs

CORES = len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count()
THREADS = sorted({1, CORES})
SECONDS = 1.5

SIDES = {
    "textbook": [partial(peers.textbook, threads=threads) for threads in THREADS],
    "tuned": [partial(peers.tuned, threads=threads) for threads in THREADS],
    "torch.compile": [partial(peers.tuned, threads=threads, compiled=True) for threads in THREADS],
    "jax": [partial(peers.jax_scan, flat=flat) for flat in (False, True)],
    **{name: [partial(ours.compiled, backend=name)] for name in ("native", "auto", "inductor", "eager")},
}
TABLE_SIDES = SIDES | {
    "textbook": [partial(table_peers.textbook, threads=1)],
    "tuned": [partial(table_peers.tuned, threads=threads) for threads in THREADS],
    "torch.compile": [partial(table_peers.tuned, threads=threads, compiled=True) for threads in THREADS],
    "jax": [table_peers.jax_scan],
}


def timed(run):
    began = time.perf_counter()
    return run(), time.perf_counter() - began


def warmed(variant, workload):
    """The seconds that an epoch takes, the variant's epoch, and what getting ready cost."""
    torch.set_num_threads(CORES)
    with peak_growth() as memory:
        epoch, building = timed(lambda: variant(workload))
        first_loss, first = timed(epoch)
    steady = min(timed(epoch)[1] for _ in range(1 if first > 0.1 and building + first < 1 else 3))
    costs = {"compile_s": max(0, building + first - steady), "peak_mb": memory.megabytes, "first_loss": first_loss}
    return steady, epoch, costs


@pytest.mark.parametrize("side", SIDES)
@pytest.mark.parametrize("workload", WORKLOADS, ids=lambda workload: f"f{workload.name}")
def test_epoch(benchmark, workload, side):
    variants = (TABLE_SIDES if workload.levels else SIDES)[side]
    steady, epoch, costs = min((warmed(variant, workload) for variant in variants), key=lambda found: found[0])
    benchmark.group = f"training {workload.name}"
    benchmark.extra_info |= costs | {"workload": workload.name, "side": side, "steps": workload.batches}
    if side == "native":
        step = ours.step_of(ours.program_of(workload), workload)
        benchmark.extra_info["flops"] = 2 * Work.of(runs(step), workload.batch_size).multiply_adds
    loss = benchmark.pedantic(epoch, rounds=max(5, min(5000, int(SECONDS / steady))))
    assert math.isfinite(loss)
    assert loss < 1.05 * costs["first_loss"]
