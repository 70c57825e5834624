"""The mouse tools, the overlay and drafts, against a server without models."""

import numpy as np
import pytest
from application import qt, slicer
from PySide6.QtTest import QTest
from SegBananaLib import Views
from SegBananaLib.Case import Case
from SegBananaLib.Drafts import Drafts
from SegBananaLib.Errors import SegBananaError
from SegBananaLib.Segments import newSegmentation
from SegBananaLib.Volumes import gridOf, worldFromIjk


@pytest.fixture
def current(app, fake):
    fake.revision, fake.faults["cases"] = 2, lambda handler: handler.reply(404, {"detail": "It lists none."})
    app.press(app.panel.server.connectButton)
    return fake


def drag(app, volume, key, *points_ijk, view="Red", wait=True):
    Views.jump(volume, gridOf(volume), points_ijk[0])
    app.views[view].GetSliceNode().SetFieldOfView(120, 120, 1)
    QTest.keyClick(app.window, key)
    app.widgets[view].drag(*(worldFromIjk(volume, gridOf(volume), ijk) for ijk in points_ijk))
    QTest.keyClick(app.window, key)
    app.until(lambda: not (wait and app.panel.logic.isBusy))
    return app.panel.message.text


def node(app):
    return app.panel.inputs.segmentation.currentNode()


def test_each_tool_applies_at_once_in_any_view_and_a_dragged_box_is_flat(app, current, volume):
    assert drag(app, volume, "c", (4, 5, 2)) == ""
    drag(app, volume, "x", (12, 3, 3), (9, 9, 3), (5, 15, 3))
    QTest.keyClick(app.window, "a")
    drag(app, volume, "s", (2, 7, 1), (9, 7, 4), view="Green")
    drag(app, volume, "l", (-6, 2, 4), (8, 2, 4), (8, 9, 4))
    job = current.jobs[3]
    assert job["clicks"] == [{"label": "liver", "ijk": [4, 5, 2]}]
    assert job["boxes"] == [{"label": "liver", "first": [5, 3, 3], "last": [12, 15, 3]}]
    assert job["scribbles"] == [{"label": "liver", "positive": False, "points": [[2, 7, 1], [9, 7, 4]]}]
    assert job["lassos"] == [{"label": "liver", "positive": False, "points": [[0, 2, 4], [8, 2, 4], [8, 9, 4]]}]
    assert np.array_equal(app.voxels(volume, node(app), "liver"), current.square(0, 4).T)
    assert "segmentation" not in current.calls
    app.press(app.panel.refineButton)
    assert [each.get("initial_is") for each in current.jobs] == ["mine"] * 4 + [None]


def test_undo_takes_back_one_mark_and_the_next_run_goes_without_it(app, current, volume):
    for i in (4, 5, 6):
        drag(app, volume, "c", (i, 5, 2))
    QTest.keyClick(app.window, qt.Qt.Key_Z, qt.Qt.ControlModifier)
    assert np.array_equal(app.voxels(volume, node(app), "liver"), current.square(0, 2).T)
    node(app).GetSegmentation().GetNthSegment(0).SetName("hepar")
    app.panel.correct.label.setEditText("hepar")
    drag(app, volume, "c", (7, 5, 2))
    assert [(x["label"], x["ijk"][0]) for x in current.jobs[3]["clicks"]] == [("hepar", 4), ("hepar", 5), ("hepar", 7)]
    assert np.array_equal(app.voxels(volume, node(app), "hepar"), current.square(0, 4).T)


def test_marks_made_while_the_server_works_follow_in_turn(app, current, volume):
    current.running = True
    for i in (4, 5, 6):
        drag(app, volume, "c", (i, 5, 2), wait=False)
    current.running = False
    app.until(lambda: len(current.jobs) == 3 and not app.panel.logic.isBusy)
    assert [len(job["clicks"]) for job in current.jobs] == [1, 2, 3]


def test_the_views_get_the_mouse_back_outside_the_module(app, current, volume):
    app.panel.correct.toolButtons["click"].click()
    app.panel.exit()
    assert (drag(app, volume, "c", (4, 5, 2)), current.jobs) == ("", [])


@pytest.mark.parametrize(
    ("key", "points", "words"), [("c", [(-9, 5, 2)], "outside the scan"), ("x", [(4, 5, 2)], "encloses nothing")]
)
def test_a_mark_that_means_nothing_is_explained(app, current, volume, key, points, words):
    assert words in drag(app, volume, key, *points)
    assert (current.jobs, slicer.util.getNodesByClass("vtkMRMLSegmentationNode")) == ([], [])


def test_a_released_server_takes_clicks_and_boxes_and_names_the_upgrade_for_the_rest(app, fake, volume):
    assert drag(app, volume, "x", (2, 3, 3), (9, 9, 3)) == ""
    assert fake.jobs[0].keys() == {"engine", "absent", "clicks", "boxes", "labels", "plane", "volume"}
    assert "upgrade SegBanana there" in drag(app, volume, "s", (2, 3, 3), (9, 9, 3))
    assert "upgrade SegBanana there" in app.press(app.panel.inputs.checkButton)
    assert "upgrade SegBanana there" in app.panel.study.learning.text


@pytest.fixture
def own(app, volume):
    app.panel.inputs.segmentation.setCurrentNode(made := newSegmentation(volume))
    voxels = np.zeros((6, 24, 20), bool)
    voxels[1:4, 10:15, 3:9] = True
    app.paint(volume, made, "liver", voxels)
    return voxels


def test_a_mark_on_the_users_own_segment_goes_on_from_it(app, current, volume, own):
    for i in (4, 5):
        assert drag(app, volume, "c", (i, 5, 2)) == ""
    assert [(job["initial_is"], len(job["clicks"])) for job in current.jobs] == [("mine", 1), ("mine", 2)]
    assert all(np.array_equal(each["liver"].T, own) for each in current.initial)
    app.press(app.panel.correct.undoButton)
    drag(app, volume, "c", (6, 5, 2))
    assert (len(current.jobs[2]["clicks"]), app.panel.review.diagnosis) == (1, None)
    assert np.array_equal(current.initial[2]["liver"], current.square(0, 1))


def test_a_mark_on_a_slice_that_the_user_edited_is_obeyed_too(app, current, volume):
    app.press(app.panel.inputs.runButton)
    edited = app.voxels(volume, node(app), "liver")
    edited[2] = False
    app.paint(volume, node(app), "liver", edited)
    drag(app, volume, "c", (4, 5, 2))
    assert (current.jobs[1]["initial_is"], np.array_equal(current.initial[1]["liver"].T, edited)) == ("mine", True)


def test_a_case_of_another_study_is_not_submitted_unasked(app, current, volume, answer):
    app.press(app.panel.inputs.runButton)
    record = Case(volume, node(app)).record
    record.case = {"study": "the sample", "id": "case1", "coverage": {}}
    record.save()
    assert (app.press(app.panel.submitButton), current.submissions) == ("Nothing was submitted.", [])
    assert app.panel.next.button.text == "Next case"


@pytest.mark.parametrize("as_surface", [False, True])
def test_a_check_gives_any_segmentation_a_diagnosis_and_changes_nothing(app, current, volume, own, as_surface):
    theirs = node(app)
    if as_surface:
        theirs.CreateClosedSurfaceRepresentation()
        theirs.SetSourceRepresentationToClosedSurface()
    assert app.press(app.panel.inputs.checkButton) == ""
    assert ((node(app) is theirs) != as_surface, len(app.panel.review.diagnosis.doubts)) == (True, 2)
    checked = app.voxels(volume, node(app), "liver")
    assert np.array_equal(checked, current.initial[0]["liver"].T)
    assert (checked ^ own).sum() <= as_surface * own.sum() / 2


def test_the_overlay_follows_undo_can_be_switched_off_and_is_never_submitted(app, current, volume):
    def shown():
        app.panel.refresh()
        overlay = app.panel.view.overlay.node
        return app.voxels(volume, overlay, "May be wrong").T if overlay else None

    for job in (1, 2):
        drag(app, volume, "c", (4, 5, 2))
        app.until(lambda job=job: np.array_equal(shown(), current.square(3, job)), 30)
    app.press(app.panel.correct.undoButton)
    assert np.array_equal(shown(), current.square(3, 1))
    assert (app.panel.inputs.segmentation.nodeCount(), app.panel.view.overlay.node.GetSaveWithScene()) == (1, 0)
    QTest.keyClick(app.window, "d")
    assert shown() is None


def test_a_known_structure_gets_its_code_and_the_surface_follows_a_mark(app, current, volume):
    drag(app, volume, "c", (4, 5, 2))
    segment = node(app).GetSegmentation().GetNthSegment(0)
    assert "~SCT^10200004^Liver~" in segment.GetTerminology()
    app.press(app.panel.view.surfaceButton)
    before = segment.GetRepresentation("Closed surface").GetCenter()
    drag(app, volume, "c", (4, 5, 2))
    assert np.subtract(segment.GetRepresentation("Closed surface").GetCenter(), before) == pytest.approx(
        [-1, 0, 0], abs=0.1
    )


def test_a_damaged_draft_is_named_and_set_aside(app, volume, own, tmp_path):
    case, drafts = Case(volume, node(app)), Drafts(tmp_path)
    case.record.case = {"study": "s", "id": "c"}
    drafts.keep(case).result()
    assert np.array_equal(drafts.read("s", "c").masks[0].within(case.grid.box).T, own)
    (path,) = tmp_path.glob("*.npz")
    path.write_bytes(path.read_bytes()[:100])
    with pytest.raises(SegBananaError, match="is damaged"):
        drafts.read("s", "c")
    assert (drafts.read("s", "c"), path.with_suffix(".damaged").exists()) == (None, True)
