"""The one thing to do next, at the top of the panel."""

from __future__ import annotations

from typing import Any

from .Case import Case
from .Controls import Widget, button, column, plainLabel

Step = tuple[str, str, Widget]
"""A hint, the words on the button, and the panel's own button that it presses."""


class NextStep:
    def __init__(self) -> None:
        self._target: Widget = None
        self.hint, self.button = plainLabel(), button("", "", lambda: self._target.click())
        self.button.setMinimumHeight(36)
        self.button.setStyleSheet("font-weight: bold;")
        self.widget = column(self.hint, self.button)

    def show(self, step: Step, isBusy: bool) -> None:
        self.button.setEnabled(not isBusy)
        if isBusy and self.hint.text:  # half-done work says nothing of what comes next
            return
        hint, words, self._target = step
        self.hint.setText(hint)
        self.button.setText(words)
        self.button.setVisible(self._target is not None)


def nextStep(panel: Any, case: Case | None, isSubmitted: bool) -> Step:
    logic, server, study = panel.logic, panel.server, panel.study
    if logic.connection is None:
        return _toConnect(panel)
    facts, listed = logic.connection.capabilities, study.worklist.cases if study.worklist else []
    if case is None or isSubmitted or logic.connection.isStranger(case.record):
        if logic.isOnSample and not facts["labelled"]:
            return "See it work on a chest CT, or open your own scans.", "Try the sample", panel.sampleButton
        if not facts["cases"]:
            hint = "This study has no scans yet. Load one into Slicer, or open a folder of scans."
            return hint, "Open a folder of scans…", server.folderButton if logic.localServer else None
        if facts["labelled"] >= facts["cases"]:
            return "Every case is labelled.", "Export volumes…", study.exportButton
        drafts = [each["case"] for each in listed if each["draft"]]
        hint = f"You have a draft of {drafts[0]}. Double-click it under Study, or go on." if drafts else ""
        return hint or "Take the case where your review gains most.", "Next case", panel.inputs.nextButton
    if case.revision or (case.names and case.submitted()):
        hint = "Look through the slices, and mark what is wrong. When it is right, submit it."
        return hint, "Submit", panel.submitButton
    if panel.inputs.ticked or panel.inputs.target.text.strip():
        return "Segment the ticked labels on this scan.", "Run", panel.inputs.runButton
    hint = "Type a label's name under Mark and correct. Then drag a box around the structure, or click in it."
    return hint, "", None


def _toConnect(panel: Any) -> Step:
    server, state = panel.server, panel.logic.installation.state
    if server.prefersRemote:
        return f"Your last server was {server.address.text}.", "Connect", server.connectButton
    if server.canStart:
        return "SegBanana runs on this computer.", "Start", server.localButton
    if state == "outdated":
        return "The extension has been updated, and its server must follow.", "Update", server.setUpButton
    if state == "unfinished":
        return "The set-up has not finished.", "Go on setting up", server.setUpButton
    hint = "SegBanana needs a one-time set-up. If your team has a server, connect to it under Server instead."
    return hint, "Set up on this computer", server.setUpButton
