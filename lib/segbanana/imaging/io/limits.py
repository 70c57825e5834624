"""The largest inputs that are read. Readers check a header against them before they allocate."""

import math
from collections.abc import Callable, Iterable, Sequence

from segbanana.imaging.io.raster import Unusable
from segbanana.imaging.volume import Volume

MOST_VOXELS = 2**31
"""In one file or series, over all its frames, channels and layers."""
MOST_LABELS = 1000
MOST_DICOM_FILES = 100_000
Admit = Callable[[Sequence[int], int], None]
"""Gets the sizes of a header's axes in space, and the file's bytes. Raises Unusable for what is not worth decoding."""
_QUICK_VOXELS = 2**24
"""So many are read in a moment, and then get a more exact message."""
_BLANK_FROM, _BLANK_RATIO = 2**28, 200


def check_voxels(shape: Iterable[int]) -> None:
    sizes = [int(size) for size in shape]
    if math.prod(sizes) > MOST_VOXELS:
        raise Unusable(
            f"its header declares {'×'.join(map(str, sizes))} voxels, and the limit is {MOST_VOXELS:,}. "
            "Crop the scan, or save fewer frames."
        )


def check_labels(count: int) -> None:
    if count > MOST_LABELS:
        raise Unusable(f"it has {count:,} labels, and the limit is {MOST_LABELS:,}. Keep those that you need.")


def check_not_blank(shape: Sequence[int], size: int) -> None:
    if math.prod(shape) >= _BLANK_FROM and math.prod(shape) > _BLANK_RATIO * size:
        raise Unusable(
            f"it packs {'×'.join(map(str, shape))} voxels into {size / 1e6:.1f} MB, so it is blank or a labelmap. "
            "Check that it is the scan."
        )


def check_fits(scan: Volume, shape: Sequence[int], size: int) -> None:
    """Slicer may pad a segmentation a little beyond its scan."""
    if math.prod(shape) > max(_QUICK_VOXELS, 2 * math.prod(scan.grid.shape)):
        raise Unusable(
            f"its grid is {'×'.join(map(str, shape))} voxels, but that of {scan.name} is {scan.grid}.\n"
            "Check that they belong together, or export the labels with this scan as the reference volume."
        )
