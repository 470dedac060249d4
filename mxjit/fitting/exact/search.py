"""The search for the best optimum: many starts descend together, and the best is then redrawn part by part."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from dataclasses import dataclass, field, replace

import numpy as np

from mxjit.fitting.exact.descent import descend
from mxjit.fitting.exact.dynamics.search import SolvingSearch
from mxjit.fitting.exact.landscape import FINAL_ROWS, PROBE_ROWS, Landscape
from mxjit.fitting.exact.rivals import hand_in_ties
from mxjit.fitting.exact.starts import draw_starts
from mxjit.fitting.exact.waves import stretches
from mxjit.ir.types import Array

FINALISTS = 6
MAX_ROUNDS = 20
MAX_PARTS_PER_ROUND = 8
# Each heat of a race: how many steps the candidates take, and the share of them that goes on.
HEATS = ((7, 0.35), (12, 0.35), (40, 1.0))
# Costs that agree this closely belong to one optimum.
SAME_COST = 1e-5
# A round that lowers the cost by less than this share has found nothing new.
PROGRESS = 1e-3
# Descents in C are cheap, so a round has this many times the starts. It is then the last, if there are few entries to
# search and this share of the starts end at one optimum.
BREADTH_IN_C = 2
FEW_ENTRIES = 3
MOST = 0.4


@dataclass(frozen=True)
class Search:
    whole: Landscape
    rng: np.random.Generator
    # Which candidates to pass over, however well they fit.
    rejected: Callable[[Array], Array]
    # The leader of each round, for when the search is interrupted. Copies of the search add to the same list.
    led: list[Array] = field(default_factory=list)
    # Likewise for each search: how many of its starts ended at its best optimum, and how many there were.
    tallies: list[tuple[int, int]] = field(default_factory=list)
    # The candidates after each heat of the present search, with their costs.
    raced: list[tuple[Array, Array]] = field(default_factory=list, init=False)
    # For a formula with a table, a search that goes group by group.
    by_groups: Callable[[], Array | None] | None = None

    def finalists(self, given: Array, seeds: Sequence[Array] = ()) -> list[Array]:
        """The best optima found, in order. Starts agree with `given` where it is not NaN."""
        if self.whole.model.solves:
            return SolvingSearch(self.whole, self.rng, self.led, self.tallies).finalists(given, seeds)
        size = len(self.whole.model.nonlinear)
        probe = self.whole.sample(max(PROBE_ROWS, 10 * len(given)), self.rng)
        leaders, costs = self._ranked(*descend(probe, np.reshape(seeds, (-1, len(given))), HEATS[-1][0]))
        breadth, humps, idle, ends = BREADTH_IN_C if probe.native else 1, leaders[:0], 0, list(costs)
        # Among many terms, the best optimum may turn up only after several idle rounds.
        patience = min(1 + size // 2, 4) * (breadth if size > 2 * FEW_ENTRIES else 1)
        for done in range(MAX_ROUNDS):
            starts = self._redrawn(probe, leaders[idle % len(leaders)], given) if len(leaders) else []
            # While redrawing gains, wholly new starts can wait.
            if idle or done < 2 or not starts:
                drawn = draw_starts(probe, self.whole, given, min(250 * size * breadth, 1200), self.rng)
                starts.append(self._promising(probe, drawn, kept := min(16 + 16 * size, 80) * breadth))
                starts += self._followed(given)
                if size > FEW_ENTRIES and len(probe.model.linear) > 1 and probe.misfit.is_squared:
                    starts.append(humps := self._without_dips(probe, drawn, kept, humps[:1], given))
            previous = costs[0] if len(costs) else np.inf
            theta, cost = self._race(probe, np.concatenate(starts), ends)
            leaders, costs = self._ranked(np.concatenate([leaders, theta]), np.concatenate([costs, cost]))
            if len(costs):
                self.led.append(leaders[0])
                idle = idle + 1 if costs[0] + PROGRESS * abs(costs[0]) >= previous else 0
                if idle >= patience or (probe.misfit.is_squared and costs[0] < 1e-22 * _size_of_target(probe)):
                    break
                is_plain = breadth > 1 and size <= FEW_ENTRIES and probe is self.whole
                if is_plain and _agreeing(probe, ends, costs[0]) >= MOST * len(ends):
                    break
        if size and len(costs):
            self.tallies.append((_agreeing(probe, ends, costs[0]), len(ends)))
            # The phases of waves repeat without end, and `tidied` chooses among them.
            if self.raced and not probe.model.structure.waves:
                theta, cost = map(np.concatenate, zip(*self.raced, strict=True))
                hand_in_ties(probe.model, theta[cost <= _as_good(probe, costs[0])][::-1])
        self.raced.clear()
        theta, cost = descend(self.whole.sample(FINAL_ROWS, self.rng), leaders, 60, 1e-10)
        if probe is self.whole:
            cost = probe.confirmed(theta, cost)
        return list(self._ranked(theta, cost)[0] if np.isfinite(cost).any() else leaders)

    def _promising(self, probe: Landscape, drawn: Array, kept: int) -> Array:
        """Of many draws, the best, and as many again by lot: the best are often all alike."""
        theta, cost = probe.completed(drawn)
        order = np.argsort(cost)
        order = order[np.isfinite(cost[order]) & ~self.rejected(theta[order])]
        others = self.rng.permutation(order[kept // 2 : max(kept, len(order) * 2 // 3)])
        return np.take(theta, np.concatenate([order[: kept // 2], others[: kept // 2]]), axis=0)

    def _redrawn(self, probe: Landscape, leader: Array, given: Array) -> list[Array]:
        """Starts that keep the leader but for one part of the formula, such as one peak of several."""
        model = probe.model
        parts = [part for part in model.parts if len(part) < len(model.nonlinear) and np.isnan(given[part]).any()]
        starts = []
        for index in self.rng.permutation(len(parts))[:MAX_PARTS_PER_ROUND]:
            kept = leader.copy()
            kept[parts[index]] = given[parts[index]]
            drawn = draw_starts(probe, self.whole, kept, 60 * len(parts[index]), self.rng, leader)
            starts.append(self._promising(probe, drawn, 4 + 2 * len(parts[index])))
        return starts

    def _without_dips(self, probe: Landscape, drawn: Array, kept: int, best: Array, given: Array) -> Array:
        """Optima at which the linear entries are positive, in order. Else most starts end with dips in place of the
        peaks. The `best` of them so far, if any, is redrawn as a leader is."""
        low, linear = probe.box.low.copy(), probe.model.linear
        low[linear] = np.clip(0, low[linear], probe.box.high[linear])
        positive = replace(probe, box=replace(probe.box, low=low))
        redrawn = [each for leader in best for each in self._redrawn(positive, leader, given)]
        starts = [best, *redrawn, self._promising(positive, drawn, kept // (1 + len(best)))]
        return self._race(positive, np.concatenate(starts), [])[0]

    def _followed(self, given: Array) -> list[Array]:
        """Starts that were fitted to a short stretch of the rows, and then to ever longer ones."""
        parts = [self.whole.on_rows(rows, np.ones(len(rows))) for rows in stretches(self.whole, self.rng)]
        probes = [part.sample(PROBE_ROWS, self.rng) for part in parts]
        if not probes:
            return []
        theta = self._promising(probes[0], draw_starts(probes[0], parts[0], given, 600, self.rng), 80)
        for probe in probes:
            theta, cost = descend(probe, theta, HEATS[1][0])
            theta, _ = self._ranked(theta, cost, max(FINALISTS, len(theta) * 2 // 3))
        return [theta]

    def _race(self, probe: Landscape, theta: Array, ends: list[float]) -> tuple[Array, Array]:
        """`ends` gains the cost at which each candidate left the race."""
        for steps, share in HEATS:
            theta, reached = descend(probe, theta, steps)
            self.raced.append((theta, reached))
            theta, cost = self._ranked(theta, reached, max(FINALISTS, int(share * len(theta))))
            ends.extend(np.delete(reached, (reached == cost[:, None]).argmax(1)) if len(cost) else reached)
        ends.extend(cost)
        return theta, probe.confirmed(theta, cost)

    def _ranked(self, theta: Array, cost: Array, count: int = FINALISTS) -> tuple[Array, Array]:
        """The best distinct candidates, in order."""
        order = np.argsort(cost)
        order = order[np.isfinite(cost[order]) & ~self.rejected(theta[order])]
        order = order[np.diff(cost[order], prepend=-np.inf) > SAME_COST * np.abs(cost[order])][:count]
        return theta[order], cost[order]


def _agreeing(probe: Landscape, ends: Sequence[float], best: float) -> int:
    return max(1, int(np.sum(np.array(ends) <= _as_good(probe, best))))


def _as_good(probe: Landscape, best: float) -> float:
    return best + PROGRESS * abs(best) + 1e-16 * abs(_size_of_target(probe)) * probe.misfit.is_squared


def _size_of_target(landscape: Landscape) -> float:
    misfit = landscape.misfit
    return float(misfit.cost(np.full_like(misfit.target, misfit.target.mean())))
