"""`segbanana check` and `batch --masks`, against the phantoms' network."""

import json
from dataclasses import replace
from pathlib import Path

import numpy as np
import pytest
import SimpleITK as sitk
from typer.testing import CliRunner

from cohort.batch_helpers import batch, in_this_process, table
from imaging.scans import save
from phantoms import patient, support, supports
from segbanana import InputError, check, train
from segbanana.cli.main import app
from segbanana.datasets.support_set import SupportSet
from segbanana.imaging.labels import Label

pytestmark = pytest.mark.slow
SCAN, TRUTH = patient(0)
SWAPPED = replace(TRUTH, masks={"bright": TRUTH.masks["dark"], "dark": TRUTH.masks["bright"]})


@pytest.fixture(autouse=True)
def folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("BATCH_TEST_FOLDER", str(tmp_path))
    for name, masks in {"sound": TRUTH, "swapped": SWAPPED}.items():
        save(Path(f"scans/{name}.nii.gz"), SCAN.voxels, SCAN.grid)
        save(Path(f"masks/{name}.nii.gz"), masks.flatten(), SCAN.grid)


def checked(name, *options):
    return CliRunner().invoke(app, ["check", f"scans/{name}.nii.gz", f"masks/{name}.nii.gz", *map(str, options)])


def test_against_supports_a_sound_mask_passes_and_swapped_labels_are_named():
    cases = supports(1, 2)
    sound, swapped = (check(SCAN, masks, supports=cases) for masks in (TRUTH, SWAPPED))
    assert (sound.report["findings"], sound.report["provenance"]["checked"]) == ([], True)
    assert min(sound.report["quality"].values()) > 0.85 > 0.5 > max(swapped.report["quality"].values())
    assert {(x["label"], x["code"], x["other"]) for x in swapped.report["findings"]} == {
        ("bright", "swapped", "dark"),
        ("dark", "swapped", "bright"),
    }
    assert all(x["volume_ml"] <= swapped.report["volumes_ml"][x["other"]] for x in swapped.report["findings"])
    assert np.array_equal(swapped.segmentation.flatten(), SWAPPED.flatten())


def test_the_command_writes_the_report_and_changes_nothing_else(model):
    before = {path: path.read_bytes() for path in Path().rglob("*.gz")}
    done = checked("swapped", "--model", model, "-o", "check.json", "--error-map")
    assert done.exit_code == 0, done.output
    assert "What is marked as dark on slices 1 to 4 is probably bright" in done.stdout
    assert "See error 1." in done.stdout
    assert sorted(path.name for path in Path().glob("check*")) == ["check.errors.nrrd", "check.html", "check.json"]
    assert json.loads(Path("check.json").read_bytes())["summary"].startswith("The mask has bright and dark on 4 of 6")
    errors = sitk.GetArrayFromImage(sitk.ReadImage("check.errors.nrrd")).T
    assert errors[TRUTH.flatten() > 0].mean() > 70 > 5 > errors[TRUTH.flatten() == 0].mean()
    assert {path: path.read_bytes() for path in before} == before

    assert checked("sound", "--model", model, "-o", "check.json").exit_code == 0
    assert sorted(path.name for path in Path().glob("check*")) == ["check.html", "check.json"]


@pytest.mark.parametrize(
    ("output", "said"),
    [
        ("notes.json", "no check wrote it"),
        ("labels.nii.gz", "End the name in .json"),
        ("scans/sound.report.json", "a run's own report on sound.nii.gz"),
        ("nowhere/check.json", "there is no folder"),
    ],
)
def test_an_output_that_would_harm_or_fail_is_refused(model, output, said):
    Path("notes.json").write_text("{}")
    done = checked("sound", "--model", model, "-o", output)
    assert (done.exit_code, said in done.stderr, Path("notes.json").read_text()) == (2, True, "{}")


def test_a_label_that_the_mask_lacks_is_missed_and_one_that_nothing_shows_is_not_judged(model):
    masks = replace(TRUTH, labels=(Label("Bright", 1), Label("cyst", 7)))
    masks = replace(masks, masks={"Bright": TRUTH.masks["bright"], "cyst": TRUTH.masks["dark"]})
    report = check(SCAN, masks, model=model).report
    assert (report["labels"]["bright"], report["labels"]["cyst"], report["quality"]["cyst"]) == (1, 7, None)
    assert report["quality"]["dark"] <= 0.1
    assert "Nothing shows what cyst should be, so it was not checked." in report["warnings"]
    assert check(SCAN, TRUTH, model=model, labels=["dark"]).report["quality"]["bright"] is None


def test_there_must_be_something_to_check_against(model):
    with pytest.raises(InputError, match="Give --supports or --model"):
        check(SCAN, TRUTH)
    save(Path("other.nii.gz"), np.uint8(TRUTH.flatten() > 0), SCAN.grid)
    with pytest.raises(InputError, match=r"other\.nii\.gz: it holds label 1, but only bright, dark can be checked"):
        check(SCAN, "other.nii.gz", model=model)


def test_a_batch_checks_a_cohort_and_puts_first_the_case_where_review_gains_most(model, monkeypatch):
    in_this_process(monkeypatch)
    save(Path("scans/unlabelled.nii.gz"), SCAN.voxels, SCAN.grid)
    done = batch(f"scans --masks masks --model {model} -o out --error-map")
    assert done.exit_code == 3, done.output
    assert "unlabelled: failed. It has no mask to check." in done.stderr
    assert "Check first: swapped." in done.stdout
    assert "Warning" not in batch(f"scans --masks masks --model {model} -o out --error-map").stderr
    page = Path("out/index.html").read_text()
    assert page.index("swapped.report.html") < page.index("sound.report.html")
    assert "Existing masks of bright and dark in 2 scans were checked" in page
    volumes = {(row["case"], row["label"]): row["volume_ml"] for row in table()}
    assert volumes["swapped", "dark"] == volumes["sound", "bright"]
    assert {row["note"] for row in table() if row["label"]} == {"SegBanana checked this mask, and did not make it."}
    assert Path("out/cases/sound.errors.nrrd").is_file()
    assert "--click does not apply" in batch(f"scans --masks masks --model {model} -o out --click a:+1,1,1").stderr


def test_training_names_the_case_whose_labels_are_swapped(monkeypatch):
    monkeypatch.setattr("segbanana.training.run.MEASURED_AT", 0.9)  # so that the network need not learn for as long
    monkeypatch.setattr("segbanana.training.run.CHECKING_SHARE", 1)
    cases = SupportSet.of([*supports(1, 2, 3, 4).cases, support(SCAN, SWAPPED)])
    warnings = [each for each in train(cases, output="net", steps=120).warnings if "may be wrong" in each]
    assert len(warnings) == 1
    assert warnings[0].startswith("The labels of patient 0 may be wrong. What is marked as ")
