"""Positions and millilitres of a DICOM series with a slice missing."""

import numpy as np
import pytest

from imaging.dicoms import VOXELS, tilted, write_series
from imaging.scans import make_grid, make_segmentation
from phantoms import support
from segbanana import segment
from segbanana.evaluation.metrics import score_label
from segbanana.imaging.io import read_volume

PLACES = [0, 1, 2, 3, 6, 7]
"""In steps of 3 mm, so the slices stand for 3, 3, 3, 6, 6 and 3 mm, where the mean gap is 4.2."""
PIXEL_ML = 0.8 * 1.1 / 1000


def square(grid, slices):
    mask = np.zeros(grid.shape, dtype=bool)
    mask[2:7, 2:6, slices] = True
    return make_segmentation(grid, liver=(1, mask))


@pytest.mark.parametrize("grid", [make_grid(degrees=(0, 0, 0)), tilted(make_grid(degrees=(180, 0, 0)))])
def test_reports_use_the_real_positions(tmp_path, drawn_only, grid):
    volume = read_volume(write_series(tmp_path / "ct", VOXELS, grid, PLACES))
    result = segment(volume, drawn=square(volume.grid, [3, 4]), absent={"liver": [0, 1, 2, 5]})

    positions = [entry["position"] for entry in result.report["slices"]]
    assert np.allclose(positions, [grid.to_lps((5.5, 4.5, place)) for place in PLACES], atol=2e-3)
    assert result.report["volumes_ml"]["liver"] == pytest.approx(20 * PIXEL_ML * (6 + 6), abs=1e-3)
    page = result.save(tmp_path / "out.nrrd").html.read_text(encoding="utf-8")
    assert f"{abs(positions[3][2]):.1f} mm superior" in page
    assert ">0.21<" in page


def test_scores_use_the_real_gaps(tmp_path):
    volume = read_volume(write_series(tmp_path, places=PLACES))
    score = score_label(square(volume.grid, [2, 3]), support(volume, square(volume.grid, [1, 2])), "liver", 2)
    assert (score.reference_ml, score.predicted_ml) == pytest.approx((20 * PIXEL_ML * 6, 20 * PIXEL_ML * 9), rel=1e-4)
    assert score.volume_error_percent == pytest.approx(50, rel=1e-4)
