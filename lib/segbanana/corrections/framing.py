"""Choose the frame for a mark: around the piece of the label that it is near, or else around what it starts."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass, replace

import numpy as np
from scipy import ndimage

from segbanana.corrections.frames import LEAST_PIXELS, Frame, Pixels, Rectangle
from segbanana.corrections.setting import Setting
from segbanana.corrections.starting import first_outline
from segbanana.datasets.stack import LabelledStack
from segbanana.imaging.segmentation import Mask, bounding_box, union
from segbanana.imaging.shapes import numbered_components
from segbanana.imaging.windowing import Window, ct_window
from segbanana.models.features import Models

NEAR_WITHIN = 0.35
"""In widths of a piece, as seen along the slices. A mark further from every piece starts another."""
SURROUNDED_BELOW = 2.2
"""The width of another label, in the mark's own piece's, up to which the two are framed together."""


@dataclass(frozen=True)
class Framing:
    stack: LabelledStack
    """In the mark's plane, as every mask here is."""
    kept: tuple[Frame, ...] = ()

    def of_label(self, mask: Mask) -> Frame:
        """Around its largest piece."""
        return Frame.around(self.stack, next(iter(_pieces(mask)), None), self._window(mask), self.kept)

    def with_frames(self, frames: Iterable[Frame]) -> "Framing":
        return replace(self, kept=tuple(dict.fromkeys((*self.kept, *frames))))

    def of_mark(
        self, models: Models, setting: Setting, seeds: Mask, index: int, supports: Sequence[LabelledStack]
    ) -> tuple[Frame, Pixels | None]:
        """And a first outline on slice `index`, if the mark starts a structure."""
        mark, own, outline = setting.mark, seeds.box[1:], None
        pieces = [] if setting.is_lost and mark.positive else _pieces(setting.label)
        piece = next((each for each in pieces if self._is_near(own, each)), None)
        window = self._window(setting.label if piece else _grown(seeds))
        if not mark.is_exact or not (piece or mark.kind == "lasso"):
            wide = Frame.around(self.stack, None if mark.is_exact else own, window, self.kept)
            outline = first_outline(models, setting, wide, index, self._most_pixels(mark.label, supports))
            piece = bounding_box(outline | seeds.at(index))
        box = union([piece, own]) or own
        # A wall or a rim is seen together with what it surrounds.
        centre = tuple(slice((side.start + side.stop) // 2, (side.start + side.stop) // 2) for side in box)
        others = (each for rival in setting.rivals for each in _pieces(rival)[:1])
        inner = [x for x in others if self._is_near(centre, x) and self._width(x) < SURROUNDED_BELOW * self._width(box)]
        return Frame.around(self.stack, union([box, *inner]), window, self.kept), outline

    def _window(self, mask: Mask) -> Window | None:
        """On CT, each structure has the window that suits it."""
        stack = self.stack
        if stack.window is None or stack.volume.is_colour:
            return stack.window
        return ct_window([stack.slicing.to_stack(stack.volume.voxels)[mask.box][mask.inside]])

    def _most_pixels(self, label: str, supports: Sequence[LabelledStack]) -> float:
        """Of the label's largest section in the supports, were they scanned as this stack is."""
        areas = [
            np.count_nonzero(case.annotation.masks[label].inside, axis=(1, 2)).max() * np.prod(case.slicing.spacing[1:])
            for case in supports
            if case.annotation.shows(label) and case.slicing.plane == self.stack.slicing.plane
        ]
        return float(max(areas, default=np.inf) / np.prod(self.stack.slicing.spacing[1:]))

    def _width(self, box: Rectangle) -> float:
        sides = zip(box, self.stack.slicing.spacing[1:], strict=True)
        return max(max(side.stop - side.start, LEAST_PIXELS) * mm for side, mm in sides)

    def _is_near(self, own: Rectangle, piece: Rectangle) -> bool:
        sides = zip(own, piece, self.stack.slicing.spacing[1:], strict=True)
        return max(max(a.start - b.stop, b.start - a.stop) * mm for a, b, mm in sides) <= NEAR_WITHIN * self._width(
            piece
        )


def _pieces(mask: Mask) -> list[Rectangle]:
    """The rows and columns of each piece, as seen along the slices. The largest is first."""
    if not mask.inside.size:
        return []
    numbered, sizes = numbered_components(mask.inside.any(axis=0))
    found = ndimage.find_objects(numbered)
    return [
        tuple(slice(at.start + own.start, at.start + own.stop) for own, at in zip(found[n], mask.box[1:], strict=True))
        for n in np.argsort(-sizes, kind="stable")
    ]


def _grown(seeds: Mask) -> Mask:
    """The box around them, two pixels wider."""
    sides = zip(seeds.box[1:], seeds.shape[1:], strict=True)
    box = (seeds.box[0], *(slice(max(side.start - 2, 0), min(side.stop + 2, size)) for side, size in sides))
    return Mask(seeds.shape, box, np.broadcast_to(np.True_, [side.stop - side.start for side in box]))
