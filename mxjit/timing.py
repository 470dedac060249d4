"""Time a formula's training step on each back end, with made-up rows."""

from __future__ import annotations

import math
import time
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass

import numpy as np

from mxjit.backends.choice import named_backend
from mxjit.backends.interface import Backend
from mxjit.backends.shuffling import shuffled
from mxjit.ir import reserved
from mxjit.ir.errors import BackendError
from mxjit.ir.graph import Graph
from mxjit.ir.types import NUMPY_DTYPES, Array, DType, concrete, size_of
from mxjit.model.family import sample_loss
from mxjit.model.initial import initial_statistics, initial_values
from mxjit.model.program import Program
from mxjit.passes.analysis.lookups import index_limits
from mxjit.passes.graphs import step_graph
from mxjit.passes.pipeline import Pipeline
from mxjit.passes.step import Optimizer, initial_state

# An epoch has up to this many batches, and no more than this many numbers.
BATCHES = 256
NUMBERS = 2**17
SETTINGS = {reserved.RATE: 1e-3, reserved.CLIP: 1.0, reserved.TRAINING: 1.0, reserved.DRAW: 0}
SECONDS = 1.0
STEP_TITLES = ("back end", "compile", "step", "against eager", "repaid after")


@dataclass(frozen=True)
class Timing:
    backend: str
    # Both are None where the back end cannot run, and `failure` says why.
    compile_seconds: float | None = None
    step_seconds: float | None = None
    failure: str | None = None

    def cells(self, eager: Timing | None) -> list[str]:
        """Under `STEP_TITLES`."""
        assert self.step_seconds is not None and self.compile_seconds is not None
        ratio = repaid = ""
        if eager and eager is not self and eager.step_seconds:
            steps = repaid_after(self.compile_seconds, self.step_seconds, eager.step_seconds)
            ratio = f"{eager.step_seconds / self.step_seconds:.1f}×"
            repaid = "never" if math.isinf(steps) else f"{steps:,.0f} steps"
        return [self.backend, f"{self.compile_seconds:.2f} s", f"{self.step_seconds * 1e6:,.2f} µs", ratio, repaid]


def repaid_after(build_seconds: float, seconds: float, otherwise: float) -> float:
    return math.ceil(build_seconds / (otherwise - seconds)) if seconds < otherwise else math.inf


def duration(seconds: float) -> str:
    size, unit = next((each for each in ((1, "s"), (1e-3, "ms")) if seconds >= each[0]), (1e-6, "µs"))
    return f"{float(f'{seconds / size:.3g}'):g} {unit}"


def time_tiers(
    program: Program, backends: Sequence[str], batch_size: int, device: str, dtype: DType, stabilize: bool
) -> Iterator[Timing]:
    """For each back end, the time to get ready and the best time of an Adam step."""
    step = step_graph(sample_loss(program), None, Optimizer(), dtype, Pipeline(stabilize))
    per_batch = sum(size_of(node.shape, batch_size) for node in step.named_inputs("data").values())
    batches = max(1, min(BATCHES, NUMBERS // per_batch))
    data = _made_up(step, batches * batch_size)
    for name in backends:
        try:
            backend = named_backend(name, device)
            began = time.perf_counter()
            epoch = epochs_of(program, step, backend, data, batch_size)
        except BackendError as error:
            yield Timing(name, failure=error.message)
            continue
        ready = time.perf_counter()
        times = [_timed(epoch), _timed(epoch)]
        while time.perf_counter() - ready < SECONDS:
            times.append(_timed(epoch))
        yield Timing(name, ready - began, min(times) / batches)


def epochs_of(
    program: Program, step: Graph, backend: Backend, data: dict[str, Array], batch_size: int
) -> Callable[[], float]:
    """A function that shuffles, trains for one more epoch as `fit` would, and gives the mean loss."""
    starts = initial_values(program, seed=0) | initial_statistics(program) | initial_state(step) | SETTINGS
    values = {
        name: np.array(starts.get(name, np.ones(concrete(node.shape))), NUMPY_DTYPES[node.dtype])
        for name, node in step.named_inputs("param", "statistic", "state", "hyper", "constant").items()
    }
    loop, rows, done = backend.loop(step, data, batch_size), np.arange(len(next(iter(data.values())))), 0

    def epoch() -> float:
        nonlocal done
        values[reserved.TOTAL_LOSS][...] = 0
        loop.run(values, shuffled(rows, 0, done, loop))
        done += 1
        return float(values[reserved.TOTAL_LOSS]) / len(rows)

    return epoch


def _made_up(step: Graph, rows: int) -> dict[str, Array]:
    """Positive inputs suit logs and roots, and targets of 0 and 1 suit every loss."""
    rng, limits, data = np.random.default_rng(0), index_limits(step), {}
    for name, node in step.named_inputs("data").items():
        shape = concrete(node.shape, rows)
        limit = 2 if name == reserved.TARGET else limits.get(name, int(node.dtype == "i64"))
        drawn = rng.integers(int(limit), size=shape) if limit else rng.uniform(0.5, 2, shape)
        drawn = np.ones(shape) if name == reserved.LENGTH else drawn
        data[name] = (np.arange(rows) if name == reserved.ROW_KEY else drawn).astype(NUMPY_DTYPES[node.dtype])
    del data[reserved.WEIGHT]
    return data


def _timed(run: Callable[[], object]) -> float:
    began = time.perf_counter()
    run()
    return time.perf_counter() - began
