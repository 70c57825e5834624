"""The local agent on scans with two channels."""

from dataclasses import replace

import numpy as np
import pytest

from phantoms import patient, scores, support
from segbanana import Settings, segment
from segbanana.datasets.augmentation import augmented
from segbanana.datasets.stack import LabelledStack
from segbanana.datasets.support_set import SupportSet
from segbanana.imaging.segmentation import Mask
from segbanana.imaging.slicing import Slicing
from segbanana.imaging.windowing import SOFT_TISSUE
from segbanana.session.scene import windowed


def hot_spot(seed, shift):
    """The first channel shows a body and nothing in it. The second, on a scale of its own, shows the lesion."""
    body, _ = patient(seed, (72, 64, 1), [])
    _, truth = patient(seed, (72, 64, 1), ["bright"])
    lesion = np.roll(truth.masks["bright"].full(), shift, axis=(0, 1))
    uptake = np.random.default_rng(seed).normal(1e-3 + 5e-3 * lesion, 2e-4).astype(np.float32)
    return replace(body, others=(uptake,)), replace(truth, labels=truth.labels[:1], masks={"bright": Mask.crop(lesion)})


def stack_of(volume, truth):
    return LabelledStack.of(support(volume, truth), Slicing.of(volume.grid, "axial"))


@pytest.mark.slow
def test_a_lesion_that_only_the_second_channel_shows_is_found():
    cases = SupportSet.of(support(*hot_spot(*each)) for each in ((1, (0, 6)), (2, (8, -8))))
    scan, truth = hot_spot(0, (20, 4))
    assert scores(segment(scan, supports=cases, settings=Settings(agent={"rounds": 1})), truth)["bright"] > 0.8


def test_each_channel_has_its_own_window_and_a_ct_has_hounsfields():
    scan, truth = hot_spot(0, (0, 0))
    ct = np.where(scan.voxels > 200, 40, -1000)
    (stack,) = windowed([stack_of(replace(scan, others=(*scan.others, ct)), truth)], ["bright"])
    first, uptake, third = (each.window for each in (stack.view(), *stack.view().further))
    assert first.high > 300 > 0.01 > uptake.high
    assert third == SOFT_TISSUE


def test_a_further_channel_is_augmented_with_its_labels():
    stack = stack_of(*hot_spot(0, (0, 0)))
    variants = augmented(stack, stack.view(), ["bright"], 3, lesion=True)
    assert len(variants) == 3
    for each in variants:
        hot, inside = each.view.further[0].picture(0, each.view.mask_size) > 128, each.masks["bright"] > 0.5
        assert (hot & inside).sum() > 0.85 * (hot | inside).sum()


def test_one_channel_keeps_the_cache_key_that_it_had():
    (stack,) = windowed([stack_of(*patient(0))], ["bright"])
    view = stack.view()
    assert stack.key(view) == (stack.case, stack.digest, stack.slicing.order, None, view.crop, view.span, 112)
