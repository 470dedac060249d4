"""Roots of many functions of one number at once, to full precision and without derivatives."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

import numpy as np

# The search starts this share of the guess away from it, or this far from zero, and triples its reach so many times.
FIRST_REACH = 1e-3
FIRST_REACH_FROM_ZERO = 1e-6
WIDENINGS = 90
REFINEMENTS = 200
# A change of sign is a pole or a jump unless the value falls to this share of those at the bracket's ends.
VANISHED = 1e-6


def find_roots(function: Callable[[Any], Any], guess: Any) -> Any:
    """For each entry, the first root that a search to both sides of the guess meets, or NaN."""
    with np.errstate(all="ignore"):
        return refined_roots(function, *bracketed_roots(function, guess))


def bracketed_roots(function: Callable[[Any], Any], guess: Any) -> Any:
    """Two points and their values, which differ in sign."""
    reach, value = np.where(guess == 0, FIRST_REACH_FROM_ZERO, FIRST_REACH * np.abs(guess)), function(guess)
    bracket = np.where(value == 0, [guess, value, guess, value], np.nan)
    # On each side: the last point and its value, and a point beyond it that has no value.
    sides = [(guess, value, np.full_like(guess, np.nan))] * 2
    for turn in range(2 * WIDENINGS):
        if not (is_open := np.isnan(bracket[0]) & np.isfinite(guess)).any():
            break
        near, at_near, edge = sides[turn % 2]
        far = np.where(np.isnan(edge), guess + (-1) ** turn * reach * 3.0 ** (turn // 2), (near + edge) / 2)
        at_far = function(far)
        bracket = np.where(is_open & (np.sign(at_near) * np.sign(at_far) <= 0), [near, at_near, far, at_far], bracket)
        is_beyond = np.isnan(at_far) & ~np.isnan(at_near)
        sides[turn % 2] = tuple(np.where(is_beyond, [near, at_near, far], [far, at_far, edge]))
    return bracket


def refined_roots(function: Callable[[Any], Any], a: Any, at_a: Any, b: Any, at_b: Any) -> Any:
    """Chandrupatla's method: inverse quadratic interpolation where that is safe, and else bisection."""
    ends = np.abs([at_a, at_b])
    small = VANISHED * np.where(ends < np.inf, ends, 0).max(0)
    share, root, is_open = np.full_like(a, 0.5), np.full_like(a, np.nan), ~np.isnan(a)
    for _ in range(REFINEMENTS):
        new = a + share * (b - a)
        at_new = function(new)
        is_same_side = np.sign(at_new) == np.sign(at_a)
        b, at_b, c, at_c = np.where(is_same_side, [b, at_b, a, at_a], [a, at_a, b, at_b])
        a, at_a = new, at_new
        best, least = np.where(np.abs(at_a) < np.abs(at_b), [a, at_a], [b, at_b])
        margin = (2.0**-51 * np.abs(best) + 1e-300) / np.abs(b - a)
        root = np.where(is_open & (np.abs(least) <= small), best, root)
        if not (is_open := is_open & (margin < 0.5) & (least != 0)).any():
            break
        place, level = (a - b) / (c - b), (at_a - at_b) / (at_c - at_b)
        share = at_a / (at_b - at_a) * at_c / (at_b - at_c)
        share += (c - a) / (b - a) * at_a / (at_c - at_a) * at_b / (at_c - at_b)
        share = np.clip(np.where((level**2 < place) & ((1 - level) ** 2 < 1 - place), share, 0.5), margin, 1 - margin)
    return root
