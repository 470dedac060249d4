"""One fit or comparison on several processes, which `torchrun` starts. Nothing here schedules or restarts them.

    with joined(wanted) as ranks:    # this process alone, unless torchrun started several
        seed = ranks.from_first(draw_seed)

Every rank runs the same code and so meets the others at the same calls, from its main thread. torch is imported only
when there are several.
"""

from mxjit.fitting.distributed.ranks import RankLostError, Ranks, is_first_process, joined

__all__ = ["RankLostError", "Ranks", "is_first_process", "joined"]
