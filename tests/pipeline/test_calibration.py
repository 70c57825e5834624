"""The calibrator: its fit, when a trial still counts, and a whole round on the real models."""

import numpy as np
import pytest

from phantoms import patient, scores, support
from segbanana import InputError, Settings, calibrate, segment
from segbanana.pipeline.calibration import Calibration, Trials
from segbanana.supports.support_set import SupportSet


def trial(seed, count, **errors):
    """True Dice is the default's estimate plus each label's error."""
    signals = np.random.default_rng(seed).uniform(0.5, 0.8, (count, 3))
    default = [Calibration().quality("any", row) for row in signals]
    return {label: np.column_stack([signals, np.add(default, error)]) for label, error in errors.items()}


def test_it_learns_each_labels_own_error():
    fitted, signals = Calibration.fit([trial(seed, 80, a=0.1, b=-0.2) for seed in range(3)]), (0.7, 0.7, 0.7)
    default = Calibration().quality("a", signals)
    assert fitted.quality("a", signals) - default == pytest.approx(0.1, abs=0.01)
    assert fitted.quality("b", signals) - default == pytest.approx(-0.2, abs=0.01)


@pytest.mark.parametrize("trials", [[], [trial(0, 100, a=0.1)], [trial(0, 2, a=0.1), trial(1, 2, a=0.1)]])
def test_one_case_or_a_few_slices_leave_the_default(trials):
    fitted = Calibration.fit(trials)
    assert not fitted.offsets
    assert fitted.quality("a", (0.7, 0.7, 0.7)) == Calibration().quality("a", (0.7, 0.7, 0.7))


@pytest.mark.parametrize(
    ("axis", "others", "counts"),
    [(2, "bc", True), (2, "bcde", True), (2, "bcdef", False), (2, "bx", False), (2, "b", False), (1, "bc", False)],
)
def test_a_trial_counts_until_its_supports_change_or_more_than_double(axis, others, counts):
    Trials(Settings()).put("a", 2, ["b", "c"], trial(0, 3, liver=0))
    assert (Trials(Settings()).get("a", axis, list(others)) is not None) == counts
    assert Trials(Settings(agent={"rounds": 1})).get("a", axis, list(others)) is None


def test_two_supports_are_too_few():
    with pytest.raises(InputError, match="needs 3 labelled cases, and there are 2"):
        calibrate(SupportSet.of(support(*patient(seed)) for seed in (1, 2)))


def test_calibrating_changes_the_estimates_and_never_the_mask(monkeypatch):
    monkeypatch.setattr("segbanana.pipeline.zoom.FEW_SLICES", 0)  # augmenting would triple the time
    settings = Settings(agent={"rounds": 1, "candidates": 1, "memory": False})
    cases = SupportSet.of(support(*patient(seed, (72, 64, 4))) for seed in (11, 12, 13))
    scan, truth = patient(0, (72, 64, 4))
    before = segment(scan, supports=cases, settings=settings)
    assert calibrate(cases, settings=settings) == ["bright", "dark"]
    after = segment(scan, supports=cases, settings=settings)

    assert (before.report["calibrated"], after.report["calibrated"]) == (False, True)
    assert np.array_equal(before.segmentation.flatten(), after.segmentation.flatten())
    errors = [[abs(r.report["quality"][k] - dice) for k, dice in scores(r, truth).items()] for r in (before, after)]
    assert np.mean(errors[1]) < np.mean(errors[0])

    monkeypatch.setattr("segbanana.pipeline.trials.Session", None)
    assert calibrate(cases, settings=settings) == ["bright", "dark"]
