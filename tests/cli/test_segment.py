import json
import shlex
import shutil

import numpy as np
import pytest
import SimpleITK as sitk
from typer.testing import CliRunner

import segbanana
from fixed_results import fixed_result
from phantoms import patient
from segbanana.cli.job import default_output
from segbanana.cli.main import app
from segbanana.imaging.labels import Label
from segbanana.imaging.segmentation import dice
from tiny_chest import NAMES, voxels, write_chest

SCAN = "studies/chest.nii.gz"
DRAWN = f"{SCAN} --drawn drawn.nii.gz -o out.nii.gz"


@pytest.fixture(autouse=True)
def folder(tmp_path, monkeypatch):
    monkeypatch.chdir(write_chest(tmp_path))
    monkeypatch.delenv("SEGBANANA_DEBUG", raising=False)
    return tmp_path


@pytest.fixture
def outcome(monkeypatch):
    """Decide how a run ends, with a result or an exception, so that no model loads."""

    def decide(result):
        def run(self, context=None):
            context.report("Segmenting", 0.5)
            if isinstance(result, BaseException):
                raise result
            return result

        monkeypatch.setattr(segbanana.Session, "run", run)

    return decide


def segment(arguments):
    return CliRunner().invoke(app, ["segment", *shlex.split(arguments)])


def files(folder):
    return {path: path.read_bytes() for path in folder.rglob("*") if path.is_file()}


def test_cuda_without_a_gpu_runs_and_says_so(monkeypatch, drawn_only):
    monkeypatch.setattr("torch.cuda.is_available", lambda: False)
    done = segment(f"{DRAWN} --device cuda")
    assert done.exit_code == 0, done.stderr
    assert "finds no cuda device, so the models run on the CPU" in done.stderr


@pytest.mark.slow
def test_drawn_slices_grow_into_the_same_labelmap_as_from_python(folder):
    done = segment(DRAWN)
    assert done.exit_code == 0, done.stderr

    result, truth = voxels("out.nii.gz"), voxels("truth.nii.gz")
    assert np.array_equal(result[1], truth[1])
    assert all(dice(result[::2] == value, truth[::2] == value) > 0.8 for value in NAMES)
    report = json.loads((folder / "out.report.json").read_bytes())
    assert report["summary"] in done.stdout
    assert [entry["index"] for entry in report["slices"]] == [0, 1, 2]
    assert folder.name not in json.dumps(report)

    from_python = segbanana.segment(SCAN, drawn="drawn.nii.gz")
    assert np.array_equal(sitk.GetArrayFromImage(from_python.labelmap), result)
    with pytest.raises(segbanana.InputError, match="is an input of this run"):
        from_python.save("drawn.nii.gz", overwrite=True)


def test_without_an_output_the_result_goes_beside_the_scan(folder, drawn_only):
    assert segment(f"{SCAN} --drawn drawn.nii.gz").exit_code == 0
    assert (voxels(folder / "studies/chest-labels.nii.gz") == voxels("drawn.nii.gz")).all()


@pytest.mark.parametrize(
    ("name", "slices", "chosen", "expected"),
    [
        ("eye.jpg", 1, {"frame": None}, "eye-labels.png"),
        ("stack.tif", 3, {}, "stack-labels.nii.gz"),
        ("cine.nii.gz", 3, {"channel": 1, "frame": 0}, "cine-channel-1-frame-0-labels.nii.gz"),
        ("study", 3, {"series": "T2 ax/FS"}, "study-series-T2-ax-FS-labels.nii.gz"),
    ],
)
def test_the_default_output_suits_the_scan_and_names_its_part(folder, name, slices, chosen, expected):
    assert default_output(folder / name, patient(0, (8, 8, slices))[0], **chosen) == folder / expected


@pytest.mark.slow
def test_label_slices_and_absent_narrow_the_result(folder):
    done = segment(f"{SCAN} --supports supports --label 'left lung' --slices 1-2 --absent 'left lung:1' -o out.nrrd")
    assert done.exit_code == 0, done.stderr

    result = voxels("out.nrrd")
    assert not result[:2].any()
    assert dice(result[2] > 0, voxels("truth.nii.gz")[2] == 9) > 0.8
    assert json.loads((folder / "out.report.json").read_bytes())["labels"] == {"left lung": 9}


@pytest.mark.slow
@pytest.mark.parametrize(
    ("arguments", "named"),
    [
        ("missing.nii.gz --drawn drawn.nii.gz -o out.nii.gz", "missing.nii.gz"),
        ("truncated.nii.gz --drawn drawn.nii.gz -o out.nii.gz", "truncated.nii.gz"),
        (f"{SCAN} -o out.nii.gz", "--supports"),
        (f"{SCAN} --drawn supports/labels/above.nii.gz -o out.nii.gz", "above.nii.gz"),
        (f"{SCAN} --supports studies -o out.nii.gz", "studies"),
        (f"{SCAN} --supports supports --label liver -o out.nii.gz", "liver"),
        (f"{SCAN} --supports supports --target pancreas -o out.nii.gz", "pancreas"),
        (f"{SCAN} --supports supports --absent liver:0 -o out.nii.gz", "liver"),
        (f"{DRAWN} --slices 2-1", "--slices"),
        (f"{DRAWN} --slices 40-50", "40"),
        (f"{DRAWN} --config missing.toml", "missing.toml"),
        (f"{DRAWN} --config typo.toml", "devise"),
        (f"{DRAWN} -o out.txt", "out.txt"),
        (f"{DRAWN} -o truth.nii.gz", "--overwrite"),
        (f"{DRAWN} -o drawn.nii.gz --overwrite", "drawn.nii.gz"),
    ],
)
def test_bad_input_exits_with_2_before_the_run_and_writes_nothing(folder, outcome, arguments, named):
    (folder / "truncated.nii.gz").write_bytes((folder / SCAN).read_bytes()[:2000])
    (folder / "typo.toml").write_text('devise = "cpu"')
    outcome(AssertionError("the run started"))
    before = files(folder)

    done = segment(arguments)
    assert done.exit_code == 2, done.stderr
    assert named in done.stderr
    assert len(done.stderr.splitlines()) <= 2
    assert files(folder) == before


@pytest.mark.parametrize(
    ("failure", "status", "words"),
    [
        (segbanana.ModelError("The weights cannot be fetched."), 1, "Error: The weights cannot be fetched."),
        (MemoryError(), 1, "out of memory"),
        (ZeroDivisionError("a bug"), 1, "SEGBANANA_DEBUG=1"),
        (KeyboardInterrupt(), 130, "Interrupted."),
    ],
)
def test_a_failed_run_is_explained_and_writes_nothing(folder, outcome, failure, status, words):
    outcome(failure)
    before = files(folder)
    done = segment(DRAWN)
    assert done.exit_code == status
    assert words in done.stderr
    assert files(folder) == before


def test_debug_lets_the_exception_through(outcome, monkeypatch):
    monkeypatch.setenv("SEGBANANA_DEBUG", "1")
    outcome(ZeroDivisionError())
    assert isinstance(segment(DRAWN).exception, ZeroDivisionError)


def test_a_partial_result_is_written_and_exits_with_3(folder, outcome):
    outcome(fixed_result(complete=False, warnings=["Slice 2 failed."]))
    done = segment(DRAWN)
    assert done.exit_code == 3
    assert "Warning: Slice 2 failed." in done.stderr
    assert voxels("out.nii.gz").any()


def test_overwrite_replaces_someone_elses_file(folder, outcome):
    shutil.copyfile("truth.nii.gz", "out.nii.gz")
    outcome(fixed_result())
    assert segment(f"{DRAWN} --overwrite").exit_code == 0
    assert set(np.unique(voxels("out.nii.gz"))) == {0, 2, 7}


def test_results_go_to_stdout_as_plain_text_and_progress_to_stderr(outcome):
    outcome(fixed_result(labels=[Label("[/bold] :smile:", 1)], summary="Done."))
    done = segment(DRAWN)
    assert "[/bold] :smile:" in done.stdout
    assert done.stdout.index("Diagnosis of slice 2.") < done.stdout.index("Diagnosis of slice 3.")
    assert done.stderr == " 50% Segmenting\n"
