"""Today's code opens what each release stored."""

import csv
import json
import shutil
import tomllib
from pathlib import Path

import pytest
import SimpleITK as sitk
from typer.testing import CliRunner

import segbanana
from released import surface
from released.releases import each_release, read, restored
from segbanana.cli.main import app
from segbanana.session.trajectories.reading import read_exports
from segbanana.settings import load_settings

pytestmark = each_release
SEGMENT = ["segment", "scans/a.nii.gz", "--drawn", "drawn.nii.gz", "-o", "output/a.nii.gz"]
ML_A_VOXEL = 3 * 3 * 7 / 1000


@pytest.fixture(autouse=True)
def stores(release, tmp_path, monkeypatch):
    monkeypatch.chdir(restored(release, tmp_path / "moved study"))
    monkeypatch.setenv("SEGBANANA_CACHE", str(tmp_path / "cache"))


def command(*arguments, status=0):
    done = CliRunner().invoke(app, arguments)
    assert done.exit_code == status, done.output
    return " ".join(done.output.split())


def contents(folder):
    return {path.name: path.read_bytes() for path in Path(folder).iterdir()}


def voxels(path):
    return sitk.GetArrayFromImage(sitk.ReadImage(str(path)))


def table(path):
    with Path(path).open(encoding="utf-8-sig", newline="") as file:
        return list(csv.DictReader(file))


def lines(path):
    return [json.loads(line) for line in Path(path).read_bytes().splitlines()]


def lost(old, new):
    """The old values that the new ones lack or change, at any depth."""
    if isinstance(old, dict) and isinstance(new, dict):
        return {key: gone for key, value in old.items() if (gone := lost(value, new.get(key, "missing")))}
    return None if old == new else (old, new)


@pytest.mark.parametrize(
    ("name", "like"),
    [(name, name) for name in ("default", "fast", "paper", "no-hosted")]
    + [(name, "utf-8") for name in ("utf-8", "notepad", "powershell", "big-endian")],
)
def test_settings_keep_every_value(name, like):
    written = tomllib.loads(Path(f"settings/{like}.toml").read_text("utf-8"))
    assert lost(written, load_settings(Path(f"settings/{name}.toml")).model_dump()) == {}


def test_an_output_is_known_as_ours_and_replaced(drawn_only):
    before = contents("output")
    command(*SEGMENT)
    after = contents("output")
    assert sorted(name for name in after if after[name] != before.get(name)) == sorted(before)
    assert (voxels("output/a.nii.gz") == voxels("drawn.nii.gz")).all()


@pytest.mark.parametrize("name", ["a.nii.gz", "a.report.json", "a.report.html"])
def test_an_output_that_someone_changed_is_kept(name, drawn_only):
    path = Path("output", name)
    path.write_bytes(path.read_bytes().replace(b"liver", b"Liver") if "report" in name else contents("scans")[name])
    before = contents("output")
    assert "--overwrite" in command(*SEGMENT, status=2)
    assert contents("output") == before


def test_a_report_names_the_labels_that_are_measured():
    report = read("output/a.report.json")
    command("measure", "scans/a.nii.gz", "output/a.nii.gz", "-o", "measured.csv")
    assert {row["label"]: float(row["volume_ml"]) for row in table("measured.csv")} == pytest.approx(
        report["volumes_ml"]
    )


@pytest.mark.slow
def test_a_new_run_writes_every_key_of_the_old_report_and_export():
    old = read("output/a.report.json")
    command(*SEGMENT, "--supports", "supports", "--target", "blorb and spleen", "--trajectories")
    new = read("output/a.report.json")
    assert set(surface.keys(old)) - set(surface.keys(new)) == set()
    same = {key: old[key] for key in ("schema", "image", "labels", "slice_axis")}
    assert lost(same | {"provenance": {"supports": old["provenance"]["supports"]}}, new) == {}
    assert [each["position"] for each in new["slices"]] == [each["position"] for each in old["slices"]]
    for name, load in {"export.json": read, "trajectories.jsonl": lines, "ratings.jsonl": lines}.items():
        was, now = (set(surface.keys(load(f"{each}/{name}"))) for each in ("trajectories/s1", "output/a.trajectories"))
        assert {key for key in was - now if "edits[]" not in key} == set()  # most runs make no edit


@pytest.mark.slow
def test_a_batch_resumes_without_redoing_or_losing_a_case():
    """Its weights are placeholders, so a case that was redone would fail."""
    cases, rows = contents("batch/cases"), table("batch/measurements.csv")
    assert {row["case"]: row["status"] for row in rows} == {
        "plain": "done",
        "guided": "done",
        "corrected": "corrected",
        "damaged": "failed",
    }
    Path("batch/measurements.csv").unlink()
    Path("batch/index.html").unlink()
    command(*read("known.json")["batch"], status=3)
    assert contents("batch/cases") == cases
    for old, new in zip(rows, table("batch/measurements.csv"), strict=True):
        assert bool(old.pop("note")) == bool(new["note"])
        assert lost(old, new) == {}
    index = Path("batch/index.html").read_text("utf-8")
    assert all(f"cases/{case}.report.html" in index for case in ("plain", "guided"))


@pytest.mark.slow
def test_a_new_correction_in_an_old_batch_is_measured():
    shutil.copyfile("drawn.nii.gz", "batch/cases/guided.nii.gz")
    command(*read("known.json")["batch"], status=3)
    rows = [row for row in table("batch/measurements.csv") if row["case"] == "guided"]
    assert [(row["status"], row["label"], float(row["volume_ml"])) for row in rows] == [
        ("corrected", name, pytest.approx((voxels("drawn.nii.gz") == value).sum() * ML_A_VOXEL))
        for name, value in [("liver", 3), ("spleen", 7)]
    ]


@pytest.mark.parametrize(("wording", "label"), [("blorb", "liver"), ("große drüse", "liver"), ("quenk", "spleen")])
def test_a_skill_still_gives_its_label(wording, label, drawn_only):
    named = "studies/labels/final/a.nrrd"
    report = segbanana.segment("scans/a.nii.gz", drawn=named, target=wording, skills="supports/skills.json").report
    assert (list(report["labels"]), report["target"]["skills"]) == ([label], [wording])


def test_a_skill_bank_that_is_added_to_keeps_its_skills():
    old = read("supports/skills.json")["skills"]
    command("skills", "add", "zindle", "--label", "spleen", "--supports", "supports")
    *kept, added = read("supports/skills.json")["skills"]
    assert ([lost(*pair) for pair in zip(old, kept, strict=True)], added["aliases"]) == ([{}, {}], ["zindle"])


def test_trajectories_give_every_rating_and_calibrate_their_supports():
    exports = read_exports(Path("trajectories"))
    assert [each.folder.name for each in exports] == ["s1", "s2"]
    for export in exports:
        written = {}
        for rating in lines(export.folder / "ratings.jsonl"):
            written.setdefault(rating["label"], []).append([*rating["signals"].values(), rating["dice"]])
        assert {label: rows.tolist() for label, rows in export.fold.items()} == written
    warnings = []
    labels = segbanana.calibrate("supports", trajectories="trajectories", warn=warnings.append)
    assert sorted(labels) == ["liver", "spleen"]
    assert all("made by another version" in warning for warning in warnings)
