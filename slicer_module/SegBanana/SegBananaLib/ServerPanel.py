"""Where the server is: set up and started here, or at an address."""

from __future__ import annotations

from collections.abc import Callable

import qt
import slicer

from .Controls import Widget, button, collapsible, column, confirm, form, lineEdit, row
from .Errors import LargeDownload
from .Logic import SegBananaLogic
from .Setup import OFFER
from .Task import Task

REMEMBERED = ("address", "user", "certificate", "environment", "studies", "supports")
"""In Slicer's settings. The password is not, and nor is the proxy, which may hold one."""
LAST_USED = "SegBanana/lastUsed"


class ServerPanel:
    def __init__(self, logic: SegBananaLogic, start: Callable[..., None], say: Callable[[str], None]) -> None:
        self._logic, self._start, self._say = logic, start, say
        self.address = lineEdit("https://HOST", "http://127.0.0.1:8000")
        self.user = lineEdit("Named as the author of your labels")
        self.password = lineEdit("Only if the server asks")
        self.password.setEchoMode(qt.QLineEdit.Password)
        self.certificate = lineEdit("Only for a private authority")
        self.environment = lineEdit("Optional: your own, with SegBanana installed")
        self.studies = lineEdit("The folder of scans")
        self.supports = lineEdit("Optional: a folder of labelled cases")
        self.proxy = lineEdit("Only if the download needs one: http://HOST:PORT")
        for name in REMEMBERED:
            getattr(self, name).setText(
                slicer.app.userSettings().value(f"SegBanana/{name}") or getattr(self, name).text
            )
        self.connectButton = button("Connect", "Connect to the server at this address.", self._connect)
        self.localButton = button("Start server", "It listens on this computer only.", self._startOrStop)
        self.setUpButton = button("", "Install the server in a folder of its own.", self._setUp)
        self.removeButton = button("Remove", "Delete the server. Scans, labels and drafts stay.", self._remove)
        self.saveButton = button("Save for offline…", "For a like computer that has no network.", self._saveOffline)
        self.offlineButton = button("Set up from a folder…", "From what Save for offline wrote.", self._setUpOffline)
        self.folderButton = button("Open a folder of scans…", "Label the scans in a folder.", self._openFolder)
        remote = form(
            ("Address", row(self.address, self.connectButton)),
            ("User", self.user),
            ("Password", self.password),
            ("Certificate", _browsable(self.certificate, lambda: qt.QFileDialog.getOpenFileName(None, "Certificate"))),
        )
        local = form(
            ("Scans", _browsable(self.studies, lambda: _folder("Scans"))),
            ("Supports", _browsable(self.supports, lambda: _folder("Labelled cases"))),
            ("Python", _browsable(self.environment, lambda: _folder("Python environment"))),
            ("Proxy", self.proxy),
        )
        buttons = (self.localButton, self.setUpButton, self.removeButton), (self.saveButton, self.offlineButton)
        here = collapsible("On this computer", column(local, *(row(*each, stretch=None) for each in buttons)))
        self.section = collapsible("", column(collapsible("On another computer", remote), here), collapsed=True)

    @property
    def prefersRemote(self) -> bool:
        return slicer.app.userSettings().value(LAST_USED) == "remote"

    @property
    def canStart(self) -> bool:
        return bool(self.environment.text.strip()) or self._logic.installation.state == "ready"

    def refresh(self) -> None:
        logic, title, state = self._logic, "Server: not connected", self._logic.installation.state
        if connection := logic.connection:
            title = "Server: " + ("this computer" if connection.client.isLocal else connection.client.host)
        self.section.text = title
        self.localButton.setText("Stop server" if logic.localServer else "Start server")
        self.localButton.setEnabled(logic.localServer is not None or not logic.isBusy)
        self.setUpButton.setText("Update" if state in ("ready", "outdated") else "Set up")
        for each in (self.connectButton, self.setUpButton, self.offlineButton, self.folderButton):
            each.setEnabled(not logic.isBusy)
        self.removeButton.setEnabled(state != "absent" and not logic.isBusy)
        self.saveButton.setEnabled(state == "ready" and not logic.isBusy)
        self.folderButton.setVisible(self.canStart and not self.prefersRemote)

    def startHere(self) -> None:
        fields = (self.environment, self.studies, self.supports, self.user)
        self._start(lambda: self._logic.openStudy(*(field.text for field in fields)), self._onConnected)

    def _connect(self) -> None:
        fields = (self.address, self.user, self.password, self.certificate)
        self._start(lambda: self._logic.connect(*(field.text for field in fields)), self._onConnected)

    def _startOrStop(self) -> None:
        if self._logic.localServer:
            self._start(self._logic.stopServer)
        else:
            self.startHere()

    def _openFolder(self) -> None:
        if folder := _folder("The folder of scans"):
            self.studies.setText(folder)
            self.startHere()

    def _setUp(self, allowLarge: bool = False) -> None:
        def failed(task: Task) -> None:
            if isinstance(task.error, LargeDownload) and confirm(f"{task.error}\n\nTake that one?", "Download"):
                self._setUp(allowLarge=True)

        own = self._logic.installation
        if own.state != "absent" or confirm(OFFER.format(folder=own.folder), "Set up"):
            options = {"proxy": self.proxy.text, "allowLarge": allowLarge}
            self._start(lambda: self._logic.setUp(**options), self._onSetUp, failed)

    def _setUpOffline(self) -> None:
        if folder := _folder("The folder that Save for offline wrote"):
            self._start(lambda: self._logic.setUp(offline=folder), self._onSetUp)

    def _onSetUp(self, task: Task) -> None:
        self.environment.clear()
        self.startHere()

    def _saveOffline(self) -> None:
        if folder := _folder("Where to save the server"):
            self._start(lambda: self._logic.saveOffline(folder), lambda task: self._say(f"Saved {task.result}."))

    def _remove(self) -> None:
        if confirm(f"Delete {self._logic.installation.folder}? Your scans, labels and drafts stay.", "Remove"):
            self._start(self._logic.remove, lambda _: self._say("The server was removed."))

    def _onConnected(self, task: Task) -> None:
        settings, logic = slicer.app.userSettings(), self._logic
        for name in REMEMBERED:
            settings.setValue(f"SegBanana/{name}", getattr(self, name).text)
        isHere = logic.localServer and logic.connection and logic.connection.client.url == logic.localServer.url
        settings.setValue(LAST_USED, "local" if isHere else "remote")
        self.section.collapsed = True


def _folder(caption: str) -> str:
    return qt.QFileDialog.getExistingDirectory(None, caption)


def _browsable(edit: Widget, ask: Callable[[], str]) -> Widget:
    return row(edit, button("Browse…", "", lambda: edit.setText(ask() or edit.text)))
