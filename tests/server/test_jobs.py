"""Jobs on a real server, with the real models."""

import gzip
import json
import zipfile
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
import SimpleITK as sitk

from segbanana.imaging.segmentation import dice
from server.live import API, needs_server, ok, refused, until
from server.studies import LUNG, labels_of, lung, statuses, write_labels

pytestmark = [pytest.mark.slow, needs_server]


def unseen(server, case):
    """A brighter copy, whose features are not cached, so that its job outlasts many requests."""
    sitk.WriteImage(sitk.ReadImage(server.folder / f"scans/{case}.nii.gz") + 20, server.folder / "unseen.nii.gz")
    return "unseen.nii.gz"


def test_a_new_study_goes_from_one_drawn_slice_to_a_support_for_the_next_case(server):
    folder = server.folder
    assert ok(server.get(f"{API}/capabilities")).json()["labels"] == []
    job, report, path = server.run("drawn/a.seg.nrrd", case="a")
    assert (statuses(report)[1], report["labels"], job["fraction"]) == ("drawn", {LUNG: 9}, 1)
    assert dice(lung(folder, "a", path), lung(folder, "a")) > 0.8
    assert folder.name not in json.dumps(report)

    # Slice 0 is corrected, and slice 1 unlocked.
    write_labels(folder, "a", "fix.seg.nrrd", {LUNG: lung(folder, "a") & np.array([True, False, False])})
    refined, report, path = server.run("fix.seg.nrrd", case="a", session=job["session"])
    assert refined["session"] == job["session"]
    assert [status == "drawn" for status in statuses(report)] == [True, False, False]
    assert np.array_equal(lung(folder, "a", path)[..., 0], lung(folder, "a")[..., 0])

    assert ok(server.submit("a", path)).json() == {"case": "a", "version": 1, "warnings": []}
    _, report, path = server.run(volume=server.upload("scans/b.nii.gz"), target="Left Lung")
    assert list(report["provenance"]["supports"]) == ["a"]
    assert dice(lung(folder, "b", path), lung(folder, "b")) > 0.8
    assert [(label.name, label.value) for label in labels_of(folder, "b", path).labels] == [(LUNG, 9)]


def test_marks_correct_an_uploaded_mask_and_the_marked_slice_is_shown_first(server):
    true = lung(server.folder, "a")
    i, j = np.argwhere(true[..., 1]).mean(axis=0).astype(int).tolist()
    start = write_labels(server.folder, "a", "start.seg.nrrd", {LUNG: true & np.array([True, False, True])})
    assert server.post(f"{API}/prepare", json={"case": "a", "session": "marks"}).status_code == 202
    assert server.post(f"{API}/prepare", json={"case": "unknown"}).status_code == 404

    def run(**marks):
        request = json.dumps({"case": "a", "session": "marks", "labels": [LUNG], **marks})
        started = server.post(f"{API}/jobs", data={"request": request}, files={"initial": server.file(start)})
        job = server.wait(ok(started).json())
        return job["preview"], lung(server.folder, "a", server.download(f"{API}/jobs/{job['job']}/segmentation"))

    line = {"label": LUNG, "points": [[i, j - 2, 1], [i, j + 2, 1]]}
    preview, found = run(scribbles=[line])
    assert dice(found[..., 1], true[..., 1]) > 0.7
    assert (preview["label"], preview["axis"], preview["index"], preview["shape"]) == (LUNG, 2, 1, [*true.shape[:2]])
    assert [n for run in preview["runs"] for n in range(*run)] == np.flatnonzero(found[..., 1]).tolist()
    corners = [[i - 2, j - 2, 0], [i + 2, j - 2, 0], [i, j + 2, 0]]
    assert not run(scribbles=[line], lassos=[{"label": LUNG, "points": corners, "positive": False}])[1][i, j, 0]
    assert np.array_equal(run(scribbles=[line])[1], found)


@pytest.mark.parametrize(("value", "dtype"), [(9, "uint8"), (300, "uint16")])
def test_a_result_is_laid_out_as_the_module_expects(server, value, dtype):
    drawn = lung(server.folder, "a", "drawn/a.seg.nrrd")
    name = write_labels(server.folder, "a", "valued.seg.nrrd", {LUNG: drawn}, value)
    header, data = server.run(name, case="a", slices=[1, 1])[2].read_bytes().split(b"\n\n", 1)
    promised = {"space: left-posterior-superior", "encoding: gzip", "endian: little", f"type: {dtype}"}
    promised |= {f"Segment0_Name:={LUNG}", f"Segment0_LabelValue:={value}", "Segment0_Layer:=0"}
    assert promised <= set(header.decode().splitlines())
    stored = np.frombuffer(gzip.decompress(data), np.dtype(dtype).newbyteorder("<"))
    assert np.array_equal(stored.reshape(drawn.shape, order="F"), drawn * value)


def test_a_jobs_error_map_lies_on_the_scan_and_spares_what_was_drawn(server):
    job, report, _ = server.run("drawn/a.seg.nrrd", case="a", slices=[1, 2])
    errors = sitk.GetArrayFromImage(sitk.ReadImage(server.download(f"{API}/jobs/{job['job']}/errors", ".nrrd")))
    assert errors.T.shape == lung(server.folder, "a", "drawn/a.seg.nrrd").shape
    made = [each["labels"][LUNG]["status"] == "predicted" for each in report["slices"]]
    assert (errors.any(axis=(1, 2)).tolist(), any(made)) == (made, True)


def test_a_job_keeps_its_trajectories_only_when_asked(server):
    request = {"case": "a", "slices": [1, 2]}
    job = server.run("drawn/a.seg.nrrd", **request)[0]
    assert "trajectories" in refused(server.get(f"{API}/jobs/{job['job']}/trajectories"), 404)
    job = server.run("drawn/a.seg.nrrd", **request, session=job["session"], trajectories=True)[0]
    with zipfile.ZipFile(server.download(f"{API}/jobs/{job['job']}/trajectories", ".zip")) as export:
        row = json.loads(export.read("trajectories.jsonl").splitlines()[0])
        assert (row["slice"], row["label"]) == (2, LUNG)
        assert export.read(row["candidates"][0]["mask"]).startswith(b"\x89PNG")


def test_a_corrected_or_deleted_label_counts_from_the_next_job(server):
    request = {"case": "b", "slices": [1, 1]}
    ok(server.submit("a", "drawn/a.seg.nrrd"))
    job, before, _ = server.run(**request)
    ok(server.submit("a", "truth/a.seg.nrrd", base_version=1))
    _, after, _ = server.run(**request, session=job["session"])
    assert before["provenance"]["supports"]["a"] != after["provenance"]["supports"]["a"]
    assert statuses(after)[::2] == ["skipped", "skipped"]

    (server.folder / "studies/labels/final/a.nrrd").unlink()
    described = ok(server.get(f"{API}/cases/a")).json()
    assert (described["labelled"], described["version"]) == (False, 2)
    failed = server.wait(server.start(**request, session=job["session"]).json())
    assert "nothing shows what to segment" in failed["error"]


def test_a_case_is_not_its_own_support_under_any_name_or_axis_order(server):
    ok(server.submit("a", "truth/a.seg.nrrd"))
    turned = sitk.DICOMOrient(sitk.ReadImage(server.folder / "scans/a.nii.gz"), "SPL")
    sitk.WriteImage(sitk.Cast(turned, sitk.sitkFloat32), server.folder / "copy.nrrd")
    for scan in ({"case": "a"}, {"volume": server.upload("copy.nrrd")}):
        job = server.wait(ok(server.start(**scan)).json())
        assert job["state"] == "failed"
        assert "nothing shows what to segment" in job["error"] and "--" not in job["error"]
        assert job["error"] in refused(server.get(f"{API}/jobs/{job['job']}/report"), 409)


def test_a_running_job_can_be_cancelled_and_its_session_carries_on(server):
    request = {"volume": server.upload(unseen(server, "c")), "slices": [0, 1]}
    job = ok(server.start("drawn/c.seg.nrrd", **request)).json()
    waiting = ok(server.start("drawn/c.seg.nrrd", case="c")).json()
    assert server.wait(job, "running")["state"] == "running"
    assert (server.poll(waiting)["state"], server.poll(waiting)["ahead"]) == ("queued", 1)
    refused(server.named("someone else").post(f"{API}/jobs/{job['job']}/cancel"), 404)
    assert ok(server.post(f"{API}/jobs/{waiting['job']}/cancel")).json()["state"] == "cancelled"
    ok(server.post(f"{API}/jobs/{job['job']}/cancel"))
    assert server.wait(job)["state"] == "cancelled"
    refused(server.get(f"{API}/jobs/{job['job']}/segmentation"), 409)
    _, report, _ = server.run("drawn/c.seg.nrrd", **request, session=job["session"])
    assert statuses(report)[1:] == ["drawn", "skipped"]


def test_twenty_jobs_at_once_finish_or_are_refused_while_a_stock_call_runs(server):
    ok(server.submit("a", "truth/a.seg.nrrd"))
    with ThreadPoolExecutor(21) as pool:
        stock = pool.submit(
            server.named("stock").infer, files={"file": server.file(unseen(server, "b"))}, output="json"
        )

        def is_held_up():
            probe = ok(server.start(case="c", labels=["nothing"])).json()
            server.wait(ok(server.post(f"{API}/jobs/{probe['job']}/cancel")).json())
            return probe["ahead"]

        until(lambda: is_held_up() or stock.done(), "the stock call")
        users = [server.named(f"user {n}") for n in range(20)]
        replies = list(pool.map(lambda user: user.start("drawn/c.seg.nrrd", case="c", slices=[1, 1]), users))
        assert "segbanana" in ok(server.get("/info/")).json()["models"]
        assert not stock.done()
    assert ok(stock.result()).json()["complete"]

    turned_away = [reply for reply in replies if not reply.ok]
    assert 4 <= len(turned_away) < 20
    for reply in turned_away:
        assert "Try again" in refused(reply, 429) and reply.headers["Retry-After"]
    for user, reply in zip(users, replies, strict=True):
        if reply.ok:
            assert user.wait(reply.json())["state"] == "done"
            path = user.download(f"{API}/jobs/{reply.json()['job']}/segmentation")
            assert np.array_equal(lung(server.folder, "c", path), lung(server.folder, "c", "drawn/c.seg.nrrd"))


@pytest.mark.parametrize(
    ("request_", "status", "words"),
    [
        ({}, 400, "either volume or case"),
        ({"case": "a", "image": "scans/a.nii.gz"}, 400, "image: Extra inputs"),
        ({"case": "a", "clicks": [{"label": "x", "ijk": [1]}]}, 400, "clicks.0.ijk"),
        ({"case": "../scans/a"}, 404, "no image with that id"),
        ({"volume": "scans/a.nii.gz"}, 410, "Upload it again"),
        ({"case": "a", "engine": "gemini"}, 403, "does not allow the engine 'gemini'"),
        ({"case": "a", "max_cost": 1}, 403, "at most $0.00"),
    ],
)
def test_a_bad_request_is_refused_at_once(server, request_, status, words):
    assert words in refused(server.start(**request_), status)


def test_a_click_outside_the_scan_fails_the_job_with_the_range(server):
    job = server.wait(ok(server.start(case="a", clicks=[{"label": LUNG, "ijk": [0, 0, 3]}])).json())
    assert job["error"].startswith("click: 0,0,3 is no voxel")


def test_a_volume_belongs_to_whoever_sent_it(server):
    refused(server.named("someone else").start(volume=server.upload("scans/a.nii.gz")), 410)


@pytest.mark.parametrize(
    ("name", "content", "words"),
    [
        ("scan.nii.gz", b"not a scan", "scan.nii.gz: it "),
        ("notes.txt", b"not a scan", "notes.txt cannot be read here"),
        ("scan.nrrd", b"NRRD0004\ntype: uchar\ndata file: a.nii.gz\n\n", "scan.nrrd does not hold its own voxels"),
        ("scan.mha", b"NDims = 3\nElementDataFile = a.nii.gz\n", "scan.mha does not hold its own voxels"),
    ],
)
def test_a_bad_upload_is_named_without_a_path_and_is_not_kept(server, name, content, words):
    for route in (f"{API}/volumes", "/infer/segbanana"):
        assert refused(server.post(route, files={"file": (name, content)}), 400).startswith(words)
    assert not list((server.folder / "studies").rglob(name))
