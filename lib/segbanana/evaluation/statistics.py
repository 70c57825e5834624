"""Means, agreement and rank correlation. Intervals resample whole patients, whose cases are not independent."""

from collections import defaultdict
from collections.abc import Iterable, Sequence
from typing import TypedDict

import numpy as np
from numpy.typing import NDArray
from scipy import stats

from segbanana.evaluation.audit import Estimate

RESAMPLES, LEAST_FOR_ICC = 2000, 3
LEAST_RANKED = 10
"""A few slices are often in order by chance, and then so is every resample of them."""


class Statistic(TypedDict):
    value: float | None
    interval: list[float] | None
    """95%. None with too few patients."""
    n: int


def mean(by_patient: Iterable[tuple[str, float | None]]) -> Statistic:
    """Of (patient, value) pairs, leaving out None."""
    groups: dict[str, list[float]] = defaultdict(list)
    for patient, value in by_patient:
        if value is not None:
            groups[patient].append(value)
    if not groups:
        return Statistic(value=None, interval=None, n=0)
    sums, counts = np.array([(sum(values), len(values)) for values in groups.values()]).T
    draws = _draws(len(groups))
    interval = _interval(sums[draws].sum(axis=1) / counts[draws].sum(axis=1))
    return Statistic(value=float(sums.sum() / counts.sum()), interval=interval, n=int(counts.sum()))


def limits_of_agreement(differences: Iterable[float | None]) -> list[float] | None:
    """Bland and Altman's: the mean difference, less and plus 1.96 standard deviations."""
    values = np.array([value for value in differences if value is not None])
    if len(values) < 2:
        return None
    return [float(values.mean() + side * 1.96 * values.std(ddof=1)) for side in (-1, 1)]


def icc(ratings: Sequence[Sequence[float]]) -> Statistic:
    """ICC(2,1) of Shrout and Fleiss, from a row for each case: the absolute agreement of single measurements.

    Its interval comes from the F distribution, and takes the cases to be independent.
    """
    values = np.array(ratings, dtype=float)
    if len(values) < LEAST_FOR_ICC or not np.ptp(values.mean(axis=1)):
        return Statistic(value=None, interval=None, n=len(values))
    n, k = values.shape
    rows, columns = k * values.mean(axis=1).var(ddof=1), n * values.mean(axis=0).var(ddof=1)
    residuals = values - values.mean(axis=1, keepdims=True) - values.mean(axis=0) + values.mean()
    error = np.square(residuals).sum() / (n - 1) / (k - 1)
    rest = k * columns + (k * n - k - n) * error
    value = float(n * (rows - error) / (rest + n * rows))
    if value > 1 - 1e-12:
        return Statistic(value=1.0, interval=[1.0, 1.0], n=n)
    parts = k * value * columns, (n * (1 + (k - 1) * value) - k * value) * error
    freedom = sum(parts) ** 2 / (parts[0] ** 2 / (k - 1) + parts[1] ** 2 / (n - 1) / (k - 1))  # Satterthwaite's
    ends = [rows / stats.f.ppf(0.975, n - 1, freedom), rows * stats.f.ppf(0.975, freedom, n - 1)]
    interval = [float(n * (each - error) / (rest + n * each)) for each in ends]
    return Statistic(value=value, interval=interval if np.isfinite(interval).all() else None, n=n)


def spearman(estimates: Iterable[Estimate]) -> float | None:
    """Of quality against Dice. None where either never varies."""
    return _spearman(_pairs(estimates))


def spearman_with_interval(patients: Sequence[Sequence[Estimate]]) -> Statistic:
    groups = [_pairs(estimates) for estimates in patients if estimates]
    if not groups or (value := _spearman(np.concatenate(groups))) is None:
        return Statistic(value=None, interval=None, n=sum(map(len, groups)))
    if (count := sum(map(len, groups))) < LEAST_RANKED:
        return Statistic(value=value, interval=None, n=count)
    resampled = (_spearman(np.concatenate([groups[n] for n in draw])) for draw in _draws(len(groups)))
    interval = _interval(np.array([each for each in resampled if each is not None]))
    return Statistic(value=value, interval=interval, n=count)


def _pairs(estimates: Iterable[Estimate]) -> NDArray[np.float64]:
    return np.array([(each.quality, each.dice) for each in estimates]).reshape(-1, 2)


def _spearman(pairs: NDArray[np.float64]) -> float | None:
    if len(pairs) < 2 or not np.ptp(pairs, axis=0).all():
        return None
    return float(np.corrcoef(stats.rankdata(pairs, axis=0).T)[0, 1])


def _draws(patients: int) -> NDArray[np.int64]:
    """Seeded, so that the same scores give the same intervals."""
    return np.random.default_rng(0).integers(patients, size=(RESAMPLES if patients > 1 else 0, patients))


def _interval(resampled: NDArray[np.float64]) -> list[float] | None:
    return np.percentile(resampled, [2.5, 97.5]).tolist() if resampled.size else None
