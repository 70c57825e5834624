"""The largest inputs that are read. Readers check a header against them before they allocate."""

import math
from collections.abc import Iterable

from segbanana.imaging.io.raster import Unusable

MOST_VOXELS = 2**31
"""In one file or series, over all its frames, channels and layers."""
MOST_LABELS = 1000
MOST_DICOM_FILES = 100_000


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
