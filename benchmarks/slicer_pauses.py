"""How long the Slicer module holds the main thread: PYTHONPATH=tests:tests/slicer python benchmarks/slicer_pauses.py

The scene is Slicer's own, but nothing is drawn. The server is a stand-in, whose labels are ellipsoids.
"""

import multiprocessing
import tempfile
import time
from collections.abc import Callable
from pathlib import Path
from typing import Any

import numpy as np

SHAPE, NAMES = (512, 512, 300), [f"organ {number}" for number in range(13)]


def serve(folder: Path, urls: Any) -> None:
    import fake_server

    from segbanana.imaging.segmentation import Mask

    def mask(number: int, job: int) -> Mask:
        radii = (110, 100, 70) if number == 0 else (30, 25, 20 + 8 * number)
        centre = (130, 250, 150) if number == 0 else (280 + 65 * (number % 3), 100 + 80 * (number // 3), 150)
        box = tuple(slice(c - r, c + r + 1) for c, r in zip(centre, radii, strict=True))
        inside = sum(((x - c) / r) ** 2 for x, c, r in zip(np.ogrid[box], centre, radii, strict=True)) <= 1
        inside = np.array(inside)
        inside[:40, 10 * job : 10 * job + 90, 50:90] &= number != 0
        return Mask(SHAPE, box, inside).tightened()

    class Large(fake_server.FakeServer):
        def masks(self, names: list[str]) -> dict[str, Mask]:
            return {name: mask(number, len(self.jobs)) for number, name in enumerate(names)}

        def square(self, number: int, job: int) -> np.ndarray:
            return mask(0, job).full()

    fake_server.QUALITIES[:] = [0.9] * SHAPE[2]
    server = Large(folder)
    server.revision, server.faults["cases"] = 2, lambda handler: handler.reply(404, {"detail": "It lists none."})
    urls.put(server.url)
    server.closing.wait()


def main(folder: Path) -> None:
    context = multiprocessing.get_context("spawn")
    server = context.Process(target=serve, args=(folder, urls := context.Queue()), daemon=True)
    server.start()
    from application import Application, slicer

    app = Application(folder)
    panel = app.open_panel()
    panel.server.address.setText(urls.get())
    app.press(panel.server.connectButton)
    volume = app.scene.AddNewNodeByClass("vtkMRMLScalarVolumeNode", "CT")
    slicer.util.updateVolumeFromArray(
        volume, np.arange(SHAPE[2], dtype=np.int16)[:, None, None] * np.ones(SHAPE[:2], np.int16)
    )
    volume.CreateDefaultDisplayNodes()
    panel.refresh()

    def longest(title: str, begin: Callable[[], object]) -> None:
        """Until all has been quiet for three seconds."""
        pauses, step, quiet = [], begin, time.monotonic()
        while time.monotonic() < quiet + 3:
            started = time.monotonic()
            step()
            pauses.append(time.monotonic() - started)
            step, quiet = app.processEvents, time.monotonic() if panel.logic.isBusy else quiet
            time.sleep(0.002)
        assert not panel.message.text, panel.message.text
        print(f"{title}: {max(pauses):.2f} s", flush=True)

    def run() -> None:
        panel._start(lambda: panel.logic.run(volume, labels=NAMES), panel._onSegmented)

    def click() -> None:
        panel._onStroke("click", [(130, 250, 150)], True)

    panel.correct.label.setEditText(NAMES[0])
    longest("A run of 13 labels", run)
    for number in range(1, 4):
        longest(f"Mark {number}", click)
    node = panel.inputs.segmentation.currentNode()
    node.GetSegmentation().CollapseBinaryLabelmaps(False)
    longest("Saving the scene, which joins the labels' layers", panel.refresh)
    longest("A mark after that", click)
    node.CreateClosedSurfaceRepresentation()
    longest("A mark with the 3D surface shown", click)
    panel.cleanup()
    server.kill()


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as scratch:
        main(Path(scratch))
