"""What a release made public still works. test_study.py has the routes, and tests/slicer the Slicer logic."""

from pathlib import Path

import pytest

import segbanana
from gemini.stand_in import StandIn
from released import surface
from released.releases import each_release, read, restored


@each_release
@pytest.mark.parametrize("part", ["python", "commands", "settings"])
def test_nothing_is_gone_and_nothing_new_is_required(release, part):
    assert surface.broken(read(release / "surface.json")[part], getattr(surface, part)()) == []


@each_release
def test_what_the_python_calls_return_keeps_its_attributes(release, tmp_path, monkeypatch, drawn_only):
    monkeypatch.chdir(restored(release, tmp_path))
    saved = segbanana.segment("scans/a.nii.gz", drawn="drawn.nii.gz").save("new.nii.gz")
    assert (saved.labelmap, saved.json, saved.html, list(saved.warnings)) == (
        *map(Path, ["new.nii.gz", "new.report.json", "new.report.html"]),
        read("new.report.json")["warnings"],
    )
    with pytest.raises(segbanana.UnclearTarget) as unclear:
        segbanana.Session("scans/a.nii.gz", supports="supports", target="pancreas")
    assert sorted(unclear.value.candidates) == ["liver", "spleen"]

    with StandIn() as gemini:
        for name, value in gemini.environment.items():
            monkeypatch.setenv(name, value)
        hosted = segbanana.Settings(engine="gemini", max_cost=2.0)
        estimate = segbanana.Session("scans/a.nii.gz", supports="supports", settings=hosted).estimate()
    assert (min(estimate.image_calls, estimate.vision_calls, estimate.cost_usd) > 0, estimate.cap_usd) == (True, 2)


@pytest.mark.parametrize(
    ("today", "faults"),
    [
        (lambda scan, plane="auto", new=None, *, newer=1: None, []),
        (lambda scan=None, plane="auto": None, []),
        (lambda scan: None, ["f lost plane"]),
        (lambda scan, plane="auto", *, new: None, ["f now requires new"]),
        (lambda scan, plane="axial": None, ["f: the default of plane was 'auto', and is 'axial'"]),
        (lambda scan, new=0, plane="auto": None, ["f: the position of plane was 1, and is 2"]),
        (lambda scan, *, plane="auto": None, ["f: the position of plane was 1, and is None"]),
    ],
)
def test_additions_pass_and_other_changes_fail(today, faults):
    released = {"f": surface.signature(lambda scan, plane="auto": None)}
    assert surface.broken(released, {"f": surface.signature(today), "g": {}}) == faults
    assert surface.broken(released, {}) == ["f is gone"]
