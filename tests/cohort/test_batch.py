"""The command, with runs that threshold the scans in this process."""

import json
import os
import re
import shutil
from pathlib import Path

import pytest
import SimpleITK as sitk
from typer.testing import CliRunner

from cohort.batch_helpers import (
    GRID,
    ML_A_COLUMN,
    batch,
    column,
    heart,
    in_this_process,
    ran,
    save,
    table,
    thresholded,
    write_study,
)
from imaging import dicoms
from imaging.scans import make_segmentation
from segbanana import Session
from segbanana.cli.main import app
from segbanana.imaging.io import read_volume, write_segmentation

pytestmark = pytest.mark.slow
ALL = "scans --supports supports -o out"


@pytest.fixture(autouse=True)
def folder(tmp_path, monkeypatch):
    (folder := tmp_path / "é 肝").mkdir()
    monkeypatch.chdir(folder)
    monkeypatch.setenv("BATCH_TEST_FOLDER", str(folder))
    monkeypatch.delenv("SEGBANANA_DEBUG", raising=False)
    monkeypatch.setattr(Session, "run", thresholded)
    monkeypatch.setattr("gc.collect", lambda: 0)  # slow beside the whole suite's objects
    in_this_process(monkeypatch)
    write_study("a", "b")


def index():
    return Path("out/index.html").read_text(encoding="utf-8")


def volumes():
    return {case: round(float(ml) / ML_A_COLUMN, 3) if ml else None for case, ml in column("volume_ml").items()}


def test_a_corrupt_case_stops_no_other_and_is_tried_again():
    Path("scans/a.nii.gz").write_bytes(b"half a download")
    assert batch().exit_code == 3
    assert (column("status"), volumes()) == ({"a": "failed", "b": "done"}, {"a": None, "b": 2})
    assert column("note")["a"].startswith("Scan: it does not start with a whole NIfTI header.")
    save("scans/a.nii.gz", heart(5) * 25)
    assert (ran(), batch().exit_code, ran(), volumes()) == (["b"], 0, ["a"], {"a": 5, "b": 2})


def test_if_no_case_has_a_result_the_status_is_the_failures():
    assert batch(f"{ALL} --label lung").exit_code == 2


def test_a_fault_that_every_case_would_meet_stops_the_batch():
    write_study("a", *(f"keyless{n}" for n in range(4)))
    done = batch()
    assert (done.exit_code, "refused the key" in done.stderr.splitlines()[-1]) == (1, True)
    assert list(column("status").values()) == ["done", "done", "failed", "failed", "failed", "waiting"]


@pytest.mark.parametrize(
    ("change", "arguments", "redone"),
    [
        (lambda: None, "--device cpu --max-cost 9 --overwrite", []),
        (lambda: os.utime("scans/a.nii.gz", (0, 0)), "", []),
        (lambda: save("scans/b.nii.gz", heart(7) * 25), "", ["b"]),
        (lambda: save("scans/aa.nii.gz", heart(7) * 25), "", ["aa"]),
        (lambda: save("drawn/a.nii.gz", heart(1)), "--drawn drawn", ["a"]),
        (lambda: Path("out/cases/a.nii.gz").unlink(), "", ["a"]),
        (lambda: Path("out/cases/a.report.json").unlink(), "", ["a"]),
        (lambda: Path("out/.batch/cases/a.json").write_text("{"), "", ["a"]),
        (lambda: save("supports/labels/known.nii.gz", heart(8)), "", ["a", "b"]),
        (lambda: None, "--config fast", ["a", "b"]),
    ],
)
def test_only_what_changed_is_redone(change, arguments, redone):
    assert (batch().exit_code, ran()) == (0, ["a", "b"])
    change()
    assert (batch(f"{ALL} {arguments}").exit_code, ran()) == (0, redone)


def test_a_study_may_move(monkeypatch):
    batch()
    monkeypatch.chdir(shutil.copytree(Path.cwd(), Path.cwd().parent / "moved"))
    assert "2 of 2 were up to date" in batch().stderr


def test_another_format_replaces_our_own_labelmaps():
    assert batch().exit_code == batch(f"{ALL} --format seg.nrrd").exit_code == 0
    assert sorted(path.name for path in Path("out/cases").glob("a.*")) == [
        "a.report.html",
        "a.report.json",
        "a.seg.nrrd",
    ]


def test_a_correction_is_kept_and_measured_until_overwrite():
    batch()
    save("out/cases/a.nii.gz", heart(6))
    assert batch(f"{ALL} --config fast").exit_code == 0
    assert (ran(), volumes()) == (["a", "b", "b"], {"a": 6, "b": 2})
    assert (column("status")["a"], column("quality")) == ("corrected", {"a": "", "b": "0.9"})
    assert "settings have changed since" in column("note")["a"]
    assert "1 was corrected or guided by people" in index()
    assert (batch(f"{ALL} --config fast --overwrite").exit_code, ran(), volumes()["a"]) == (0, ["a"], 1)


def test_a_correction_that_slicer_saved_beside_the_labelmap_counts_as_in_measure():
    batch()
    corrected = make_segmentation(GRID, heart=(1, heart(6) > 0))
    write_segmentation(corrected, Path("out/cases/a.nii.gz.seg.nrrd"), read_volume("scans/a.nii.gz"))
    save("out/cases/b.nii.gz", heart(0))
    assert (batch().exit_code, volumes()) == (0, {"a": 6, "b": 0})
    assert column("labelmap")["a"] == "cases/a.nii.gz.seg.nrrd"
    assert CliRunner().invoke(app, ["measure", "scans", "out/cases", "-o", "m.csv"]).exit_code == 0
    measured = [line.split(",")[:9] for line in Path("m.csv").read_text(encoding="utf-8-sig").splitlines()[1:]]
    assert measured == [list(row.values())[:9] for row in table()]


@pytest.mark.parametrize(
    ("name", "measured", "note"),
    [
        ("Heart", {"heart": 6}, ""),
        ("Segment_4", {"heart": 6}, "Segment_4 was read as heart"),
        ("cor", {"heart": 0, "cor": 6}, "The mask has cor, but no heart"),
    ],
)
def test_a_corrections_segments_are_matched_to_the_labels(name, measured, note):
    batch()
    corrected = make_segmentation(GRID, **{name: (4, heart(6) > 0)})
    write_segmentation(corrected, Path("out/cases/a.seg.nrrd"), read_volume("scans/a.nii.gz"))
    batch()
    own = [row for row in table() if row["case"] == "a"]
    assert {row["label"]: round(float(row["volume_ml"]) / ML_A_COLUMN) for row in own} == measured
    assert note in own[0]["note"]


def test_a_correction_still_counts_after_its_record_is_lost():
    batch()
    corrected = make_segmentation(GRID, heart=(4, heart(6) > 0))
    write_segmentation(corrected, Path("out/cases/a.seg.nrrd"), read_volume("scans/a.nii.gz"))
    Path("out/.batch/cases/a.json").write_text("{")
    assert (batch().exit_code, column("status")["a"], volumes()["a"]) == (0, "corrected", 6)


def test_a_correction_under_another_name_is_pointed_out():
    batch()
    write_segmentation(make_segmentation(GRID), Path("out/cases/b.nii.gz.seg.nrrd"), read_volume("scans/b.nii.gz"))
    assert "Warning" not in batch().stderr
    save("out/cases/a_Mueller.nii.gz", heart(6))
    told = " ".join(batch().stderr.split())
    assert ("1 of the labelmaps" in told, "If one corrects a, give" in told, "Mueller" in told) == (True, True, False)
    assert ("If one corrects a" in index(), volumes()["a"], column("schema")["a"]) == (True, 1, "1")


def test_an_imported_tilted_scans_labelmap_lies_on_it_in_itk():
    dicoms.write_series(Path("pacs"), grid=dicoms.tilted())
    assert CliRunner().invoke(app, ["import", "pacs", "-o", "study"]).exit_code == 0
    assert batch("study --supports supports -o out").exit_code == 0
    scan, mask = (sitk.ReadImage(str(x)) for x in (*Path("study").glob("*.nrrd"), Path("out", table()[0]["labelmap"])))
    corner = [n - 1 for n in scan.GetSize()]
    assert mask.TransformIndexToPhysicalPoint(corner) == pytest.approx(scan.TransformIndexToPhysicalPoint(corner))
    batch("study --supports supports -o out --format nii.gz")
    assert "show it off the scan" in index()


def test_downloaded_weights_are_the_same_weights():
    batch()
    assert CliRunner().invoke(app, ["download", "weights"]).exit_code == 0
    assert (ran(), batch(f"{ALL} --config weights/settings.toml").exit_code, ran()) == (["a", "b"], 0, [])


def test_measure_warns_of_a_partial_result():
    write_study("partial")
    batch()
    done = CliRunner().invoke(app, ["measure", "scans", "out", "-o", "m.csv"])
    assert re.findall(r"(\w+): SegBanana's result was partial", done.stderr) == ["partial"]


def test_the_table_and_the_methods_tell_of_a_scan_that_is_a_support_and_of_a_range():
    shutil.copy("supports/images/known.nii.gz", "scans")
    batch(f"{ALL} --slices 1-2")
    assert [case for case, maker in column("made_by").items() if maker == "person"] == ["known"]
    # A support that is labelled on one slice has no volume of its own, so its scan is segmented.
    Path("supports/labels/known.coverage.json").write_text(
        '{"version": 1, "labels": {"heart": {"axis": 2, "slices": [1]}}}'
    )
    batch(f"{ALL} --slices 1-2")
    assert [case for case, note in column("note").items() if "one of the supports" in note] == ["known"]
    assert column("note")["a"] == "Only slices 1 to 2 were segmented."
    assert "include 1 of the segmented scans. Only slices 1 to 2, counted from 0" in index()


def test_files_that_no_batch_wrote_are_kept():
    save("out/cases/a.nii.gz", heart(6))
    before = Path("out/cases/a.nii.gz").read_bytes()
    Path("out/index.html").write_text("mine")
    assert (batch().exit_code, index()) == (2, "mine")
    Path("out/index.html").unlink()
    assert (batch().exit_code, ran(), Path("out/cases/a.nii.gz").read_bytes()) == (3, ["b"], before)


@pytest.mark.parametrize("earlier", [False, True])
def test_a_kill_between_moving_two_files_is_no_correction(monkeypatch, earlier):
    def moved_one(folder, targets):
        shutil.copytree(folder, f"{folder}0")  # a kill leaves the staging folder too
        os.replace(folder / targets[0].name, targets[0])
        raise KeyboardInterrupt

    if earlier:
        batch()
    save("scans/a.nii.gz", heart(5) * 25)
    with monkeypatch.context() as patch:
        patch.setattr("segbanana.session.outputs._move_all", moved_one)
        assert (batch().exit_code, volumes()["a"]) == (130, None)
    assert (batch().exit_code, column("status")["a"], volumes()["a"]) == (0, "done", 5)
    assert not list(Path("out/cases").glob(".*"))


def test_shards_end_in_one_table_without_older_settings_numbers():
    save("scans/c.nii.gz", heart(3) * 25)
    assert (batch(f"{ALL} --shard 1/2").exit_code, volumes()) == (0, {"a": None, "b": 2, "c": None})
    assert (batch(f"{ALL} --shard 2/2").exit_code, volumes()) == (0, {"a": 1, "b": 2, "c": 3})
    assert (batch(f"{ALL} --shard 0/2").exit_code, ran()) == (0, ["b", "a", "c"])
    assert (batch(f"{ALL} --shard 0/2 --config fast").exit_code, column("status")["b"]) == (0, "waiting")


def test_the_index_starts_with_the_failed_and_the_doubtful():
    write_study("a", "b", "partial", "q30", "q60", "unrated")
    Path("scans/z.nii.gz").touch()
    assert batch().exit_code == 3
    assert re.findall(r"<tr>\s*<td><[^>]*>(\w+)", index()) == ["z", "partial", "unrated", "q30", "q60", "a", "b"]
    assert all((Path("out") / link).is_file() for link in re.findall(r'href="([^#"]+)"', index()))


def test_names_stay_text_and_inside_the_folder():
    names = ["=1+1", "../<b>x</b>", "NUL"]
    Path("t.csv").write_text("case,image\n" + "".join(f"{name},scans/a.nii.gz\n" for name in names))
    assert batch("t.csv --supports supports -o out").exit_code == 0
    assert list(column("status")) == ["'=1+1", *names[1:]]
    assert ("<b>x" in index(), len(list(Path("out/cases").glob("*.nii.gz")))) == (False, 3)


def test_no_patient_reaches_an_output_or_the_terminal():
    for name, series in (("Testpatient_Zoe", 4), ("MRN0048213", 5), ("plain", 6)):
        dicoms.write_series(Path("scans", name), series=series, prefix="Testpatient")
    damaged = next(Path("scans/MRN0048213").iterdir())
    damaged.write_bytes(damaged.read_bytes()[:-200])
    done = batch()
    assert (done.exit_code, sorted(column("status").values())) == (3, ["done"] * 4 + ["failed"])
    assert sum(case.startswith("dicom-") for case in column("status")) == 2
    shown = [done.output, *(f"{x} {x.read_bytes() if x.is_file() else ''}" for x in Path("out").rglob("*"))]
    assert not re.search("testpatient|0048213", " ".join(shown), re.IGNORECASE)


def test_a_later_version_of_the_state_is_refused():
    batch()
    record = Path("out/.batch/cases/a.json")
    record.write_text(json.dumps(json.loads(record.read_text()) | {"version": 2}))
    done = batch()
    assert (done.exit_code, "later version" in done.stderr, json.loads(record.read_text())["version"]) == (2, True, 2)


@pytest.mark.parametrize(
    ("arguments", "cause"),
    [
        ("scans -o out", "Nothing shows what to segment"),
        ("scans -o out", "a model (--model)"),
        ("scans/a.nii.gz -o out", "is one scan"),
        (f"{ALL} --supports nowhere", "no such folder"),
        (f"{ALL} --drawn supports", "no labelmap in it has a case's name"),
        (f"{ALL} --shard 3/2", "expected I/N"),
        (f"{ALL} --format stl", "cannot write this format"),
        (f"{ALL} --workers 2", "[cluster]"),
        (f"{ALL} --workers 2 --scheduler tcp://127.0.0.1:1", "Give one of them"),
    ],
)
def test_bad_usage_is_refused_before_anything_is_written(monkeypatch, arguments, cause):
    monkeypatch.setattr("segbanana.cohort.batch.workers.find_spec", lambda _: None)
    done = batch(arguments)
    assert (done.exit_code, cause in done.stderr, Path("out").exists()) == (2, True, False), done.stderr
