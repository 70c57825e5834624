"""A batch whose surroundings are odd, or change under it."""

import json
import os
from pathlib import Path

import numpy as np
import pytest
from PIL import Image

from cohort.batch_helpers import batch, column, heart, in_this_process, save, table, thresholded, write_study
from cohort.exports import rows, run
from segbanana import Session

pytestmark = pytest.mark.slow


@pytest.fixture(autouse=True)
def folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("BATCH_TEST_FOLDER", str(tmp_path))
    in_this_process(monkeypatch)
    write_study("a", "b")


def said(done):
    return done.exit_code, " ".join(done.output.split())


def test_supports_that_change_meanwhile_end_it_as_partial(monkeypatch):
    def changing(session, context=None):
        save("supports/labels/known.nii.gz", heart(8))
        return thresholded(session, context)

    monkeypatch.setattr(Session, "run", changing)
    status, words = said(batch())
    assert (status, "so 1 of its cases wait" in words) == (3, True)
    assert (batch().exit_code, column("status")) == (0, {"a": "done", "b": "done"})


def test_results_of_another_version_are_kept_and_named():
    batch()
    record = json.loads((path := Path("out/.batch/cases/a.json")).read_bytes())
    record["saved"]["method"]["version"] = "0.0.9"
    path.write_text(json.dumps(record))
    words = "1 of the cases were segmented by SegBanana 0.0.9"
    assert (words in said(batch())[1], words in Path("out/index.html").read_text("utf-8")) == (True, True)


def test_a_read_only_folder_is_named(monkeypatch):
    def refuse(**_):  # root may write anywhere, whatever the mode
        raise OSError(30, os.strerror(30))

    batch()
    monkeypatch.setattr("tempfile.TemporaryFile", refuse)
    status, words = said(batch())
    assert (status, "out cannot be made or written: Read-only" in words) == (2, True)


@pytest.mark.parametrize("line", ["(id),(path),[mm]", ",,years", "---,---,---", "```"])
def test_a_row_of_units_is_no_case(line):
    Path("cases.csv").write_text(f"case,image,age\n{line}\np1,scans/a.nii.gz,50\n")
    status, words = said(batch("cases.csv --supports supports -o out"))
    assert (status, "Line 2 of the table names no scan" in words, list(column("status"))) == (0, True, ["p1"])


def test_nnunets_channels_are_one_case_whatever_the_supports_have():
    for channel in range(4):
        save(f"data/imagesTs/p_{channel:04}.nii.gz", heart(2 + channel) * 25)
    assert batch("data --supports supports -o out").exit_code == 0
    assert [(row["case"], row["voxels"]) for row in table()] == [("p", "24")]


def test_nnunets_colour_pictures_are_measured_in_colour():
    picture, labels = np.full((8, 8, 3), 90, np.uint8), np.zeros((8, 8), np.uint8)
    picture[:4], labels[:4] = (120, 30, 30), 1
    for name, pixels in (("imagesTr/p_0000.png", picture), ("labelsTr/p.png", labels)):
        Path("data", name).parent.mkdir(parents=True)
        Image.fromarray(pixels).save(f"data/{name}")
    Path("data/dataset.json").write_text(json.dumps({"channel_names": dict(enumerate("RGB")), "labels": {"spot": 1}}))
    for options, mean in (((), "60.0"), (("--channel", "0"), "120.0")):
        assert run("measure", "data", "-o", "t.csv", "--overwrite", *options).exit_code == 0
        assert [row["mean_intensity"] for row in rows(Path("t.csv"))] == [mean]
