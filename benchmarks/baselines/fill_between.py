"""3D Slicer's Fill between slices: ITK's morphological contour interpolation. It never looks at the scan."""

import itk  # type: ignore[import-untyped, import-not-found, unused-ignore]
import numpy as np
from numpy.typing import NDArray

from segbanana.imaging.segmentation import Segmentation
from segbanana.imaging.slicing import Plane, Slicing
from segbanana.imaging.volume import Volume

from .drawn import from_stacks, shown_slices

_SLICE_AXIS = 2  # ITK counts an array's axes backwards
_INTERPOLATOR = itk.MorphologicalContourInterpolator  # loads on first use, which would spoil a timing


def segment(drawn: Segmentation, volume: Volume, plane: Plane) -> Segmentation:
    """Label by label, so that one label's drawn slices never hinder another's."""
    slicing = Slicing.of(volume.grid, plane)
    stacks = {name: _filled(slicing.to_stack(mask.full())) for name, mask in drawn.masks.items()}
    return from_stacks(stacks, slicing, drawn)


def _filled(stack: NDArray[np.bool_]) -> NDArray[np.bool_]:
    if len(shown := shown_slices(stack)) < 2:
        return stack
    interpolator = _INTERPOLATOR.New(itk.image_from_array(stack.astype(np.int16, order="C")))
    interpolator.SetAxis(_SLICE_AXIS)
    interpolator.SetLabel(1)
    # Left to find the drawn slices itself, the filter overlooks two that touch.
    interpolator.SetUseCustomSlicePositions(True)
    interpolator.SetLabeledSliceIndices(_SLICE_AXIS, 1, shown)
    interpolator.Update()
    return stack | (itk.array_from_image(interpolator.GetOutput()) > 0)
