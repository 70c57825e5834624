"""Support slices turned, rescaled and re-contrasted, so that a few cases stand for more patients."""

import zlib
from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np
from numpy.typing import NDArray
from scipy import ndimage

from segbanana.agent.task import SupportSlice
from segbanana.datasets.stack import LabelledStack
from segbanana.imaging.view import View

MOST_DEGREES, MOST_SHIFT, MOST_RESCALING, MOST_GAMMA = 25, 0.05, 0.15, 0.4
LESION_ZOOMS, LESION_SHIFT = (0.85, 2.6), 0.2
GAINS = (0.3, 1.0, 0.5, 1.0, 1.4, 1.0)
"""In turn, for the labelled structures alone: iron, fat or contrast can make an organ darker or brighter."""


@dataclass(frozen=True, eq=False)
class _Recontrasted(View):
    case: LabelledStack | None = None
    labels: Sequence[str] = ()
    gamma: float = 1.0
    gain: float = 1.0

    def picture(self, index: int, size: int) -> NDArray[np.uint8]:
        grey = (super().picture(index, size) / 255) ** self.gamma
        if self.case and self.gain != 1:
            inside = np.any([self.case.annotation.at(label, index) for label in self.labels], axis=0)
            gain = 1 + (self.gain - 1) * ndimage.gaussian_filter(self.crop.to_canvas(inside, size), size / 200)
            grey = (grey.T * gain.T).T
        return np.rint(255 * grey.clip(0, 1)).astype(np.uint8)


def augmented(
    case: LabelledStack, view: View, labels: Sequence[str], count: int, *, lesion: bool
) -> list[SupportSlice]:
    """Seeded by the case's own pixels as shown: neither other supports nor its file's axis order change them."""
    known = [each.index for each in case.examples(view, labels) if each.index in view.span]
    shown = [index for index in known if any(case.annotation.at(label, index).any() for label in labels)]
    if not (count := min(count, (6 if lesion else 4) * len(shown))):
        return []
    random, crop, examples = np.random.default_rng(zlib.crc32(view.canvas(shown[0]).tobytes())), view.crop, []
    for n in range(count):
        index = shown[(2 * n + 1) * len(shown) // (2 * count)]
        turn, down, right, scale, gamma = (float(each) for each in random.uniform(-1, 1, 5))
        # A lesion is seldom located tightly, so it must not be taught to fill its crop.
        zoom = float(np.exp(np.interp(scale, (-1, 1), np.log(LESION_ZOOMS)))) if lesion else 1 + MOST_RESCALING * scale
        shift = crop.side * (LESION_SHIFT * (1 + scale) if lesion else MOST_SHIFT)
        centre = (crop.centre[0] + shift * down, crop.centre[1] + shift * right)
        moved = replace(crop, centre=centre, side=crop.side * zoom, degrees=crop.degrees + MOST_DEGREES * turn)
        gain = 1.0 if lesion else GAINS[random.integers(len(GAINS))]
        varied = _Recontrasted(
            view.stack,
            moved,
            view.gap,
            view.span,
            view.window,
            view.mask_size,
            case,
            labels,
            np.exp(MOST_GAMMA * gamma),
            gain,
            others=tuple((each.stack, each.window) for each in view.further),
        )
        examples += [each for each in case.examples(varied, labels) if each.index == index]
    return examples
