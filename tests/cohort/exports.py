"""A made-up PACS export, whose folders, files and descriptions name its made-up patients."""

import csv

from typer.testing import CliRunner

from imaging.dicoms import PATIENT_ID, write_series
from segbanana.cli.main import app

OTHER = {"PatientName": "Müller-Beispiel^Max", "PatientID": "0077123", "StudyInstanceUID": "1.2.826.0.1.99.7"}
PRIVATE = ("testpatient", "zoë", "zoe", "48213", "müller", "mueller", "muller", "beispiel", "77123", "secret")


def run(*arguments):
    return CliRunner().invoke(app, list(map(str, arguments)))


def rows(path):
    with path.open(encoding="utf-8-sig", newline="") as file:
        return list(csv.DictReader(file))


def write_export(folder):
    """Two patients: one with a CT and a scout, the other with a CT and an MRI."""
    first, second = folder / f"Testpatient Zoe {PATIENT_ID}/secret 2024", folder / "MUELLER_77123"
    write_series(first / "a/b", prefix="Zoe-", SeriesDescription="Chest Zoe 48213")
    write_series(first / "scout", places=[0], series=1, ImageType=["ORIGINAL", "PRIMARY", "LOCALIZER"])
    write_series(second, prefix="secret", series=2, SeriesDescription="Liver mueller, as for Testpatient", **OTHER)
    write_series(second, prefix="secret", series=3, SeriesDescription="T2 Beispiel", Modality="MR", **OTHER)
    (second / "notes.txt").write_text("Müller")
    return folder


def assert_private(*texts):
    assert not [word for word in PRIVATE for text in texts if word in text.casefold()]
