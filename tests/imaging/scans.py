"""Small made-up scans, and strategies for the ways to store them."""

import itertools

import nibabel as nib
import numpy as np
import SimpleITK as sitk
from hypothesis import strategies as st
from scipy.spatial.transform import Rotation

from segbanana.imaging.grid import AxisOrder, Grid
from segbanana.imaging.labels import Label
from segbanana.imaging.segmentation import Mask, Segmentation
from segbanana.imaging.volume import Volume

LPS_TO_RAS = np.diag([-1.0, -1.0, 1.0, 1.0])
ORDERS = [
    AxisOrder(axes, flips)
    for axes in itertools.permutations(range(3))
    for flips in itertools.product((False, True), repeat=3)
]


def make_grid(shape=(12, 10, 6), spacing=(0.8, 1.1, 3.0), degrees=(10, -20, 30), origin=(-31.5, 12.25, 80)):
    matrix = np.eye(4)
    matrix[:3, :3] = Rotation.from_euler("xyz", degrees, degrees=True).as_matrix() * spacing
    matrix[:3, 3] = origin
    return Grid(shape, matrix)


def _three(element):
    return st.tuples(element, element, element)


grids = st.builds(
    make_grid,
    shape=_three(st.integers(2, 7)),
    spacing=_three(st.sampled_from([0.5, 0.7, 1.0, 1.5, 5.0])),
    degrees=_three(st.sampled_from([0, 45, 90]) | st.integers(-180, 180)),
    origin=_three(st.integers(-300, 300)),
)


def make_volume(grid=None, seed=0):
    grid = grid or make_grid()
    return Volume(np.random.default_rng(seed).integers(-1000, 1000, grid.shape).astype(np.int16), grid)


def make_values(shape=(12, 10, 6), liver=2, spleen=7):
    """Two boxes that no flip or swap of axes maps onto themselves."""
    values = np.zeros(shape, dtype=np.uint16)
    values[1:5, 2:5, 0:2] = liver
    values[7:9, 6:9, -1:] = spleen
    return values


def make_segmentation(grid, **arrays):
    """Each keyword is a name with its value and its boolean array."""
    labels = tuple(Label(name, value) for name, (value, _) in arrays.items())
    return Segmentation(grid, labels, {name: Mask.crop(array) for name, (_, array) in arrays.items()})


def organs(grid, liver=2, spleen=7):
    values = make_values(grid.shape, liver, spleen)
    return make_segmentation(grid, liver=(liver, values == liver), spleen=(spleen, values == spleen))


def itk_image(array, grid):
    image = sitk.GetImageFromArray(np.ascontiguousarray(array.T), isVector=False)
    image.SetSpacing(grid.spacing.tolist())
    image.SetDirection(grid.directions.ravel().tolist())
    image.SetOrigin(grid.ijk_to_lps[:3, 3].tolist())
    return image


def itk_grid(image):
    matrix = np.eye(4)
    matrix[:3, :3] = np.reshape(image.GetDirection(), (3, 3)) * image.GetSpacing()
    matrix[:3, 3] = image.GetOrigin()
    return Grid(image.GetSize(), matrix)


def nibabel_image(array, grid):
    return nib.Nifti1Image(array, LPS_TO_RAS @ grid.ijk_to_lps)


def save(path, array, grid=None, compress=False):
    """Written by SimpleITK, which shares no code with our NIfTI and NRRD readers."""
    path.parent.mkdir(parents=True, exist_ok=True)
    sitk.WriteImage(itk_image(array, grid or make_grid(array.shape)), str(path), useCompression=compress)
    return path
