"""Which frequencies the data suggest, and which they are too sparse to show."""

from __future__ import annotations

import math
from collections.abc import Callable

import numpy as np

from mxjit.fitting.exact.landscape import Landscape
from mxjit.ir.types import Array
from mxjit.passes.analysis.linearity import is_affine
from mxjit.passes.analysis.structure import PERIODS, data_inputs

MAX_CYCLES = 1 << 19
PEAKS = 12
# Unevenly spaced rows can show a wave this many times faster than their usual gap would, if there are enough of them
# that chance does not fit one.
UNEVEN_REACH = 30
FEWEST_UNEVEN_ROWS = 25
# The spectrum is sampled this many times between independent frequencies.
OVERSAMPLING = 4
# Stretches of rows start from at least this share of them, and this many for each entry, and grow by this factor.
FIRST_SHARE = 0.06
ROWS_PER_ENTRY = 6
GROWTH = 1.6


def draw_frequencies(position: Array, signal: Array, count: int, rng: np.random.Generator) -> Array:
    """Angular frequencies of a wave in `position`: half from the peaks of the signal's spectrum, half from anywhere."""
    places = np.unique(position)
    if len(places) < 2 or not np.isfinite(places).all():
        return np.exp(rng.normal(size=count))
    span = places[-1] - places[0]
    most = min(max(span / (2 * np.median(np.diff(places))), 1), MAX_CYCLES)
    cycles = np.where(rng.random(count) < 0.5, rng.uniform(0, most, count), 0.05 * (most / 0.05) ** rng.random(count))
    if len(places) >= FEWEST_UNEVEN_ROWS:
        most = max(most, min(span / (2 * np.diff(places).min()), UNEVEN_REACH * most, MAX_CYCLES / 8))
    peaks, heights = _spectral_peaks((position - places[0]) / span, signal, most)
    if heights.any():
        # A squared sine repeats twice in its period, and a peak may be a harmonic.
        chosen = rng.choice(peaks, count, p=heights / heights.sum()) / rng.choice([1, 1, 1, 1, 2, 2, 3, 0.5], count)
        cycles = np.where(rng.random(count) < 0.5, chosen + rng.normal(0, 0.05, count), cycles)
    return np.asarray(math.tau * cycles / span)


def along_one_axis(position: Array, signal: Array, across: Array, rng: np.random.Generator) -> tuple[Array, Array]:
    """For a wave in two inputs, a position and a signal that show its frequency in the first alone.

    Two rows with nearly the same `across` differ in phase only by their distance, and so does their product.
    """
    order = np.lexsort((rng.random(len(across)), across))
    position, signal = position[order], (signal - signal.mean())[order]
    return np.abs(np.diff(position)), signal[1:] * signal[:-1]


def _spectral_peaks(position: Array, signal: Array, most: float) -> tuple[Array, Array]:
    """The strongest frequencies in cycles over positions from 0 to 1, which need not be evenly spaced."""
    from scipy.fft import next_fast_len, rfft

    centred = position - position.mean()
    signal = signal - signal.mean() - centred * (centred @ signal) / (centred @ centred)
    cells = round(2 * most) * (4 if most < 1e4 else 1)
    length = next_fast_len(OVERSAMPLING * cells, real=True)
    heights = np.abs(rfft(np.bincount(np.rint(position * cells).astype(int), signal), length))
    heights = np.nan_to_num(heights[: int(most * length / cells) + 2])
    tops = 1 + np.flatnonzero((heights[1:-1] > heights[:-2]) & (heights[1:-1] >= heights[2:]))
    tops = tops[np.argsort(heights[tops])[-PEAKS:]]
    return tops * cells / length, heights[tops]


def stretches(landscape: Landscape, rng: np.random.Generator) -> list[Array]:
    """Ever more rows around one place, short of all, if the frequency of a wave changes along the rows.

    The spectrum does not show such a wave, but one that fits a short stretch can be followed outwards.
    """
    for wave in landscape.model.structure.waves:
        inputs = data_inputs([wave])
        if not is_affine([wave.args[0]], inputs):
            place = landscape.columns[inputs[0]]
            # Without a phase of its own, a wave has room to adapt only near zero.
            nearest = np.argsort(np.abs(place - rng.choice([0, rng.choice(place)])))
            first = max(FIRST_SHARE * landscape.rows, ROWS_PER_ENTRY * landscape.model.size)
            sizes = first * rng.uniform(1, GROWTH**2) * GROWTH ** np.arange(np.log(1 / FIRST_SHARE) / np.log(GROWTH))
            return [nearest[: int(size)] for size in sizes if size < landscape.rows]
    return []


def alias_test(landscape: Landscape, start: Array) -> Callable[[Array], Array]:
    """A test of candidates: whether a wave turns by more than half a period between the closest two rows.

    On evenly spaced rows such a wave has a slower twin that fits just as well. The user overrules the test with a
    lower bound, or with a `start` that fails it.
    """
    model, checks = landscape.model, []
    bounded = {model.scalars.parameters[entry] for entry in np.flatnonzero(landscape.box.low > 0)}
    for wave in model.structure.waves:
        inputs = data_inputs([wave])
        places, rows = np.unique(landscape.columns[inputs[0]], return_index=True)
        if len(inputs) == 1 and len(places) > 1 and not bounded.intersection(model.structure.parameters[wave]):
            closest = np.diff(places).argmin()
            checks.append((wave, landscape.on_rows(rows[closest : closest + 2], np.ones(2))))

    def aliased(theta: Array) -> Array:
        found = np.zeros(len(theta), bool)
        for wave, pair in checks:
            (angles,) = pair.scalar_values([wave.args[0]], theta)
            found |= np.abs(angles[:, 1] - angles[:, 0]) > PERIODS[wave.op] / 2 * (1 + 1e-9)
        return found

    if aliased(start[None])[0]:
        checks.clear()
    return aliased
