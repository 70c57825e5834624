"""The error map, and all that is reported from it."""

from dataclasses import replace
from functools import cache

import numpy as np
import pytest
import SimpleITK as sitk

from phantoms import patient, supports
from planned_runs import SHAPE, TRUTH, ball, finished, on_slices, planned, stack
from segbanana import InputError, segment
from segbanana.engines.local.generators.protocol import Ballot
from segbanana.imaging.annotation import Annotation
from segbanana.imaging.segmentation import Mask, dice
from segbanana.report.schema import doubtful_slices
from segbanana.training.places import usual_places

NOTHING = np.zeros(SHAPE, dtype=bool)
SHORT = {"liver": on_slices(TRUTH["liver"], 0, 14)}
LOBE = ball(down=40, right=64, radius=13, half_length=4) & ~TRUTH["liver"]


@cache
def agreed():
    return planned()


@cache
def stops_early():
    return planned(SHORT, SHORT)


def chances(result, label=None):
    return result.errors.slicing.to_stack(result.error_percent(label)) / 100


def codes(report):
    return [(each["label"], each["code"]) for each in report["findings"]]


def test_where_all_agree_only_the_rim_is_doubted_and_nothing_is_listed():
    result = finished(agreed())
    assert min(result.report["quality"].values()) > 0.9
    assert (result.report["findings"], doubtful_slices(result.report["slices"])) == ([], [])
    assert chances(result)[12, 40, 40] < 0.02
    assert chances(result)[0].max() == 0


def test_a_structure_that_stops_early_is_named_with_its_place_and_size():
    report = finished(stops_early()).report
    (finding,) = report["findings"]
    assert (finding["label"], finding["code"], finding["slices"][0]) == ("liver", "maybe_missed", 14)
    assert finding["diagnosis"].startswith("Liver probably goes on into slices 14 to 1")
    assert ", anterior to spleen: about " in finding["diagnosis"]
    assert finding["volume_ml"] == pytest.approx((TRUTH["liver"] & ~SHORT["liver"]).sum() * 0.004, rel=0.3)
    assert TRUTH["liver"][*finding["ijk"][::-1]]
    first = doubtful_slices(report["slices"])[0]
    assert (first["index"], first["labels"]["liver"]["findings"]) == (14, ["maybe_missed"])
    assert first["diagnosis"] == f"{finding['diagnosis']} Check this slice."
    assert first["labels"]["liver"]["quality"] < 0.3


def test_quality_and_stakes_are_sums_over_the_map():
    result = finished(found := stops_early())
    mask, wrong = found.masks["liver"].full(), chances(result, "liver")
    right = (1 - wrong)[mask].sum()
    expected = 2 * right / (mask.sum() + right + wrong[~mask].sum())
    assert result.report["quality"]["liver"] == pytest.approx(expected, abs=0.015)
    assert expected == pytest.approx(dice(mask, TRUTH["liver"]), abs=0.08)
    lacking = 1 - np.mean(list(result.report["quality"].values()))
    assert sum(each["at_stake"] for each in result.report["slices"]) == pytest.approx(lacking, rel=0.25)


def test_a_disputed_lobe_is_doubted_and_named_by_the_patients_side():
    leak = {"liver": TRUTH["liver"] | LOBE}
    result = finished(planned(leak, leak))
    assert chances(result, "liver")[LOBE].mean() > 3 * chances(result, "liver")[TRUTH["liver"]].mean()
    assert codes(result.report) == [("liver", "excess_region")]
    assert "too far towards the patient's left on slices" in result.report["findings"][0]["diagnosis"]


def test_a_doubtful_border_is_one_finding_that_names_both_labels():
    whole, down = ball(down=56, right=56, radius=30), np.indices(SHAPE)[1]
    truth, off = ({"head": whole & (down < row), "tail": whole & (down >= row)} for row in (56, 42))
    (finding,) = finished(planned(off, off, truth=truth)).report["findings"]
    assert (finding["label"], finding["code"], finding["other"]) == ("head", "border", "tail")
    assert finding["diagnosis"].startswith("The border between head and tail is")


def test_a_label_that_every_support_has_is_not_confidently_absent():
    blind = {"spleen": NOTHING}
    report = finished(planned(blind, blind, blind)).report
    assert (report["volumes_ml"]["spleen"], report["quality"]["spleen"]) == (0, pytest.approx(0.1, abs=0.05))
    assert codes(report) == [("spleen", "expected_here")]
    assert "Spleen is not marked, but is expected on slices" in report["slices"][12]["diagnosis"]
    assert report["slices"][0]["labels"]["spleen"]["quality"] is None
    assert finished(planned(blind, blind, blind, supports=0)).report["quality"]["spleen"] is None
    assert finished(planned(blind, blind, blind, supports=0, expected=["spleen"])).report["quality"]["spleen"] == 0.1


def test_an_absent_organ_on_which_the_votes_scatter_is_not_reported_with_confidence():
    guesses = [{"spleen": ball(12, 82 + down, 44 + right, 12, 5)} for down, right in ((0, 0), (6, 9), (-5, 10))]
    found = planned(*guesses)
    found = replace(found, query=planned(truth=TRUTH | {"spleen": NOTHING}).query)
    assert found.masks["spleen"].count
    assert finished(found).report["quality"]["spleen"] < 0.7


def test_nothing_is_doubted_on_or_beyond_a_slice_that_the_user_called_empty():
    found = stops_early()
    locked = Annotation(SHAPE, {"liver": Mask.crop(NOTHING)}, {"liver": frozenset({15})})
    result = finished(replace(found, query=replace(found.query, annotation=locked)))
    assert chances(result, "liver")[14].max() > 0.3
    assert chances(result, "liver")[15:].max() == 0
    assert {each["labels"]["liver"]["quality"] for each in result.report["slices"][15:]} == {None}


@pytest.mark.parametrize("remnant", [0, 2])
def test_a_model_says_where_to_look_for_an_organ_that_it_missed(remnant):
    moved = {name: np.roll(mask, (2, 9), (0, 2)) for name, mask in TRUTH.items()}
    places = usual_places(list(TRUTH), [stack(moved, "case", labelled=True)])
    speck = {"spleen": ball(down=82, right=44, radius=remnant + 0.1, half_length=remnant + 0.1) & bool(remnant)}
    result = finished(planned(speck, speck, speck, supports=0, places=places))
    assert dice(chances(result, "spleen") > 0.5, TRUTH["spleen"]) > 0.8
    assert result.report["quality"]["spleen"] < 0.2
    assert {each["index"] for each in result.report["slices"] if each["check"]} <= set(range(7, 18))
    assert result.report["findings"][0]["label"] == "spleen"


def test_the_side_that_was_not_asked_for_is_not_missed():
    pair = {"kidneys": ball(right=28) | ball(right=84)}
    found = planned(truth=pair)
    right, left = (
        Mask.crop(found.masks["kidneys"].full() & side) for side in (ball(right=28), ~ball(right=28, radius=30))
    )
    assert finished(replace(found, masks={"kidneys": right})).report["findings"]
    assert not finished(replace(found, masks={"kidneys": right}, left_out={"kidneys": left})).report["findings"]


def test_the_map_lies_on_the_labelmaps_grid_and_can_be_had_for_one_label():
    result = finished(stops_early())
    image, labelmap = result.error_map(), result.labelmap
    assert len({(x.GetSize(), x.GetSpacing(), x.GetOrigin(), x.GetDirection()) for x in (image, labelmap)}) == 1
    at = result.report["findings"][0]["ijk"]
    assert image[*at] == result.error_map("Liver")[*at] > 50 > result.error_map("spleen")[*at]
    assert sitk.GetArrayViewFromImage(image).max() <= 100
    with pytest.raises(InputError, match="kidney"):
        result.error_map("kidney")


@pytest.mark.parametrize(
    ("spoilt", "named"),
    [
        ({}, []),
        (SHORT, [("liver", "maybe_missed")]),
        ({"liver": TRUTH["liver"] | LOBE}, [("liver", "excess_region")]),
        ({"liver": TRUTH["liver"] & ~on_slices(TRUTH["liver"], 11, 13)}, [("liver", "gap")]),
        ({"liver": TRUTH["liver"] | ball(12, 20, 95, 12, 4)}, [("liver", "island")]),
        ({"spleen": NOTHING}, [("spleen", "expected_here")]),
        ({"liver": TRUTH["spleen"], "spleen": TRUTH["liver"]}, [("liver", "swapped"), ("spleen", "swapped")]),
    ],
    ids=["sound", "short", "leaking", "gapped", "stray", "lost", "swapped"],
)
def test_someone_elses_masks_are_judged_and_left_as_they_are(spoilt, named):
    result = finished(agreed(), masks := TRUTH | spoilt)
    assert sorted(codes(result.report)) == named
    for name, mask in masks.items():
        assert np.array_equal(result.errors.slicing.to_stack(result.segmentation.masks[name].full()), mask)
        # All that matters of a mask that is wholly wrong is that it is rated as poor.
        assert max(result.report["quality"][name], 0.4) == pytest.approx(max(dice(mask, TRUTH[name]), 0.4), abs=0.15)


@pytest.mark.slow
def test_an_organ_that_the_real_generators_miss_is_named(monkeypatch):
    fused = Ballot.fused

    def blind(ballot, votes):
        return {label: share * (label != "dark") for label, share in fused(ballot, votes).items()}

    monkeypatch.setattr(Ballot, "fused", blind)
    report = segment(patient(9)[0], supports=supports(1, 2)).report
    assert (report["volumes_ml"]["dark"], codes(report)) == (0, [("dark", "expected_here")])
    assert report["quality"]["dark"] <= 0.1
