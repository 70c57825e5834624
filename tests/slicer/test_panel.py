"""The real panel and real MRML nodes, against a server without models."""

import json

import numpy as np
import pytest
import vtk
from application import qt, slicer
from PySide6.QtTest import QTest
from SegBanana import SegBananaError


@pytest.fixture
def result(app, fake, volume):
    assert app.press(app.panel.inputs.runButton) == ""
    return app.panel.inputs.segmentation.currentNode()


def cells(app, column):
    table = app.panel.review.table
    return [table.item(row, column).text() for row in range(table.rowCount)]


def locked(app):
    app.panel.refresh()
    return [row.index for row in app.panel.review.diagnosis.slices if row.locked]


def edit(app, volume, node, index, name="liver", erase=False):
    voxels = app.voxels(volume, node, name)
    voxels[index, 18:21, 15:18] = True
    voxels[index] &= not erase
    app.paint(volume, node, name, voxels)
    return voxels


def ras(volume, ijk):
    matrix = vtk.vtkMatrix4x4()
    volume.GetIJKToRASMatrix(matrix)
    return np.array(matrix.MultiplyPoint([*ijk, 1])[:3])


def new_segmentation(app, volume):
    node = app.scene.AddNewNodeByClass("vtkMRMLSegmentationNode", "mine")
    node.SetReferenceImageGeometryParameterFromVolumeNode(volume)
    app.panel.inputs.segmentation.setCurrentNode(node)
    return node


def tick(app, *names):
    app.panel.refresh()
    for row, name in enumerate(app.panel.inputs.names):
        app.panel.inputs.labels.item(row).setCheckState(qt.Qt.Checked if name in names else qt.Qt.Unchecked)


def test_the_binding_is_as_strict_as_pythonqt(app):
    label = qt.QLabel()
    label.text = "set"
    assert label.property("text") == "set"
    with pytest.raises(TypeError):
        label.text()
    with pytest.raises(AttributeError):
        label.extra = 1


def offered(selector):
    return [selector.nodeFromIndex(index) for index in range(selector.nodeCount())]


def test_labelmaps_hidden_nodes_and_boxes_are_not_offered(app, volume):
    inputs = app.panel.inputs
    app.scene.AddNewNodeByClass("vtkMRMLLabelMapVolumeNode")
    hidden = slicer.vtkMRMLScalarVolumeNode()
    hidden.SetHideFromEditors(True)
    app.scene.AddNode(hidden)
    app.panel.logic.marks(volume, "liver", "box")
    roi = app.scene.AddNewNodeByClass("vtkMRMLMarkupsROINode")
    app.until(lambda: offered(inputs.region) == [roi], 30)
    assert (offered(inputs.volume), inputs.region.currentNode()) == ([volume], None)


def test_deleting_the_chosen_region_or_segmentation_chooses_no_other(app, volume):
    inputs = app.panel.inputs
    for selector in (inputs.region, inputs.segmentation):
        chosen, other = (app.scene.AddNewNodeByClass(selector.nodeTypes[0]) for _ in range(2))
        selector.setCurrentNode(chosen)
        app.scene.RemoveNode(chosen)
        assert (selector.currentNode(), offered(selector)) == (None, [other])


def test_choosing_another_volume_swaps_the_case(app, volume, result):
    inputs, other = app.panel.inputs, app.scene.AddNewNodeByClass("vtkMRMLScalarVolumeNode", "other")
    slicer.util.updateVolumeFromArray(other, np.zeros((2, 3, 4), np.int16))
    app.panel.refresh()
    assert inputs.volume.currentNode() is volume
    for chosen, segmentation in [(other, None), (volume, result)]:
        inputs.volume.setCurrentNode(chosen)
        app.until(lambda segmentation=segmentation: inputs.segmentation.currentNode() is segmentation, 30)
        assert bool(result.GetDisplayVisibility()) == app.panel.review.section.visible == (chosen is volume)
        assert app.views["Red"].GetSliceCompositeNode().GetBackgroundVolumeID() == chosen.GetID()


def test_the_server_section_folds_away_once_connected(app, fake):
    server = app.panel.server
    assert (server.section.collapsed, server.address.visible) == (True, False)
    server.section.click()
    assert server.address.visible


def test_a_run_gives_a_named_coloured_segment_and_a_table_of_doubts(app, fake, volume, result):
    assert np.array_equal(fake.volume.voxels.T, slicer.util.arrayFromVolume(volume))
    assert np.array_equal(app.voxels(volume, result, "liver"), fake.square(0, 1).T)
    assert np.array(result.GetSegmentation().GetNthSegment(0).GetColor()) * 255 == pytest.approx(
        [200, 100, 50], abs=0.01
    )
    assert (cells(app, 0), cells(app, 1)) == (["2", "4", "3", "1"], ["0.40", "0.60", "0.80", "0.90"])
    assert app.panel.review.section.text == "Review: 2 slices to check"


def test_rows_scrolling_and_the_shortcut_move_between_slices(app, volume, result):
    review, red = app.panel.review, app.views["Red"].GetSliceNode()
    review.table.selectRow(2)
    to_slice = np.linalg.inv(slicer.util.arrayFromVTKMatrix(red.GetSliceToRAS()))
    assert [(to_slice @ [*ras(volume, ijk), 1])[2] for ijk in [(0, 0, 3), (19, 23, 3)]] == pytest.approx(
        [0, 0], abs=1e-6
    )

    red.JumpSliceByOffsetting(*ras(volume, (0, 0, 1)))
    assert review.sliceTitle.text == "Slice 1 · 16.1 mm superior · not a priority (0.90)"
    assert review.sliceText.text.startswith('Job 1: <b>"slice"</b>\t1')
    assert (review.sliceText.textFormat, review.table.currentRow()) == (qt.Qt.PlainText, 3)
    red.JumpSliceByOffsetting(*ras(volume, (0, 0, 9)))
    assert review.sliceTitle.text == "No slice of this scan is in view"

    app.panel.exit()
    visited = []
    for _ in range(3):
        QTest.keyClick(app.window, qt.Qt.Key_J, qt.Qt.ControlModifier)
        visited.append(review.current.index)
    assert visited == [2, 4, 2]
    assert app.status[-1].startswith("Slice 2 ")


def test_edited_and_erased_slices_are_found_sent_and_kept(app, fake, volume, result):
    edit(app, volume, result, 2)
    edited = edit(app, volume, result, 4, erase=True)
    app.until(lambda: cells(app, 1) == ["0.80", "0.90", "Locked", "Locked"], 30)
    app.press(app.panel.refineButton)

    assert (fake.jobs[1]["absent"], fake.jobs[1]["session"], fake.calls.count("volumes")) == ({"liver": [4]}, "s", 1)
    assert [job["plane"] for job in fake.jobs] == ["auto", "axial"]
    assert np.array_equal(fake.drawn[1]["liver"].T, edited * (np.arange(6) == 2)[:, None, None])
    refined = app.voxels(volume, result, "liver")
    assert np.array_equal(refined[[2, 4]], edited[[2, 4]])
    assert np.array_equal(refined[[1, 3]], fake.square(0, 2).T[[1, 3]])
    assert locked(app) == [2, 4]


def test_a_slice_can_be_unlocked_and_another_locked(app, fake, volume, result):
    before = edit(app, volume, result, 2)
    for index, text in [(2, "Unlock slice"), (3, "Lock slice")]:
        app.panel.logic.jumpToSlice(volume, result, index)
        app.panel.refresh()
        assert app.panel.review.lockButton.text == text
        app.press(app.panel.review.lockButton)
    app.press(app.panel.refineButton)
    refined = app.voxels(volume, result, "liver")
    assert np.array_equal(refined[2], fake.square(0, 2).T[2])
    assert np.array_equal(refined[3], before[3])
    assert locked(app) == [3]


def test_an_edit_during_a_job_is_kept_and_progress_shows(app, fake, volume, result):
    fake.running = True
    app.panel.refineButton.click()
    app.until(lambda: app.panel.status.stage.text == "Segmenting <b>liver</b>… about 35 s left")
    assert app.panel.status.bar.value == 40
    edited = edit(app, volume, result, 3)
    fake.running = False
    app.until(lambda: not app.panel.logic.isBusy)
    refined = app.voxels(volume, result, "liver")
    assert np.array_equal(refined[3], edited[3])
    assert np.array_equal(refined[1], fake.square(0, 2).T[1])
    assert locked(app) == [3]


def test_undo_restores_voxels_diagnosis_and_locks_together(app, fake, volume, result):
    first, edited = app.voxels(volume, result, "liver"), edit(app, volume, result, 2)
    app.press(app.panel.refineButton)
    for button, voxels, summary, locks in [
        (app.panel.correct.undoButton, edited, "Job 1.", [2]),
        (app.panel.correct.undoButton, first, "Job 1.", []),
        (app.panel.correct.redoButton, edited, "Job 1.", [2]),
    ]:
        app.press(button)
        assert np.array_equal(app.voxels(volume, result, "liver"), voxels)
        assert (app.panel.review.diagnosis.summary, locked(app)) == (summary, locks)
    app.press(app.panel.correct.redoButton)
    assert app.panel.review.diagnosis.summary == "Job 2."


@pytest.mark.parametrize("own", [np.s_[1:5, 0:6, 0:6], np.s_[1:5, 15:20, 12:18]], ids=["overlapping", "apart"])
def test_other_segments_are_never_touched(app, fake, volume, own):
    node, mine = new_segmentation(app, volume), np.zeros((6, 24, 20), bool)
    mine[own] = True
    app.paint(volume, node, "tumour", mine)
    for job, button in enumerate([app.panel.inputs.runButton, app.panel.refineButton], 1):
        assert app.press(button) == ""
        assert np.array_equal(app.voxels(volume, node, "tumour"), mine)
        assert np.array_equal(app.voxels(volume, node, "liver"), fake.square(0, job).T)
        node.GetSegmentation().CollapseBinaryLabelmaps(False)  # as saving does
    assert app.press(app.panel.submitButton).endswith("Not submitted, since not ticked: tumour.")
    assert (fake.drawn, list(fake.submissions[0][1])) == ([{}, {}], ["liver"])


def test_a_label_that_is_started_by_name_is_ticked(app, fake, volume):
    app.panel.correct.label.setEditText("cyst")
    app.press(app.panel.correct.editButton)
    assert app.panel.inputs.ticked == ["liver", "cyst"]


def test_overlapping_labels_with_odd_names_arrive_and_are_submitted_whole(app, fake, volume):
    names = ["liver", r"Läsion 肝: <b>\n"]
    node = app.panel.logic.run(volume, labels=names).wait()
    app.panel.logic.submit(volume, node).wait()
    request, masks = fake.submissions[0]
    assert request["coverage"] == dict.fromkeys(names, "all")
    assert all(np.array_equal(masks[name], fake.square(n, 1)) for n, name in enumerate(names))


def test_a_second_label_keeps_the_first_ones_doubts(app, fake, volume, result):
    edit(app, volume, result, 2)
    app.panel.logic.run(volume, result, labels=["spleen"]).wait()
    assert np.array_equal(app.voxels(volume, result, "liver")[1], fake.square(0, 1).T[1])
    row = app.panel.logic.diagnosis(volume, result).slices[2]
    assert (row.locked, row.grade) == (("liver",), "doubtful")
    app.panel.logic.refine(volume, result).wait()
    assert fake.jobs[-1]["labels"] == ["spleen", "liver"]


def test_a_region_limits_the_change_and_the_coverage(app, fake, volume):
    app.panel.inputs.regionButton.click()
    roi = app.panel.inputs.region.currentNode()
    roi.SetCenter(ras(volume, (2.5, 5, 2.5)))
    roi.GetObjectToNodeMatrix().DeepCopy(
        np.c_[[[1, 0, 0], [0, 0.96, -0.28], [0, 0.28, 0.96], [0, 0, 0]], [*ras(volume, (2.5, 5, 2.5)), 1]].ravel()
    )
    roi.SetSize(6, 40, 6)
    assert app.press(app.panel.inputs.runButton) == ""
    expected = np.zeros((6, 24, 20), bool)
    expected[2:4, :, :6] = fake.square(0, 1).T[2:4, :, :6]
    assert fake.jobs[0]["slices"] == [2, 3]
    assert np.array_equal(app.voxels(volume, app.panel.inputs.segmentation.currentNode(), "liver"), expected)
    assert "on 2 of 6 slices" in app.press(app.panel.submitButton)
    assert fake.submissions[0][0]["coverage"] == {"liver": {"axis": 2, "slices": [2, 3]}}


def test_drawn_slices_alone_are_submitted_as_only_those_slices(app, fake, volume):
    node, mine = new_segmentation(app, volume), np.zeros((6, 24, 20), bool)
    mine[[1, 4], 3:9, 3:9] = True
    app.paint(volume, node, "cyst", mine)
    assert "nothing to submit" in app.press(app.panel.submitButton)
    tick(app, "cyst")
    app.press(app.panel.submitButton)
    assert fake.submissions[0][0]["coverage"] == {"cyst": {"axis": 2, "slices": [1, 4]}}


def test_markups_are_sent_as_voxels_under_a_transform(app, fake, volume):
    shift, correct = np.array([50, -7, 12]), app.panel.correct
    transform = app.scene.AddNewNodeByClass("vtkMRMLLinearTransformNode")
    transform.SetMatrixTransformToParent(slicer.util.vtkMatrixFromArray(np.c_[np.eye(4)[:, :3], [*shift, 1]]))
    volume.SetAndObserveTransformNodeID(transform.GetID())
    correct.label.setEditText("cyst")
    for kind, ijk in [("inside", (4, 5, 2)), ("outside", (15, 20, 3))]:
        app.panel.logic.marks(volume, "cyst", kind).AddControlPointWorld(vtk.vtkVector3d(*ras(volume, ijk) + shift))
    box = app.panel.logic.marks(volume, "cyst", "box")
    box.SetCenterWorld(ras(volume, (10, 10, 2)) + shift)
    box.SetSize(4.2, 6.5, 0)
    app.press(app.panel.inputs.runButton)
    assert fake.jobs[0]["labels"] == ["liver", "cyst"]
    assert [(click["ijk"], click["positive"]) for click in fake.jobs[0]["clicks"]] == [
        ([4, 5, 2], True),
        ([15, 20, 3], False),
    ]
    assert fake.jobs[0]["boxes"] == [{"label": "cyst", "first": [8, 7, 2], "last": [12, 13, 2]}]
    assert np.array_equal(app.voxels(volume, app.panel.inputs.segmentation.currentNode(), "liver"), fake.square(0, 1).T)

    app.panel.logic.marks(volume, "cyst", "inside").AddControlPoint(900, 0, 0)
    assert "outside the scan" in app.press(app.panel.refineButton)
    app.press(correct.clearButton)
    app.press(app.panel.refineButton)
    assert fake.jobs[1]["clicks"] == fake.jobs[1]["boxes"] == []


def test_the_diagnosis_and_locks_survive_a_scene_whose_slices_slicer_reverses(app, fake, volume, result, tmp_path):
    edited = edit(app, volume, result, 1)
    app.panel.logic.marks(volume, "liver", "inside").AddControlPoint(*ras(volume, (4, 5, 3)))
    app.panel.refresh()
    before = app.panel.review.diagnosis
    assert slicer.util.saveScene(str(tmp_path / "scene.mrb"))
    app.scene.Clear(0)
    app.until(lambda: app.panel.review.diagnosis is None, 30)
    slicer.util.loadScene(str(tmp_path / "scene.mrb"))
    app.until(lambda: app.panel.review.diagnosis == before, 30)

    volume, result = app.panel.inputs.volume.currentNode(), app.panel.inputs.segmentation.currentNode()
    assert slicer.util.arrayFromVolume(volume)[0, 0, 0] == 2400
    assert app.press(app.panel.refineButton) == ""
    assert (fake.volume.voxels[0, 0, 0], fake.jobs[1]["clicks"][0]["ijk"], locked(app)) == (0, [4, 5, 3], [1])
    refined = app.voxels(volume, result, "liver")[::-1]
    assert np.array_equal(refined[1], edited[1])
    assert np.array_equal(refined[2:], fake.square(0, 2).T[2:])


@pytest.mark.parametrize(("text", "words"), [(json.dumps({"version": 2}), "newer SegBanana"), ("{", "is damaged")])
def test_an_unreadable_record_is_named_and_left_alone(app, volume, result, text, words):
    record = volume.GetNodeReference("SegBanana.Record")
    record.SetText(text)
    app.panel.refresh()
    assert words in app.panel.message.text
    assert (record.GetText(), app.panel.inputs.runButton.enabled) == (text, False)
    app.scene.RemoveNode(record)
    assert app.press(app.panel.inputs.runButton) == ""


def test_segments_that_cannot_be_told_apart_or_lie_off_the_grid_are_refused(app, fake, volume):
    node = new_segmentation(app, volume)
    app.paint(volume, node, "liver", np.ones((6, 24, 20), bool))
    twin = node.GetSegmentation().AddEmptySegment("", "Liver")
    assert "Rename all but one" in app.press(app.panel.inputs.runButton)
    node.GetSegmentation().RemoveSegment(twin)
    volume.SetSpacing(2, 1, 3)
    assert "does not lie on the voxels" in app.press(app.panel.inputs.runButton)
    assert fake.jobs == []


def test_nothing_goes_to_a_hosted_engine_without_consent(app, fake, volume, answer):
    inputs = app.panel.inputs
    assert (inputs.engine.currentText, inputs.warning.visible) == ("local", False)
    inputs.engine.setCurrentText("gemini")
    assert "Google" in inputs.warning.text
    assert app.press(inputs.runButton) == "Nothing was sent."
    with pytest.raises(SegBananaError, match="allowHosted"):
        app.panel.logic.run(volume, labels=["liver"], engine="gemini").wait()
    assert "volumes" not in fake.calls
    answer.accept = True
    app.press(inputs.runButton)
    app.press(app.panel.refineButton)
    assert ([job["engine"] for job in fake.jobs], len(answer.asked)) == (["gemini"] * 2, 2)
    assert "US$0.50" in answer.asked[0]


def test_a_server_on_another_computer_needs_consent_too(app, fake, volume, answer):
    app.panel.logic.connection.client.isLocal = False
    assert app.press(app.panel.inputs.runButton) == "Nothing was sent."
    assert answer.asked[0].startswith("This scan will be sent to 127.0.0.1, unencrypted.")
    assert "volumes" not in fake.calls


def test_someone_elses_submission_is_replaced_only_on_request(app, fake, volume, result, answer):
    fake.version = 1
    assert app.press(app.panel.submitButton) == "Not submitted. Another user submitted version 1."
    assert fake.submissions == []
    answer.accept = True
    assert "version 2" in app.press(app.panel.submitButton)
    assert "version 3" in app.press(app.panel.submitButton)
    assert len(answer.asked) == 2


def test_a_target_replaces_the_default_ticks(app, fake, volume):
    app.panel.inputs.target.setText("the liver")
    app.press(app.panel.inputs.runButton)
    assert (fake.jobs[0]["target"], "labels" in fake.jobs[0]) == ("the liver", False)
    app.panel.inputs.target.clear()
    tick(app)
    assert app.press(app.panel.inputs.runButton).startswith("Tick a label or type a target.")


def test_the_reading_of_free_text_is_shown(app, fake, volume):
    task = {"side": {"liver": None}, "excluded": ["spleen"], "modality": "CT", "window": [-15.0, 135.0]}
    target = {"resolved_by": ["vocabulary"], "evidence": ["It is CT."], "rationale": ["<b>liv</b>."], "task": task}
    fake.faults["report"] = lambda handler: handler.reply(200, fake._report() | {"target": target})
    app.panel.inputs.target.setText("liv, no spleen")
    assert app.press(app.panel.inputs.runButton) == ""
    assert app.panel.review.reading.text == (
        "Task: liver; not spleen; CT; -15 to 135 HU\nRationale: <b>liv</b>.\nEvidence: It is CT."
    )


def test_a_colour_picture_is_sent_as_one(app, fake):
    pixels = np.random.default_rng(0).integers(0, 255, (1, 8, 9, 3), dtype=np.uint8)
    picture = app.scene.AddNewNodeByClass("vtkMRMLVectorVolumeNode")
    slicer.util.updateVolumeFromArray(picture, pixels)
    fake.faults["jobs"] = lambda handler: handler.reply(400, {"detail": "Enough."})
    assert app.press(app.panel.inputs.runButton) == "Enough."
    assert np.array_equal(np.swapaxes(fake.volume.voxels, 0, 2), pixels)


def test_a_result_in_another_plane_than_the_locks_changes_nothing(app, fake, volume, result):
    fake.faults["report"] = lambda handler: handler.reply(200, {"slice_axis": 1})
    assert "another plane" in app.press(app.panel.refineButton)
    assert np.array_equal(app.voxels(volume, result, "liver"), fake.square(0, 1).T)
