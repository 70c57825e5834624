"""The task is what runs."""

import json
import subprocess
import sys

import numpy as np
import pytest
import SimpleITK as sitk
from hypothesis import given
from hypothesis import strategies as st
from typer.testing import CliRunner

from gemini.phantom import labelmap, phantom
from imaging.scans import ORDERS, make_segmentation
from phantoms import patient, stored_as, support
from segbanana import Session, UnclearTarget, segment
from segbanana.cli.main import app
from segbanana.datasets.support_set import SupportSet
from segbanana.imaging.segmentation import dice
from segbanana.imaging.windowing import Window
from segbanana.session.halves import one_side

SCAN, TRUTH = patient(0)
# The grid's I axis runs towards the patient's left.
RIGHT = TRUTH.masks["bright"].full() & (np.arange(72) < 32)[:, None, None]
LEFT = TRUTH.masks["dark"].full()
KIDNEYS = make_segmentation(SCAN.grid, kidneys=(4, LEFT | RIGHT))


@given(st.sampled_from(ORDERS))
def test_the_side_is_the_patients_however_the_file_is_stored(order):
    assert SCAN.grid.to_lps(np.argwhere(LEFT).mean(0))[0] > SCAN.grid.to_lps(np.argwhere(RIGHT).mean(0))[0]
    scan, truth = stored_as(order, SCAN, KIDNEYS)
    assert np.array_equal(one_side(truth.masks["kidneys"], scan, "left").full(), order.apply(LEFT))


def test_one_side_of_a_label_gets_its_own_name(drawn_only):
    result = segment(SCAN, drawn=KIDNEYS, target="rt kidny")
    assert np.array_equal(result.segmentation.masks["right kidneys"].full(), RIGHT)
    assert result.report["labels"] == {"right kidneys": 4}
    assert result.report["volumes_ml"]["right kidneys"] == pytest.approx(RIGHT.sum() * SCAN.grid.voxel_ml, abs=0.001)
    assert result.report["target"]["task"]["side"] == {"right kidneys": "right"}


@pytest.mark.parametrize("mask", [LEFT, np.ones_like(LEFT)])
def test_a_side_that_geometry_cannot_tell_is_refused(drawn_only, mask):
    truth = make_segmentation(SCAN.grid, kidneys=(4, mask))
    with pytest.raises(UnclearTarget, match="no support shows it in separate pieces"):
        Session(SCAN, supports=SupportSet.of([support(SCAN, truth)]), target="left kidney")
    with pytest.raises(UnclearTarget, match="not found in separate pieces"):
        segment(SCAN, drawn=truth, target="left kidney")


def test_a_named_window_is_the_one_that_the_models_see(drawn_only):
    image, truth = phantom()
    session = Session(image, drawn=labelmap(truth["ball"], image), labels=["ball"], target="ball, bone window")
    assert session.run().report["target"]["task"]["window"] == [-500, 1300]
    assert session._window == Window(-500, 1300)


@pytest.mark.slow
def test_names_and_the_vocabulary_load_no_model():
    code = (
        "import sys, phantoms, segbanana\n"
        "for text in ('dark, Bright', 'everything but the dark one'):\n"
        "    segbanana.Session(phantoms.patient(0)[0], supports=phantoms.supports(1), target=text)\n"
        "sys.exit('torch' in sys.modules)"
    )
    assert subprocess.run([sys.executable, "-c", code], cwd=__file__.rpartition("language")[0]).returncode == 0


@pytest.mark.slow
def test_a_wording_is_asked_about_then_learned_from_supports_then_run_and_reported(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    for seed, name in enumerate(["a", "b"]):
        image, truth = phantom(3, seed)
        for folder, content in (("images", image), ("labels", labelmap(truth["ball"], image))):
            (tmp_path / "s" / folder).mkdir(parents=True, exist_ok=True)
            sitk.WriteImage(content, f"s/{folder}/{name}.nii.gz")
    (tmp_path / "s/dataset.json").write_text(json.dumps({"labels": {"1": "<b>ball"}}))
    image, truth = phantom(3, 2)
    sitk.WriteImage(image, "scan.nii.gz")
    command = ["segment", "scan.nii.gz", "-o", "out.nii.gz", "--supports", "s", "--config", "fast"]
    command += ["--target", "the kugel, please"]

    run = CliRunner().invoke(app, command)
    assert (run.exit_code, list(tmp_path.glob("out*"))) == (2, [])
    assert "Candidates: <b>ball" in run.stderr
    run = CliRunner().invoke(
        app, ["skills", "learn", "kugel", "--label", "<b>ball", "--supports", "s", "--config", "fast"]
    )
    assert "Learned that kugel means <b>ball" in run.stdout, run.output
    run = CliRunner().invoke(app, command)
    assert 'by the skill "kugel"' in run.stdout, run.output
    assert dice(sitk.GetArrayFromImage(sitk.ReadImage("out.nii.gz")) > 0, truth["ball"]) > 0.7
    report, page = json.loads((tmp_path / "out.report.json").read_text()), (tmp_path / "out.report.html").read_text()
    assert (report["target"]["skills"], report["warnings"]) == (["kugel"], [])
    assert "means &lt;b&gt;ball" in page
    assert "<b>ball" not in page
