"""Tiny studies, and runs that threshold them. A scan's name tells its run how to behave."""

import csv
import json
import os
import re
import shlex
import time
from concurrent.futures import Future
from contextlib import nullcontext
from pathlib import Path

import nibabel as nib
import numpy as np
from typer.testing import CliRunner

from fixed_results import report_for
from imaging.scans import make_grid, make_segmentation, nibabel_image
from segbanana.cli.main import app
from segbanana.cohort.batch.work import work
from segbanana.cohort.batch.workers import Workers
from segbanana.errors import ModelError
from segbanana.session.result import Result

GRID = make_grid((12, 10, 3), (1, 1, 5), (0, 0, 0))
ML_A_COLUMN = 4 * 3 * 5 / 1000


def heart(columns):
    mask = np.zeros(GRID.shape, dtype=np.uint8)
    mask[1 : 1 + columns, 2:6] = 4
    return mask


def save(name, array, grid=GRID):
    Path(name).parent.mkdir(parents=True, exist_ok=True)
    nib.save(nibabel_image(array, grid), name)


def write_study(*names):
    """In the working folder. The nth scan's heart is n columns wide."""
    for columns, name in enumerate(names, 1):
        save(f"scans/{name}.nii.gz", heart(columns) * 25)
    save("supports/images/known.nii.gz", heart(9) * 30)
    save("supports/labels/known.nii.gz", heart(9))
    Path("supports/dataset.json").write_text('{"labels": {"4": "heart"}}')


def thresholded(self, context=None):
    name, folder = self.volume.name, Path(os.environ["BATCH_TEST_FOLDER"])
    with (folder / "runs.log").open("a") as log:
        log.write(json.dumps([name.partition(".")[0], os.getpid()]) + "\n")
    if "crash" in name:
        os._exit(9)
    if "keyless" in name:
        raise ModelError("Gemini refused the key.")
    if "slow" in name:
        wait_for((folder / "go").exists)
    found = make_segmentation(self.volume.grid, heart=(4, self.volume.voxels > 50))
    quality = None if "unrated" in name else int(match[1]) / 100 if (match := re.search(r"q(\d\d)", name)) else 0.9
    report = report_for(found, [quality] * self.volume.grid.shape[2], name)
    return Result(self.volume, found, report | {"quality": {"heart": quality}, "complete": "partial" not in name})


def in_this_process(monkeypatch):
    """Spares a test the start of a worker."""

    def submit(job, case):
        future = Future()
        future.set_result(work(job, case))
        return future

    workers = Workers(submit, lambda: 1, ChildProcessError)
    monkeypatch.setattr("segbanana.cohort.batch.workers.own_process", lambda: nullcontext(workers))


def batch(arguments="scans --supports supports -o out"):
    return CliRunner().invoke(app, ["batch", *shlex.split(arguments)])


def runs():
    """The scan's name and the process id of each run."""
    log = Path("runs.log")
    return [json.loads(line) for line in log.read_text().splitlines()] if log.exists() else []


def ran():
    """The scans that were run since the last call."""
    names = [name for name, _ in runs()]
    Path("runs.log").unlink(missing_ok=True)
    return names


def table(folder="out"):
    with Path(folder, "measurements.csv").open(encoding="utf-8-sig", newline="") as file:
        return list(csv.DictReader(file))


def column(name):
    return {row["case"]: row[name] for row in table()}


def wait_for(condition, seconds=120):
    deadline = time.monotonic() + seconds
    while not (found := condition()):
        assert time.monotonic() < deadline, "it never happened"
        time.sleep(0.05)
    return found
