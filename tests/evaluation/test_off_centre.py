import importlib

import numpy as np

from phantoms import supports


def test_an_off_centre_crop_repeats_and_keeps_each_label_in_its_place(monkeypatch, request):
    monkeypatch.syspath_prepend(request.config.rootpath)
    off_centre = importlib.import_module("benchmarks.off_centre").off_centre
    whole = supports(1, 2)
    cropped = off_centre(whole)
    assert off_centre(supports(2)).cases[0].digest == cropped.cases[1].digest
    for before, after in zip(whole.cases, cropped.cases, strict=True):
        assert after.volume.voxels.size < 0.8 * before.volume.voxels.size
        for name in before.coverage:
            old, new = (case.segmentation.masks[name].full() for case in (before, after))
            assert np.array_equal(before.volume.voxels[old], after.volume.voxels[new])
            assert np.allclose(before.volume.grid.to_lps(np.argwhere(old)), after.volume.grid.to_lps(np.argwhere(new)))
