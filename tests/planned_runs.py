"""Runs whose generators' votes are planned, for the critic to rate without any model."""

from dataclasses import replace

import numpy as np
from scipy import ndimage

from imaging.scans import make_grid
from scripted import Script
from segbanana import RunContext, Settings
from segbanana.agent.task import Candidate
from segbanana.datasets.priors import Prior
from segbanana.datasets.stack import LabelledStack
from segbanana.imaging.annotation import Annotation
from segbanana.imaging.labels import Label
from segbanana.imaging.segmentation import Mask
from segbanana.imaging.shapes import argmax_labels
from segbanana.imaging.slicing import Slicing
from segbanana.imaging.volume import Volume
from segbanana.quality.critic import MeasuringCritic
from segbanana.quality.rating import judge, judge_others
from segbanana.quality.volumes import VolumeErrors
from segbanana.session.finishing import finish
from segbanana.session.request import Request
from segbanana.volume.regularise import regularise
from segbanana.volume.roi import Roi
from segbanana.volume.segmented import RunLog, Segmented
from segbanana.volume.sweep import sweep_all

SHAPE = (24, 112, 112)
GAP = 4


def ball(level=12, down=40, right=40, radius=18, half_length=7):
    """In the stack's order: down is posterior, and right is the patient's left."""
    z, y, x = np.indices(SHAPE)
    return ((z - level) / half_length) ** 2 + ((y - down) ** 2 + (x - right) ** 2) / radius**2 < 1


def on_slices(mask, first, stop):
    return mask & np.isin(np.arange(len(mask)), range(first, stop))[:, None, None]


TRUTH = {"liver": ball(), "spleen": ball(down=82, right=44, radius=14, half_length=6)}


def stack(masks, case=None, *, labelled=False, gap=GAP):
    """A scan on which each of the masks is brighter than the one before."""
    shape = next(iter(masks.values())).shape
    grid = make_grid(shape[::-1], (1, 1, gap), (0, 0, 0))
    slicing, noise = Slicing.of(grid, "axial"), np.random.default_rng(0).normal(0, 15, shape)
    voxels = slicing.to_file(noise + sum(100 * n * mask for n, mask in enumerate(masks.values(), 1))).astype(np.float32)
    known = {name: Mask.crop(mask) for name, mask in masks.items() if labelled}
    annotation = Annotation(shape, known, dict.fromkeys(known, range(shape[0])))
    return LabelledStack(case, str(case), Volume(voxels, grid, "scan"), slicing, annotation)


class _Voters:
    def __init__(self, votes):
        self._votes = [{k: ndimage.gaussian_filter(np.float32(x), (0, 1, 1)) for k, x in v.items()} for v in votes]

    def generate(self, requests):
        return [(self._candidate(request.task),) for request in requests]

    def _candidate(self, task):
        votes = {str(n): {k: vote[k][task.index] for k in task.labels} for n, vote in enumerate(self._votes)}
        fused = {k: np.mean([vote[k] for vote in votes.values()], axis=0) for k in task.labels}
        return Candidate("planned", fused, (), votes)


def planned(*votes, truth=TRUTH, supports=3, **facts):
    """Three generators vote. Each says the truth, but for the labels that its own entry in `votes` holds."""
    query, names = stack(truth), tuple(truth)
    roi = Roi(query.view(), names, (), range(SHAPE[0]), True, Settings(agent={"rounds": 1}).agent)
    voters = _Voters([truth | vote for vote in (*votes, {}, {}, {})[:3]])
    sweep_all(roi, Script({}).tools(generator=voters, critic=MeasuringCritic(())), RunContext())
    cases = [stack({k: np.roll(x, n - 1, 2) for k, x in truth.items()}, str(n), labelled=True) for n in range(supports)]
    return replace(segmented(roi, query, cases), **facts)


def segmented(roi, query, supports=(), priors=None):
    priors = priors or dict.fromkeys(roi.labels, Prior())
    result = regularise(roi, priors, fusion=lambda *_: {})
    slices = [argmax_labels(result.probabilities[n]) for n in roi.wanted]
    masks = {name: Mask.crop(np.array([each[name] for each in slices])) for name in roi.labels}
    return Segmented(query, supports, (), roi.wanted, masks, [(roi, result)], frozenset(), RunLog(), priors=priors)


def finished(found, others=None, judged=None):
    """With `others`, a check of those masks."""
    if others:
        judged = judge_others(found, {name: Mask.crop(mask) for name, mask in others.items()}, found.masks)
    judged = judged or judge(found, list(found.masks))
    labels = [Label(name, value) for value, name in enumerate(judged, 1)]
    given = {"settings": Settings(), "target": None, "warnings": (), "usage": {}, "inputs": (), "initial": None}
    given |= {"known": VolumeErrors(), "request": Request.blank(found.query.volume, found.query.slicing, labels, None)}
    return finish(found, judged, labels, **given, is_check=bool(others))
