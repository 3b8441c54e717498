"""Comparing repeats of a workload so that noise decides nothing.

The unit is the repeat, a process of its own: steps within one process share its clocks and its neighbours,
so they say little about the next process.
"""

from collections.abc import Sequence
from math import floor, isfinite, sqrt
from statistics import median
from typing import NamedTuple

from envlock.model.validation import WorkloadRun

MIN_REPEATS = 3
_Z_95 = 1.645


class Slowdown(NamedTuple):
    """0.3 means that a step takes 30% longer. Each bound holds with 95% confidence."""

    estimate: float
    low: float
    high: float


def step_times(runs: Sequence[WorkloadRun]) -> list[float]:
    """Return each repeat's median step."""
    medians = (median(run.step_seconds) for run in runs if run.step_seconds)
    return [seconds for seconds in medians if isfinite(seconds) and seconds > 0]


def slowdown(baseline: Sequence[float], candidate: Sequence[float]) -> Slowdown:
    """Return the Hodges-Lehmann estimate with Mann-Whitney bounds: no distribution is assumed, and outliers
    fade.
    """
    ratios = sorted(new / old - 1 for old in baseline for new in candidate)
    pairs = len(ratios)
    deviation = sqrt(pairs * (len(baseline) + len(candidate) + 1) / 12)
    cut = max(0, floor(pairs / 2 - _Z_95 * deviation - 0.5))
    return Slowdown(median(ratios), ratios[cut], ratios[-1 - cut])


class Agreement(NamedTuple):
    """`noise` is the part of `allowed` that comes from the baseline's own spread."""

    expected: float
    found: float
    allowed: float
    noise: float

    @property
    def holds(self) -> bool:
        return abs(self.found - self.expected) <= self.allowed


def agreement(
    baseline: Sequence[float], candidate: Sequence[float], relative: float, absolute: float
) -> Agreement:
    """Compare one metric with its baseline.

    The median must agree, and so must the worst repeat, which is given more room for noise.
    """
    expected = median(baseline)
    spread = max(baseline) - min(baseline)
    tolerance = relative * abs(expected) + absolute
    worst = max(candidate, key=lambda value: abs(value - expected) if isfinite(value) else float("inf"))
    single = Agreement(expected=expected, found=worst, allowed=tolerance + 6 * spread, noise=6 * spread)
    return (
        Agreement(
            expected=expected, found=median(candidate), allowed=tolerance + 2 * spread, noise=2 * spread
        )
        if single.holds
        else single
    )
