"""The Slicer module's set-up, for real: PYTHONPATH=tests/slicer python benchmarks/slicer_setup.py HOME

It presses the panel's own buttons, and downloads all that they do. Set SEGBANANA_MODULE to the qt-scripted-modules
folder of an unpacked extension, to try that in place of the checkout.
"""

import argparse
import subprocess
import tempfile
import time
from pathlib import Path
from typing import Any


def main(scratch: Path) -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("home", type=Path, help="gets the server, and keeps it")
    parser.add_argument("--offline", action="store_true", help="then save it, remove it, and set it up from that")
    options = parser.parse_args()
    from application import Application, qt

    app = Application(scratch)
    qt.QMessageBox.exec_ = lambda box: print(box.text) or qt.QMessageBox.Ok
    qt.QFileDialog.getExistingDirectory = lambda *_: str(scratch)
    panel = app.open_panel(options.home.resolve())

    def press(button: Any) -> None:
        title, started, stages = button.text, time.monotonic(), dict[str, float]()
        button.click()
        app.until(
            lambda: not (stages.setdefault(panel.logic.task.progress.stage, time.monotonic()) and panel.logic.isBusy),
            3600,
        )
        print(f"{title}: {time.monotonic() - started:.0f} s. {panel.message.text}")
        print(*(f"  {when - started:.0f} s: {stage}" for stage, when in stages.items()), sep="\n", flush=True)

    app.until(lambda: not panel.logic.isBusy)
    if not panel.logic.connection:
        press(panel.next.button)
    subprocess.run(["du", "-h", "-d1", panel.logic.installation.folder])
    for button in (panel.server.saveButton, panel.server.removeButton, panel.server.offlineButton) * options.offline:
        press(button)
    press(panel.next.button)
    print(panel.review.summary.text)
    panel.cleanup()


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as folder:
        main(Path(folder))
