"""Runs with a fitted network: alone, corrected, and beside the supports."""

import json
from collections import defaultdict
from dataclasses import replace

import nibabel as nib
import numpy as np
import pytest
from typer.testing import CliRunner

from imaging.scans import ORDERS, make_segmentation, nibabel_image
from phantoms import only, patient, scores, stored_as, support
from segbanana import Click, Session, segment
from segbanana.cli.main import app
from segbanana.datasets.support_set import SupportSet
from segbanana.imaging.segmentation import dice
from segbanana.imaging.shapes import centroid
from segbanana.models.fitted.folder import read_model
from segbanana.quality import critic
from tiny_chest import write_chest

pytestmark = pytest.mark.slow
SCAN, TRUTH = patient(0)
DARK = TRUTH.masks["dark"].full()


@pytest.fixture
def no_frozen_models(monkeypatch):
    monkeypatch.setattr("segbanana.models.features.load_models", lambda *_: pytest.fail("they were loaded"))


@pytest.fixture(scope="module")
def result(model):
    return segment(SCAN, model=model)


def voxels(result, label):
    return result.segmentation.masks[label].full()


def test_a_model_alone_segments_another_patient_and_is_named(model, tmp_path, no_frozen_models):
    nib.save(nibabel_image(SCAN.voxels, SCAN.grid), tmp_path / "scan.nii.gz")
    done = CliRunner().invoke(app, ["segment", str(tmp_path / "scan.nii.gz"), "--model", str(model)])
    assert done.exit_code == 0, done.stderr
    values = np.asarray(nib.load(tmp_path / "scan-labels.nii.gz").dataobj)
    assert min(dice(values == value, TRUTH.flatten() == value) for value in (3, 7)) > 0.9
    text = (tmp_path / "scan-labels.report.json").read_text()
    report = json.loads(text)
    assert (report["labels"], report["warnings"], report["provenance"]["models"]) == ({"bright": 3, "dark": 7}, [], {})
    assert report["provenance"]["model"]["revision"] == read_model(model).manifest.sha256
    assert str(model.parent) not in text


@pytest.mark.parametrize("order", [21, 47])
def test_the_order_that_axes_are_stored_in_changes_nothing(model, result, order):
    moved = segment(stored_as(ORDERS[order], SCAN, TRUTH)[0], model=model)
    assert np.array_equal(moved.segmentation.flatten(), ORDERS[order].apply(result.segmentation.flatten()))


def test_a_run_may_slice_in_another_plane_than_the_network(model):
    found = segment(SCAN, model=model, plane="coronal", target="the Dark one")
    assert found.report["slice_axis"] == 1
    assert scores(found, TRUTH) == {"dark": pytest.approx(1, abs=0.1)}


def test_a_drawn_slice_is_kept_and_its_correction_reaches_the_next_slices(model, result, no_frozen_models):
    thin = replace(SCAN.grid, ijk_to_lps=SCAN.grid.ijk_to_lps * [1, 1, 1.9 / 7, 1])
    session = Session(replace(SCAN, grid=thin), model=model, plane="axial")
    before = voxels(session.run(), "dark").sum(axis=(0, 1))
    half = DARK & (np.arange(64) < centroid(DARK)[1])[:, None]
    refined = session.refine(drawn=only(make_segmentation(thin, dark=(7, half)), [2]))
    assert np.array_equal(voxels(refined, "dark")[:, :, 2], half[:, :, 2])
    assert voxels(refined, "dark")[:, :, 3].sum() < 0.75 * before[3]
    assert np.array_equal(voxels(session.refine(replace=True), "dark").sum(axis=(0, 1)), before)


def test_a_click_corrects_the_models_result(model):
    click = Click("dark", (*(round(n) for n in centroid(DARK[:, :, 4])), 4), positive=False)
    found = segment(SCAN, model=model, clicks=[click])
    assert np.flatnonzero(voxels(found, "dark").any(axis=(0, 1))).tolist() == [1, 2, 3]


def test_supports_and_a_model_each_bring_their_labels_and_both_vote_on_a_shared_one(model, monkeypatch):
    def renamed(seed):
        scan, truth = patient(seed)
        return support(scan, make_segmentation(scan.grid, DARK=(1, truth.masks["dark"].full())))

    voters, pooled = defaultdict(set), critic.pooled_votes

    def recorded(pool):
        for name, vote in (votes := pooled(pool)).items():
            for label in vote:
                voters[label].add(name)
        return votes

    monkeypatch.setattr(critic, "pooled_votes", recorded)
    monkeypatch.setattr("segbanana.engines.local.training_set.FEW_SLICES", 0)  # augmenting would triple the time
    found = segment(SCAN, model=model, supports=SupportSet.of(map(renamed, (1, 2))))
    assert voters["DARK"] == {"network", "regression", "memory", "registration"}
    assert voters["bright"] == {"network, view 1", "network, view 2"}
    assert found.report["labels"] == {"DARK": 1, "bright": 3}
    assert dice(voxels(found, "DARK"), DARK) > 0.9
    assert dice(voxels(found, "bright"), TRUTH.masks["bright"].full()) > 0.9


def test_a_label_that_every_case_has_is_not_missed_in_silence(model):
    report = segment(patient(0, organs=["bright"])[0], model=model).report
    assert report["volumes_ml"]["dark"] == 0
    assert any(warning.startswith("The model did not find dark") for warning in report["warnings"])


def test_the_wrong_kind_of_scan_is_called_that(model, tmp_path):
    report = segment(write_chest(tmp_path) / "studies/chest.nii.gz", model=model).report
    assert report["summary"].startswith("This scan does not look like the model's cases")
    assert all(quality is None or quality < 0.3 for quality in report["quality"].values())
