"""How far a user's correcting click reaches. People click in the middle of an error, so its depth tells its size."""

from collections.abc import Sequence

import numpy as np
from numpy.typing import NDArray
from scipy import ndimage

from segbanana.imaging.shapes import centroid, components

Pixels = NDArray[np.bool_]
Pixel = tuple[int, ...]
LEAST, USUAL, MOST = 1.5, 2.2, 4.0
"""The change's reach along the outline, in depths of the click: whatever SAM says, without SAM, and with it."""
DEEPEST = 2.2
CENTRED_ABOVE = 0.5
"""SAM's change is the one that was meant only if the click lies this deep in it, as a share of the deepest."""
SHORT_OF_OPPOSITE = 0.8
CENTRAL_WITHIN, DEEP_ABOVE = 0.4, 0.8
"""A click in the middle of a piece: its distance from the centroid in widths, and its share of the greatest depth."""


def denies(piece: Pixels, point: Pixel) -> bool:
    """Whether a negative click means all of a piece. The middle of a ring's wall is not the middle of the ring."""
    depth = ndimage.distance_transform_edt(piece)
    central = np.linalg.norm(centroid(piece) - point) < CENTRAL_WITHIN * np.sqrt(piece.sum())
    return bool(depth[point] > DEEP_ABOVE * depth.max() and central)


def change_at(
    point: Pixel, side: Pixels, proposed: Pixels, opposite: Sequence[Pixel], spacing: Sequence[float]
) -> Pixels:
    """The pixels that a click flips: SAM's proposal, held between the least and the most that the click can mean.

    `side` is the mask for a negative click, and all else for a positive one. `opposite` are clicks of the other sign.
    """
    depth = ndimage.distance_transform_edt(side, spacing)
    away = _distances(side.shape, point, spacing)
    free = side & (depth <= DEEPEST * depth[point])
    for other in opposite:
        free &= _distances(side.shape, other, spacing) > away / 3
        if away[other] < depth[point]:  # the error ends short of the outline, as a cavity does
            free &= away < SHORT_OF_OPPOSITE * away[other]

    def within(reach: float) -> Pixels:
        return free & (away <= reach * depth[point] + min(spacing))

    opened = ndimage.binary_opening(proposed & side)
    proposed = piece_at(opened if opened[point] else proposed & side, point)
    inside = ndimage.distance_transform_edt(proposed, spacing)
    centred = inside[point] > CENTRED_ABOVE * max(inside.max(), depth[point])
    return piece_at((proposed & within(MOST)) | within(LEAST) if centred else within(USUAL), point)


def _distances(shape: tuple[int, ...], point: Pixel, spacing: Sequence[float]) -> NDArray[np.float64]:
    rows, columns = np.indices(shape, sparse=True)
    return np.hypot((rows - point[0]) * spacing[0], (columns - point[1]) * spacing[1])


def piece_at(mask: Pixels, point: Pixel) -> Pixels:
    return next((piece for piece in components(mask) if piece[point]), np.zeros_like(mask))
