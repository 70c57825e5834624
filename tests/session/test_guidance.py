"""Drawn slices and clicks on the real models: how far they carry, and what happens when they change."""

from dataclasses import replace

import numpy as np
import pytest

from imaging.scans import make_grid, make_segmentation
from phantoms import only, patient, scores, supports
from segbanana import Cancelled, Click, RunContext, Session, segment
from segbanana.imaging.shapes import centroid
from segbanana.imaging.volume import Volume

SCAN, TRUTH = patient(0)
MIDDLE = (*(round(n) for n in centroid(TRUTH.masks["dark"].full()[:, :, 3])), 3)


def entry(result, index, label="dark"):
    return result.report["slices"][index]["labels"][label]


@pytest.mark.slow
def test_one_drawn_slice_is_followed_along_a_long_vessel():
    grid = make_grid((48, 48, 20), (1, 1, 2), (0, 0, 0))
    i, j, _ = np.indices(grid.shape)
    vessel = (i - 24) ** 2 + (j - 24) ** 2 < 64
    voxels = np.random.default_rng(0).normal(200, 15, grid.shape) + 300 * vessel
    truth = make_segmentation(grid, vessel=(1, vessel))
    found = segment(Volume(voxels.astype(np.float32), grid, "vessel"), drawn=only(truth, [1]))
    assert scores(found, truth)["vessel"] > 0.9
    assert "far_from_drawn" in entry(found, 19, "vessel")["findings"]


@pytest.mark.slow
def test_a_refined_structure_may_outgrow_its_first_region():
    grid = make_grid((96, 96, 12), (1, 1, 2), (0, 0, 0))
    i, j, k = np.indices(grid.shape)
    cone = np.hypot(i - 48, j - 48) < 12 + 1.5 * k
    scan = Volume((np.random.default_rng(0).normal(200, 15, grid.shape) + 300 * cone).astype(np.float32), grid, "cone")
    truth = make_segmentation(grid, cone=(1, cone))
    session = Session(scan, drawn=only(truth, [0]), absent={"cone": range(2, 12)})
    session.run()
    found = session.refine(drawn=only(truth, [0]), replace=True).segmentation.masks["cone"]
    assert found.inside.shape[0] > 48


@pytest.mark.slow
def test_a_slice_that_is_taken_back_is_segmented_like_the_rest():
    session = Session(SCAN, drawn=only(TRUTH, [2, 3], ["dark"]))
    session.run()
    found = session.refine(drawn=only(TRUTH, [2], ["dark"]), replace=True)
    assert entry(found, 3)["status"] == "predicted"
    assert scores(found, TRUTH)["dark"] > 0.88


@pytest.mark.slow
def test_guidance_of_a_cancelled_run_can_be_taken_back():
    drawn = only(TRUTH, [2], ["dark"])
    session = Session(SCAN, drawn=drawn)
    session.run()
    context = RunContext(lambda progress: progress.stage.startswith("Segm") and context.cancel())
    with pytest.raises(Cancelled):
        session.refine(absent={"dark": [3]}, context=context)
    assert entry(session.refine(drawn=drawn, replace=True), 3)["status"] == "predicted"


@pytest.mark.slow
def test_a_click_that_changes_nothing_leaves_the_quality_as_it_was():
    session = Session(SCAN, drawn=only(TRUTH, [2], ["dark"]))
    before = entry(session.run(), 3)["quality"]
    after = entry(session.refine(clicks=[Click("dark", MIDDLE)]), 3)
    assert after["findings"] == ["clicked"]
    assert after["quality"] == pytest.approx(before, abs=0.01)


@pytest.mark.slow
def test_a_click_on_a_locked_slice_is_said_to_be_ignored(drawn_only):
    found = segment(SCAN, drawn=only(TRUTH, [3], ["dark"]), clicks=[Click("dark", MIDDLE, positive=False)])
    assert found.report["warnings"] == ["dark: slice 3 is locked (drawn or absent), so the click there was ignored."]


def test_a_label_that_is_drawn_only_across_the_slices_keeps_its_voxels(drawn_only):
    across = TRUTH.masks["bright"].full() & (np.arange(64) == 31)[:, None]
    drawn = make_segmentation(SCAN.grid, dark=(7, only(TRUTH, [3]).masks["dark"].full()), bright=(3, across))
    assert np.array_equal(segment(SCAN, drawn=drawn, plane="axial").segmentation.masks["bright"].full(), across)


@pytest.mark.slow
def test_specks_too_far_apart_to_follow_get_a_warning_and_no_quality():
    grid = make_grid((400, 400, 3), (1, 1, 5), (0, 0, 0))
    specks = np.zeros(grid.shape, dtype=bool)
    specks[20:23, 20:23] = specks[370:373, 370:373] = True
    scan = Volume((np.random.default_rng(0).normal(200, 15, grid.shape) + 300 * specks).astype("f4"), grid, "specks")
    report = segment(scan, drawn=only(make_segmentation(grid, specks=(1, specks)), [1])).report
    assert report["quality"] == {"specks": None}
    assert "too far apart" in report["warnings"][0]


def test_a_new_label_in_air_widens_the_ct_window(drawn_only):
    hounsfield = np.where(TRUTH.masks["dark"].full(), -900, SCAN.voxels / 10).astype(np.int16)
    session = Session(Volume(hounsfield, SCAN.grid, "ct"), drawn=only(TRUTH, [3], ["bright"]))
    session.run()
    assert session._window.low == -160
    session.refine(drawn=only(TRUTH, [3], ["dark"]))
    assert session._window.low == -1000


@pytest.mark.parametrize("factor", [10, 0.1])
def test_voxels_in_another_unit_than_the_supports_get_a_warning(factor):
    grid = replace(SCAN.grid, ijk_to_lps=SCAN.grid.ijk_to_lps @ np.diag([factor] * 3 + [1]))
    assert "10 times as" in Session(Volume(SCAN.voxels, grid), supports=supports(1))._warnings[-1]


def test_a_slice_drawn_beyond_the_regions_span_still_teaches():
    session = Session(SCAN, drawn=only(TRUTH, [1, 4], ["dark"]), absent={"dark": [5]})
    query = session._windowed(session._request, ["dark"])[-1]
    assert [each.index for each in query.examples(query.view(span=range(2)), ["dark"], most=24)] == [1, 4]
