"""The plan, the sampling and the geometry, with no weights."""

from dataclasses import replace

import numpy as np
import pytest
import torch

from imaging.scans import ORDERS, make_grid, make_segmentation
from phantoms import only, patient, stored_as, support, supports
from segbanana import InputError
from segbanana.datasets.case import Coverage
from segbanana.datasets.support_set import SupportSet
from segbanana.imaging.shapes import centroid
from segbanana.imaging.volume import Volume
from segbanana.models.fitted.inputs import NetworkScan
from segbanana.training.augmentation import Augmenter
from segbanana.training.budget import Budget
from segbanana.training.cases import TrainingCase
from segbanana.training.loss import segmentation_loss
from segbanana.training.sampling import Sampler, Spot, windows
from segbanana.training.study import Study


def study_of(cases):
    return Study.of(SupportSet.of(cases), None, None)


def prepared(study):
    return [
        TrainingCase.of(NetworkScan.of(case.volume, stack.slicing, study.plan), stack.annotation, study.names)
        for case, stack in study.stacks.items()
    ]


def shaped(seed, inside, shape=(200, 200, 1), spacing=(1, 1, 5), background=0):
    grid, random = make_grid(shape, spacing, (0, 0, 0)), np.random.default_rng(seed)
    mask = inside(*np.indices(shape))
    voxels = (random.normal(background, 5, shape) + 100 * mask).astype(np.float32)
    return support(Volume(voxels, grid, f"case {seed}"), make_segmentation(grid, thing=(1, mask)))


def disc(radius, centre=100):
    return lambda i, j, k: np.hypot(i - centre, j - 100) < radius


@pytest.mark.parametrize(
    ("inside", "least", "most"),
    [(disc(8), 0.4, 0.5), (disc(22), 1, 1), (disc(84), 2.5, 3.5), (lambda i, j, k: (i % 40 < 3) | (j % 40 < 3), 1, 1)],
)
def test_small_structures_are_enlarged_and_large_ones_reduced_unless_they_are_thin(inside, least, most):
    assert least <= study_of([shaped(0, inside), shaped(1, inside)]).plan.spacing <= most


def test_only_a_volume_has_context():
    assert study_of([shaped(0, disc(20))]).plan.inputs == 1
    assert Study.of(supports(1, 2), None, None).plan.inputs == 3


def test_labels_that_keep_to_one_side_are_never_mirrored():
    assert study_of([shaped(0, disc(20, 90)), shaped(1, disc(20, 110))]).plan.mirror[2]
    assert not study_of([shaped(0, disc(20, 60)), shaped(1, disc(20, 70))]).plan.mirror[2]
    assert not Study.of(supports(1, 2), None, None).plan.mirror[2]


def test_ct_keeps_its_numbers_and_any_other_scan_is_scaled_by_itself():
    scan, truth = patient(0)
    hounsfield = np.where(scan.voxels < 120, -1000, scan.voxels / 4 - 60).astype(np.int16)
    assert study_of([support(replace(scan, voxels=hounsfield), truth)]).plan.channels[0].window == (-160, 240)
    study = study_of([support(scan, truth)])
    slicing = study.plan.slicing(scan)
    brighter = NetworkScan.of(replace(scan, voxels=scan.voxels * 1000), slicing, study.plan)
    assert np.allclose(brighter.pixels, NetworkScan.of(scan, slicing, study.plan).pixels, atol=0.01)


@pytest.mark.parametrize("order", [0, 21, 47])
def test_the_networks_grid_lies_on_the_scan_in_any_axis_order(order):
    scan, truth = stored_as(ORDERS[order], *patient(0))
    (case,) = prepared(study_of([support(scan, truth)]))
    target = case.targets[0]
    centre = np.average(np.indices(target.inside.shape).reshape(3, -1), axis=1, weights=target.inside.ravel())
    expected = scan.grid.to_lps(centroid(truth.masks["bright"].full()))
    assert case.scan.grid.to_lps(centre + target.start) == pytest.approx(expected, abs=0.1)


def test_unlabelled_slices_and_labels_teach_nothing():
    scan, truth = patient(2)
    partial = support(scan, only(truth, [2], ["dark"]), {"dark": Coverage(2, frozenset([2]))})
    study = study_of([support(*patient(1)), partial])
    cases = prepared(study)
    assert np.argwhere(cases[1].trust).tolist() == [[2, study.names.index("dark")]]
    sampler = Sampler(cases, study.plan.patch, np.random.default_rng(0))
    assert {spot.slice for spot in (sampler.spot() for _ in range(200)) if spot.case is cases[1]} == {2}


def test_a_small_label_is_sampled_as_often_as_a_large_one():
    grid, (i, j, _) = make_grid((400, 400, 1), (1, 1, 5), (0, 0, 0)), np.indices((400, 400, 1))
    truth = make_segmentation(
        grid, large=(1, np.hypot(i - 100, j - 100) < 80), small=(2, np.hypot(i - 330, j - 330) < 6)
    )
    study = study_of([support(Volume(truth.flatten().astype(np.float32), grid), truth)])
    sampler = Sampler(prepared(study), study.plan.patch, np.random.default_rng(0))
    large, small = (windows([sampler.spot() for _ in range(300)], study.plan.patch)[1].amax((2, 3)) > 0).sum(0)
    assert 0.6 < small / large < 1.4


def test_a_small_label_that_is_missed_outright_is_still_learnt():
    targets, logits = torch.zeros(8, 3, 96, 96), torch.full((8, 3, 96, 96), -15.0, requires_grad=True)
    targets[0, 0, :60, :60] = targets[1, 1:, :6, :6] = 1
    weights = torch.tensor([1.0, 1.0, 0.0]).view(1, 3, 1, 1).expand_as(targets)
    segmentation_loss(logits, targets, weights).backward()
    large, small, unknown = -logits.grad.sum((0, 2, 3))
    assert small > large / 10 > 0
    assert unknown == 0


def test_labels_move_with_their_image(monkeypatch):
    monkeypatch.setattr("segbanana.training.augmentation.LABEL_GAIN", 0)  # it may make the disc as dark as the rest
    study = study_of([shaped(0, disc(22))])
    augment = Augmenter(study.plan, 0)
    images, targets = augment(
        *windows([Spot(prepared(study)[0], 0, 110, 90)] * 16, augment.window)[:2], torch.ones(16, 3) > 0
    )
    assert len({int(each.sum()) for each in targets}) > 12
    assert min(torch.corrcoef(torch.cat([a, b]).flatten(1))[0, 1] for a, b in zip(images, targets, strict=True)) > 0.8


def test_a_held_out_case_is_new_to_the_model_and_takes_no_label_with_it():
    study = Study.of(supports(1, 2, 3), None, None)
    (held,) = study.to_hold_out(())
    assert held not in study.to_hold_out([study.seen[held]])
    assert study.to_hold_out(list(study.seen.values())) == Study.of(supports(1, 2), None, None).to_hold_out(()) == []
    for lone in (1, 2, 3):
        cases = [patient(seed) for seed in (1, 2, 3)]
        cases = [
            support(scan, truth if n == lone else only(truth, range(6), ["dark"]))
            for n, (scan, truth) in enumerate(cases, 1)
        ]
        assert f"patient {lone}" not in [case.id for case in study_of(cases).to_hold_out(())]


@pytest.mark.parametrize(
    "given", [{"minutes": 1, "steps": 1}, {"minutes": 0}, {"minutes": float("nan")}, {"steps": 0}, {"steps": 1.5}]
)
def test_a_budget_that_makes_no_sense_is_refused(given):
    with pytest.raises(InputError, match=f"--{next(iter(given))}"):
        Budget(**given)
