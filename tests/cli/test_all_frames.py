"""`--frame all` and `--channel`, with runs that threshold the scan so that no model loads."""

import json
import shlex
from dataclasses import replace
from pathlib import Path

import nibabel as nib
import numpy as np
import pytest
import SimpleITK as sitk
from typer.testing import CliRunner

from fixed_results import report_for
from imaging.scans import make_grid, make_segmentation, nibabel_image
from segbanana import Session
from segbanana.cli.main import app
from segbanana.session.frames import with_one_table
from segbanana.session.result import Result

GRID = make_grid((12, 10, 3), (1, 1, 5), (0, 0, 0))
TRUTH = np.zeros((*GRID.shape, 3), dtype=np.uint8)
for frame in range(3):
    TRUTH[2 : 5 + 2 * frame, 2:6, :, frame] = 4
ALL = "cine.nii.gz --supports supports --frame all -o out.nii.gz"


def save(name, array):
    Path(name).parent.mkdir(parents=True, exist_ok=True)
    nib.save(nibabel_image(array, GRID), name)


def load(name):
    return np.asarray(nib.load(name).dataobj)


def segment(arguments):
    return CliRunner().invoke(app, ["segment", *shlex.split(arguments)])


def outputs():
    return {path.name: path.read_bytes() for path in Path().iterdir() if path.name.startswith(("out.", "."))}


@pytest.fixture(autouse=True)
def folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    save("cine.nii.gz", TRUTH * 25)
    save("supports/images/a.nii.gz", TRUTH[..., 1] * 25)
    save("supports/labels/a.nii.gz", TRUTH[..., 1])
    Path("supports/dataset.json").write_text('{"labels": {"4": "heart"}}')


@pytest.fixture
def sessions(monkeypatch):
    """Those that ran."""
    ran = []

    def run(self, context=None):
        ran.append(self)
        found = make_segmentation(GRID, heart=(4, self.volume.voxels > 50))
        report = report_for(found, [0.9] * 3, self.volume.name) | {"usage": {"cost_usd": 2, "calls": {}, "cached": 0}}
        return Result(self.volume, found, report | {"complete": bool(self.volume.voxels.max() == 100)})

    monkeypatch.setattr(Session, "run", run)
    return ran


def test_each_frame_keeps_its_own_drawing(drawn_only):
    save("drawn.nii.gz", TRUTH)
    done = segment("cine.nii.gz --drawn drawn.nii.gz --label heart --plane axial --frame all -o out.nii.gz")
    assert done.exit_code == 0, done.stderr
    assert np.array_equal(load("out.nii.gz"), TRUTH)
    report = json.loads(Path("out.frame-2.report.json").read_bytes())
    assert (report["schema"], report["provenance"]["frame"], report["volumes_ml"]) == (1, 2, {"heart": 0.42})
    assert "cine.nii.gz, frame 2" in Path("out.frame-2.report.html").read_text(encoding="utf-8")


def test_all_frames_give_one_labelmap_and_two_reports_each(sessions):
    done = segment(f"{ALL} -o out.nrrd")
    assert done.exit_code == 0, done.stderr
    assert set(outputs()) == {"out.nrrd", *(f"out.frame-{n}.report.{x}" for n in range(3) for x in ("json", "html"))}
    assert np.array_equal(sitk.GetArrayFromImage(sitk.ReadImage("out.nrrd")), TRUTH.transpose(2, 1, 0, 3))
    assert ["2", "0.42", "-"] in [line.split() for line in done.stdout.splitlines()]


def test_frames_share_one_budget(sessions):
    assert segment(f"{ALL} --max-cost 3").exit_code == 0
    assert [session._settings.max_cost for session in sessions] == [3, 1, 0]


def test_a_partial_frame_is_named(sessions):
    save("cine.nii.gz", TRUTH * np.uint8([25, 26, 25]))
    done = segment(ALL)
    assert (done.exit_code, "partial in frame 1:" in done.stderr) == (3, True)


@pytest.mark.parametrize(
    ("arguments", "cause"),
    [
        ("-o out.seg.nrrd", "cannot hold 3 frames"),
        ("--frame first", "expected a frame's number"),
        ("--drawn supports/labels/a.nii.gz", "--drawn holds one frame"),
        ("-o cine.nii.gz --overwrite", "is an input of this run"),
    ],
)
def test_bad_input_is_refused_before_any_frame_runs(sessions, arguments, cause):
    done = segment(f"{ALL} {arguments}")
    assert (done.exit_code, sessions, outputs()) == (2, [], {})
    assert cause in done.stderr


def test_a_frame_without_guidance_is_named_before_any_runs(sessions):
    save("drawn.nii.gz", TRUTH * np.uint8([1, 1, 0]))
    done = segment("cine.nii.gz --drawn drawn.nii.gz --frame all -o out.nii.gz")
    assert (done.exit_code, sessions) == (2, [])
    assert "Frame 2:" in done.stderr


@pytest.mark.slow
@pytest.mark.parametrize("name", ["out.nii.gz", "out.frame-1.report.html", "out.frame-2.report.json"])
def test_only_unchanged_files_are_replaced(sessions, name):
    assert segment(ALL).exit_code == segment(ALL).exit_code == 0
    Path(name).write_text("corrections")
    before = outputs()
    assert (segment(ALL).exit_code, outputs()) == (2, before)
    assert segment(f"{ALL} --overwrite").exit_code == 0
    assert outputs()[name] != b"corrections"


@pytest.mark.slow
def test_no_report_outlives_its_labelmap(sessions):
    assert segment(ALL).exit_code == segment(f"{ALL} --frame 1").exit_code == 0
    assert set(outputs()) == {"out.nii.gz", "out.report.html", "out.report.json"}
    assert segment(ALL).exit_code == 0
    assert len(outputs()) == 7


@pytest.mark.slow
@pytest.mark.parametrize("name", ["out.frame-2.report.json", ".nii.gz"])
def test_a_full_disk_leaves_the_earlier_result(sessions, monkeypatch, name):
    assert segment(ALL).exit_code == 0
    save("cine.nii.gz", TRUTH[::-1] * 25)
    before, write = outputs(), Path.write_bytes

    def write_until_full(path, data):
        write(path, data[:10] if path.name.endswith(name) else data)
        if path.name.endswith(name):
            raise OSError(28, "No space left on device")

    monkeypatch.setattr(Path, "write_bytes", write_until_full)
    done = segment(ALL)
    assert (done.exit_code, outputs()) == (1, before)
    assert done.stderr.startswith("Error: out.nii.gz")
    assert "No space left" in done.stderr


def test_a_label_has_one_value_in_all_frames():
    mask = TRUTH[..., 0] > 0
    first = Result(None, make_segmentation(GRID, heart=(1, mask)), {})
    second = replace(first, segmentation=make_segmentation(GRID, aorta=(1, ~mask), heart=(2, mask)))
    _, second = with_one_table([first, second])
    assert second.report["labels"] == {"aorta": 2, "heart": 1}
    assert np.array_equal(second.segmentation.flatten(), 2 - mask)


@pytest.mark.parametrize("flat", ["cine.nii.gz", "supports/images/a.nii.gz"])
def test_a_channel_is_taken_from_whichever_scans_have_several(sessions, flat):
    save("supports/images/a.nii.gz", TRUTH * 25)
    save(flat, TRUTH[..., 2] * 25)
    done = segment("cine.nii.gz --supports supports --channel 2 -o out.nii.gz")
    assert done.exit_code == 0, done.stderr
    assert np.array_equal(load("out.nii.gz"), TRUTH[..., 2])
    assert np.array_equal(sessions[0]._supports[0].volume.voxels, TRUTH[..., 2] * 25)
    assert any("one channel" in warning for warning in sessions[0].volume.warnings) == (flat == "cine.nii.gz")
