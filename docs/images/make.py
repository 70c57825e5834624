"""Remake the pictures of the README and the tutorial, once the tutorial's commands have run.

    python docs/images/make.py [segbanana-demo]

The picture of the report needs Chromium on the PATH. tests/slicer/screenshot.py makes slicer-panel.png.
"""

import os
import shutil
import subprocess
import sys
import tempfile
from pathlib import Path

import numpy as np
from PIL import Image, ImageDraw, ImageFont
from scipy import ndimage

from segbanana.imaging.io import read_segmentation, read_volume

HERE = Path(__file__).parent
COLOURS = {"right lung": (86, 180, 233), "left lung": (230, 159, 0), "thoracic vertebral column": (0, 200, 140)}
WINDOW = (-1000, 500)
SIDE = 280
CORONAL, AXIAL = 1, 2
FONT = ImageFont.load_default(15)


def panel(folder: Path, labelmap: str, axis: int, index: int, title: str) -> Image.Image:
    """One plane of the scan with the labelmap over it, in radiological convention and at its true aspect."""
    scan = read_volume(folder / "chest-ct.nrrd")
    masks = read_segmentation(folder / labelmap, scan).masks
    width, height = np.delete(np.multiply(scan.grid.shape, scan.grid.spacing), axis)
    size = SIDE, round(SIDE * height / width)

    def shown(voxels: np.ndarray, resample: Image.Resampling) -> np.ndarray:
        # The sample's axes run to the patient's right, front and head: each the opposite of a picture's.
        plane = np.flip(voxels.take(index, axis)).T.astype(np.float32)
        return np.asarray(Image.fromarray(plane).resize(size, resample))

    pixels = np.interp(shown(scan.voxels, Image.Resampling.BICUBIC), WINDOW, (0, 255))[..., None].repeat(3, axis=2)
    for name in masks:
        mask = shown(masks[name].full(), Image.Resampling.NEAREST) > 0
        pixels[mask] = 0.7 * pixels[mask] + 0.3 * np.array(COLOURS[name])
        pixels[mask & ~ndimage.binary_erosion(mask)] = COLOURS[name]
    picture = Image.new("RGB", (SIDE, SIDE + 26))
    picture.paste(Image.fromarray(pixels.astype(np.uint8)), (0, 26 + (SIDE - size[1]) // 2))
    ImageDraw.Draw(picture).text((SIDE / 2, 13), title, font=FONT, anchor="mm")
    return picture


def save(name: str, *panels: Image.Image) -> None:
    row = Image.fromarray(np.hstack(panels)).convert("RGB")
    row.quantize(256, Image.Quantize.MAXCOVERAGE).save(HERE / name, optimize=True)


def save_report(page: Path) -> None:
    chromium = shutil.which("chromium") or sys.exit("Chromium is not on the PATH, so report.png was not remade.")
    with tempfile.TemporaryDirectory() as scratch:
        flags = ["--headless", "--disable-gpu", "--disable-quic", "--no-first-run", "--disable-sync"]
        flags += ["--disable-background-networking", "--disable-component-update", f"--user-data-dir={scratch}"]
        flags += ["--no-sandbox"] if hasattr(os, "geteuid") and os.geteuid() == 0 else []
        flags += ["--hide-scrollbars", "--window-size=1000,1400", f"--screenshot={scratch}/page.png"]
        subprocess.run([chromium, *flags, page.resolve().as_uri()], check=True, capture_output=True)
        with Image.open(f"{scratch}/page.png") as picture:
            picture.convert("RGB").save(HERE / "report.png", optimize=True)  # 256 colours would tint the scan


def main(folder: Path) -> None:
    drawn, result = "drawn.seg.nrrd", "result.seg.nrrd"
    save("drawn.png", *(panel(folder, drawn, AXIAL, k, f"Slice {k}") for k in (10, 15, 22, 29)))
    save(
        "result.png",
        panel(folder, drawn, CORONAL, 47, "Given: four drawn slices"),
        panel(folder, result, CORONAL, 47, "Result: the whole scan"),
        panel(folder, result, AXIAL, 19, "Result on a slice that was not drawn"),
    )
    save(
        "corrected.png",
        panel(folder, result, CORONAL, 47, "First result"),
        panel(folder, "spine.seg.nrrd", CORONAL, 47, "The spine, with its ends given"),
    )
    save_report(folder / "result.report.html")


if __name__ == "__main__":
    main(Path(sys.argv[1] if len(sys.argv) > 1 else "segbanana-demo"))
