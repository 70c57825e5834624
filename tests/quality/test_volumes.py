import numpy as np
import pytest
from scipy import stats

from segbanana.imaging.held_out import HeldOut
from segbanana.quality.volumes import FREEDOM, VolumeErrors, scale_of
from segbanana.report.measurements import flag_outliers


def cases(count, times, seed=0):
    """Their errors are so many times what the doubt suggests."""
    errors = stats.t.rvs(FREEDOM, size=count, random_state=seed) * times * scale_of(0.2)
    return [{"liver": HeldOut(0.9, 100, 100 * np.exp(error), 0.2)} for error in errors]


def test_more_doubt_gives_a_wider_interval_and_nothing_found_gives_none():
    (low, high), (lower, higher) = (VolumeErrors().interval(100, doubt) for doubt in (0.1, 0.4))
    assert 0 < lower < low < 100 < high < higher
    assert VolumeErrors().interval(0, 0.1) is VolumeErrors().interval(100, None) is None


@pytest.mark.parametrize("times", [0.4, 1, 3])
def test_held_out_cases_bring_the_interval_to_nine_in_ten(times):
    low, high = VolumeErrors(cases(300, times)).interval(100, 0.2)
    assert np.mean([low < case["liver"].true < high for case in cases(2000, times, 1)]) == pytest.approx(0.9, abs=0.03)


def test_one_exact_case_hardly_narrows_it():
    exact = VolumeErrors([{"Liver": HeldOut(1, 100, 100, 0.2)}])
    assert 0.9 < np.log(exact.factor(0.2)) / np.log(VolumeErrors().factor(0.2)) < 1
    assert (exact.count("liver"), exact.count("spleen")) == (1, 0)


@pytest.mark.parametrize(
    ("volumes", "flags"),
    [
        ([10, 11, 9, 12, 10, 11, 30, 2, 0], {30: "large", 2: "small", 0: "small"}),
        ([10, 11, 9, 30], {}),
        ([10, 10, 10, 10, 10, 10.3], {}),
        ([10, 11, 9, 12, 10, 11, 0, 0, 0], {}),
    ],
)
def test_outliers(volumes, flags):
    rows = [{"frame": None, "label": "liver", "volume_ml": ml, "outlier": None} for ml in volumes]
    flag_outliers(rows)
    assert {row["volume_ml"]: row["outlier"] for row in rows if row["outlier"]} == flags
