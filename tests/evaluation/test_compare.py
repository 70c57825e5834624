"""`segbanana compare`, and its statistics against published values."""

import csv
import json
from pathlib import Path

import numpy as np
import pytest
from typer.testing import CliRunner

from cohort.batch_helpers import ML_A_COLUMN, heart, save
from segbanana.cli.main import app
from segbanana.evaluation.statistics import icc

WIDTHS = {"a": (2, 3), "b": (4, 4), "c": (6, 8), "d": (9, 10)}


@pytest.fixture(autouse=True)
def readers(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    for case, widths in WIDTHS.items():
        for reader, width in zip(("first", "second"), widths, strict=True):
            save(f"{reader}/{case}.nii.gz", heart(width))


def compared(*options, status=0):
    done = CliRunner().invoke(app, ["compare", "first", "second", "-o", "out", "--names", "4=<b>heart", *options])
    assert done.exit_code == status, done.output
    return json.loads(Path("out/comparison.json").read_bytes())


def test_the_icc_is_that_of_shrout_and_fleiss():
    """Table 2 of Psychological Bulletin 86:420, 1979. The interval is the one that R's psych package prints for it."""
    found = icc([[9, 2, 5, 8], [6, 1, 3, 2], [8, 4, 6, 8], [7, 1, 2, 6], [10, 5, 6, 9], [6, 2, 4, 7]])
    assert [found["value"], *found["interval"]] == pytest.approx([0.29, 0.019, 0.76], abs=0.002)


def test_two_readers_get_dice_limits_of_agreement_and_a_plot():
    (label,) = compared()["labels"].values()
    first, second = np.array(list(WIDTHS.values())).T
    errors = (second - first) * ML_A_COLUMN
    assert label["dice"]["value"] == pytest.approx(np.mean(2 * first / (first + second)))
    assert label["volume_error_ml"]["limits_of_agreement"] == pytest.approx(
        errors.mean() + np.array([-1.96, 1.96]) * errors.std(ddof=1)
    )
    assert label["icc"]["value"] == pytest.approx(icc(list(WIDTHS.values()))["value"])
    page = Path("out/comparison.html").read_text(encoding="utf-8")
    assert ("Bland" in page, "<svg" in page, "<b>heart" in page) == (True, True, False)
    with Path("out/comparison.csv").open(encoding="utf-8-sig") as file:
        assert [row["case"] for row in csv.DictReader(file)] == [*WIDTHS]


def test_a_lone_or_damaged_mask_is_named_and_stops_no_other():
    Path("second/a.nii.gz").unlink()
    Path("second/b.nii.gz").write_bytes(b"half a download")
    record = compared(status=3)
    assert [(x["case"], x["status"]) for x in record["cases"]] == [
        ("b", "failed"),
        ("c", "complete"),
        ("d", "complete"),
    ]
    assert record["warnings"] == ["Only first has a, so it was left out."]


def test_an_earlier_comparison_is_kept_unless_told():
    first = compared()
    save("second/a.nii.gz", heart(2))
    assert compared(status=2) == first != compared("--overwrite")


def test_unnamed_values_are_not_paired_by_chance_with_the_other_sets_names():
    Path("first/dataset.json").write_text('{"labels": {"4": "heart"}}')
    save("second/a.nii.gz", heart(3) + heart(1) // 4)
    done = CliRunner().invoke(app, ["compare", "first", "second", "-o", "out"])
    assert (done.exit_code, "Name its values with --names" in " ".join(done.output.split())) == (3, True)
