"""SimpleITK images in memory."""

import numpy as np
import SimpleITK as sitk
from numpy.typing import NDArray

from segbanana.imaging.io import limits
from segbanana.imaging.io.raster import Header, Raster, grid_of, with_four_axes


def from_sitk(image: sitk.Image) -> Raster:
    dimension, channels = image.GetDimension(), image.GetNumberOfComponentsPerPixel()
    spatial = min(dimension, 3)
    limits.check_voxels((*image.GetSize(), channels))
    array = sitk.GetArrayFromImage(image)
    array = with_four_axes(array.transpose(*reversed(range(dimension)), *range(dimension, array.ndim)), spatial)
    steps = np.reshape(image.GetDirection(), (dimension, dimension)) * image.GetSpacing()
    matrix = np.eye(4)
    matrix[:spatial, :spatial] = steps[:spatial, :spatial]
    matrix[:spatial, 3] = image.GetOrigin()[:spatial]
    colour = array.dtype == np.uint8 and channels in (3, 4)
    return Raster(
        array,
        Header(grid_of(array, matrix, two_dimensional=spatial == 2), spatial == 2),
        colour=colour,
        channels=channels if colour or channels < array.shape[3] else 1,
        fields={key: image.GetMetaData(key) for key in image.GetMetaDataKeys() if key.startswith("Segment")},
    )


def to_image(values: NDArray, like: Header) -> sitk.Image:
    axes, grid = like.dimension, like.grid
    image = sitk.GetImageFromArray(values.T if axes == 3 else values[:, :, 0].T, isVector=False)
    image.SetSpacing(grid.spacing[:axes].tolist())
    image.SetDirection(grid.directions[:axes, :axes].ravel().tolist())
    image.SetOrigin(grid.ijk_to_lps[:axes, 3].tolist())
    return image
