"""The search for a formula with solves. Many starts descend together on rough solutions, which cost little.

Rates are wrong by factors, so steps are taken in their logarithms. A solution that oscillates matches the data only
near its own period, so every other round fits a short stretch of time first, and then ever longer ones.
"""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import lru_cache
from typing import NamedTuple

import numpy as np

from mxjit.fitting.exact.descent import descend, quadratics
from mxjit.fitting.exact.dynamics.matching import matching
from mxjit.fitting.exact.dynamics.sizes import drawn_sizes, elapsed_times
from mxjit.fitting.exact.landscape import FINAL_ROWS, PROBE_ROWS, Landscape
from mxjit.fitting.exact.marquardt import Damping, Quadratics, damped_step, descended
from mxjit.fitting.exact.model import Model
from mxjit.fitting.exact.rivals import hand_in_ties
from mxjit.ir import ops
from mxjit.ir.graph import Graph
from mxjit.ir.node import Node
from mxjit.ir.types import Array

# A trial is solved to this tolerance, and is dropped if it needs more steps.
ROUGH_RTOL = 1e-4
ROUGH_STEPS = 2000
FINALISTS = 4
MAX_ROUNDS = 16
# Each heat of a race: how many steps the candidates take, and the share of them that goes on.
HEATS = ((10, 0.4), (12, 0.3), (40, 1.0))
STEPS_PER_STRETCH = 6
# Rough costs that agree this closely belong to one optimum.
SAME_COST = 3e-3
# The search is over once this share of its starts has ended at the best optimum.
CONSENSUS = 0.15
# For each entry of a start, as a share of its size: below this, steps are no longer logarithmic and may cross zero.
FLOORS = (1e-12, 1e-12, 0.05, 1.0)
DAMPING = Damping(first=0.03, falls=0.25, least=1e-9, most=1e6, slight=1e-3)
# Beside the root of the damping. A larger effect would drown that in rounding, and two equal ones be singular.
LARGEST_EFFECT = 1e6
LONGEST_STEP = 2.5


class _Field(NamedTuple):
    """Each array has a row for each candidate."""

    theta: Array
    floors: Array
    cost: Array

    def only(self, chosen: Array) -> _Field:
        return _Field(*(each[chosen] for each in self))

    def joined(self, other: _Field) -> _Field:
        return _Field(*map(np.concatenate, zip(self, other, strict=True)))

    def best(self, count: int) -> _Field:
        """Those with distinct costs, in order. Of equals, that with the fewest negative entries stays."""
        order = np.argsort(self.cost + SAME_COST / 3 * np.abs(self.cost) * (self.theta < 0).mean(1))
        order = order[np.isfinite(self.cost[order])]
        highest = np.maximum.accumulate(self.cost[order])
        return self.only(order[np.diff(highest, prepend=-np.inf) > 1e-4 * np.abs(highest)][:count])


@dataclass(frozen=True)
class SolvingSearch:
    whole: Landscape
    rng: np.random.Generator
    # As those of `Search`.
    led: list[Array]
    tallies: list[tuple[int, int]]

    def finalists(self, given: Array, seeds: Sequence[Array] = ()) -> list[Array]:
        """The best optima found, in order. Starts agree with `given` where it is not NaN."""
        rough = replace(self.whole, model=_roughened(self.whole.model), projecting=False)
        starts = np.reshape(seeds, (-1, len(given)))
        if matched := matching(self.whole):
            apart = SolvingSearch(matched, self.rng, [], [])
            starts = np.concatenate([starts, apart._leaders(matched, given, starts, 1).theta])
        leaders = self._leaders(rough, given, starts, MAX_ROUNDS)
        if not len(leaders.cost):  # every solution may need more steps than a trial gets
            leaders = self._leaders(replace(self.whole, projecting=False), given, leaders.theta, 1)
        near = leaders.theta[leaders.cost <= leaders.cost[:1] + np.abs(leaders.cost[:1]) / 2]
        if not len(near):
            return []
        theta, cost = descend(self.whole.sample(FINAL_ROWS, self.rng), near, 30, 1e-6)
        return list(_Field(theta, theta, cost).best(FINALISTS).theta)

    def _leaders(self, rough: Landscape, given: Array, seeds: Array, rounds: int) -> _Field:
        probe, size = rough.sample(max(PROBE_ROWS, 10 * len(given)), self.rng), int(np.isnan(given).sum())
        leaders = _Field(seeds, np.where(seeds == 0, 1, np.abs(seeds)), np.zeros(len(seeds)))
        leaders = _descended(probe, leaders, HEATS[-1][0]).best(FINALISTS)
        # What rough solutions leave of a perfect fit.
        noise = float(probe.squared.misfit.cost(probe.misfit.target * (1 + 3 * ROUGH_RTOL)))
        ends, idle, is_agreeing = leaders.only(np.arange(0)), 0, np.zeros(0, bool)
        for done in range(rounds):
            stages = [*(self._stretches(rough) if done % 2 else ()), probe]
            field = self._promising(stages[0], given, size, leaders.theta[:1] if done > 1 else leaders.theta[:0])
            for stage in stages[:-1]:
                field = _descended(stage, field, STEPS_PER_STRETCH)
                field = field.best(max(4 * FINALISTS, len(field.cost) * 3 // 4))
            for steps, share in HEATS:
                reached = _descended(probe, field, steps)
                field = reached.best(max(FINALISTS, int(share * len(reached.cost))))
                ends = ends.joined(reached.only(~np.isin(reached.cost, field.cost)))
            ends = ends.joined(field)
            previous, leaders = leaders.cost.min(initial=np.inf), leaders.joined(field).best(FINALISTS)
            if len(leaders.cost):
                self.led.append(leaders.theta[0])
                as_good = leaders.cost[0] + SAME_COST * abs(leaders.cost[0]) + noise
                idle, is_agreeing = idle + 1 if previous <= as_good else 0, ends.cost <= as_good
                is_common = is_agreeing.sum() >= CONSENSUS * len(is_agreeing)
                if leaders.cost[0] <= noise or idle >= (1 if is_common else min(2 + size, 6)):
                    break
        if len(is_agreeing):
            self.tallies.append((max(1, int(is_agreeing.sum())), len(is_agreeing)))
            hand_in_ties(probe.model, ends.theta[is_agreeing])
        return leaders

    def _promising(self, probe: Landscape, given: Array, size: int, leader: Array) -> _Field:
        """Of many draws, the best, and as many again by lot. A third of them keep much of the leader, if given one."""
        rng, kept = self.rng, min(24 + 8 * size, 64)
        theta = drawn_sizes(probe, given, min(200 * size + 1, 1000), rng)
        shares = rng.choice(FLOORS, (len(theta), 1))
        floors = shares * np.where(theta == 0, 1, np.abs(theta))
        is_flipped = (shares == FLOORS[-1]) & (rng.random(theta.shape) < 0.3) & np.isnan(given)
        theta = np.where(is_flipped & (probe.box.clip(-theta) == -theta), -theta, theta)
        fresh = _Field(theta, floors, probe.cost(theta))
        if not len(leader):
            return self._picked(fresh, kept)
        mixed = np.where(rng.random(theta.shape) < 0.35, theta, leader)[: 4 * kept]
        redrawn = _Field(mixed, floors[: len(mixed)], probe.cost(mixed))
        return self._picked(fresh, kept * 2 // 3).joined(self._picked(redrawn, kept // 3))

    def _picked(self, field: _Field, count: int) -> _Field:
        field = field.best(len(field.cost))
        others = count // 2 + self.rng.permutation(max(0, len(field.cost) - count // 2) * 2 // 3)
        return field.only(np.concatenate([np.arange(len(field.cost))[: count // 2], others[: count // 2]]))

    def _stretches(self, whole: Landscape) -> list[Landscape]:
        """Ever more of the earliest rows, short of all."""
        if (elapsed := elapsed_times(whole)) is None:
            return []
        fewest = max(4, 2 * whole.model.size / whole.model.width)
        count, ordered, found = max(fewest, whole.rows / 2 ** self.rng.uniform(2, 6)), np.sort(elapsed), []
        while count < 0.8 * whole.rows:
            rows = np.flatnonzero(elapsed <= ordered[int(count)])
            found.append(whole.on_rows(rows, np.ones(len(rows))).sample(PROBE_ROWS, self.rng))
            count *= 1.8
        return found


@lru_cache(maxsize=8)
def _roughened(model: Model) -> Model:
    def visit(node: Node, args: Sequence[Node]) -> Node | None:
        if node.op is not ops.solve:
            return None
        return node.rebuilt(args, rtol=max(ROUGH_RTOL, node.attrs["rtol"]), steps=ROUGH_STEPS)

    return replace(model, result=Graph(model.inputs, {"result": model.result}).rewrite(visit).outputs["result"])


def _descended(landscape: Landscape, field: _Field, steps: int) -> _Field:
    """With steps in asinh(entry / floor) and residuals of length one, one damping suits all entries."""
    box = landscape.box

    def propose(active: Array, here: Quadratics, damping: Array) -> Array:
        floors, misses = field.floors[active], np.sqrt(np.abs(here.cost))[:, None] + 1e-150
        effects = here.effects * np.hypot(here.theta, floors) / misses * ~box.stops(here.theta, -here.gradient)
        units = np.fmin(effects, LARGEST_EFFECT * np.sqrt(damping)[:, None])
        step = np.nan_to_num(damped_step(here, units, damping) * units / (effects * misses))
        moved = floors * np.sinh(np.arcsinh(here.theta / floors) - np.clip(step, -LONGEST_STEP, LONGEST_STEP))
        return box.clip(np.where(step == 0, here.theta, moved))

    if not len(field.theta):
        return field
    first = quadratics(landscape, field.theta)
    theta, cost = descended(first, lambda _, trials: quadratics(landscape, trials), propose, steps, ROUGH_RTOL, DAMPING)
    return _Field(theta, field.floors, cost)
