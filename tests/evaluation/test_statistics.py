import numpy as np
import pytest
from scipy import stats

from fixed_results import fixed_result
from phantoms import support
from segbanana.datasets.case import Coverage
from segbanana.evaluation.audit import Estimate, slice_estimates, volume_estimates
from segbanana.evaluation.plots import Axis
from segbanana.evaluation.statistics import limits_of_agreement, mean, spearman, spearman_with_interval


def test_the_bootstrap_interval_is_near_the_normal_one():
    values = np.random.default_rng(1).normal(0.8, 0.1, 200)
    found = mean((str(n), value) for n, value in enumerate(values))
    assert found["interval"] == pytest.approx(stats.norm.interval(0.95, values.mean(), stats.sem(values)), abs=0.002)


def test_more_cases_of_the_same_patients_do_not_narrow_the_interval():
    once = [("a", 0.2), ("b", 0.5), ("c", 0.9), ("d", 0.7), ("d", None)]
    assert mean(once * 10)["interval"] == pytest.approx(mean(once)["interval"])
    assert mean(once)["n"] == 4


def test_too_little_data_gives_null():
    assert mean([("a", 0.2), ("a", 0.4)])["interval"] is None
    assert mean([("a", None)])["value"] is None
    assert limits_of_agreement([1.0, None]) is None
    assert spearman([Estimate(1, 0.2), Estimate(1, 0.9)]) is None
    assert spearman_with_interval([[]])["value"] is None


def test_limits_of_agreement():
    assert limits_of_agreement([1, 3, 5]) == pytest.approx([3 - 3.92, 3 + 3.92])


@pytest.mark.slow
def test_spearman_handles_ties_as_scipy_does():
    quality = np.random.default_rng(0).integers(0, 5, 40) / 4
    dice = quality + np.random.default_rng(1).normal(0, 0.3, 40)
    estimates = list(map(Estimate, quality, dice))
    found = spearman_with_interval([estimates[n::8] for n in range(8)])
    assert found["value"] == pytest.approx(stats.spearmanr(quality, dice).statistic)
    assert found["interval"][0] < found["value"] < found["interval"][1]


def test_a_missed_slice_counts_against_the_critic_and_an_empty_one_not_at_all():
    result, truth = fixed_result((None, 0.9, 0.4, None, None)), fixed_result((None, 1, None, 1, None))
    case = support(truth.volume, truth.segmentation)
    assert slice_estimates(result.segmentation, result.report, case) == {
        1: Estimate(0.9, 1),
        2: Estimate(0.4, 0),
        3: Estimate(1, 0),
    }
    assert volume_estimates(result.segmentation, result.report, case)["liver"] == Estimate(0.75, 0.5)


def test_the_critic_is_judged_only_on_what_is_known():
    result, truth = fixed_result((0.5, 0.5, 0.5)), fixed_result((1, 1, None))
    result.report["slices"][1]["labels"]["liver"]["quality"] = 0.8
    case = support(truth.volume, truth.segmentation, {"liver": Coverage(2, frozenset({1}))})
    assert slice_estimates(result.segmentation, result.report, case) == {1: Estimate(0.8, 1)}
    assert volume_estimates(result.segmentation, result.report, case) == {}


@pytest.mark.parametrize("values", [[0], [3.2], [-0.004, 0.001], [1400, 1730], [-5, -5]])
def test_an_axis_encloses_its_values(values):
    axis = Axis.around("", values)
    assert all(0 <= axis.place(value) <= 100 for value in values)
    assert 2 <= len(axis.ticks) <= 8


def test_three_slices_in_order_get_no_interval():
    found = spearman_with_interval([[Estimate(n / 4, n / 5)] for n in range(3)])
    assert found == {"value": pytest.approx(1), "interval": None, "n": 3}
