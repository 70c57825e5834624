"""Reading a scan in three planes."""

import numpy as np
import pytest
import torch
from scipy import ndimage

from imaging.scans import ORDERS, make_grid, make_segmentation
from phantoms import only, scores, stored_as, support
from segbanana import RunContext, segment, train
from segbanana.datasets.case import Coverage
from segbanana.datasets.support_set import SupportSet
from segbanana.imaging.volume import Volume
from segbanana.models.fitted.inputs import NetworkScan
from segbanana.models.fitted.prediction import predict
from segbanana.models.fitted.soft_mask import SoftMask
from segbanana.training import fitting, pseudo_labels
from segbanana.training.study import Study


def egg(seed, spacing=(1, 1, 2), slices=24):
    """Off centre along every axis, so that a reversed one shows."""
    shape, random = (48, 56, slices), np.random.default_rng(seed)
    i, j, k = np.indices(shape)
    inside = np.hypot(np.hypot((i - 15 - seed) / 9, (j - 36) / 12), (k / slices - 0.35) / 0.2) < 1
    grid, voxels = make_grid(shape, spacing, (5, -7, 11)), random.normal(100, 3, shape) + 100 * inside
    return Volume(voxels.astype(np.float32), grid, f"egg {seed}"), make_segmentation(grid, egg=(1, inside))


def plan_of(*cases):
    return Study.of(SupportSet.of(cases), None, None).plan


class Threshold(torch.nn.Module):
    def __init__(self):
        super().__init__()
        self.head = torch.nn.Conv2d(3, 1, 1)

    def forward(self, images):
        return 20 * (images[:, 1:2] - 0.4), images


def test_only_thin_slices_that_are_wholly_labelled_are_read_in_three_planes():
    scan, truth = egg(0)
    plan = plan_of(support(scan, truth))
    assert [each.plane for each in plan.slicings(scan)] == ["axial", "sagittal", "coronal"]
    assert len(plan.slicings(egg(0, (1, 1, 8))[0])) == len(plan.slicings(egg(0, slices=8)[0])) == 1
    assert not plan_of(support(*egg(0, (1, 1, 8)))).three_planes
    assert not plan_of(support(scan, only(truth, [8]), {"egg": Coverage(2, frozenset([8]))})).three_planes


def test_the_same_direction_in_the_patient_is_mirrored_in_every_plane():
    scan, truth = egg(0)
    plan = plan_of(support(scan, truth)).model_copy(update={"mirror": (False, False, True)})
    mirrors = [NetworkScan.of(scan, each, plan).mirror for each in plan.slicings(scan)]
    assert mirrors == [(False, False, True), (True, False, False), (False, False, True)]


@pytest.mark.parametrize(("order", "spacing"), [(0, 0.7), (21, 1.0), (47, 2.1)])
def test_every_plane_votes_in_the_same_place(order, spacing):
    scan, truth = stored_as(ORDERS[order], *egg(0))
    plan = plan_of(support(scan, truth)).model_copy(update={"spacing": spacing})
    prediction = predict(Threshold(), plan, ["egg"], scan, RunContext())
    expected = scan.grid.to_lps(np.argwhere(truth.masks["egg"].full()).mean(0))
    assert len(prediction.views) == 3
    for mask in (view["egg"] for view in prediction.views):
        inside = np.argwhere(mask.inside > 127) + mask.start
        assert prediction.grid.to_lps(inside.mean(0)) == pytest.approx(expected, abs=0.4)
        assert len(inside) * np.prod(prediction.grid.spacing) == pytest.approx(2 * truth.masks["egg"].count, rel=0.15)


@pytest.mark.parametrize("seed", range(6))
def test_probabilities_are_sampled_on_any_square(seed):
    random, full = np.random.default_rng(seed), np.zeros((6, 40, 40), dtype=np.uint8)
    full[2, 10:19, 14:30], full[3, 5:35, 5:35] = random.integers(1, 255, (9, 16)), 200
    mask = SoftMask.stacked({n: SoftMask.crop(full[n]) for n in (2, 3)})
    to_voxel = np.r_[[[seed % 2 * 0.02, 0, 2]], np.c_[np.eye(2) * 0.6 + random.normal(0, 0.15, (2, 2)), [4.3, 6.1]]]
    expected = ndimage.map_coordinates(
        full / 255, np.tensordot(to_voxel, [*np.indices((32, 32)), np.ones((32, 32))], 1), order=1
    )
    assert expected.max() > 0.5
    assert np.allclose(mask.sampled(to_voxel, 32), expected, atol=1e-4)


@pytest.mark.slow
def test_labelled_and_unlabelled_scans_are_learnt_in_each_plane(tmp_path, monkeypatch):
    lessons, learn_from = [], fitting.Fitting.learn_from
    monkeypatch.setattr(fitting.Fitting, "learn_from", lambda *given: (lessons.append(given[1:]), learn_from(*given)))
    monkeypatch.setattr(pseudo_labels, "_trust", lambda entry: 0.5)
    cases, (scan, truth) = SupportSet.of([support(*egg(0)), support(*egg(1))]), egg(2)
    train(cases, output=tmp_path, steps=60)
    assert scores(segment(scan, model=tmp_path), truth)["egg"] > 0.8
    monkeypatch.setattr("segbanana.training.run.STEPS_A_RELABELLED_SCAN", 0.1)
    train(cases, output=tmp_path, steps=3, unlabelled=[("third", lambda: scan)])
    labelled, unlabelled = lessons[-1]
    assert [len(case.trust) for case in labelled] == 2 * [24, 48, 56]
    assert [(len(case.trust), case.trust.mean()) for case in unlabelled] == [(24, 0.5), (48, 0.5), (56, 0.5)]
    assert all(case.targets[0].inside.any() for case in unlabelled)
