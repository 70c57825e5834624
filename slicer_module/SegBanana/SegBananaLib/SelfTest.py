"""What only the Slicer application can show: discovery, PythonQt, the mouse, Segment Editor and saving.

It needs an empty scene, and a connection or a server that can start. It adds nothing to any study.
"""

from __future__ import annotations

import contextlib
import os
import tempfile
import time
from collections.abc import Callable
from pathlib import Path
from typing import Any

import numpy as np
import slicer
from slicer.ScriptedLoadableModule import ScriptedLoadableModuleTest

from . import Views
from .Case import Case
from .Errors import SegBananaError
from .Segments import SURFACE
from .Volumes import Node, arrayFromMatrix, gridOf, matrixFromArray, worldFromIjk

LABEL = "self-test rod"
CENTRE_IJK = (32, 32, 1)
PATIENCE_S = 900


class SegBananaTest(ScriptedLoadableModuleTest):
    def runTest(self) -> None:
        if any(slicer.util.getNodesByClass(kind) for kind in ("vtkMRMLVolumeNode", "vtkMRMLSegmentationNode")):
            raise SegBananaError("The self-test closes the scene. Save your work and close it yourself first.")
        slicer.util.selectModule("SegBanana")
        self.panel = slicer.util.getModuleWidget("SegBanana")
        with contextlib.ExitStack() as cleanUp:
            folder = cleanUp.enter_context(tempfile.TemporaryDirectory())
            if self.panel.logic.connection is None:
                environment = os.environ.get("SEGBANANA_PYTHON") or self.panel.server.environment.text
                cleanUp.callback(self.panel.logic.close)
                self.panel.logic.startServer(environment, folder).wait()
            cleanUp.callback(slicer.mrmlScene.Clear, 0)
            self.click()
            self.lassoAndUndo()
            self.overlayAndSurface()
            self.paintAndRefine()
            self.undoAndRedo()
            self.saveAndReopen(str(Path(folder, "scene.mrb")))
        self.delayDisplay("SegBanana's self-test passed")

    def click(self) -> None:
        self.delayDisplay("Click in a rod")
        panel, volume = self.panel, _obliqueRod()
        self._until(lambda: panel.inputs.volume.currentNode() is volume and panel.correct.editButton.enabled)
        Views.jump(volume, gridOf(volume), CENTRE_IJK)
        panel.correct.label.setEditText(LABEL)
        panel.inputs.engine.setCurrentText("local")
        self._mark("click", CENTRE_IJK)
        self.assertTrue(self._voxels()[CENTRE_IJK])
        self.assertFalse(self._voxels()[2, 2, 1])
        self.assertTrue(panel.review.sliceTitle.text.startswith("Slice 1 "))

    def lassoAndUndo(self) -> None:
        self.delayDisplay("Drag a lasso and a box, and undo each")
        before = self._voxels()
        self._mark("lasso", (2, 2, 1), (12, 2, 1), (12, 12, 1), (2, 12, 1))
        self.assertTrue(self._voxels()[9, 5, 1])
        self.panel.correct.signButton.click()
        self._mark("box", (28, 28, 1), (36, 36, 1))
        self.panel.correct.signButton.click()
        self.assertFalse(self._voxels()[30, 30, 1])
        self.panel.correct.undoButton.click()
        self.assertTrue(self._voxels()[30, 30, 1])
        self.panel.correct.undoButton.click()
        self.assertTrue(np.array_equal(self._voxels(), before))

    def overlayAndSurface(self) -> None:
        self.delayDisplay("Show the surface, and hide the doubts")
        view, segments = self.panel.view, self.panel.inputs.segmentation.currentNode().GetSegmentation()
        view.surfaceButton.click()
        self.assertTrue(segments.GetNthSegment(0).GetRepresentation(SURFACE).GetNumberOfPoints())
        view.surfaceButton.click()
        self.assertFalse(segments.ContainsRepresentation(SURFACE))
        if view.doubtsButton.checked:
            view.doubtsButton.click()
            self.assertIsNone(view.overlay.node)
            view.doubtsButton.click()

    def paintAndRefine(self) -> None:
        self.delayDisplay("Paint in Segment Editor, and refine")
        panel, volume = self.panel, self.panel.inputs.volume.currentNode()
        Views.jump(volume, gridOf(volume), (32, 32, 2))
        panel.correct.editButton.click()
        editor = slicer.util.getModuleWidget("SegmentEditor").editor
        editor.setActiveEffectByName("Paint")
        editor.activeEffect().setParameter("BrushSphere", 0)
        self._clickAt(volume, (12, 32, 2))
        editor.setActiveEffectByName("")
        slicer.util.selectModule("SegBanana")
        self._until(lambda: panel.review.diagnosis.slices[2].locked == (LABEL,))
        self.painted, self.beforeRefine = self._voxels(), panel.review.diagnosis
        self.assertTrue(self.painted[12, 32, 2])
        panel.refineButton.click()
        self._finish()
        self.assertTrue(np.array_equal(self._voxels()[:, :, 2], self.painted[:, :, 2]))

    def undoAndRedo(self) -> None:
        self.delayDisplay("Undo the result, and redo it")
        refined, afterRefine = self._voxels(), self.panel.review.diagnosis
        self.assertNotEqual(afterRefine, self.beforeRefine)
        self.panel.correct.undoButton.click()
        self.assertTrue(np.array_equal(self._voxels(), self.painted))
        self.assertEqual(self.panel.review.diagnosis, self.beforeRefine)
        self.panel.correct.redoButton.click()
        self.assertTrue(np.array_equal(self._voxels(), refined))
        self.assertEqual(self.panel.review.diagnosis, afterRefine)

    def saveAndReopen(self, path: str) -> None:
        self.delayDisplay("Save the scene, and reopen it")
        diagnosis = self.panel.review.diagnosis
        self.assertTrue(slicer.util.saveScene(path))
        slicer.mrmlScene.Clear(0)
        self._until(lambda: self.panel.review.diagnosis is None)
        slicer.util.loadScene(path)
        self._until(lambda: self.panel.review.diagnosis is not None)
        self.assertEqual(self.panel.review.diagnosis, diagnosis)

    def _mark(self, kind: str, *pointsIjk: tuple[int, ...]) -> None:
        view, volume = slicer.app.layoutManager().sliceWidget("Red"), self.panel.inputs.volume.currentNode()
        self.panel.correct.toolButtons[kind].click()
        interactor, pixels = view.sliceView().interactor(), [_pixel(view, volume, ijk) for ijk in pointsIjk]
        events = [("LeftButtonPressEvent", pixels[0]), *(("MouseMoveEvent", each) for each in pixels)]
        for event, pixel in (*events, ("LeftButtonReleaseEvent", pixels[-1])):
            interactor.SetEventPosition(*pixel)
            interactor.InvokeEvent(event)
        self.panel.correct.toolButtons[kind].click()
        self._finish()

    def _finish(self) -> None:
        """Only the event loop drives the task, as it does for a user."""
        self.assertTrue(self.panel.logic.isBusy, self.panel.message.text)
        self._until(lambda: not self.panel.logic.isBusy, PATIENCE_S)
        self.assertIsNone(self.panel.logic.task.error)

    def _until(self, condition: Callable[[], bool], seconds: float = 20) -> None:
        deadline = time.monotonic() + seconds
        while not condition():
            self.assertLess(time.monotonic(), deadline, f"The panel did not follow. {self.panel.message.text}")
            slicer.app.processEvents()
            time.sleep(0.005)

    def _voxels(self) -> np.ndarray:
        case = Case(self.panel.inputs.volume.currentNode(), self.panel.inputs.segmentation.currentNode())
        (segmentId,) = case.names
        return case.mask(segmentId).within(case.record.grid.box)

    def _clickAt(self, volume: Node, ijk: tuple[int, ...]) -> None:
        view = slicer.app.layoutManager().sliceWidget("Red")
        slicer.app.processEvents()
        xy = _pixel(view, volume, ijk)
        slicer.util.clickAndDrag(view, button="None", start=xy, end=xy, steps=1)
        slicer.util.clickAndDrag(view, start=xy, end=xy, steps=1)


def _pixel(view: Any, volume: Node, ijk: tuple[int, ...]) -> list[int]:
    xyToRas = arrayFromMatrix(view.mrmlSliceNode().GetXYToRAS())
    return [round(part) for part in np.linalg.solve(xyToRas, [*worldFromIjk(volume, gridOf(volume), ijk), 1])[:2]]


def _obliqueRod() -> Node:
    j, i = np.ogrid[:64, :64]
    noise = np.random.default_rng(0).normal(0, 4, (3, 64, 64))
    cos, sin = np.cos(0.3), np.sin(0.3)
    ijkToRas = np.array([[-1, 0, 0, 30], [0, -cos, -4 * sin, 20], [0, -sin, 4 * cos, 10], [0, 0, 0, 1]])
    volume = slicer.mrmlScene.AddNewNodeByClass("vtkMRMLScalarVolumeNode", "SegBanana self-test")
    volume.SetIJKToRASMatrix(matrixFromArray(ijkToRas))
    slicer.util.updateVolumeFromArray(volume, (50 + 150 * (np.hypot(i - 32, j - 32) < 12) + noise).astype(np.int16))
    volume.CreateDefaultDisplayNodes()
    return volume
