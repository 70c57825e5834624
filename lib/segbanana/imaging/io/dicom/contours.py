"""Between a slice's pixels and the polygons around them. A point is (x, y), and pixel centres are whole numbers."""

from collections.abc import Iterable

import numpy as np
from numpy.typing import NDArray


def filled(polygons: Iterable[NDArray], shape: tuple[int, int]) -> NDArray[np.bool_]:
    """[x, y], by the even-odd rule at pixel centres, so a polygon inside another is a hole.

    Pillow and OpenCV also fill the pixels that an outline touches, which would make every volume too large.
    """
    crossings = np.zeros((shape[0] + 1, shape[1]), np.uint8)
    for points in polygons:
        start, end = points, np.roll(points, -1, axis=0)
        first, stop = np.clip(np.ceil(np.sort([start[:, 1], end[:, 1]], axis=0)), 0, shape[1]).astype(int)
        edges = np.repeat(np.arange(len(points)), stop - first)
        y = first[edges] + np.arange(len(edges)) - np.searchsorted(edges, edges)
        (x0, y0), (x1, y1) = start[edges].T, end[edges].T
        x = np.clip(np.ceil(x0 + (y - y0) * (x1 - x0) / (y1 - y0)), 0, shape[0]).astype(int)
        np.bitwise_xor.at(crossings, (x, y), 1)
    return np.bitwise_xor.accumulate(crossings[:-1], axis=0).astype(bool)


def outlines(pixels: NDArray[np.bool_]) -> list[NDArray]:
    """Halfway between the pixels inside and outside, so that `filled` gives the same ones back."""
    import contourpy

    polygons = []
    for line in contourpy.contour_generator(z=np.pad(pixels.T, 1).astype(float), line_type="Separate").lines(0.5):
        points = np.asarray(line)[:-1] - 1
        before, after = points - np.roll(points, 1, axis=0), np.roll(points, -1, axis=0) - points
        polygons.append(points[before[:, 0] * after[:, 1] != before[:, 1] * after[:, 0]])
    return polygons
