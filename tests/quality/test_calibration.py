"""The calibrator: its fit, when a trial still counts, and a whole round on the real models."""

from dataclasses import replace
from types import SimpleNamespace

import numpy as np
import pytest

from phantoms import patient, scores, stored_as, support, supports
from segbanana import InputError, RunContext, SegBananaError, Settings, calibrate, segment
from segbanana.datasets.support_set import SupportSet
from segbanana.evaluation.folds import plan_folds
from segbanana.imaging.grid import AxisOrder
from segbanana.imaging.slicing import Slicing
from segbanana.quality.calibration import Calibration, FoldStore, pinned_in
from segbanana.session.calibrating import calibrate_like
from segbanana.session.scene import stacked


def fold(seed, count, **factors):
    """Each label's odds of an error are truly so many times the estimated ones."""
    signals = np.random.default_rng(seed).uniform(0.7, 0.8, (count, 3))
    odds = 1 / signals[:, 0] - 1
    return {label: np.column_stack([signals, 1 / (1 + odds * factor)]) for label, factor in factors.items()}


@pytest.mark.parametrize(("cases", "power"), [(3, 0.4), (12, 0.76)])
def test_it_learns_each_labels_own_error_and_trusts_more_cases_further(cases, power):
    fitted = Calibration.fit([fold(seed, 80, a=2, b=0.5) for seed in range(cases)])
    assert [fitted.factor(k) for k in "ab"] == pytest.approx([2**power, 0.5**power], abs=0.02)


def test_one_failed_trial_hardly_moves_the_estimate():
    assert Calibration.fit([fold(0, 30, a=1), fold(1, 30, a=1), fold(2, 30, a=20)]).factor("a") == pytest.approx(1)


@pytest.mark.parametrize(
    "folds",
    [[], [fold(0, 100, a=0.1)], [fold(0, 100, a=0.1), fold(1, 0, a=0.1)], [fold(0, 2, a=0.1), fold(1, 2, a=0.1)]],
)
def test_one_case_or_a_few_slices_leave_the_default(folds):
    fitted = Calibration.fit(folds)
    assert not fitted.offsets
    assert fitted.factor("a") == 1


@pytest.mark.parametrize(
    ("axis", "others", "counts"),
    [(2, "bc", True), (2, "bcde", True), (2, "bcdef", False), (2, "bx", False), (2, "b", False), (1, "bc", False)],
)
def test_a_trial_counts_until_its_supports_change_or_more_than_double(axis, others, counts):
    FoldStore(Settings()).put("a", 2, ["b", "c"], fold(0, 3, liver=1))
    assert (FoldStore(Settings()).get("a", axis, list(others)) is not None) == counts
    assert FoldStore(Settings(agent={"rounds": 1})).get("a", axis, list(others)) is None


def test_two_supports_are_too_few():
    with pytest.raises(InputError, match="needs 3 labelled cases, and there are 2"):
        calibrate(SupportSet.of(support(*patient(seed)) for seed in (1, 2)))


@pytest.fixture
def tried(monkeypatch, tmp_path):
    """In place of the models. It lists each trial's scan and supports; a trial gives 20 rows a label."""
    runs = []

    def session(volume, supports, plane, **_):
        runs.append((volume.name, [case.id for case in supports.cases]))
        return SimpleNamespace(
            run=lambda _: SimpleNamespace(report={"slice_axis": Slicing.of(volume.grid, plane).axis})
        )

    monkeypatch.setenv("SEGBANANA_CACHE", str(tmp_path / "cache"))
    monkeypatch.setattr("segbanana.session.calibrating.Session", session)
    monkeypatch.setattr("segbanana.session.calibrating.held_out_of", lambda *_: {})
    monkeypatch.setattr(
        "segbanana.session.calibrating.fold_of", lambda _, case: fold(0, 20, **dict.fromkeys(case.coverage, 0.1))
    )
    return runs


def labels_for_a_run(cases, plane="axial"):
    slicing = Slicing.of(cases.cases[0].volume.grid, plane)
    stacks = [stacked(case, slicing) for case in (support(*patient(0)), *cases.cases)]
    return list(FoldStore(Settings()).calibration(stacks[1:], stacks[0]).offsets)


def test_a_case_that_is_left_out_gets_no_trial_that_saw_its_labels(tried):
    cases = supports(1, 2, 3, 4, 5)
    assert calibrate(cases) == labels_for_a_run(cases) == ["bright", "dark"]
    assert not any(labels_for_a_run(fold.supports) for fold in plan_folds(cases).folds)


def test_a_batch_keeps_to_the_scale_that_it_began_with(tried, tmp_path):
    cases = supports(1, 2, 3)
    with pinned_in(tmp_path):
        assert labels_for_a_run(cases) == []
        calibrate(cases)
        assert labels_for_a_run(cases) == []
    assert labels_for_a_run(cases) == ["bright", "dark"]


def test_trials_follow_a_label_that_is_respelled(tried):
    cases = supports(1, 2, 3)
    calibrate(cases)
    cases = SupportSet.of(cases.cases, [replace(label, name=label.name.title()) for label in cases.labels])
    assert calibrate(cases) == labels_for_a_run(cases) == ["Bright", "Dark"]
    assert len(tried) == 3


def test_a_copy_of_a_scan_never_supports_its_trial(tried):
    copy = support(*stored_as(AxisOrder((1, 0, 2), (True, False, False)), *patient(1)))
    calibrate(SupportSet.of([*supports(1, 2, 3).cases, replace(copy, id="copy")]))
    assert {tuple(others) for name, others in tried if name == "patient 1"} == {("patient 2", "patient 3")}


def test_a_label_that_the_first_folds_lack_gets_a_trial_too(tried):
    organs = [("bright",)] * 6 + [("bright", "dark")] * 2
    cases = [support(*patient(seed)) for seed in range(8)]
    cases = [
        replace(c, digest=c.id[-1], coverage={k: c.coverage[k] for k in o}) for c, o in zip(cases, organs, strict=True)
    ]
    assert calibrate(SupportSet.of(cases)) == ["bright", "dark"]
    assert [name[-1] for name, _ in tried] == list("012346")


def test_pictures_too_few_to_calibrate_cost_no_trial(tried):
    assert calibrate(SupportSet.of(support(*patient(seed, (72, 64, 1))) for seed in range(3))) == tried == []


def test_a_cache_that_cannot_keep_trials_is_an_error(tried, tmp_path):
    (tmp_path / "cache").write_text("not a folder")
    with pytest.raises(SegBananaError, match="cannot be kept"):
        calibrate(supports(1, 2, 3))
    assert len(tried) == 1


def test_trials_can_be_sliced_as_a_run_was(tried):
    cases = supports(1, 2, 3)
    calibrate_like(cases, Slicing.of(patient(0)[0].grid, "coronal"), settings=Settings(), context=RunContext())
    assert (labels_for_a_run(cases, "coronal"), labels_for_a_run(cases)) == (["bright", "dark"], [])


def test_other_weights_in_the_same_folder_spoil_a_trial(monkeypatch, tmp_path):
    settings, revisions = Settings(models={"dino": str(tmp_path)}), {"dino": "old"}
    monkeypatch.setattr("segbanana.models.features.load_models", lambda *_: SimpleNamespace(revisions=revisions))
    FoldStore(settings).put("a", 2, ["b"], fold(0, 3, liver=1))
    assert FoldStore(settings).get("a", 2, ["b"])
    revisions["dino"] = "new"
    assert FoldStore(settings).get("a", 2, ["b"]) is None


@pytest.mark.slow
def test_calibrating_changes_the_estimates_and_never_the_mask(monkeypatch):
    monkeypatch.setattr("segbanana.engines.local.training_set.FEW_SLICES", 0)  # augmenting would triple the time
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

    monkeypatch.setattr("segbanana.session.calibrating.Session", None)
    assert calibrate(cases, settings=settings) == ["bright", "dark"]
