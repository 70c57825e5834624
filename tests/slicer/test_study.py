"""A study of phantoms in the panel, with a real server and the real models."""

import csv
import shutil
import sys
from importlib.util import find_spec

import numpy as np
import pytest
from application import qt
from SegBananaLib.Volumes import gridOf, worldFromIjk

from phantoms import patient
from server.studies import write_phantoms

pytestmark = [pytest.mark.slow, pytest.mark.skipif(not find_spec("monailabel"), reason="needs the server extra")]


def cells(app, column):
    table = app.panel.study.table
    app.panel.study.poll()
    app.until(lambda: app.panel.study.reading.done)
    return [table.item(row, column).text() for row in range(table.rowCount)]


def nodes(app):
    return app.panel.inputs.volume.currentNode(), app.panel.inputs.segmentation.currentNode()


def mark(app, kind, label, *points_ijk, positive=True):
    volume, _ = nodes(app)
    points = [worldFromIjk(volume, gridOf(volume), each) for each in points_ijk]
    app.panel.correct.label.setEditText(label)
    app.panel._onStroke(kind, points, positive)
    app.until(lambda: not app.panel.logic.isBusy)
    assert app.panel.message.text == ""
    return app.voxels(*nodes(app), label).T


def test_from_a_box_to_the_table_through_a_crash(app, tmp_path, monkeypatch):
    studies = write_phantoms(tmp_path, range(3)) / "studies"
    (studies / "p1.nrrd").rename(studies / "p1_0000.nrrd")
    shutil.copy(studies / "p1_0000.nrrd", studies / "p1_0001.nrrd")
    app.panel.server.environment.setText(sys.prefix)
    app.panel.server.studies.setText(str(studies))
    assert app.press(app.panel.next.button) == ""
    assert (cells(app, 0), cells(app, 1)) == (["p0", "p1_0000", "p2"], ["New"] * 3)

    # The first case, from one dragged box.
    app.press(app.panel.next.button)
    assert app.panel.next.hint.text.startswith("Type a label's name")
    truth = patient(0)[1].masks["bright"]
    (left, right), (top, bottom) = ((side.start, side.stop - 1) for side in truth.box[:2])
    drawn = mark(app, "box", "bright", (left, top, 2), (right, bottom, 2))
    assert drawn.any(axis=(0, 1)).sum() >= 3, "a flat box must not limit the structure's length"
    app.paint(*nodes(app), "bright", truth.full().T)
    assert app.press(app.panel.next.button).startswith("Submitted p0")

    # The server segments the rest, and a mark goes on from what it stored.
    app.press(app.panel.study.restButton)
    app.until(lambda: cells(app, 1) == ["To review", "To review", "Labelled"])
    app.panel.study.table.cellDoubleClicked.emit(cells(app, 0).index("p1_0000"), 0)
    app.until(lambda: not app.panel.logic.isBusy)
    assert app.panel.view.sequence.count == 2
    app.panel.view.sequence.setCurrentIndex(1)
    shown = app.views["Red"].GetSliceCompositeNode().GetForegroundVolumeID()
    assert app.scene.GetNodeByID(shown).GetName() == "p1_0001"
    stored = app.voxels(*nodes(app), "bright").T
    corrected = mark(app, "box", "bright", (0, 0, 1), (71, 63, 1), positive=False)
    assert (stored[..., 1].any(), corrected[..., 1].any()) == (True, False)
    assert np.array_equal(corrected[..., 2:], stored[..., 2:])
    assert any(row.quality for row in app.panel.review.diagnosis.slices)

    # Both sides die. The next start needs no button, and the draft is back with its diagnosis.
    app.until(lambda: "Draft" in cells(app, 1), 60)
    diagnosis, home = app.panel.review.diagnosis, app.panel.logic.installation.folder.parent
    app.panel.logic.drafts.keep = lambda _: None
    app.close_panel(keep_settings=True)
    app.open_panel(home)
    app.until(lambda: app.panel.logic.connection and not app.panel.logic.isBusy)
    app.panel.inputs.caseId.setText("p1_0000")
    assert app.press(app.panel.inputs.openButton) == "Your draft is back."
    assert (np.array_equal(app.voxels(*nodes(app), "bright").T, corrected), app.panel.review.diagnosis) == (
        True,
        diagnosis,
    )
    app.press(app.panel.submitButton)
    app.until(lambda: cells(app, 1) == ["To review", "Labelled", "Labelled, in doubt"])

    # A check finds the slice that was cut off, and a mark on the user's own mask changes it as a brush would.
    app.press(app.panel.inputs.openButton)
    assert app.press(app.panel.inputs.checkButton) == ""
    assert 1 in [row.index for row in app.panel.review.diagnosis.doubts]
    app.until(lambda: app.panel.view.overlay.node, 60)
    assert np.array_equal(app.voxels(*nodes(app), "bright").T, corrected)
    brushed = mark(app, "lasso", "bright", (2, 2, 3), (9, 2, 3), (9, 9, 3), (2, 9, 3))
    assert (brushed[5, 5, 3], (corrected & ~brushed).any()) == (True, False)

    monkeypatch.setattr(qt.QFileDialog, "getSaveFileName", lambda *_: str(tmp_path / "volumes.csv"))
    assert app.press(app.panel.study.exportButton).startswith("Saved ")
    with (tmp_path / "volumes.csv").open(encoding="utf-8-sig", newline="") as table:
        rows = list(csv.DictReader(table))
    assert [(x["made_by"], bool(x["volume_low_ml"])) for x in rows] == [("person", False)] * 2 + [("model", True)]
    assert float(rows[0]["volume_ml"]) == pytest.approx(patient(0)[0].millilitres(truth), abs=0.001)

    assert "needs 3 labelled scans" in app.press(app.panel.study.trainButton)
    app.press(app.panel.inputs.nextButton)
    app.press(app.panel.submitButton)
    assert app.panel.next.button.text == "Export volumes…"
    app.press(app.panel.study.trainButton)
    app.until(lambda: cells(app, 0) and app.panel.study.trainButton.text == "Stop training", 60)
    app.press(app.panel.study.trainButton)
    app.until(lambda: cells(app, 0) and "Stopped" in app.panel.study.learning.text, 60)
