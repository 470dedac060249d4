"""Solves as generated C, with a job in each vector lane.

source   a body -> straight-line C, around which c/solve.h steps
running  jobs -> lanes and threads
graphs   a graph with solves in it, as a back end's function and loop
"""

from mxjit.backends.native.solves.graphs import SolvingFunction, SolvingLoop
from mxjit.backends.native.solves.running import Solver

__all__ = ["Solver", "SolvingFunction", "SolvingLoop"]
