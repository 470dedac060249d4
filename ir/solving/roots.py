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
# The search goes on after a place that held no root, so many times. Only the first few heed dips, which may be endless.
SEARCHES = 12
SEARCHES_WITH_DIPS = 6
# A dip falls to this share of a neighbour, which rounding does not, and is narrowed so many times.
DIP_DEPTH = 0.999
NARROWINGS = 30


def find_roots(function: Callable[[Any], Any], guess: Any) -> Any:
    """For each entry, the first root that a search to both sides of the guess meets, or NaN."""
    with np.errstate(all="ignore"):
        value = function(guess)
        root, resume = np.where(value == 0, guess, np.nan), np.where(np.isfinite(guess), 0, np.inf)
        for search in range(SEARCHES):
            if np.isinf(resume := np.where(np.isnan(root), resume, np.inf)).all():
                break
            points, resume = next_suspects(function, guess, value, resume, search < SEARCHES_WITH_DIPS)
            points = narrowed_dips(function, points)
            for a, at_a, b, at_b in (points[:4], points[2:]):
                if (is_open := np.isnan(root) & (np.sign(at_a) * np.sign(at_b) <= 0)).any():
                    found = refined_roots(function, np.where(is_open, a, np.nan), at_a, b, at_b)
                    root = np.where(is_open, found, root)
        return root


def next_suspects(function: Callable[[Any], Any], guess: Any, value: Any, resume: Any, heeds_dips: bool) -> Any:
    """Three points outwards, each with its value, that are met at the turn `resume` or later; and the turn after that.

    The first two differ in sign, or else the second dips towards zero, so that a pair of roots may lie beside it.
    """
    reach = np.where(guess == 0, FIRST_REACH_FROM_ZERO, FIRST_REACH * np.abs(guess))
    none, is_open = np.full_like(guess, np.nan), np.isfinite(resume)
    points, after = np.array([none] * 6), np.full_like(resume, np.inf)
    # On each side: the last two points and their values, and a point beyond them that has no value.
    sides = [(guess, value, guess, value, none)] * 2
    for turn in range(2 * WIDENINGS):
        last, at_last, near, at_near, edge = sides[turn % 2]
        far = np.where(np.isnan(edge), guess + (-1) ** turn * reach * 3.0 ** (turn // 2), (near + edge) / 2)
        at_far, sign = function(far), np.sign(at_near)
        inner, middle, outer = sign * at_last, sign * at_near, sign * at_far
        is_dip = heeds_dips & (middle < np.minimum(inner, outer)) & (middle < DIP_DEPTH * np.maximum(inner, outer))
        if (is_met := is_open & (turn >= resume) & (is_dip | (outer <= 0))).any():
            pair = [near, at_near, far, at_far]
            met = np.where(is_dip, [last, at_last, *pair], [*pair, none, none])
            points, after, is_open = np.where(is_met, met, points), np.where(is_met, turn + 1, after), is_open & ~is_met
            if not is_open.any():
                break
        moved = (near, at_near, far, at_far, edge)
        if (is_beyond := np.isnan(at_far) & ~np.isnan(at_near)).any():
            moved = tuple(np.where(is_beyond, [last, at_last, near, at_near, far], moved))
        sides[turn % 2] = moved
    return points, after


def narrowed_dips(function: Callable[[Any], Any], points: Any) -> Any:
    """Golden sections, until the middle point has the other sign."""
    sign = np.sign(points[1])
    for _ in range(NARROWINGS):
        a, at_a, b, at_b, c, at_c = points
        if not (is_open := sign * at_b > 0).any():
            break
        is_inward = np.abs(b - a) > np.abs(c - b)
        new = np.where(is_open, b + 0.382 * (np.where(is_inward, a, c) - b), b)
        at_new = function(new)
        pair = np.where(is_inward, [new, at_new, b, at_b], [b, at_b, new, at_new])
        keeps_inner = is_inward == (sign * at_new < sign * at_b)
        points = np.where(is_open, np.where(keeps_inner, [a, at_a, *pair], [*pair, c, at_c]), points)
    return points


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
