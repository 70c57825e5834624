"""Whole runs on the real models."""

import json
from dataclasses import replace

import numpy as np
import pytest

from imaging.scans import ORDERS, make_segmentation
from phantoms import only, patient, scores, stored_as, support, supports
from segbanana import Box, Cancelled, Click, RunContext, Session, segment
from segbanana.datasets.case import Coverage
from segbanana.datasets.support_set import SupportSet
from segbanana.imaging.shapes import centroid
from tiny_chest import write_chest

pytestmark = pytest.mark.slow
SCAN, TRUTH = patient(0)
SUPPORTS = supports(1, 2)


@pytest.fixture(scope="module")
def result():
    return segment(SCAN, supports=SUPPORTS)


def statuses(result, label):
    return [entry["labels"][label]["status"] for entry in result.report["slices"]]


def voxels(result, label):
    return result.segmentation.masks[label].full()


def generated(result):
    return [step["slice"] for step in result.report["trace"] if step["step"] == "GENERATE"]


def middle(label, k=2):
    return (*(round(n) for n in centroid(TRUTH.masks[label].full()[:, :, k])), k)


def test_supports_give_the_masks_and_say_where_the_organs_end(result):
    assert min(scores(result, TRUTH).values()) > 0.9
    assert statuses(result, "bright") == ["empty", *["predicted"] * 4, "empty"]
    assert result.report["labels"] == {"bright": 3, "dark": 7}
    assert result.report["warnings"] == []


def test_the_report_is_plain_json_in_the_files_own_terms(result):
    report = json.loads(json.dumps(result.report, allow_nan=False))
    assert (report["schema"], report["complete"], report["slice_axis"]) == (1, True, 2)
    assert report["slices"][2]["position"] == pytest.approx(SCAN.grid.to_lps([35.5, 31.5, 2]), abs=1e-3)
    assert report["volumes_ml"]["dark"] == pytest.approx(voxels(result, "dark").sum() * 1.5 * 1.5 * 7 / 1000, abs=1e-3)
    assert report["slices"][2]["quality"] > 0.8
    assert {each["case"] for each in report["slices"][2]["supports"]} == {"patient 1", "patient 2"}
    assert report["provenance"]["supports"] == {case.id: case.digest for case in SUPPORTS.cases}
    assert {step["step"] for step in report["trace"]} >= {"RETRIEVE", "GENERATE", "CRITIQUE", "ACCEPT"}


def test_a_second_run_gives_the_same_voxels(result):
    assert np.array_equal(segment(SCAN, supports=SUPPORTS).segmentation.flatten(), result.segmentation.flatten())


@pytest.mark.parametrize(("query", "theirs"), [(47, 0), (0, 21), (34, 11)])
def test_the_order_that_axes_are_stored_in_changes_nothing(result, query, theirs):
    cases = SupportSet.of(support(*stored_as(ORDERS[theirs], *patient(seed))) for seed in (1, 2))
    moved = segment(stored_as(ORDERS[query], SCAN, TRUTH)[0], supports=cases)
    assert np.array_equal(moved.segmentation.flatten(), ORDERS[query].apply(result.segmentation.flatten()))
    assert sorted((each["position"], each["diagnosis"]) for each in moved.report["slices"]) == sorted(
        (each["position"], each["diagnosis"]) for each in result.report["slices"]
    )


def test_a_changed_label_is_noticed_though_the_images_are_cached(result):
    def exchanged(seed):
        scan, truth = patient(seed)
        return support(scan, replace(truth, masks={"bright": truth.masks["dark"], "dark": truth.masks["bright"]}))

    swapped = segment(SCAN, supports=SupportSet.of(map(exchanged, (1, 2))))
    assert (voxels(swapped, "dark") == voxels(result, "bright")).mean() > 0.998


def test_slices_that_a_support_left_unlabelled_do_not_count_as_empty():
    scan, truth = patient(2)
    partial = support(scan, only(truth, [2]), dict.fromkeys(truth.masks, Coverage(2, frozenset([2]))))
    found = segment(SCAN, supports=SupportSet.of([support(*patient(1)), partial]))
    assert min(scores(found, TRUTH).values()) > 0.88
    used = {
        each["index"] for entry in found.report["slices"] for each in entry["supports"] if each["case"] == scan.name
    }
    assert used == {2}


def test_a_label_and_a_range_limit_the_work():
    part = segment(SCAN, supports=SUPPORTS, target="Dark", slices=(2, 3))
    assert part.report["labels"] == {"dark": 7}
    assert statuses(part, "dark") == ["skipped"] * 2 + ["predicted"] * 2 + ["skipped"] * 2
    assert np.flatnonzero(voxels(part, "dark").any(axis=(0, 1))).tolist() == [2, 3]


def test_a_scan_without_the_organ_gets_no_mask_and_its_absence_is_doubted():
    scan, truth = patient(0, organs=["bright"])
    found = segment(scan, supports=SUPPORTS)
    assert scores(found, truth)["bright"] > 0.9  # or a run that finds nothing at all would pass
    assert not voxels(found, "dark").any()
    assert found.report["quality"]["dark"] < 0.3
    assert found.report["quality"]["bright"] > 0.8
    expected = ["expected_here" in entry["labels"]["dark"]["findings"] for entry in found.report["slices"]]
    assert np.flatnonzero(expected).tolist() in ([1, 2, 3, 4], [1, 2, 3])  # its faint last slice lies at the threshold


def test_one_drawn_slice_is_locked_and_carried_until_the_organs_end():
    found = segment(SCAN, drawn=only(TRUTH, [2]))
    assert min(scores(found, TRUTH).values()) > 0.88
    assert np.array_equal(found.segmentation.flatten()[:, :, 2], TRUTH.flatten()[:, :, 2])
    assert statuses(found, "bright") == ["empty", "predicted", "drawn", "predicted", "predicted", "empty"]


def test_a_slice_drawn_for_one_label_is_still_segmented_for_the_other():
    found = segment(SCAN, supports=SUPPORTS, drawn=only(TRUTH, [2], ["dark"]), absent={"bright": [4]})
    assert (statuses(found, "dark")[2], statuses(found, "bright")[2]) == ("drawn", "predicted")
    assert not voxels(found, "bright")[:, :, 4].any()


def test_refining_locks_the_correction_redoes_only_its_surroundings_and_can_be_taken_back(result):
    session = Session(SCAN, supports=SUPPORTS)
    before = generated(session.run())
    smaller = TRUTH.masks["dark"].full() & (np.arange(64) < middle("dark")[1])[:, None]
    refined = session.refine(drawn=only(make_segmentation(SCAN.grid, dark=(7, smaller)), [1]))
    assert np.array_equal(voxels(refined, "dark")[:, :, 1], smaller[:, :, 1])
    assert set(generated(refined)[len(before) :]) <= {0, 2, 3}
    assert np.array_equal(voxels(refined, "bright")[:, :, 4], voxels(result, "bright")[:, :, 4])
    unlocked = session.refine(replace=True)
    assert statuses(unlocked, "dark")[1] == "predicted"
    assert scores(unlocked, TRUTH)["dark"] > 0.9


def test_a_click_and_a_box_start_structures_with_no_supports():
    corners = zip(*((side.start - 1, side.stop) for side in TRUTH.masks["dark"].box), strict=True)
    found = segment(SCAN, clicks=[Click("bright", middle("bright"))], boxes=[Box("dark", *corners)])
    assert min(scores(found, TRUTH).values()) > 0.8
    assert found.report["slices"][2]["labels"]["bright"]["findings"] == ["clicked"]


def test_clicks_correct_a_result():
    session = Session(SCAN, supports=SUPPORTS, clicks=[Click("dark", middle("dark", 4), positive=False)])
    assert np.flatnonzero(voxels(session.run(), "dark").any(axis=(0, 1))).tolist() == [1, 2, 3]
    assert scores(session.refine(clicks=[Click("dark", middle("dark", 4))]), TRUTH)["dark"] > 0.88


def test_a_click_on_an_empty_slice_does_not_flood_what_lies_around_the_next_slices_piece():
    session = Session(SCAN, drawn=only(TRUTH, [1, 2, 3, 4], ["dark"]))
    session.run()
    found = voxels(session.refine(clicks=[Click("dark", (*middle("dark", 4)[:2], 5))]), "dark")
    assert 0 < found[..., 5].sum() < 2 * found[..., 4].sum()


def test_overlapping_labels_stay_overlapping():
    both = TRUTH.masks["bright"].full() | TRUTH.masks["dark"].full()
    layers = make_segmentation(SCAN.grid, both=(1, both), dark=(2, TRUTH.masks["dark"].full()))
    assert min(scores(segment(SCAN, drawn=only(layers, [2])), layers).values()) > 0.85


def test_a_2d_image_is_a_volume_of_one_slice():
    cases = SupportSet.of(support(*patient(seed, (72, 64, 1))) for seed in (1, 2))
    scan, truth = patient(0, (72, 64, 1))
    found = segment(scan, supports=cases)
    assert min(scores(found, truth).values()) > 0.9
    assert (len(found.report["slices"]), found.report["volumes_ml"]["dark"]) == (1, None)


def test_progress_only_rises_and_a_cancelled_session_can_run_again(result):
    seen = []

    session, context = (
        Session(SCAN, supports=SUPPORTS),
        RunContext(lambda p: p.stage.startswith("Segm") and context.cancel()),
    )
    with pytest.raises(Cancelled):
        session.run(context)
    again = session.run(RunContext(lambda progress: seen.append(progress.fraction)))
    assert np.array_equal(again.segmentation.flatten(), result.segmentation.flatten())
    assert np.diff(seen).min() > -1e-9
    assert seen[-1] == 1


def test_the_wrong_kind_of_scan_is_called_that_and_gets_no_confident_mask(tmp_path):
    report = segment(write_chest(tmp_path) / "studies/chest.nii.gz", supports=SUPPORTS).report
    assert report["summary"].startswith("This scan does not look like the supports")
    assert all(quality is None or quality < 0.3 for quality in report["quality"].values())
