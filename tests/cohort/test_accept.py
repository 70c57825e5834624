"""A study from the command line: accept, correct in place, and one table."""

import json
import shlex
from dataclasses import replace
from pathlib import Path

import numpy as np
import pytest
from typer.testing import CliRunner

from cohort.batch_helpers import batch, in_this_process, table
from imaging.scans import save
from phantoms import only, patient
from segbanana.cli.main import app
from segbanana.datasets.folder import read_supports
from segbanana.imaging.io import read_segmentation, read_volume

NAMES = "--names 3=bright,7=dark"


@pytest.fixture(autouse=True)
def folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("SEGBANANA_CACHE", str(tmp_path / "cache"))
    for seed in range(4):
        scan, truth = patient(seed)
        save(Path(f"scans/p{seed}.nii.gz"), scan.voxels, scan.grid)
        save(Path(f"truth/p{seed}.nii.gz"), truth.flatten(), scan.grid)


def run(line, status=0):
    done = CliRunner().invoke(app, shlex.split(line))
    assert done.exit_code == status, done.output
    return " ".join(done.output.split())


def accept(seed, options="--no-check", labels=None, status=0):
    labels = labels or f"truth/p{seed}.nii.gz {NAMES}"
    return run(f"accept scans/p{seed}.nii.gz {labels} --supports done {options}", status)


def write(name, masks):
    save(Path(name), masks.flatten(), masks.grid)
    return f"{name} {NAMES}"


def test_a_new_folder_gets_the_scan_its_names_and_its_coverage():
    accept(0)
    (case,) = read_supports(Path("done")).cases
    assert (case.id, case.origin, [*case.coverage]) == ("p0", "drawn", ["bright", "dark"])
    assert np.array_equal(case.segmentation.flatten(), patient(0)[1].flatten())
    assert Path("done/images/p0.nii.gz").read_bytes() == Path("scans/p0.nii.gz").read_bytes()


def test_a_later_case_takes_the_folders_names_and_values():
    accept(0)
    accept(1, labels="truth/p1.nii.gz")
    truth = patient(2)[1]
    save(Path("other.nii.gz"), np.select([truth.flatten() == 3, truth.flatten() == 7], [2, 1]).astype("u1"), truth.grid)
    accept(2, labels="other.nii.gz --names 1=Dark,2=Bright")
    for seed, case in enumerate(read_supports(Path("done")).cases):
        assert np.array_equal(case.segmentation.flatten(), patient(seed)[1].flatten())


def test_nothing_is_replaced_silently_and_a_replaced_label_is_kept():
    accept(0)
    first, changed = Path("done/labels/p0.nii.gz").read_bytes(), write("x.nii.gz", only(patient(0)[1], [1, 2, 3]))
    accept(0)
    assert "--overwrite" in accept(0, labels=changed, status=2)
    assert "another scan named p0" in accept(1, "--name p0 --overwrite", status=2)
    assert Path("done/labels/p0.nii.gz").read_bytes() == first
    accept(0, "--overwrite --no-check", changed)
    assert [path.read_bytes() for path in Path("done/replaced").glob("*/p0.nii.gz")] == [first]


@pytest.mark.parametrize("name", ["../out", "a/b", ".hidden", "x.nii.gz"])
def test_a_name_that_is_no_plain_file_name_is_refused(name):
    assert "cannot be a case's name" in accept(0, f"--name {name}", status=2)
    assert not Path("done").exists()


def test_separate_slices_are_partly_labelled_and_an_absent_organ_is_known():
    said = accept(0, "--absent dark", write("x.nii.gz", only(patient(0)[1], [1, 3], ["bright"])))
    assert "only separate slices" in said
    (case,) = read_supports(Path("done")).cases
    assert (case.coverage["bright"].slices, case.coverage["dark"].axis) == ({1, 3}, None)


@pytest.mark.slow
def test_swapped_labels_are_named_and_sound_ones_are_not():
    accept(0)
    assert "may be wrong" not in accept(1, "")
    truth = patient(2)[1]
    swapped = replace(truth, masks={"bright": truth.masks["dark"], "dark": truth.masks["bright"]})
    said = accept(2, "", write("x.nii.gz", swapped))
    assert "The labels of p2 may be wrong. What is marked as" in said


@pytest.mark.slow
def test_a_saved_result_is_corrected_in_place_without_a_run():
    accept(0)
    run("segment scans/p1.nii.gz --supports done -o r.nii.gz")
    assert "GENERATE" in Path("r.report.json").read_text()
    run("segment scans/p1.nii.gz --supports done --initial r.nii.gz -o r.nii.gz --box bright:-0,0,1,71,63,1")
    report = json.loads(Path("r.report.json").read_bytes())
    assert report["quality"]["bright"] is not None
    assert not [step for step in report["trace"] if step["step"] == "GENERATE"]
    mask = read_segmentation("r.nii.gz", read_volume("scans/p1.nii.gz"), {3: "bright"}).masks["bright"].full()
    assert (mask[:, :, 1].any(), mask[:, :, 2].any()) == (False, True)
    assert "corrected or guided by a person" in accept(1, labels="r.nii.gz")
    assert "--overwrite" in run("segment scans/p1.nii.gz --supports done -o r.nii.gz", 2)


@pytest.mark.slow
def test_the_table_has_accepted_labels_as_they_are_and_intervals_for_the_rest(monkeypatch):
    in_this_process(monkeypatch)
    accept(0)
    accept(1, "")
    assert batch("scans --supports done -o out").exit_code == 0
    rows = {row["case"]: row for row in table() if row["label"] == "bright"}
    true = [patient(seed)[0].millilitres(patient(seed)[1].masks["bright"]) for seed in range(4)]
    assert [(x["made_by"], x["review"]) for x in rows.values()] == [("person", "drawn")] * 2 + [("model", "")] * 2
    assert [float(rows[f"p{n}"]["volume_ml"]) for n in (0, 1)] == pytest.approx(true[:2], abs=0.001)
    assert sorted(path.name for path in Path("out/cases").glob("*.nii.gz")) == ["p2.nii.gz", "p3.nii.gz"]
    for n in (2, 3):
        row = rows[f"p{n}"]
        assert float(row["volume_low_ml"]) < true[n] < float(row["volume_high_ml"]) < 1.6 * true[n]
        assert row["held_out_cases"] == "1"
    page = Path("out/index.html").read_text(encoding="utf-8")
    assert "Of 4 cases, 2 were drawn by people; 2 were left as predicted" in page
    assert "1 labelled case of this study was segmented from the others" in page
    assert page.count("data:image/") >= 4

    assert "SegBanana's result, unchanged" in accept(2, labels="out/cases/p2.nii.gz")
    assert batch("scans --supports done -o out").exit_code == 0
    assert {(x["made_by"], x["review"]) for x in table() if x["case"] == "p2"} == {("model", "unchanged")}
    run("compare truth out -o agreement")
    assert json.loads(Path("agreement/comparison.json").read_bytes())["overall"]["dice"]["value"] > 0.85
