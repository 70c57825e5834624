"""Exported trajectories: what they hold, where their pixels lie, and what the calibrator learns from them."""

import json
import shutil
from dataclasses import replace
from pathlib import Path

import numpy as np
import pytest
from PIL import Image
from scipy import ndimage
from typer.testing import CliRunner

from agent.test_edits import HOLED, TASK, TRUE, bench, click, up_to
from evaluation.test_command import write_cases
from fixed_results import report_for
from imaging.scans import ORDERS, make_grid, make_segmentation, save
from phantoms import only, patient, stored_as, support
from segbanana import InputError, Settings, calibrate, segment
from segbanana.agent.rewards import rewards
from segbanana.agent.task import Failure, Stop
from segbanana.agent.trajectory import Trajectory
from segbanana.cli.main import app
from segbanana.datasets.case import Coverage
from segbanana.datasets.stack import LabelledStack
from segbanana.imaging.annotation import Annotation
from segbanana.imaging.slicing import Slicing
from segbanana.imaging.volume import Volume
from segbanana.session.result import Result
from segbanana.session.trajectories.rows import Pictures, TrajectoryRows
from segbanana.session.trajectories.writing import History, export_files, write_folder

LEAN = {"rounds": 1, "candidates": 1, "memory": False}
SHAPE = (72, 64, 4)


def lines(path):
    return [json.loads(line) for line in Path(path).read_text().splitlines()]


def picture(path):
    return np.array(Image.open(path))


def clicked(last=None):
    """An edit by two clicks: the first mends the mask, and the second spoils it."""
    replies = [click(70), click(50, positive=False), last or Stop("Done.")]
    state = bench(up_to(60), code="excess_region", clicks=replies, answers=[TRUE, HOLED]).run(verification=False)
    return Trajectory.of(state)


def scripted_result():
    grid = make_grid((112, 112, 1), (1, 1, 1), (0, 0, 0))
    volume, truth = Volume(TASK.view.stack.T, grid, "disc.nii"), make_segmentation(grid, a=(1, TRUE.T[..., None] > 0))
    report = report_for(truth, [0.9], volume.name) | {"trace": [], "settings": {"agent": {}}}
    history = History(Slicing.of(grid, "axial"), ((TASK.view, clicked()),))
    return Result(volume, truth, report, (), history), support(volume, truth)


def test_the_reward_terms_of_an_edit():
    terms = {"format": 1, "iou_tier": 1, "click": 0.5, "progress": 0.5, "length": 1}
    edit = clicked().edits[0]
    assert rewards(edit, TRUE > 0.5) == terms
    assert rewards(clicked(Failure("unreadable")).edits[0], TRUE > 0.5) == terms | {"format": 0}
    assert rewards(replace(edit, steps=edit.steps * 5), TRUE > 0.5)["length"] == 0.5
    assert rewards(replace(edit, steps=()), TRUE > 0.5) == terms | {"iou_tier": 1 / 3, "click": None, "progress": None}


def test_rejected_masks_are_exported_beside_accepted_ones(tmp_path):
    write_folder(tmp_path / "out", export_files(*scripted_result()), overwrite=False)
    (row,) = lines(tmp_path / "out/trajectories.jsonl")
    assert [(each["source"], each["kept"]) for each in row["candidates"]] == [("poor", False), ("start", True)]
    (edit,) = row["edits"]
    assert (edit["by"], edit["accepted"], edit["ended"], edit["rewards"]["click"]) == ("clicks", True, "Done.", 0.5)
    assert [(step["kept"], step["click"]["valid"]) for step in edit["steps"]] == [(True, True), (False, False)]
    assert edit["steps"][0]["click"]["xy"] == [pytest.approx(70.5 / 112, abs=1e-4), 0.5]
    assert (edit["steps"][0]["dice"], edit["steps"][0]["mask"]) == (1, row["truth"])
    assert np.array_equal(picture(tmp_path / "out" / edit["steps"][1]["mask"])[::2, ::2], 255 * HOLED)
    assert picture(tmp_path / "out" / row["image"]).shape == picture(tmp_path / "out" / row["truth"]).shape


def test_nothing_is_scored_where_the_truth_is_unknown():
    result, case = scripted_result()
    for truth in (None, replace(case, coverage={"a": Coverage(2, frozenset())})):
        row = json.loads(export_files(result, truth)["trajectories.jsonl"])
        edit = row["edits"][0]
        assert [row["truth"], edit["rewards"], edit["before"]["dice"], edit["steps"][0]["click"]["valid"]] == [None] * 4


@pytest.mark.parametrize("order", ORDERS[::5])
def test_a_picture_knows_its_voxels_however_the_file_stores_them(order, tmp_path):
    volume, truth = stored_as(order, *patient(0))
    slicing, pictures = Slicing.of(volume.grid, "axial"), Pictures()
    stack = LabelledStack(None, "", volume, slicing, Annotation(slicing.shape))
    view = stack.view(replace(stack.whole_crop, centre=(50, 65), side=70))
    (row,) = TrajectoryRows(slicing, support(volume, truth), pictures).of(view, Trajectory(1, ("dark",), (), ()))
    (tmp_path / "truth.png").write_bytes(pictures.files[row["truth"]])
    y, x = (np.array(ndimage.center_of_mass(picture(tmp_path / "truth.png"))) + 0.5) / 224
    voxels = np.argwhere(truth.masks["dark"].full())
    expected = voxels[voxels[:, slicing.axis] == row["slice"]].mean(axis=0)
    assert np.array(row["image_to_ijk"]) @ [x, y, 1] == pytest.approx(expected, abs=0.15)


def test_only_an_earlier_export_is_replaced_and_only_when_asked(tmp_path):
    result, folder = scripted_result()[0], tmp_path / "out"
    result.save_trajectories(folder)
    with pytest.raises(InputError, match="--overwrite"):
        result.save_trajectories(folder)
    result.save_trajectories(folder, overwrite=True)
    (folder / "notes.txt").write_text("mine")
    with pytest.raises(InputError, match="never replaced"):
        result.save_trajectories(folder, overwrite=True)
    assert ((folder / "notes.txt").read_text(), list(tmp_path.iterdir())) == ("mine", [folder])


@pytest.mark.slow
def test_segment_exports_beside_the_labelmap(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    volume, truth = patient(0, SHAPE)
    save(Path("scan.nii.gz"), volume.voxels, volume.grid)
    save(Path("drawn.nii.gz"), only(truth, [1], ["dark"]).flatten(), volume.grid)
    command = ["segment", "scan.nii.gz", "--drawn", "drawn.nii.gz", "--slices", "1-2", "--trajectories"]
    assert CliRunner().invoke(app, command).exit_code == 0
    rows = lines("scan-labels.trajectories/trajectories.jsonl")
    assert {row["slice"] for row in rows} == {2}
    assert any(picture(Path("scan-labels.trajectories", each["mask"])).any() for each in rows[0]["candidates"])
    assert "--overwrite" in CliRunner().invoke(app, command).stderr


@pytest.fixture(scope="module")
def evaluated(tmp_path_factory):
    """Three queries, run on the real models from two supports."""
    folder = tmp_path_factory.mktemp("evaluated")
    write_cases(folder / "supports", {"a": 11, "b": 12}, shape=SHAPE)
    write_cases(folder / "queries", {"c": 13, "d": 14, "e": 15}, shape=SHAPE)
    (folder / "lean.toml").write_text("[agent]\nrounds = 1\ncandidates = 1\nmemory = false\n")
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr("segbanana.engines.local.training_set.FEW_SLICES", 0)  # augmenting would triple the time
        patch.chdir(folder)
        command = "evaluate --supports supports --queries queries -o out --trajectories --config lean.toml"
        assert CliRunner().invoke(app, command.split()).exit_code == 0
        yield folder


def fit(evaluated, exports, supports="supports", **agent):
    warnings, settings = [], Settings(agent=LEAN | agent)
    return calibrate(evaluated / supports, trajectories=exports, settings=settings, warn=warnings.append), warnings


@pytest.mark.slow
def test_an_evaluations_export_calibrates_later_runs_but_never_its_own_scans(evaluated, tmp_path):
    def report(scan):
        return segment(scan, supports=evaluated / "supports", settings=Settings(agent=LEAN)).report

    ratings = lines(evaluated / "out/trajectories/c/ratings.jsonl")
    assert np.median([row["dice"] for row in ratings]) > 0.8
    new = patient(0, SHAPE)[0]
    before = report(new)
    command = "calibrate --supports supports --trajectories out --config lean.toml"
    assert "Calibrated for bright, dark" in CliRunner().invoke(app, command.split()).stdout
    assert (before["calibrated"], report(new)["calibrated"]) == (False, True)

    own = report(evaluated / "queries/images/c.nii.gz")["quality"]
    exports = shutil.copytree(evaluated / "out", tmp_path / "out")
    spoiled = "".join(json.dumps(row | {"dice": 0}) + "\n" for row in ratings)
    (exports / "trajectories/c/ratings.jsonl").write_text(spoiled)
    high = report(new)["quality"]["dark"]
    assert fit(evaluated, exports) == (["bright", "dark"], [])
    assert report(new)["quality"]["dark"] < high
    assert report(evaluated / "queries/images/c.nii.gz")["quality"] == own


@pytest.mark.slow
@pytest.mark.parametrize(
    ("file", "old", "new", "message"),
    [
        ("export.json", '"version": 1', '"version": 2', "Update SegBanana"),
        ("export.json", '"plane": "axial"', '"plane": "x"', "plane"),
        ("ratings.jsonl", '"dice": 0.', '"dice": 9.', r"line \d+: dice"),
        ("ratings.jsonl", "}\n", "\n", "line 1: Invalid JSON"),
    ],
)
def test_a_damaged_or_newer_export_is_refused_with_its_place(evaluated, tmp_path, file, old, new, message):
    path = shutil.copytree(evaluated / "out", tmp_path / "out") / "trajectories/d" / file
    path.write_text(path.read_text().replace(old, new, 1))
    with pytest.raises(InputError, match=message):
        fit(evaluated, tmp_path)


@pytest.mark.slow
def test_exports_of_other_supports_or_settings_are_not_taken_silently(evaluated):
    with pytest.raises(InputError, match="not made from any of these supports"):
        fit(evaluated, evaluated / "out", "queries")
    with pytest.raises(InputError, match="holds no exported trajectories"):
        fit(evaluated, evaluated / "queries")
    assert "other [agent] settings" in fit(evaluated, evaluated / "out", rounds=2)[1][0]
