import importlib

import numpy as np
import pytest

from imaging.scans import ORDERS
from phantoms import patient, stored_as, supports


@pytest.fixture
def baseline(monkeypatch, request):
    monkeypatch.syspath_prepend(request.config.rootpath)
    return lambda name: importlib.import_module(f"benchmarks.baselines.{name}")


@pytest.mark.parametrize("order", [ORDERS[0], ORDERS[29]])
def test_slices_are_drawn_at_20_50_and_80_percent_of_a_label(baseline, order):
    volume, truth = patient(1, (72, 64, 15))  # the organs are on slices 2 to 12
    drawn = baseline("drawn").drawn_slices(stored_as(order, volume, truth)[1], "axial")
    expected = truth.masks["bright"].full() & np.isin(np.arange(15), [4, 7, 10])
    assert np.array_equal(order.inverse.apply(drawn.masks["bright"].full()), expected)


@pytest.mark.slow
def test_the_unet_answers_alike_in_any_axis_order(baseline, monkeypatch):
    pytest.importorskip("monai")
    monkeypatch.setattr(baseline("unet"), "BATCH", 2)
    cases, (volume, truth) = supports(1), patient(2)
    plain = baseline("unet").segment(cases, volume, steps=40).flatten()
    turned = baseline("unet").segment(cases, stored_as(ORDERS[29], volume, truth)[0], steps=40).flatten()
    assert plain.any()
    assert np.array_equal(ORDERS[29].apply(plain), turned)
