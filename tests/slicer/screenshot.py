"""Make docs/images/slicer-panel.png: the real panel beside a slice that slicer-core renders, after a real run.

Usage: PYTHONPATH=tests xvfb-run python tests/slicer/screenshot.py OUT.png [SCENE.mrb]
The scene is reused if it exists, and saved otherwise.
"""

import sys
import tempfile
from pathlib import Path

import numpy as np
import SimpleITK as sitk
from application import Application, slicer, vtk
from chest_crops import VALUES, chest
from PySide6 import QtGui, QtWidgets
from vtk.util.numpy_support import vtk_to_numpy

SLICES, DRAWN, HEIGHT = slice(6, 22), (5, 12), 860
COLOURS = [(0.25, 0.8, 0.45), (0.95, 0.75, 0.2)]


def segment(app, labels):
    app.press(app.panel.inputs.nextButton)
    volume, node = app.panel.inputs.volume.currentNode(), app.panel.inputs.segmentation.currentNode()
    for number, (name, value) in enumerate(VALUES.items()):
        app.paint(volume, node, name, (labels == value) & np.isin(np.arange(len(labels)), DRAWN)[:, None, None])
        node.GetSegmentation().GetNthSegment(number).SetColor(COLOURS[number])
    volume.GetDisplayNode().AutoWindowLevelOff()
    volume.GetDisplayNode().SetWindowLevel(1500, -400)
    app.panel.logic.run(volume, node, labels=list(VALUES)).wait()


def render(app, view):
    window, renderer, interactor = vtk.vtkRenderWindow(), vtk.vtkRenderer(), vtk.vtkRenderWindowInteractor()
    window.SetOffScreenRendering(True)
    window.SetSize(HEIGHT, HEIGHT)
    window.AddRenderer(renderer)
    interactor.SetRenderWindow(window)
    view.ResizeSliceNode(HEIGHT, HEIGHT)
    view.GetSliceNode().SetFieldOfView(380, 380, 1)
    mapper, actor = vtk.vtkImageMapper(), vtk.vtkActor2D()
    mapper.SetInputConnection(view.GetImageDataConnection())
    mapper.SetColorWindow(255)
    mapper.SetColorLevel(127.5)
    actor.SetMapper(mapper)
    renderer.AddViewProp(actor)  # before the overlays, or they come out dark
    factory = slicer.vtkMRMLSliceViewDisplayableManagerFactory.GetInstance()
    factory.SetMRMLApplicationLogic(app.logic)
    factory.RegisterDisplayableManager("vtkMRMLSegmentationsDisplayableManager2D")
    group = factory.InstantiateDisplayableManagers(renderer)
    group.SetMRMLDisplayableNode(view.GetSliceNode())
    window.Render()
    grab = vtk.vtkWindowToImageFilter()
    grab.SetInput(window)
    grab.Update()
    pixels = vtk_to_numpy(grab.GetOutput().GetPointData().GetScalars()).reshape(HEIGHT, HEIGHT, 3)[::-1].copy()
    return QtGui.QImage(pixels, HEIGHT, HEIGHT, 3 * HEIGHT, QtGui.QImage.Format_RGB888).copy()


def main(folder, output, scene=None):
    app = Application(folder)
    app.qt.setStyle("Fusion")
    panel = app.open_panel()
    scan, labels = (image[:, :, SLICES] for image in chest())
    (folder / "studies").mkdir()
    sitk.WriteImage(scan, folder / "studies/CTChest4.nrrd")
    panel.server.environment.setText(sys.prefix)
    panel.server.studies.setText(str(folder / "studies"))
    app.press(panel.server.localButton)
    if scene and Path(scene).exists():
        slicer.util.loadScene(scene)
    else:
        segment(app, sitk.GetArrayFromImage(labels))
        if scene:
            slicer.util.saveScene(scene)
    panel.refresh()
    panel.review.nextDoubt()
    picture = QtWidgets.QLabel()
    picture.setPixmap(QtGui.QPixmap(render(app, app.views["Red"])))
    panel.parent.setFixedSize(470, HEIGHT)
    app.window.layout().setContentsMargins(0, 0, 0, 0)
    app.window.layout().addWidget(picture)
    for _ in range(5):
        app.processEvents()
        app.window.adjustSize()
    app.window.grab().save(output)
    panel.cleanup()


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as scratch:
        main(Path(scratch), *sys.argv[1:])
