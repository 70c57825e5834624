"""Tests and effect sizes between independent groups. None stands for what cannot be computed."""

from collections.abc import Sequence

import numpy as np
from numpy.typing import NDArray
from scipy import stats

from segbanana.evaluation.statistics import Statistic

Test = dict[str, float | None]


def proportion(successes: int, count: int) -> Statistic:
    """With Wilson's interval."""
    ends = stats.binomtest(successes, count).proportion_ci(method="wilson")
    return Statistic(value=successes / count, interval=[float(ends.low), float(ends.high)], n=count)


def chi_squared(groups: Sequence[Sequence[bool]]) -> Test:
    """Of success against group. Two groups get Yates's continuity correction, and Fisher's exact test as well."""
    counts = np.array([(sum(group), len(group) - sum(group)) for group in groups])
    if len(groups) < 2 or not counts.sum(axis=0).all():
        return dict.fromkeys(("chi2", "df", "p", "least_expected", "fisher_p"))
    test = stats.chi2_contingency(counts, correction=True)
    return {
        "chi2": float(test.statistic),
        "df": int(test.dof),
        "p": float(test.pvalue),
        "least_expected": float(test.expected_freq.min()),
        "fisher_p": float(stats.fisher_exact(counts).pvalue) if len(groups) == 2 else None,
    }


def kruskal_wallis(groups: Sequence[Sequence[float]]) -> Test:
    """Corrected for ties, of which failures make many."""
    if len(groups) < 2 or len({value for group in groups for value in group}) < 2:
        return dict.fromkeys(("h", "df", "p"))
    test = stats.kruskal(*groups)
    return {"h": float(test.statistic), "df": len(groups) - 1, "p": float(test.pvalue)}


def cliffs_delta(group: Sequence[float], reference: Sequence[float]) -> Statistic:
    """P(group > reference) − P(group < reference), with Cliff's asymmetric interval.

    A bootstrap would give an interval of no width wherever two small groups happen not to overlap.
    """
    m, n = len(group), len(reference)
    (rows, untied), (columns, _) = _dominance(group, reference), _dominance(reference, group)
    delta = float(rows.mean())
    if min(m, n) < 2:
        return Statistic(value=delta, interval=None, n=m + n)
    t = float(stats.t.ppf(0.975, m + n - 2))
    if abs(delta) == 1:  # no variance to estimate: Wilson's bound, as if the smaller group's cases were the trials
        return Statistic(
            value=delta, interval=sorted([delta, delta * (min(m, n) - t**2) / (min(m, n) + t**2)]), n=m + n
        )
    pairs = (untied - m * n * delta**2) / (m * n - 1)
    variance = ((n - 1) * rows.var(ddof=1) + (m - 1) * columns.var(ddof=1) + pairs) / (m * n)
    room = 1 - delta**2
    spread = t**2 * max(variance, room / (m * n - 1))
    ends = [(delta * room + side * np.sqrt(spread * (room**2 + spread))) / (room + spread) for side in (-1, 1)]
    return Statistic(value=delta, interval=[float(end) for end in ends], n=m + n)


def _dominance(values: Sequence[float], others: Sequence[float]) -> tuple[NDArray[np.float64], int]:
    """For each value, the share of others below it less the share above; and how many pairs are not tied."""
    ordered = np.sort(others)
    below, above = np.searchsorted(ordered, values, "left"), len(ordered) - np.searchsorted(ordered, values, "right")
    return (below - above) / len(ordered), int((below + above).sum())
