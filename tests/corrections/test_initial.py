"""Starting from someone else's mask."""

import json

import numpy as np
import pytest
import SimpleITK as sitk
from typer.testing import CliRunner

from imaging.scans import make_segmentation
from phantoms import only, patient, scores
from planned_runs import TRUTH, ball, on_slices, planned
from segbanana import segment
from segbanana.cli.main import app
from segbanana.imaging.io import to_sitk
from segbanana.imaging.segmentation import Mask, dice
from segbanana.quality.mending import mended

SCAN, TRUE = patient(0)


def mend(found, **initial):
    judged = mended(found, {name: Mask.crop(mask) for name, mask in (TRUTH | initial).items()}, found.masks)
    return {name: each.mask.full() for name, each in judged.items()}


def test_a_gross_error_is_mended_and_the_other_label_is_left():
    found = mend(planned(), liver=on_slices(TRUTH["liver"], 0, 12) | ball(down=30, right=90, radius=12))
    assert dice(found["liver"], TRUTH["liver"]) > 0.9
    assert np.array_equal(found["spleen"], TRUTH["spleen"])


def test_a_sound_mask_is_not_bent_to_a_run_whose_generators_disagree():
    short = {"liver": on_slices(TRUTH["liver"], 0, 12)}
    assert np.array_equal(mend(planned(short, short))["liver"], TRUTH["liver"])


def test_with_nothing_to_judge_it_by_a_mask_comes_back_as_it_is_and_without_a_quality():
    result = segment(SCAN, initial=TRUE)
    assert np.array_equal(result.segmentation.flatten(), TRUE.flatten())
    assert result.report["quality"] == {"bright": None, "dark": None}
    assert "cannot judge bright and dark" in result.report["summary"]
    assert [each["labels"]["dark"]["status"] for each in result.report["slices"]] == [
        "empty",
        *["predicted"] * 4,
        "empty",
    ]


def test_drawn_slices_overrule_it(drawn_only):
    wrong = make_segmentation(SCAN.grid, bright=(3, TRUE.masks["bright"].full() | TRUE.masks["dark"].full()))
    result = segment(SCAN, initial=wrong, drawn=only(TRUE, [2], ["dark"]), absent={"bright": [1]})
    assert np.array_equal(result.segmentation.flatten()[..., 2], TRUE.flatten()[..., 2])
    assert not result.segmentation.masks["bright"].full()[..., 1].any()


@pytest.mark.slow
def test_a_model_keeps_a_sound_label_and_brings_one_that_it_lacks(model):
    result = segment(SCAN, model=model, initial=only(TRUE, range(6), ["dark"]))
    assert scores(result, TRUE)["dark"] == 1
    assert min(scores(result, TRUE)["bright"], result.report["quality"]["dark"]) > 0.8


@pytest.mark.slow
def test_the_command_line_corrects_a_saved_mask_and_never_replaces_it(tmp_path):
    image, initial, output = (tmp_path / name for name in ("scan.nrrd", "theirs.nrrd", "ours.nrrd"))
    sitk.WriteImage(mask := to_sitk(only(TRUE, range(6), ["dark"]), SCAN), initial)
    (scan := sitk.GetImageFromArray(SCAN.voxels.T)).CopyInformation(mask)
    sitk.WriteImage(scan, image)
    marks = ["--scribble", "dark:+2,2,0,2,6,0", "--lasso", "dark:-40,25,2,60,25,2,60,34,2,40,34,2"]
    command = ["segment", str(image), "--initial", str(initial), "--label", "dark", *marks, "-o"]
    assert CliRunner().invoke(app, [*command, str(output)]).exit_code == 0
    found = sitk.GetArrayFromImage(sitk.ReadImage(output)).T
    assert (found[2, 2:7, 0] == 7).all()
    assert TRUE.masks["dark"].full()[40:61, 25:35, 2].any() and not found[40:61, 25:35, 2].any()
    assert (
        "clicked" in json.loads((tmp_path / "ours.report.json").read_bytes())["slices"][0]["labels"]["dark"]["findings"]
    )
    refused = CliRunner().invoke(app, [*command, str(initial), "--overwrite"])
    assert (refused.exit_code, "an input" in refused.output) == (2, True)
