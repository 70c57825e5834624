"""The tutorial's own commands give the tables that it shows."""

import csv
import re
import shlex
from pathlib import Path

import pytest
from typer.testing import CliRunner

from segbanana.cli.main import app

TUTORIAL = Path(__file__).parents[1] / "docs/tutorial.md"


def measured(path):
    with Path(path).open(encoding="utf-8-sig", newline="") as table:
        return [(row["label"], float(row["volume_ml"]), float(row["mean_intensity"])) for row in csv.DictReader(table)]


@pytest.mark.slow
def test_the_commands_give_the_tables_on_the_page(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    page = TUTORIAL.read_text(encoding="utf-8")
    # The blocks that install SegBanana are marked as text. One process runs the rest, so that the models load once.
    for line in "".join(re.findall(r"```sh\n(.*?)```", page, re.DOTALL)).splitlines():
        program, *arguments = shlex.split(line)
        done = CliRunner().invoke(app, arguments)
        assert (program, done.exit_code) == ("segbanana", 0), done.output

    shown = re.findall(r"^\| ([\w ]+) \| (\d+) \| (-?\d+) \|$", page, re.MULTILINE)
    assert measured("volumes.csv") + measured("spine.csv") == [
        (label, pytest.approx(int(ml), rel=0.05), pytest.approx(int(intensity), abs=15))
        for label, ml, intensity in shown
    ]
    assert [path for path in re.findall(r"`((?:segbanana-demo|study)/\S+)`", page) if not Path(path).exists()] == []

    with Path("study/results/measurements.csv").open(encoding="utf-8-sig", newline="") as table:
        rows = [row for row in csv.DictReader(table) if row["label"] == "left lung"]
    assert [(row["made_by"], bool(row["volume_low_ml"])) for row in rows] == [("person", False)] * 2 + [
        ("model", True)
    ] * 4
