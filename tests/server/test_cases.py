"""Submitting, the history, batch inference and the next case, on a real server."""

import json
import shutil

import numpy as np
import pytest
import SimpleITK as sitk

from segbanana.datasets.case import Coverage
from segbanana.datasets.folder import read_supports
from segbanana.imaging.io import read_volume, write_segmentation
from segbanana.report.schema import doubtful_slices, review_gain
from server.live import API, needs_server, ok, refused, until
from server.studies import LUNG, labels_of, lung, write_labels

pytestmark = [pytest.mark.slow, needs_server]


def case(server, id):
    return ok(server.get(f"{API}/cases/{id}")).json()


def test_every_version_is_kept_and_a_colleagues_is_not_replaced_unawares(server):
    first, second = server.named("reader ä"), server.named("reader b")
    ok(first.submit("a", "drawn/a.seg.nrrd", coverage={"Left_Lung": {"axis": 2, "slices": [1]}, "tumour": "all"}))
    (support,) = read_supports(server.folder / "studies").cases
    assert support.coverage == {LUNG: Coverage(2, frozenset({1})), "tumour": Coverage()}

    assert "reader ä submitted version 1" in refused(second.submit("a", "truth/a.seg.nrrd", base_version=0), 409)
    assert case(server, "a")["version"] == 1
    reply = ok(second.submit("a", "truth/a.seg.nrrd", base_version=0, force=True)).json()
    assert reply["version"] == 2 and "reader ä" in reply["warnings"][0]

    versions = case(server, "a")["versions"]
    assert [(each["author"], each["coverage"][LUNG]) for each in versions] == [
        ("reader ä", {"axis": 2, "slices": [1]}),
        ("reader b", "all"),
    ]
    assert versions[0]["time"] <= versions[1]["time"]
    for route, sent in {"versions/1": "drawn/a.seg.nrrd", "label": "truth/a.seg.nrrd"}.items():
        path = server.download(f"{API}/cases/a/{route}")
        assert np.array_equal(lung(server.folder, "a", path), lung(server.folder, "a", sent))


def test_a_label_that_was_copied_in_is_kept_when_it_is_replaced_or_deleted(server):
    folder, finals = server.folder, server.folder / "studies/labels/final"
    plain = labels_of(folder, "a", "drawn/a.seg.nrrd")
    write_segmentation(plain, finals / "a.nii.gz", read_volume(folder / "scans/a.nii.gz"))
    assert "unknown submitted version 1" in refused(server.submit("a", "truth/a.seg.nrrd"), 409)
    ok(server.submit("a", "truth/a.seg.nrrd", base_version=1))
    ok(server.delete("/datastore/label", params={"id": "a", "tag": "final"}))

    assert not any(finals.iterdir())
    refused(server.get(f"{API}/cases/a/label"), 404)
    kept = labels_of(folder, "a", server.download(f"{API}/cases/a/versions/1"))
    assert np.array_equal(kept.flatten(), plain.flatten())


@pytest.mark.parametrize(
    ("path", "request_", "words"),
    [
        ("junk.nrrd", {}, "junk.nrrd: "),
        ("empty.seg.nrrd", {}, "nothing labelled"),
        ("truth/b.seg.nrrd", {}, "its grid is"),
        ("scans/a.nii.gz", {}, "labels are whole numbers"),
        ("truth/a.seg.nrrd", {"coverage": {LUNG: {"axis": 2, "slices": [3]}}}, "covered on slice 3"),
        ("truth/a.seg.nrrd", {"coverage": {LUNG: "some"}}, "malformed"),
    ],
)
def test_junk_is_refused_and_the_label_stays(server, path, request_, words):
    (server.folder / "junk.nrrd").write_bytes(b"junk")
    write_labels(server.folder, "a", "empty.seg.nrrd", {LUNG: np.zeros_like(lung(server.folder, "a"))})
    ok(server.submit("a", "drawn/a.seg.nrrd"))
    before = (server.folder / "studies/labels/final/a.nrrd").read_bytes()
    message = refused(server.submit("a", path, base_version=1, **request_), 400)
    assert words in message and server.folder.name not in message
    assert (server.folder / "studies/labels/final/a.nrrd").read_bytes() == before


def test_a_study_can_fix_its_names_values_and_colours(server):
    table = {"labels": {"background": 0, "Left Lung": 4, "heart": 7}, "colours": {"Left Lung": [10, 20, 30]}}
    (server.folder / "studies/dataset.json").write_text(json.dumps(table))
    stranger = write_labels(server.folder, "a", "stranger.seg.nrrd", {"Segment_1": lung(server.folder, "a")})
    assert "Its labels are: Left Lung, heart" in refused(server.submit("a", stranger), 400)
    ok(server.submit("a", "truth/a.seg.nrrd"))

    offered = ok(server.get(f"{API}/capabilities")).json()
    assert offered["labels_fixed"] and (offered["cases"], offered["labelled"]) == (3, 1)
    assert offered["labels"][0] == {"name": "Left Lung", "value": 4, "colour": [10, 20, 30], "supports": 1}
    _, _, path = server.run("drawn/b.seg.nrrd", case="b", slices=[1, 1])
    (label,) = labels_of(server.folder, "b", path).labels
    assert (label.name, label.value, label.colour) == ("Left Lung", 4, (10, 20, 30))


def test_an_upload_becomes_a_case_unless_the_study_has_that_scan(server):
    def add(path, id):
        return server.post(f"{API}/cases", json={"volume": server.upload(path), "case": id})

    scan = sitk.ReadImage(server.folder / "scans/b.nii.gz")
    sitk.WriteImage(sitk.DICOMOrient(scan, "RAI"), server.folder / "turned.nrrd")
    sitk.WriteImage(scan + 1, server.folder / "other.mha")
    assert ok(add("turned.nrrd", "new")).json()["case"] == "b"
    assert "another scan named a" in refused(add("other.mha", "a"), 409)
    assert "cannot be a case id" in refused(add("other.mha", "../outside"), 400)
    added = ok(add("other.mha", "Fall 1.2 ü")).json()
    assert (added["file"], added["geometry"]["shape"]) == ("Fall 1.2 ü.mha", list(scan.GetSize()))
    assert ok(server.get(f"{API}/cases/Fall 1.2 ü/image")).content == (server.folder / "other.mha").read_bytes()


def test_a_batch_gives_way_to_people_and_its_most_doubtful_case_goes_to_one_of_them(server):
    studies = server.folder / "studies"
    ok(server.submit("a", "truth/a.seg.nrrd"))
    (studies / "0 broken.nii.gz").write_bytes(b"junk")
    ok(server.post("/batch/infer/segbanana", params={"images": "unlabeled"}, json={"label_tag": "final"}))
    refused(server.post("/batch/infer/segbanana"), 429)
    until(lambda: server.get("/batch/infer").json()["result"], "the batch's first case")
    server.named("reader 0").run("drawn/a.seg.nrrd", case="a", slices=[1, 1])
    assert "c" not in server.get("/batch/infer").json()["result"]
    batch = until(lambda: (now := server.get("/batch/infer").json())["status"] != "RUNNING" and now, "the batch")

    assert batch["status"] == "DONE" and batch["result"]["0 broken"]["error"].startswith("0 broken.nii.gz: ")
    assert sorted(path.name for path in studies.glob("labels/*/*.nrrd")) == ["a.nrrd", "b.nrrd", "c.nrrd"]
    assert ok(server.get("/datastore/")).json()["completed"] == 1
    info = server.get("/datastore/label/info", params={"label": "b", "tag": "original"}).json()
    assert info["params"]["label_names"] == {LUNG: 1}

    shutil.copy(studies / "b.nii.gz", studies / "1 unseen.nii.gz")
    taken = [ok(server.named(f"reader {n}").post(f"{API}/next")).json() for n in range(3)]
    reports = {each["case"]: each["prediction"]["report"] for each in taken[:2]}
    assert all(reports[id]["quality"][LUNG] == batch["result"][id]["quality"] for id in "bc")
    order = [(not doubtful_slices(each["slices"]), -review_gain(each["slices"])) for each in reports.values()]
    assert order == sorted(order)
    assert (taken[2]["case"], taken[2]["prediction"], taken[2]["held_by"]) == ("1 unseen", None, "reader 2")
    assert lung(server.folder, "b", server.download(f"{API}/cases/b/prediction")).any()
    errors = server.download(f"{API}/cases/b/prediction/errors", ".nrrd")
    assert 0 < read_volume(errors).voxels.max() <= 100
    assert "no stored error map" in refused(server.get(f"{API}/cases/1 unseen/prediction/errors"), 404)

    assert "No case is left" in refused(server.named("reader 3").post(f"{API}/next"), 404)
    ok(server.named("reader 0").post(f"{API}/cases/{taken[0]['case']}/release"))
    stock = ok(server.post("/activelearning/most_doubtful", json={"client_id": "reader 3"})).json()
    assert (stock["id"], case(server, stock["id"])["held_by"]) == (taken[0]["case"], "reader 3")
