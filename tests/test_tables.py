import csv
import io

import pytest

from segbanana.errors import InputError
from segbanana.tables import csv_bytes, read_table

PLAIN = "case,site name\na,Zürich\nb,\n"


def read(tmp_path, content, **options):
    (tmp_path / "table.csv").write_bytes(content if isinstance(content, bytes) else content.encode())
    table = read_table(tmp_path / "table.csv", ["case"], **options)
    return [(row.cells[table.column("case")], row.cells[table.column("Site_Name")]) for row in table.rows]


@pytest.mark.parametrize(
    "content",
    [
        PLAIN,
        PLAIN.encode("utf-8-sig"),
        PLAIN.replace(",", "\t").encode("utf-16"),
        f"\ufeff{PLAIN}".encode("utf-16-be"),
        "Bern, Zürich, 2024\ncase;site name;dose\na;Zürich;1,5\nb;;2,5\n",
        PLAIN.replace(",", ";").replace("\n", "\r\n"),
        PLAIN.replace("\n", "\r"),
        "sep=;\nOur cohort, 2024\n\nsite name;CASE\nZürich;a\n;b",
        ' case , site name \n a, "Zürich"\u00a0\n\n,\nb\n',
        PLAIN + PLAIN,
        ",case,site name,,\n0,a,Zürich,,\n1,b,,,,,\n",
        'case,site name,notes,notes\na,Zürich,"one, two\nthree",x\nb,,,\n',
    ],
)
def test_every_way_of_saving_gives_the_same_rows(tmp_path, content):
    assert read(tmp_path, content) == [("a", "Zürich"), ("b", "")]


@pytest.mark.parametrize(
    ("content", "words"),
    [
        ("", "must name the columns"),
        ("a,Bern\n", "must name the columns"),
        (PLAIN.encode("cp1252"), "CSV UTF-8"),
        (b"PK\x03\x04\x00\x00", "CSV UTF-8"),
        ("case,site name\na,Bern, CH\n", "line 2 has more cells"),
        ('case,site name\na,Bern\nb,"Bern\nc,Basel\n', "line 3 is never closed"),
        ('case,"site name\n', "line 1 is never closed"),
        ("case,site name,Site-Name\na,Bern,Basel\n", "2 different columns"),
        ("case,site\na,Bern\n", "Choose from case, site"),
    ],
)
def test_an_ambiguous_table_is_refused(tmp_path, content, words):
    with pytest.raises(InputError, match=words):
        read(tmp_path, content)


def test_cells_beyond_the_header_can_be_dropped(tmp_path):
    assert read(tmp_path, "case,site name\na,Bern,a note\n", ragged=True) == [("a", "Bern")]


def test_no_cell_or_heading_runs_as_a_formula_and_numbers_stay_numbers():
    written = csv_bytes([{"=a": "@b", "n": -0.12345678}, {"n": 6.1234e-13, "c": "x;+1"}])
    assert written.startswith(b"\xef\xbb\xbf")
    assert list(csv.reader(io.StringIO(written.decode("utf-8-sig")))) == [
        ["'=a", "n", "c"],
        ["'@b", "-0.123457", ""],
        ["", "6.12e-13", "x;'+1"],
    ]


def test_signs_from_someones_own_table_stay_but_no_formula():
    written = csv_bytes([{"z": "-1.5", "grade": "++", "f": "-1+A1"}], keep_signs=True)
    assert written.decode("utf-8-sig").splitlines()[1] == "-1.5,++,'-1+A1"
