"""Lengths as headers state them."""

from dataclasses import replace

import numpy as np

from segbanana.imaging.grid import Grid
from segbanana.imaging.io.raster import Header, Unusable

_MILLIMETRES = {
    1000.0: ("m", "meter", "metre"),
    10.0: ("cm", "centimeter", "centimetre"),
    1.0: ("mm", "millimeter", "millimetre", "", "?", "pixel", "voxel"),
    1e-3: ("um", "µm", "μm", "micron", "micrometer", "micrometre"),
    1e-6: ("nm", "nanometer", "nanometre"),
}
NO_VOXEL_SIZE = "the header gives no voxel size, so 1 mm was assumed. Every volume may be wrong."
SMALLEST_MM, LARGEST_MM = 0.9, 3000
"""Of a scan's longest side."""


def millimetres(unit: str) -> float:
    word = unit.strip().lower().removesuffix("s")
    if size := next((size for size, names in _MILLIMETRES.items() if word in names and unit != "s"), None):
        return size
    raise Unusable(f'its header gives lengths in "{unit}", which is no known unit. Export it in millimetres.')


def in_millimetres(header: Header, scale: np.ndarray | float) -> Header:
    """`scale` is for each axis of space. Slicer and ITK ignore these units, so their masks lie on the `rival`."""
    if np.all(np.equal(scale, 1)):
        return header
    matrix = np.diag([*np.broadcast_to(scale, 3), 1]) @ header.grid.ijk_to_lps
    return replace(header, grid=Grid(header.grid.shape, matrix), rival=header.grid)


def size_warnings(grid: Grid) -> list[str]:
    longest = float((grid.spacing * grid.shape).max())
    if grid.voxel_ml is None or SMALLEST_MM <= longest <= LARGEST_MM:
        return []
    size = "×".join(f"{each:.3g}" for each in grid.spacing)
    return [
        f"its voxels are {size} mm, so it is {longest:,.3g} mm long, which no patient is. "
        "If its header has the wrong unit, every volume is wrong."
    ]
