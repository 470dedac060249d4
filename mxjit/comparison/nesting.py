"""Where one formula contains another, a test on all the rows tells them apart far better than five folds can."""

from __future__ import annotations

from collections.abc import Sequence
from contextlib import suppress
from dataclasses import replace

from mxjit.comparison.ranking import CONFIDENCE, Row
from mxjit.comparison.trial import Trial
from mxjit.inference.nested import Test, contains, nested_test
from mxjit.ir.errors import Error, collecting_doubts

# By the keys of the larger candidate and the simpler.
Tests = dict[tuple[str, str], Test]


def nested_tests(trial: Trial, rows: Sequence[Row]) -> Tests:
    """Each candidate against the largest of those that it contains."""
    scored = {row.candidate.key for row in rows if not row.error}
    with collecting_doubts():  # the runs have told of them
        fits = {key: trial.whole(key) for key in trial.testable if key in scored}
    tests: Tests = {}
    for key, fit in fits.items():
        for other in sorted(fits, key=lambda each: fits[each].metrics.get("dof", 0)):
            if not any((key, between) in tests and contains(fits[between], fits[other]) for between in fits):
                with suppress(Error):
                    test = nested_test(fit, fits[other])
                    tests |= {(key, other): test} if contains(fit, fits[other]) else {}
    return tests


def without_rejected(rows: Sequence[Row], tests: Tests) -> list[Row]:
    """A row leads no longer if another that leads contains it, and is significantly better."""
    leading = {row.candidate.key for row in rows if row.leads}
    rejected = {simpler for (larger, simpler), test in tests.items() if larger in leading and is_significant(test)}
    return [replace(row, is_rejected=row.leads and row.candidate.key in rejected) for row in rows]


def is_significant(test: Test) -> bool:
    return test.p < 1 - CONFIDENCE
