import sys
from importlib.util import find_spec
from pathlib import Path

import pytest

sys.path.append(str(Path(__file__).parent))
HAS_SLICER = find_spec("slicer_core") and find_spec("PySide6")


def pytest_pycollect_makemodule(module_path, parent):
    if not HAS_SLICER and module_path.name != "test_extension.py":
        return Skipped.from_parent(parent, path=module_path)
    return None


class Skipped(pytest.Module):
    def collect(self):
        pytest.skip("needs slicer-core and PySide6-Essentials")


@pytest.fixture(scope="session")
def application(tmp_path_factory):
    from application import Application

    return Application(tmp_path_factory.mktemp("slicer"))


@pytest.fixture
def app(application, monkeypatch):
    """An empty scene and a new panel. An exception in a Qt slot fails the test; Qt itself would only print it."""
    escaped = []
    monkeypatch.setattr(sys, "excepthook", lambda kind, error, trace: escaped.append(error))
    application.open_panel()
    yield application
    application.close_panel()
    if escaped:
        raise escaped[0]


@pytest.fixture
def answer(app, monkeypatch):
    """Answers the panel's real dialogs with `answer.accept`, and keeps their texts in `answer.asked`."""
    from types import SimpleNamespace

    import qt

    def execute(box):
        assert box.textFormat == qt.Qt.PlainText
        user.asked.append(box.text)
        return qt.QMessageBox.Ok if user.accept else qt.QMessageBox.Cancel

    user = SimpleNamespace(accept=False, asked=[])
    monkeypatch.setattr(qt.QMessageBox, "exec_", execute, raising=False)
    return user


@pytest.fixture
def fake(app, tmp_path):
    """A server without models, which the panel is connected to."""
    from fake_server import FakeServer

    server = FakeServer(tmp_path)
    app.panel.server.address.setText(server.url)
    assert app.press(app.panel.server.connectButton) == ""
    yield server
    server.stop()


@pytest.fixture
def volume(app):
    """20 × 24 × 6 voxels, oblique and left-handed."""
    import numpy as np

    import slicer

    node = app.scene.AddNewNodeByClass("vtkMRMLScalarVolumeNode", "scan <i>1</i>")
    ijk_to_ras = np.array([[-1, 0, 0, 30], [0, 0.96, -0.84, -20], [0, 0.28, 2.88, 10], [0, 0, 0, 1]])
    node.SetIJKToRASMatrix(slicer.util.vtkMatrixFromArray(ijk_to_ras))
    slicer.util.updateVolumeFromArray(node, np.arange(2880, dtype=np.int16).reshape(6, 24, 20))
    node.CreateDefaultDisplayNodes()
    app.panel.refresh()
    return node
