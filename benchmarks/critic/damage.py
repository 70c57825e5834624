"""Reference masks with one label spoilt, as another tool or a student might. The fit never sees the `UNSEEN` kinds."""

from collections.abc import Callable, Mapping

import numpy as np
from numpy.random import Generator
from numpy.typing import NDArray
from scipy import ndimage

from segbanana.imaging.segmentation import Mask

Spacing = NDArray[np.float64]
Damage = Callable[[Mask, Spacing, Generator], NDArray[np.bool_]]


def _radius_mm(mask: Mask, spacing: Spacing) -> float:
    """Of a disc as large as its largest section."""
    return float(np.sqrt(mask.inside.sum(axis=(1, 2)).max() * spacing[1] * spacing[2] / np.pi))


def _start(mask: Mask) -> list[int]:
    return [side.start for side in mask.box]


def _outermost(mask: Mask, spacing: Spacing, random: Generator) -> NDArray[np.intp]:
    voxels = np.argwhere(mask.inside) + _start(mask)
    return voxels[(voxels * spacing @ random.normal(size=3)).argmax()]


def _nearest(allowed: NDArray[np.bool_], centre: NDArray, spacing: Spacing, count: float) -> NDArray[np.bool_]:
    """So many of the allowed voxels, around a centre."""
    squares = sum(
        ((at - n) * mm) ** 2 for at, n, mm in zip(np.ogrid[*map(slice, allowed.shape)], centre, spacing, strict=True)
    )
    squares = np.asarray(squares, dtype=np.float32)
    return allowed & (squares <= np.partition(squares[allowed], int(count))[int(count)])


def _warped(mask: Mask, matrix: NDArray, shift: NDArray | float = 0) -> NDArray[np.bool_]:
    centre, full = np.argwhere(mask.inside).mean(axis=0) + _start(mask), mask.full()
    moved = np.zeros_like(full)
    for n in range(mask.box[0].start, mask.box[0].stop):
        moved[n] = ndimage.affine_transform(full[n], matrix, centre[1:] - matrix @ centre[1:] - shift, order=0)
    return moved


def bitten(mask: Mask, spacing: Spacing, random: Generator) -> NDArray[np.bool_]:
    full = mask.full()
    return full & ~_nearest(full, _outermost(mask, spacing, random), spacing, random.uniform(0.15, 0.7) * mask.count)


def rescaled(mask: Mask, spacing: Spacing, random: Generator) -> NDArray[np.bool_]:
    return _warped(mask, np.diag(random.uniform(1.1, 1.6, 2) ** random.choice([-1, -1, 1])))


def turned(mask: Mask, spacing: Spacing, random: Generator) -> NDArray[np.bool_]:
    cos, sin = np.cos(angle := random.uniform(0.5, 2.5)), np.sin(angle)
    return _warped(mask, np.array([[cos, -sin], [sin, cos]]))


def with_a_stray(mask: Mask, spacing: Spacing, random: Generator) -> NDArray[np.bool_]:
    away = random.choice([-1, 1], 2) * random.uniform(0.8, 1.6, 2) * _radius_mm(mask, spacing) / spacing[1:]
    return mask.full() | _warped(mask, np.eye(2) * random.uniform(1, 1.8), away)


def gapped(mask: Mask, spacing: Spacing, random: Generator) -> NDArray[np.bool_]:
    full, along = mask.full(), mask.box[0]
    first = along.start + int(random.uniform(0.2, 0.5) * len(mask.inside))
    full[first : first + max(1, int(random.uniform(0.1, 0.4) * len(mask.inside)))] = False
    return full


def cut_short(mask: Mask, spacing: Spacing, random: Generator) -> NDArray[np.bool_]:
    """A quarter to two fifths of its volume is lost at one end."""
    full, way = mask.full(), random.choice([-1, 1])
    shares = np.cumsum(full.sum(axis=(1, 2))[::way]) / mask.count
    full[::way][: int(np.searchsorted(shares, random.uniform(0.25, 0.4))) + 1] = False
    return full


def leaking(mask: Mask, spacing: Spacing, random: Generator) -> NDArray[np.bool_]:
    """It grows by a third to two thirds, around one point of its surface."""
    full = mask.full()
    return full | _nearest(~full, _outermost(mask, spacing, random), spacing, random.uniform(0.33, 0.67) * mask.count)


def shifted(mask: Mask, spacing: Spacing, random: Generator) -> NDArray[np.bool_]:
    """In plane, by 0.4 to 0.7 of its radius."""
    angle, mm = random.uniform(0, 2 * np.pi), random.uniform(0.4, 0.7) * _radius_mm(mask, spacing)
    return _warped(mask, np.eye(2), np.array([np.cos(angle), np.sin(angle)]) * mm / spacing[1:])


SEEN: dict[str, Damage] = {each.__name__: each for each in (bitten, rescaled, turned, with_a_stray, gapped)}
UNSEEN: dict[str, Damage | None] = {"cut short": cut_short, "swapped": None, "leaking": leaking, "shifted": shifted}


def damaged(
    masks: Mapping[str, Mask], label: str, damage: Damage | None, spacing: Spacing, random: Generator
) -> dict[str, Mask]:
    """Only the labels that change. Without a `damage`, the label is swapped with another, if there is one."""
    if damage:
        return {label: Mask.crop(damage(masks[label], spacing, random))}
    if not (others := [name for name in masks if name != label and masks[name].count]):
        return {}
    other = others[random.integers(len(others))]
    return {label: masks[other], other: masks[label]}
