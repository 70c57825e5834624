"""Second readers, the check of a submitted label, and studies that go on from the command line."""

import json
import shlex
from dataclasses import replace

import pytest
from typer.testing import CliRunner

pytest.importorskip("monailabel", reason="needs the server extra")

from cohort.batch_helpers import in_this_process, table
from phantoms import only, patient
from segbanana.cli.main import app
from segbanana.imaging.io import read_segmentation, read_volume, write_segmentation
from server.live import API, needs_server, ok, refused, running, until
from server.studies import write_phantoms

pytestmark = [pytest.mark.slow, needs_server]


def run(line):
    done = CliRunner().invoke(app, shlex.split(line))
    assert done.exit_code == 0, done.output


def test_a_study_goes_between_the_command_line_the_server_and_two_readers(tmp_path, monkeypatch):
    monkeypatch.chdir(write_phantoms(tmp_path, range(4)))
    in_this_process(monkeypatch)
    run("accept studies/p0.nrrd truth/p0.seg.nrrd --supports done")
    truth = [patient(seed)[1] for seed in range(4)]
    swapped = replace(truth[2], masks={"bright": truth[2].masks["dark"], "dark": truth[2].masks["bright"]})
    write_segmentation(swapped, tmp_path / "swapped.seg.nrrd", read_volume("studies/p2.nrrd"))
    write_segmentation(only(truth[1], [2, 3, 4]), tmp_path / "second.seg.nrrd", read_volume("studies/p1.nrrd"))

    with running(tmp_path, "--supports", "done") as server:
        first, second = server.named("first"), server.named("second")
        assert ok(first.post(f"{API}/next")).json()["case"] == "p1"
        assert ok(first.get(f"{API}/cases/p0")).json()["labelled"]
        assert not [x for x in ok(first.submit("p1", "truth/p1.seg.nrrd")).json()["warnings"] if "may be wrong" in x]

        said = ok(first.submit("p2", "swapped.seg.nrrd")).json()["warnings"]
        (doubt,) = until(lambda: ok(first.get(f"{API}/cases/p2")).json()["doubts"], "the check")
        assert "p2 may be wrong" in doubt
        assert sum(doubt in each for each in said + first.run(case="p3")[1]["warnings"]) == 1
        ok(first.submit("p2", "truth/p2.seg.nrrd", base_version=1))

        assert "first" in refused(first.put(f"{API}/cases/p1/second-reader", json={"user": "first"}), 409)
        ok(first.put(f"{API}/cases/p1/second-reader", json={"user": "second"}))
        seen = ok(second.post(f"{API}/next")).json()
        assert (seen["case"], seen["labelled"], seen["versions"]) == ("p1", False, [])
        for route in (f"{API}/cases/p1/label", f"{API}/cases/p1/versions/1"):
            refused(second.get(route), 404)
        assert not second.get("/datastore/label", params={"label": "p1", "tag": "final"}).ok
        assert "p1" not in second.run(case="p1")[1]["provenance"]["supports"]
        ok(second.submit("p1", "second.seg.nrrd"))
        for user, slices in ((first, 4), (second, 3)):
            mask = read_segmentation(user.download(f"{API}/cases/p1/label"), patient(1)[0]).masks["bright"]
            assert mask.inside.shape[2] == slices

    run("compare studies studies/segbanana/second-reader -o readers")
    (case,) = json.loads((tmp_path / "readers/comparison.json").read_bytes())["cases"]
    assert (case["case"], 0.8 < case["dice"] < 0.95) == ("p1", True)
    run("batch studies -o out")
    assert {row["case"]: row["made_by"] for row in table()} == dict.fromkeys(["p0", "p1", "p2"], "person") | {
        "p3": "model"
    }
