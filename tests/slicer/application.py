"""Stands in for the Slicer application around slicer-core's real scene, nodes and logics."""

import os
import sys
import time
import unittest
from pathlib import Path
from types import ModuleType, SimpleNamespace

import numpy as np
import slicer_widgets
import strict_qt
from PySide6 import QtCore, QtWidgets

MODULE = Path(os.environ.get("SEGBANANA_MODULE") or Path(__file__).parents[2] / "slicer_module" / "SegBanana")
"""The variable names an unpacked extension, to try that in place of the checkout."""

# The slicer package imports every file in every folder named "slicer" on the path, which would include this one.
path, sys.path = sys.path, [each for each in sys.path if Path(each).resolve() != Path(__file__).resolve().parents[1]]
import slicer.util  # noqa: E402
import vtk  # noqa: E402

import slicer  # noqa: E402

sys.path = [*path, str(MODULE)]
sys.modules["qt"] = qt = strict_qt.module()
sys.modules["ctk"] = ctk = ModuleType("ctk")
ctk.ctkCollapsibleButton, slicer.qMRMLNodeComboBox = (
    slicer_widgets.ctkCollapsibleButton,
    slicer_widgets.qMRMLNodeComboBox,
)


class ScriptedLoadableModule:
    def __init__(self, parent):
        self.parent = parent


class ScriptedLoadableModuleWidget:
    def __init__(self, parent):
        self.parent, self.layout = parent, parent.layout()

    def setup(self):
        pass


class ScriptedLoadableModuleLogic:
    pass


class ScriptedLoadableModuleTest(unittest.TestCase):
    def delayDisplay(self, message):
        print(message)


bases = sys.modules["slicer.ScriptedLoadableModule"] = ModuleType("slicer.ScriptedLoadableModule")
vars(bases).update({name: each for name, each in globals().items() if name.startswith("ScriptedLoadable")})


class Editor:
    """Segment Editor's widget, over the history class that it really uses."""

    def __init__(self):
        self.history, self.node, self.segment_id, self.effect = slicer.vtkSegmentationHistory(), None, None, ""
        self.history.SetMaximumNumberOfStates(10)
        self.saveStateForUndo = self.history.SaveState
        self.undo, self.redo = self.history.RestorePreviousState, self.history.RestoreNextState

    def setSegmentationNode(self, node):
        if node is not self.node:
            self.node = node
            self.history.SetSegmentation(node.GetSegmentation())

    def setSourceVolumeNode(self, volume):
        self.volume = volume

    def setCurrentSegmentID(self, segment_id):
        self.segment_id = segment_id

    def setActiveEffectByName(self, name):
        self.effect = name

    def activeEffect(self):
        return SimpleNamespace(setParameter=lambda name, value: None)


class SliceWidget:
    """A slice view's widget and its view, over a real interactor and renderer that never draw."""

    def __init__(self, logic):
        self.mrmlSliceNode, self._window, self._interactor = (
            logic.GetSliceNode,
            vtk.vtkRenderWindow(),
            vtk.vtkRenderWindowInteractor(),
        )
        self._window.AddRenderer(vtk.vtkRenderer())

    def sliceView(self):
        return SimpleNamespace(
            interactor=lambda: self._interactor, renderWindow=lambda: self._window, scheduleRender=lambda: None
        )

    def drag(self, *points_ras):
        """Press the left button at the first point, move through the rest, and let go."""
        to_xy = np.linalg.inv(slicer.util.arrayFromVTKMatrix(self.mrmlSliceNode().GetXYToRAS()))
        pixels = [np.rint(to_xy @ [*each, 1])[:2].astype(int).tolist() for each in points_ras]
        moves = [("MouseMoveEvent", each) for each in pixels[1:]]
        for event, pixel in [("LeftButtonPressEvent", pixels[0]), *moves, ("LeftButtonReleaseEvent", pixels[-1])]:
            self._interactor.SetEventPosition(*pixel)
            self._interactor.InvokeEvent(event)


class Application:
    def __init__(self, folder):
        self.qt = QtWidgets.QApplication.instance() or QtWidgets.QApplication(["slicer", "-platform", "offscreen"])
        self.settings = QtCore.QSettings(str(folder / "settings.ini"), QtCore.QSettings.IniFormat)
        self.scene, self.logic = slicer.vtkMRMLScene(), slicer.vtkSlicerApplicationLogic()
        self.window, self.panel, self.editor, self.status = QtWidgets.QWidget(), None, Editor(), []
        QtWidgets.QHBoxLayout(self.window)
        self._add_logics(folder)
        self.views = {name: self._add_view(name, plane) for name, plane in [("Red", "Axial"), ("Green", "Coronal")]}
        self.widgets = {name: SliceWidget(view) for name, view in self.views.items()}
        self.folder, self.panels = folder, 0
        slicer.app, slicer.mrmlScene = self, self.scene
        vars(slicer.util).update(
            mainWindow=lambda: self.window,
            startupEnvironment=lambda: dict(os.environ),
            getModuleWidget=self._module_widget,
            selectModule=lambda name: self.panel.enter() if name == "SegBanana" else self.panel.exit(),
            showStatusMessage=lambda text, duration: self.status.append(text),
            saveScene=self.scene.WriteToMRB,
            loadScene=self.scene.ReadFromMRB,
            clickAndDrag=self._click,
        )

    def applicationLogic(self):
        return self.logic

    def userSettings(self):
        return self.settings

    def processEvents(self):
        self.qt.processEvents()

    def layoutManager(self):
        return SimpleNamespace(
            mrmlSliceLogics=self.logic.GetSliceLogics,
            sliceWidget=self.widgets.get,
            sliceViewNames=self.widgets.keys,
            threeDViewCount=0,
        )

    def open_panel(self, home=None):
        """`home` is where the module keeps its server and its drafts. By default it is a new folder."""
        from SegBanana import SegBananaWidget

        self.panels += 1
        os.environ["SEGBANANA_HOME"] = str(home or self.folder / f"home {self.panels}")
        frame = qt.QWidget()
        qt.QVBoxLayout(frame)
        self.window.layout().addWidget(frame)
        self.panel = SegBananaWidget(frame)
        self.panel.setup()
        self.panel.enter()
        self.window.show()
        self.window.activateWindow()
        self.processEvents()
        return self.panel

    def close_panel(self, keep_settings=False):
        self.panel.cleanup()
        self.panel.parent.setParent(None)
        self.panel, self.editor = None, Editor()
        self.scene.Clear(0)
        if not keep_settings:
            self.settings.clear()
        for view, plane in zip(self.views.values(), ("Axial", "Coronal"), strict=True):
            view.GetSliceNode().SetOrientation(plane)

    def until(self, condition, seconds=600):
        deadline = time.monotonic() + seconds
        while not condition():
            assert time.monotonic() < deadline, f"still waiting; the panel says: {self.panel.message.text}"
            self.processEvents()
            time.sleep(0.005)

    def press(self, button):
        """Click, and let the event loop finish what that starts. Returns what the panel then says."""
        self.panel.refresh()
        assert button.enabled
        button.click()
        self.until(lambda: not self.panel.logic.isBusy)
        return self.panel.message.text

    def paint(self, volume, node, name, voxels):
        """One step in Segment Editor, after which the segment holds these voxels, [k, j, i]."""
        segmentation = node.GetSegmentation()
        segment_id = segmentation.GetSegmentIdBySegmentName(name) or segmentation.AddEmptySegment("", name)
        self.editor.setSegmentationNode(node)
        self.editor.saveStateForUndo()
        image, matrix = slicer.vtkOrientedImageData(), vtk.vtkMatrix4x4()
        image.SetDimensions(voxels.shape[::-1])
        image.AllocateScalars(vtk.VTK_UNSIGNED_CHAR, 1)
        volume.GetIJKToRASMatrix(matrix)
        image.SetImageToWorldMatrix(matrix)
        vtk.util.numpy_support.vtk_to_numpy(image.GetPointData().GetScalars())[:] = voxels.ravel()
        assert slicer.vtkSlicerSegmentationsModuleLogic.SetBinaryLabelmapToSegment(image, node, segment_id)

    def voxels(self, volume, node, name):
        """[k, j, i], by Slicer's own export."""
        segment_id = node.GetSegmentation().GetSegmentIdBySegmentName(name)
        assert segment_id, f"no segment is named {name}"
        return slicer.util.arrayFromSegmentBinaryLabelmap(node, segment_id, volume) > 0

    def _click(self, view, button="Left", start=(0, 0), end=(0, 0), steps=1):
        ras = view.mrmlSliceNode().GetXYToRAS().MultiplyPoint([*start, 0, 1])
        if button == "Left" and self.editor.effect == "Paint":
            volume, node, matrix = self.editor.volume, self.editor.node, vtk.vtkMatrix4x4()
            name = node.GetSegmentation().GetSegment(self.editor.segment_id).GetName()
            volume.GetRASToIJKMatrix(matrix)
            i, j, k = np.rint(matrix.MultiplyPoint(ras)[:3]).astype(int)
            voxels = self.voxels(volume, node, name)
            voxels[k, j - 1 : j + 2, i - 1 : i + 2] = True
            self.paint(volume, node, name, voxels)

    def _module_widget(self, name):
        editor = SimpleNamespace(editor=self.editor, selectParameterNode=lambda: None)
        return {"SegBanana": self.panel, "SegmentEditor": editor}[name]

    def _add_logics(self, folder):
        scene, logic = self.scene, self.logic
        self.cache, self.io = slicer.vtkCacheManager(), slicer.vtkDataIOManager()
        self.cache.SetRemoteCacheDirectory(str(folder))
        self.io.SetCacheManager(self.cache)
        scene.SetCacheManager(self.cache)
        scene.SetDataIOManager(self.io)
        logic.SetMRMLScene(scene)
        logic.SetSliceLogics(vtk.vtkCollection())
        logic.GetColorLogic().SetMRMLScene(scene)
        logic.GetColorLogic().AddDefaultColorNodes()
        logic.SetModuleLogic("Colors", logic.GetColorLogic())
        slicer.vtkMRMLSliceNode.AddDefaultSliceOrientationPresets(scene, True)
        slicer.modules = SimpleNamespace()
        for name, made in {
            "Terminologies": slicer.vtkSlicerTerminologiesModuleLogic(),
            "Volumes": slicer.vtkSlicerVolumesLogic(),
            "Segmentations": slicer.vtkSlicerSegmentationsModuleLogic(),
            "Markups": slicer.vtkSlicerMarkupsLogic(),
            "Texts": slicer.vtkSlicerTextsLogic(),
        }.items():
            made.SetMRMLApplicationLogic(logic)
            made.SetMRMLScene(scene)
            logic.SetModuleLogic(name, made)
            setattr(slicer.modules, name.lower(), SimpleNamespace(logic=lambda made=made: made))

    def _add_view(self, name, plane):
        view = slicer.vtkMRMLSliceLogic()
        view.SetMRMLApplicationLogic(self.logic)
        view.SetMRMLScene(self.scene)
        view.AddSliceNode(name).SetOrientation(plane)
        view.ResizeSliceNode(512, 512)
        self.logic.GetSliceLogics().AddItem(view)
        return view
