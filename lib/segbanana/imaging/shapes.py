"""Measure the shape of a mask, and turn competing probabilities into masks."""

from collections.abc import Collection, Mapping
from typing import Literal

import numpy as np
from numpy.typing import NDArray
from scipy import ndimage

from segbanana.imaging.segmentation import bounding_box

Side = Literal["top", "bottom", "left", "right"]
# Averaged votes are too timid at a mask's edge. This is a threshold of 0.45 for a label on its own.
BACKGROUND_LEVEL = 0.9
RING_LEAST_PIXELS, RING_LEAST_SECTORS, RING_LEAST_RADIUS = 12, 20, 1.5
"""Of an arc that is an open ring. A sector is ten degrees, and the inner radius is in pixels."""
BAND_HALF_WIDTH = 0.4
"""Of the band that closes a ring, as a share of the wall's thickness."""
THIN_SECTOR = 0.6
"""A sector with under this share of the usual pixels belongs to the gap."""
FAINTEST_PROBABILITY = 0.15


def argmax_labels(
    probabilities: Mapping[str, NDArray], overlapping: Collection[str] = ()
) -> dict[str, NDArray[np.bool_]]:
    """Each pixel goes to its likeliest label or to the background. Labels in `overlapping` may overlap any other."""
    masks = {
        label: probability > BACKGROUND_LEVEL / 2
        for label, probability in probabilities.items()
        if label in overlapping
    }
    if rivals := [label for label in probabilities if label not in overlapping]:
        stacked = np.stack([probabilities[label] for label in rivals])
        highest = stacked.max(axis=0)
        taken = highest > BACKGROUND_LEVEL - stacked.sum(axis=0)
        for label, probability in zip(rivals, stacked, strict=True):  # argmax across the first axis is far slower
            masks[label] = taken & (probability == highest)
            taken ^= masks[label]
    return masks


def components(mask: NDArray[np.bool_], least: float = 0) -> list[NDArray[np.bool_]]:
    """The connected parts that have at least this share of the mask's size, largest first."""
    numbered, sizes = numbered_components(mask)
    return [numbered == n + 1 for n in np.argsort(-sizes, kind="stable") if sizes[n] >= least * sizes.sum()]


def numbered_components(mask: NDArray[np.bool_]) -> tuple[NDArray[np.int32], NDArray[np.int64]]:
    """Parts numbered from 1, corners touching, and their sizes."""
    numbered, box = np.zeros(mask.shape, dtype=np.int32), bounding_box(mask)
    numbered[box], count = ndimage.label(mask[box], np.ones((3,) * mask.ndim))
    return numbered, np.bincount(numbered[box][mask[box]], minlength=count + 1)[1:]


def joined_to(seeds: NDArray[np.bool_], mask: NDArray[np.bool_]) -> NDArray[np.bool_]:
    """The seeds, and the parts of the mask that touch them."""
    numbered, sizes = numbered_components(mask | seeds)
    is_joined = np.zeros(len(sizes) + 1, dtype=bool)
    is_joined[numbered[seeds]] = True
    return is_joined[numbered]


def holes(mask: NDArray[np.bool_]) -> NDArray[np.bool_]:
    return ndimage.binary_fill_holes(mask) & ~mask


def signed_distance(mask: NDArray[np.bool_]) -> NDArray[np.float64]:
    """Pixels from the edge: positive inside."""
    return np.where(mask, ndimage.distance_transform_edt(mask) - 0.5, 0.5 - ndimage.distance_transform_edt(~mask))


def centroid(mask: NDArray) -> NDArray[np.float64]:
    return np.argwhere(mask).mean(axis=0)


def region_of(mask: NDArray[np.bool_]) -> tuple[float, float, float, float]:
    """Top, left, bottom and right of a square mask's content, as fractions of its side."""
    rows, columns = bounding_box(mask)
    return rows.start / len(mask), columns.start / len(mask), rows.stop / len(mask), columns.stop / len(mask)


def side_of(part: NDArray[np.bool_], whole: NDArray[np.bool_]) -> Side:
    return side_towards(*(centroid(part) - centroid(whole)))


def side_towards(down: float, right: float) -> Side:
    if abs(down) > abs(right):
        return "bottom" if down > 0 else "top"
    return "right" if right > 0 else "left"


def ring_gap(mask: NDArray[np.bool_]) -> NDArray[np.bool_] | None:
    """The band that would close an open ring; None where the mask is no such arc."""
    points = np.argwhere(mask).astype(float)
    if len(points) < RING_LEAST_PIXELS:
        return None
    # The circle that fits best: x² + y² = 2ax + 2by + c is linear in a, b and c.
    centre = np.linalg.lstsq(np.c_[2 * points, np.ones(len(points))], (points**2).sum(axis=1), rcond=None)[0][:2]
    down, right = np.indices(mask.shape) - centre[:, None, None]
    radius, sector = np.hypot(down, right), (np.degrees(np.arctan2(down, right)) // 10).astype(int) % 36
    counts = np.bincount(sector[mask], minlength=36)
    seen = np.flatnonzero(counts)
    if len(seen) < RING_LEAST_SECTORS or radius[mask].min() < RING_LEAST_RADIUS:
        return None
    middle = np.bincount(sector[mask], radius[mask], minlength=36)[seen] / counts[seen]
    half_width = max(float(np.median(counts[seen] / (middle * np.radians(10)))) * BAND_HALF_WIDTH, 1.0)
    band = np.abs(radius - np.interp(np.degrees(np.arctan2(down, right)) / 10 - 0.5, seen, middle, period=36))
    gap = (band <= half_width) & ~mask & (counts[sector] < THIN_SECTOR * np.median(counts[seen]))
    return gap if gap.any() else None


def expected_dice(mask: NDArray[np.bool_], likely: NDArray) -> float:
    """A mask's Dice if these probabilities were right. Faint ones are noise, and are left out."""
    return 2 * float(likely[mask].sum()) / max(int(mask.sum()) + float(likely[likely > FAINTEST_PROBABILITY].sum()), 1)


def soft_dice(first: NDArray, second: NDArray, axes: tuple[int, ...] | None = None) -> NDArray[np.float32]:
    """Of shares from 0 to 1, summed over these axes. It is 1 where both are empty."""
    return (2 * np.minimum(first, second).sum(axes) + 1) / ((first + second).sum(axes) + 1)
