"""A study to practise on: the demo's chest CT, stretched and turned into several made-up cases."""

from importlib import resources
from pathlib import Path

import numpy as np
from scipy import ndimage

from segbanana.atomic import atomic_path
from segbanana.cohort.conversion import as_nrrd
from segbanana.errors import InputError
from segbanana.imaging.grid import Grid
from segbanana.imaging.io import read_segmentation, read_volume, write_segmentation
from segbanana.imaging.labels import Label
from segbanana.imaging.segmentation import Mask, Segmentation
from segbanana.imaging.volume import Volume

LUNGS = (Label("right lung", 1), Label("left lung", 2))
POSES = ((1, 1, 0), (0.88, 0.92, 6), (1.08, 1.04, -5), (0.95, 0.85, -9), (1.04, 0.96, 10), (0.9, 1.06, 3))
"""For each case: its width and depth against the sample's, and its turn in degrees."""
EVERY, DRAWN_SLICES = 3, (4, 6, 8)


def write_study(folder: Path) -> None:
    """scans/, the sample's own outlines of each in reference/, and a few slices of the first. No file is replaced."""
    source = Path(str(resources.files("slicerio"))) / "data"
    sample = read_volume(source / "CTChest4.nrrd")
    lungs = read_segmentation(source / "Segmentation.seg.nrrd", sample).masks
    voxels = sample.voxels[:, :, ::EVERY]
    grid = Grid((voxels.shape[0], voxels.shape[1], voxels.shape[2]), sample.grid.ijk_to_lps @ np.diag([1, 1, EVERY, 1]))
    try:
        for name in ("scans", "reference"):
            (folder / name).mkdir(parents=True, exist_ok=True)
        for number, pose in enumerate(POSES, 1):
            volume = Volume(_posed(voxels, *pose).astype(np.int16), grid)
            masks = {x.name: _posed(lungs[x.name].full()[:, :, ::EVERY], *pose) > 0.5 for x in LUNGS}
            if not (scan := folder / f"scans/case{number}.nrrd").exists():
                with atomic_path(scan) as temporary:
                    temporary.write_bytes(as_nrrd(volume))
            kept = {f"reference/case{number}.seg.nrrd": range(grid.shape[2])}
            for name, slices in (
                kept | (dict.fromkeys(("drawn.nii.gz", "drawn.seg.nrrd"), DRAWN_SLICES) if number == 1 else {})
            ).items():
                shown = {k: Mask.crop(x & np.isin(np.arange(grid.shape[2]), slices)) for k, x in masks.items()}
                if not (folder / name).exists():
                    write_segmentation(Segmentation(grid, LUNGS, shown), folder / name, volume)
    except OSError as error:
        raise InputError(f"{folder} cannot be written: {error.strerror}. Choose a folder with -o.") from error


def _posed(voxels: np.ndarray, width: float, depth: float, degrees: float) -> np.ndarray:
    cos, sin = np.cos(np.radians(degrees)), np.sin(np.radians(degrees))
    matrix = np.diag([1 / width, 1 / depth, 1]) @ [[cos, -sin, 0], [sin, cos, 0], [0, 0, 1]]
    centre = (np.array(voxels.shape) - 1) / 2
    return ndimage.affine_transform(
        voxels.astype(np.float32), matrix, centre - matrix @ centre, order=1, mode="nearest"
    )
