"""Picture each state of the real panel during a real study, beside a slice that slicer-core renders.

Usage: PYTHONPATH=tests xvfb-run python tests/slicer/screenshot.py FOLDER
The docs show its slicer-panel.png and slicer-study.png.
"""

import subprocess
import sys
import tempfile
from pathlib import Path

from application import Application, slicer, vtk
from PySide6 import QtGui, QtWidgets
from vtk.util.numpy_support import vtk_to_numpy

WIDTH, HEIGHT = 480, 860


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


def main(folder, output):
    app = Application(folder)
    app.qt.setStyle("Fusion")
    panel, picture = app.open_panel(), QtWidgets.QLabel()
    panel.parent.setFixedSize(WIDTH, HEIGHT)
    app.window.layout().setContentsMargins(0, 0, 0, 0)
    app.window.layout().addWidget(picture)

    def shoot(name, with_slice=False, height=HEIGHT):
        app.until(lambda: not panel.study.reading or panel.study.reading.done)
        panel.refresh()
        picture.setPixmap(QtGui.QPixmap(render(app, app.views["Red"])) if with_slice else QtGui.QPixmap())
        for _ in range(5):
            app.processEvents()
            app.window.adjustSize()
        image = app.window.grab()
        image.copy(0, 0, image.width() if with_slice else WIDTH, height).save(f"{output}/slicer-{name}.png")

    shoot("first")
    panel.server.section.click()
    shoot("server")
    sample = panel.logic.installation.sample
    subprocess.run([sys.executable, "-m", "segbanana", "demo", "--study", "-o", sample], check=True)
    for case in ("case5", "case6"):
        (sample / f"scans/{case}.nrrd").unlink()
    panel.server.user.setText("reader 1")
    panel.server.environment.setText(sys.prefix)
    panel.server.studies.setText(str(sample / "scans"))
    app.press(panel.server.localButton)
    shoot("connected")
    panel.next.button.click()
    app.until(lambda: (panel.logic.task.progress.fraction or 0) > 0.3)
    shoot("running")
    app.until(lambda: not panel.logic.isBusy)
    app.press(panel.submitButton)
    app.press(panel.next.button)
    shoot("opened")
    app.press(panel.next.button)
    app.until(lambda: panel.view.overlay._masks)
    panel.inputs.volume.currentNode().GetDisplayNode().AutoWindowLevelOff()
    panel.inputs.volume.currentNode().GetDisplayNode().SetWindowLevel(1500, -400)
    panel.review.table.selectRow(0)
    panel.correct.toolButtons["lasso"].click()
    shoot("panel", with_slice=True)
    app.press(panel.submitButton)
    app.press(panel.study.restButton)
    app.until(lambda: panel.study.worklist.cases[0]["quality"])
    slicer.mrmlScene.Clear(0)
    shoot("study", height=405)
    panel.cleanup()


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as scratch:
        main(Path(scratch), sys.argv[1])
