"""Where the server is: at an address, or started from here."""

from __future__ import annotations

from collections.abc import Callable

import qt
import slicer

from .Controls import Widget, button, collapsible, column, form, lineEdit, plainLabel, row
from .Logic import SegBananaLogic
from .Task import Task

REMEMBERED = ("address", "user", "certificate", "environment", "studies", "supports")
"""In Slicer's settings. The password is not."""


class ServerPanel:
    def __init__(self, logic: SegBananaLogic, start: Callable[..., None]) -> None:
        self._logic, self._start = logic, start
        self.address = lineEdit("https://HOST", "http://127.0.0.1:8000")
        self.user = lineEdit("Named as the author of your labels")
        self.password = lineEdit("Only if the server asks")
        self.password.setEchoMode(qt.QLineEdit.Password)
        self.certificate = lineEdit("Only for a private authority")
        self.environment = lineEdit("The one with SegBanana installed")
        self.studies = lineEdit("The folder of scans")
        self.supports = lineEdit("Optional: a folder of labelled cases")
        for name in REMEMBERED:
            getattr(self, name).setText(
                slicer.app.userSettings().value(f"SegBanana/{name}") or getattr(self, name).text
            )
        self.connectButton = button("Connect", "Connect to the server at this address.", self._connect)
        self.localButton = button("Start server", "It listens on this computer only.", self._startOrStop)
        remote = form(
            ("Address", row(self.address, self.connectButton)),
            ("User", self.user),
            ("Password", self.password),
            ("Certificate", _browsable(self.certificate, lambda: qt.QFileDialog.getOpenFileName(None, "Certificate"))),
        )
        local = form(
            ("Python", _browsable(self.environment, lambda: _folder("Python environment"))),
            ("Studies", _browsable(self.studies, lambda: _folder("Scans"))),
            ("Supports", _browsable(self.supports, lambda: _folder("Labelled cases"))),
        )
        self.section = collapsible("", column(remote, plainLabel("Or on this computer:"), local, self.localButton))

    def refresh(self) -> None:
        logic, title = self._logic, "Server: not connected"
        if connection := logic.connection:
            where = "this computer" if connection.client.isLocal else connection.client.host
            title = "Server: {} · cases labelled: {labelled} of {cases}".format(where, **connection.capabilities)
        self.section.text = title
        self.connectButton.setEnabled(not logic.isBusy)
        self.localButton.setText("Stop server" if logic.localServer else "Start server")
        self.localButton.setEnabled(logic.localServer is not None or not logic.isBusy)

    def _connect(self) -> None:
        fields = (self.address, self.user, self.password, self.certificate)
        self._start(lambda: self._logic.connect(*(field.text for field in fields)), self._onConnected)

    def _startOrStop(self) -> None:
        fields = (self.environment, self.studies, self.supports, self.user)
        if self._logic.localServer:
            self._start(self._logic.stopServer)
        else:
            self._start(lambda: self._logic.startServer(*(field.text for field in fields)), self._onConnected)

    def _onConnected(self, task: Task) -> None:
        for name in REMEMBERED:
            slicer.app.userSettings().setValue(f"SegBanana/{name}", getattr(self, name).text)
        self.section.collapsed = True


def _folder(caption: str) -> str:
    return qt.QFileDialog.getExistingDirectory(None, caption)


def _browsable(edit: Widget, ask: Callable[[], str]) -> Widget:
    return row(edit, button("Browse…", "", lambda: edit.setText(ask() or edit.text)))
