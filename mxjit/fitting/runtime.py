"""How a fit is run, as opposed to what is fitted."""

from __future__ import annotations

from dataclasses import dataclass, field

from mxjit.fitting.distributed import Ranks
from mxjit.fitting.progress import Observer
from mxjit.fitting.stepping import Stepper, local_loop


@dataclass(frozen=True)
class Runtime:
    """None of this changes the result beyond rounding."""

    observer: Observer | None = None
    # The most threads that a back end may use, for callers that run several fits at once.
    threads: int | None = None
    stepper: Stepper = local_loop
    # The processes that train this one model. The first reads and writes the checkpoint.
    ranks: Ranks = field(default_factory=Ranks)
    # Score the test rows alone. A comparison has no use for the other scores.
    tests_only: bool = False
