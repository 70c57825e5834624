from pathlib import Path

import pytest

from imaging import dicoms
from segbanana.cli.batch import _options
from segbanana.cohort.batch.changes import content_of
from segbanana.cohort.batch.job import Case, Options
from segbanana.cohort.batch.listing import list_cases
from segbanana.errors import InputError

GIVEN = {"series": None, "frame": "all", "absent": None, "click": None, "box": None}


@pytest.fixture(autouse=True)
def folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def touch(*names):
    for name in names:
        Path(name).parent.mkdir(parents=True, exist_ok=True)
        Path(name).touch()


def listed(source):
    return list_cases(Path(source), lambda cells: Options(**_options(GIVEN, cells)))


def of_table(text):
    touch("s/t.csv")
    Path("s/t.csv").write_text(text, encoding="utf-8")
    return {case.name: case for case in listed("s/t.csv")[0]}


def test_a_study_folder_gives_its_scans_and_nothing_else():
    touch("s/a.nii.gz", "s/a.nrrd", "s/b.png", "s/b.seg.nrrd", "s/b-labels.png", "s/b-labels.report.json")
    touch("s/cases.csv", "s/.c.nii", "s/labels/final/a.nii.gz", "s/notes/plan.txt")
    dicoms.write_series(Path("s/ct/deep"))
    cases, (warning,) = listed("s")
    assert [case.name for case in cases] == ["a-nii-gz", "a-nrrd", "b", "ct"]
    assert "without DICOM files" in warning


def test_the_files_of_one_series_are_not_cases():
    with pytest.raises(InputError, match="Give the folder above it"):
        listed(dicoms.write_series(Path("ct")))


def test_a_hidden_name_does_not_shift_when_a_case_is_added():
    dicoms.write_series(Path("s/Testpatient 2"))
    (first,), _ = listed("s")
    dicoms.write_series(Path("s/Testpatient 1"), series=5)
    assert [case.name == first.name for case in listed("s")[0]] == [False, True]


def test_a_table_as_a_spreadsheet_saves_it():
    cases = of_table(
        "My study\nImage;Drawn;Series;Frame;Click;Age\n"
        "p1\\ct.nii;d/1.nrrd;3.0;NA;liver:+1,2,3|liver:-4,5,6;50\np2/ct.nii;;;;;60\n"
        "cine.nii;;;7;;70\nother.nii;;;first;;80\n;;;;;90\nTotal;;;;;350\n"
    )
    first, _, cine, bad, empty = cases.values()
    assert list(cases)[:3] == ["ct-series-3", "ct", "cine-frame-7"]
    assert (first.image, first.drawn) == (Path("s/p1/ct.nii").absolute(), Path("s/d/1.nrrd").absolute())
    assert first.options == Options(
        series="3", frame="all", clicks=[("liver", (1, 2, 3), True), ("liver", (4, 5, 6), False)]
    )
    assert (cine.options.frame, cine.fault) == (7, None)
    assert bad.fault.startswith("line 6 of the table: --frame first")
    assert "image cell is empty" in empty.fault


def test_scans_with_one_name_take_their_folders():
    assert list(of_table("image\np1/t1/ct.nii\np2/t1/ct.nii\nmr.nii")) == ["p1-t1-ct", "p2-t1-ct", "mr"]


def test_a_case_named_twice_is_refused():
    with pytest.raises(InputError, match="line 2 of the table and line 3 of the table have the same case"):
        of_table("case,image\nP1,a.nii\np1,b.nii")


def test_unsafe_names_get_safe_and_different_files():
    names = ["a/b", "a\\b", "a_b", "..", "con", "a.", "x" * 300, "x" * 301, "a.frame-1", "肝 1"]
    stems = [Case(name=name, source="", image=Path()).stem for name in names]
    assert [stem for stem in stems if stem in names] == ["a_b", "肝 1"]
    assert len(set(stems)) == len(names)
    assert all(len(stem) < 80 and not set(stem) & set("/\\.") for stem in stems)


def test_a_change_in_a_detached_data_file_is_noticed():
    Path("a.mhd").write_text("NDims = 3\nElementDataFile = a.raw\n")
    Path("a.raw").write_text("1")
    before = content_of(Path("a.mhd"), [])
    Path("a.raw").write_text("2")
    assert content_of(Path("a.mhd"), [before]).hash not in ("", before.hash)
