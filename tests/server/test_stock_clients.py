"""MONAI Label's own client, sending what its Slicer plugin sends."""

import shutil

import numpy as np
import pytest
import SimpleITK as sitk
from scipy import ndimage

from segbanana.datasets.folder import read_supports
from segbanana.imaging.segmentation import dice
from server.live import API, needs_server, ok, refused
from server.studies import LUNG, lung, statuses, write_labels
from tiny_chest import voxels

pytestmark = [pytest.mark.slow, needs_server, pytest.mark.filterwarnings("ignore:'cgi' is deprecated")]
PLUGIN = {"result_extension": ".nrrd", "result_dtype": "uint8"}


@pytest.fixture
def client(server, tmp_path):
    from monailabel.client import MONAILabelClient

    return MONAILabelClient(server.url, tmpdir=str(tmp_path), client_id="stock reader")


def write_plain(server, case, value):
    image = sitk.GetImageFromArray((lung(server.folder, case).T * value).astype(np.uint8))
    image.CopyInformation(sitk.ReadImage(server.folder / f"scans/{case}.nii.gz"))
    sitk.WriteImage(image, path := server.folder / "plain.nii.gz")
    return str(path)


def test_auto_segmentation_uses_a_submitted_label_and_returns_consecutive_values(server, client):
    ok(server.submit("a", "truth/a.seg.nrrd"))
    info = client.info()
    model = info["models"]["segbanana"]
    assert (model["type"], model["labels"], model["config"]) == ("segmentation", {LUNG: 1}, {"target": ""})
    assert not info.get("config")

    assert client.upload_image(str(server.folder / "scans/b.nii.gz"), "my scan") == {"image": "my scan"}
    path, report = client.infer("segbanana", "my scan", {"target": LUNG, **PLUGIN})
    assert report["label_names"] == report["labels"] == {LUNG: 1}
    assert path.endswith(".nrrd") and set(np.unique(voxels(path))) == {0, 1}
    assert dice(voxels(path).T == 1, lung(server.folder, "b")) > 0.8
    assert sitk.ReadImage(path).GetOrigin() == pytest.approx(
        sitk.ReadImage(server.folder / "scans/b.nii.gz").GetOrigin()
    )


def test_smart_edit_starts_a_segment_from_a_click_without_supports(server, client):
    truth = lung(server.folder, "c")
    # Away from vessels too: beside one, a single click means the vessel.
    air = truth & (voxels(server.folder / "scans/c.nii.gz").T < -600)
    depth = ndimage.distance_transform_edt(air[..., 1])
    inside = [*map(int, np.unravel_index(depth.argmax(), depth.shape)), 1]
    assert client.info()["models"]["segbanana_clicks"]["type"] == "deepgrow"
    session = client.create_session(str(server.folder / "scans/c.nii.gz"))["session_id"]
    clicks = {"label": "Segment_1", "foreground": [inside], "background": [[0, 0, 1]], **PLUGIN}
    path, report = client.infer("segbanana_clicks", "c", clicks, session_id=session)
    assert report["label_names"] == {"Segment_1": 1}
    first = voxels(path).T == 1
    assert first[tuple(inside)] and first.any(axis=(0, 1)).all()
    assert truth[first].mean() > 0.9

    # A second click, in the deepest part of whatever the first one missed.
    depth = ndimage.distance_transform_edt((air & ~first)[..., 1])
    missed = [*map(int, np.unravel_index(depth.argmax(), depth.shape)), 1]
    path, _ = client.infer("segbanana_clicks", "c", clicks | {"foreground": [inside, missed]}, session_id=session)
    second = voxels(path).T == 1
    assert second[tuple(inside)] and second[tuple(missed)]
    assert truth[second].mean() > 0.9


def test_submit_names_values_by_list_order_and_warns_of_a_colleagues_label(server, client):
    ok(server.named("a colleague").submit("a", "drawn/a.seg.nrrd"))
    # The plugin's idx counts a background segment that it leaves out.
    names = {"label_info": [{"name": LUNG, "idx": 2}, {"name": "not drawn", "idx": 3}]}
    reply = client.save_label("a", write_plain(server, "a", 1), params=names)
    assert "a colleague submitted version 1" in reply["warnings"][0]
    (support,) = read_supports(server.folder / "studies").cases
    assert list(support.coverage) == [LUNG]
    assert np.array_equal(support.segmentation.masks[LUNG].full(), lung(server.folder, "a"))
    assert server.get(f"{API}/cases/a").json()["versions"][-1]["author"] == "stock reader"
    assert client.next_sample("most_doubtful", {})["id"] == "b"


def test_an_upload_never_replaces_a_scan_that_has_a_label(server):
    ok(server.submit("a", "truth/a.seg.nrrd"))
    ok(server.put("/datastore/", params={"image": "a"}, files={"file": server.file("scans/a.nii.gz")}))
    other = {"file": server.file("scans/b.nii.gz")}
    assert "Rename this one" in refused(server.put("/datastore/", params={"image": "a"}, files=other), 409)
    assert server.get("/datastore/").json()["completed"] == 1
    ok(server.put("/datastore/", params={"image": "c"}, files=other))
    assert server.get(f"{API}/cases/c/image").content == other["file"][1]


def test_params_cannot_name_files_or_save_labels(server):
    whole = write_labels(server.folder, "a", "whole.seg.nrrd", {LUNG: lung(server.folder, "a")})
    options = {"image": "scans/b.nii.gz", "label": "drawn/b.seg.nrrd", "save_label": True, "label_tag": "final"}
    report = ok(server.infer(options, {"label": server.file(whole)}, image="a", output="json")).json()
    assert (report["image"], statuses(report)) == ("a.nii.gz", ["drawn"] * 3)
    assert not list((server.folder / "studies").glob("labels/*/*"))
    assert not list((server.folder / "studies").rglob(whole))


@pytest.mark.parametrize(
    ("options", "query", "status", "words"),
    [
        ({}, {}, 404, "no image with that id"),
        ({}, {"image": "scans/a.nii.gz"}, 404, "no image with that id"),
        ({}, {"session_id": "../studies"}, 404, "Upload the image again"),
        ({}, {"image": "b", "model": "other"}, 404, "Use segbanana"),
        ({}, {"image": "b", "model": "wsi/segbanana"}, 404, "no whole-slide model"),
        ({}, {"image": "b", "model": "segbanana_clicks"}, 400, "Click in a structure"),
        ({"target": "pancreas"}, {"image": "b"}, 400, "pancreas"),
        ({"target": [LUNG]}, {"image": "b"}, 400, "target must be text"),
        ({"engine": "hybrid"}, {"image": "b"}, 403, "does not allow"),
        ({"result_extension": ".exe"}, {"image": "b"}, 400, "result_extension must be one of"),
        ({"result_extension": ".png"}, {"image": "b"}, 400, "holds one 2D image"),
        ([LUNG], {"image": "b"}, 400, "JSON object"),
    ],
)
def test_a_bad_request_is_explained(server, options, query, status, words):
    shutil.copy(server.folder / "truth/a.seg.nrrd", server.folder / "studies/labels/final")
    if "/" in query.get("model", ""):
        reply = server.post(f"/infer/{query['model']}", params={"image": "b"}, json={})
    else:
        reply = server.infer(options, **query)
    assert words in refused(reply, status)
