"""The real panel on real MRML nodes, with a real server and the real models."""

import json
import sys
import time
from importlib.util import find_spec
from urllib.parse import quote

import numpy as np
import pytest
import requests
import SimpleITK as sitk
from application import slicer, vtk
from chest_crops import LEFT, RIGHT, VALUES, dice, oblique, world_ras
from SegBananaLib import SelfTest

pytestmark = [pytest.mark.slow, pytest.mark.skipif(not find_spec("monailabel"), reason="needs the server extra")]
FIRST, SECOND, TOP = (17, 20), (21, 22), (29, 29)


@pytest.fixture(scope="module")
def study(tmp_path_factory):
    """Two cases through the middle of the lungs. The only support is a poor guide: their tops, drawn too small."""
    folder = tmp_path_factory.mktemp("a stüdy")
    (first, _), (second, _), (top, top_labels) = oblique(*FIRST, left_handed=True), oblique(*SECOND), oblique(*TOP)
    for value in VALUES.values():
        top_labels = sitk.BinaryErode(top_labels, (3, 3, 0), foregroundValue=value)
    files = {"studies/first": first, "studies/second": second, "supports/images/top": top}
    for name, image in {**files, "supports/labels/top": top_labels}.items():
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        sitk.WriteImage(image, folder / f"{name}.nii.gz")
    (folder / "supports/dataset.json").write_text(json.dumps({"labels": {"background": 0, **VALUES}}))
    return folder


@pytest.fixture(scope="module")
def url(application, study):
    """A server that the panel's own button starts and stops."""
    panel = application.open_panel()
    panel.server.environment.setText(sys.prefix)
    panel.server.studies.setText(str(study / "studies"))
    panel.server.supports.setText(str(study / "supports"))
    assert application.press(panel.server.localButton) == ""
    server, panel.logic.localServer = panel.logic.localServer, None
    application.close_panel()
    yield server.url
    panel = application.open_panel()
    panel.logic.localServer = server
    assert application.press(panel.server.localButton) == ""
    application.close_panel()
    with pytest.raises(requests.ConnectionError):
        call(server.url, "GET", "/info/")


@pytest.fixture
def panel(url, app):
    app.panel.server.address.setText(url)
    assert app.press(app.panel.server.connectButton) == ""
    return app.panel


def call(url, method, route, **options):
    with requests.Session() as session:
        session.trust_env = False
        reply = session.request(method, url + route, timeout=600, **options)
    assert reply.ok, reply.text
    return reply


def open_case(app, name):
    app.panel.inputs.caseId.setText(name)
    assert app.press(app.panel.inputs.openButton) == ""
    return app.panel.inputs.volume.currentNode(), app.panel.inputs.segmentation.currentNode()


def test_run_read_the_diagnosis_fix_a_slice_submit_and_the_next_case_is_better(app, panel, url, study, tmp_path):
    scan, labels = oblique(*FIRST, left_handed=True)
    truth, next_truth = sitk.GetArrayFromImage(labels), sitk.GetArrayFromImage(oblique(*SECOND)[1])

    def scores(volume, node, expected):
        return {name: dice(app.voxels(volume, node, name), expected == value) for name, value in VALUES.items()}

    def in_file_order(name):
        return app.voxels(volume, node, name)[::-1]  # Slicer reversed this scan's slices

    # Run.
    assert app.press(panel.inputs.nextButton) == ""
    volume = panel.inputs.volume.currentNode()
    assert np.array_equal(slicer.util.arrayFromVolume(volume)[::-1], sitk.GetArrayFromImage(scan))
    assert (volume.GetName(), panel.inputs.ticked) == ("first", [RIGHT, LEFT])
    assert app.press(panel.inputs.runButton) == ""
    node = panel.inputs.segmentation.currentNode()
    assert [node.GetSegmentation().GetNthSegment(n).GetName() for n in range(2)] == [RIGHT, LEFT]
    first_run = {name: in_file_order(name) for name in VALUES}

    # Read the diagnosis: the top row is the most doubtful, and selecting it shows that very slice.
    table, red = panel.review.table, app.views["Red"].GetSliceNode()
    qualities = [float(table.item(row, 1).text()) for row in range(table.rowCount)]
    doubts = len(panel.review.diagnosis.doubts)
    assert len(qualities) == 4 and qualities[doubts:] == sorted(qualities[doubts:])
    table.selectRow(3)
    table.selectRow(0)
    worst = int(table.item(0, 0).text())
    ras_to_slice = np.linalg.inv(slicer.util.arrayFromVTKMatrix(red.GetSliceToRAS()))
    for corner in [(0, 0), (100, 0), (0, 100)]:
        assert (ras_to_slice @ [*world_ras(scan, (*corner, worst)), 1])[2] == pytest.approx(0, abs=1e-3)
    assert panel.review.sliceTitle.text.startswith(f"Slice {worst} ")
    assert panel.review.sliceText.text == table.item(0, 2).text() != ""

    # Fix that slice, and refine: it stays, and the others gain.
    for name, value in VALUES.items():
        fixed = first_run[name].copy()
        fixed[worst] = truth[worst] == value
        app.paint(volume, node, name, fixed[::-1])
    app.until(lambda: panel.review.diagnosis.slices[worst].locked == (RIGHT, LEFT), 30)
    panel.logic.marks(volume, RIGHT, "inside").AddControlPoint(*world_ras(scan, (64, 64, worst)))
    assert app.press(panel.refineButton) == ""
    (ignored,) = [line for line in panel.review.warnings.text.splitlines() if "click there" in line]
    assert ignored.startswith(f"{RIGHT}: slice {worst} ")
    refined, others = {name: in_file_order(name) for name in VALUES}, np.arange(4) != worst
    gains = []
    for name, value in VALUES.items():
        assert np.array_equal(refined[name][worst], truth[worst] == value)
        before, after = (dice(each[name][others], truth[others] == value) for each in (first_run, refined))
        print(f"{name}, the other slices: Dice {before:.3f} before the fix, {after:.3f} after")
        assert after > 0.8
        gains.append(after - before)
    assert np.mean(gains) > 0.05

    # The next case as it would be without this one: a stored prediction, which opens with its diagnosis.
    call(url, "POST", "/batch/infer/segbanana", params={"images": "unlabeled"}, json={})
    app.until(lambda: call(url, "GET", "/batch/infer").json()["status"] != "RUNNING" or time.sleep(0.5))

    # Submit: the study holds these voxels, under these names and its own values, at the same place in the patient.
    assert app.press(panel.submitButton).startswith("Submitted first as version 1.")
    (tmp_path / "label.seg.nrrd").write_bytes(call(url, "GET", "/segbanana/v1/cases/first/label").content)
    stored = sitk.ReadImage(tmp_path / "label.seg.nrrd")
    fields = [
        (stored.GetMetaData(f"Segment{n}_Name"), int(stored.GetMetaData(f"Segment{n}_LabelValue"))) for n in (0, 1)
    ]
    assert dict(fields) == VALUES
    volume.GetIJKToRASMatrix(matrix := vtk.vtkMatrix4x4())
    for name, value in VALUES.items():
        voxels = sitk.GetArrayFromImage(stored) == value
        assert np.array_equal(voxels, refined[name])
        on_server = np.mean([world_ras(stored, ijk[::-1]) for ijk in np.argwhere(voxels)], axis=0)
        in_slicer = matrix.MultiplyPoint([*np.argwhere(app.voxels(volume, node, name)).mean(axis=0)[::-1], 1])
        assert on_server == pytest.approx(in_slicer[:3], abs=1e-3)
    assert panel.study.section.text == "Study: 1 of 2 cases labelled"

    # The next case is better.
    assert app.press(panel.inputs.nextButton) == ""
    second, second_node = panel.inputs.volume.currentNode(), panel.inputs.segmentation.currentNode()
    assert (second.GetName(), len(panel.review.diagnosis.slices), node.GetDisplayVisibility()) == ("second", 2, 0)
    before = scores(second, second_node, next_truth)
    assert app.press(panel.inputs.runButton) == ""
    after = scores(second, second_node, next_truth)
    print(f"The next case: Dice {before} before the submission, {after} after")
    assert min(after.values()) > 0.85
    assert np.mean([after[name] - before[name] for name in VALUES]) > 0.05

    # A finished case reopens as it was submitted, and can be submitted again.
    volume, node = open_case(app, "first")
    assert all(np.array_equal(in_file_order(name), refined[name]) for name in VALUES)
    assert app.press(panel.submitButton) == "Submitted first as version 2. It guides the next cases."

    # A case whose label was deleted still has versions, but opens with its stored prediction.
    call(url, "DELETE", "/datastore/label", params={"id": "first", "tag": "final"})
    open_case(app, "first")
    assert len(panel.review.diagnosis.slices) == 4

    # Opening a case by its id holds it, and tells of a colleague who holds it already.
    user, route = panel.logic.connection.capabilities["user"], "/segbanana/v1/cases/first"
    assert call(url, "GET", route).json()["held_by"] == user
    call(url, "POST", route + "/release", headers={"X-SegBanana-User": quote(user)})
    call(url, "POST", route + "/hold", headers={"X-SegBanana-User": "a colleague"})
    assert app.press(panel.inputs.openButton) == "a colleague is working on first too."


def test_the_self_test_passes_and_its_upload_can_join_the_study(app, panel, url, monkeypatch):
    """The self-test starts a label from one click. Here the mouse and Segment Editor's widget are stand-ins."""
    test = SelfTest.SegBananaTest()
    save_and_reopen = test.saveAndReopen

    def then_submit(path):
        save_and_reopen(path)
        assert app.press(panel.submitButton).startswith("Submitted SegBanana_self-test-")

    monkeypatch.setattr(test, "saveAndReopen", then_submit)
    test.runTest()
    labels = call(url, "GET", "/segbanana/v1/capabilities").json()["labels"]
    assert {label["name"]: label["supports"] for label in labels}["self-test rod"] == 1
