"""A square of a slice, resampled to the size that the models take."""

import math
from dataclasses import dataclass
from itertools import product

import numpy as np
from numpy.typing import NDArray
from PIL import Image
from scipy import ndimage

from segbanana.imaging.segmentation import bounding_box
from segbanana.imaging.windowing import FULL_RANGE, Window

CANVAS = 224
"""Pixels along a side. SAM 2.1's attention windows and DINO's patches both tile it exactly."""
BLUR_ABOVE, BLUR = 1.5, 0.4
"""Against aliasing: the reduction from which a slice is blurred, and the standard deviation for each step of it."""


@dataclass(frozen=True)
class Crop:
    """Shows a square of every slice of a stack on a canvas, at its true aspect.

    Positions are (down, right) in millimetres from the slice's top left corner.
    """

    shape: tuple[int, int]
    """The slice's rows and columns."""
    spacing: tuple[float, float]
    centre: tuple[float, float]
    side: float
    degrees: float = 0.0
    """How far the square is turned on the slice."""
    mirrored: bool = False

    @classmethod
    def whole(cls, shape: tuple[int, int], spacing: tuple[float, float]) -> "Crop":
        height, width = shape[0] * spacing[0], shape[1] * spacing[1]
        return cls(shape, spacing, (height / 2, width / 2), max(height, width))

    @property
    def box(self) -> tuple[slice, slice]:
        """The rows and columns of the slice that the square covers, if it is not turned."""
        rows, columns = (
            slice(max(int((middle - self.side / 2) / step), 0), min(math.ceil((middle + self.side / 2) / step), size))
            for middle, step, size in zip(self.centre, self.spacing, self.shape, strict=True)
        )
        return rows, columns

    def canvas_to_slice(self, size: int) -> NDArray[np.float64]:
        """3x3, from (row, column) on a canvas of `size` to (row, column) on the slice. Pixel n spans n to n + 1."""
        cos, sin = np.cos(np.radians(self.degrees)), np.sin(np.radians(self.degrees))
        turn = np.array([[cos, -sin], [sin, cos]]) * [1, -1 if self.mirrored else 1]
        matrix = np.eye(3)
        matrix[:2, :2] = turn * self.side / size
        matrix[:2, 2] = np.array(self.centre) - turn.sum(axis=1) * self.side / 2
        matrix[:2] /= np.array(self.spacing)[:, None]
        return matrix

    def render(self, picture: NDArray, size: int = CANVAS, window: Window = FULL_RANGE) -> NDArray[np.uint8]:
        """A grey or colour slice on the canvas; black where the square leaves the slice."""
        part, matrix = self._part(picture, size)
        return _resample(self._blurred(window.apply(part), size), matrix, (size, size), Image.Resampling.BICUBIC)

    def to_canvas(self, probability: NDArray, size: int) -> NDArray[np.float32]:
        """A mask or probabilities on the slice, as the share of each canvas pixel that they fill."""
        part, matrix = self._part(probability, size)
        return _resample(self._blurred(part.astype(np.float32), size), matrix, (size, size), Image.Resampling.BILINEAR)

    def to_slice(self, probability: NDArray) -> NDArray[np.float32]:
        """Probabilities on a canvas, back on the slice; zero outside the square."""
        size = len(probability)
        finer = size * min(self.spacing) / self.side
        probability = ndimage.gaussian_filter(probability.astype(np.float32), _antialiasing(finer))
        on_slice, to_slice = np.zeros(self.shape, dtype=np.float32), self.canvas_to_slice(size)
        # Only the pixels that it reaches are worked out: a label often fills little of a large slice.
        reach = np.array([*product(*((side.start - 1, side.stop + 1) for side in bounding_box(probability)), [1])])
        corners = to_slice[:2] @ reach.T
        start, stop = (np.clip(x, 0, self.shape).astype(int) for x in (corners.min(axis=1), corners.max(axis=1) + 1))
        if (start < stop).all():
            matrix = np.linalg.inv(to_slice) @ [[1, 0, start[0]], [0, 1, start[1]], [0, 0, 1]]
            part = _resample(probability, matrix, tuple(stop - start), Image.Resampling.BILINEAR)
            on_slice[*map(slice, start, stop)] = part
        return on_slice

    def _part(self, array: NDArray, size: int) -> tuple[NDArray, NDArray[np.float64]]:
        """Only what the canvas draws on, as slices can be large; and the matrix from the canvas to that part."""
        matrix = self.canvas_to_slice(size)
        corners = matrix[:2] @ [[0, 0, size, size], [0, size, 0, size], [1, 1, 1, 1]]
        margin = 4 + 2 * self.side / size / min(self.spacing)
        start = np.clip(corners.min(axis=1) - margin, 0, np.array(self.shape) - 1).astype(int)
        stop = np.maximum(corners.max(axis=1) + margin, start + 1).astype(int)
        matrix[:2, 2] -= start
        return array[start[0] : stop[0], start[1] : stop[1]], matrix

    def _blurred(self, array: NDArray, size: int) -> NDArray:
        sigmas = [_antialiasing(self.side / size / spacing) for spacing in self.spacing]
        if not any(sigmas):
            return array
        blurred = ndimage.gaussian_filter(array.astype(np.float32), sigmas, axes=(0, 1))
        return np.rint(blurred).astype(np.uint8) if array.dtype == np.uint8 else blurred


def _antialiasing(reduction: float) -> float:
    return BLUR * (reduction - 1) if reduction > BLUR_ABOVE else 0.0


def _resample(array: NDArray, output_to_input: NDArray, shape: tuple[int, int], how: Image.Resampling) -> NDArray:
    (a, b, c), (d, e, f) = output_to_input[:2]
    image = Image.fromarray(np.ascontiguousarray(array))
    return np.array(image.transform(shape[::-1], Image.Transform.AFFINE, (e, d, f, b, a, c), how))
