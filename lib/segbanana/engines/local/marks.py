"""Turn clicks and boxes into masks on their slices, which then guide the others as drawn ones do."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np
from numpy.typing import NDArray
from scipy import ndimage

from segbanana.agent.task import Point
from segbanana.datasets.stack import LabelledStack
from segbanana.engines.local.click_reach import change_at, denies, piece_at
from segbanana.engines.local.prompting import Prompt, is_at_rim, prompted
from segbanana.imaging.crop import Crop
from segbanana.imaging.guidance import Click, Marks
from segbanana.imaging.segmentation import bounding_box
from segbanana.imaging.shapes import components, region_of
from segbanana.models.features import Models
from segbanana.quality.opinions import believed_iou, prompted_quality
from segbanana.volume.cropping import Cropping

Pixels = NDArray[np.bool_]
MOST_ZOOMS = 3
STILL_GROWING, SHRUNK_TO_DETAIL = 1.3, 0.6
"""The area of a closer view's mask, against that of the last."""
BEYOND_NEIGHBOUR, NEAR_PART = 0.2, 0.5
"""In widths of a piece: how far a click may reach past the next slice's, and how near it must be to mean one."""
FULL_BOX = 0.95
"""Where SAM finds no edge it returns the box itself."""
BOX_COVER = 0.25
"""The share of a mask's pixel that a box must cover."""


def marked_mask(
    models: Models, query: LabelledStack, index: int, marks: Marks, present: Pixels, beside: Pixels
) -> tuple[Pixels, float | None]:
    """The slice's mask after the marks, and its quality if SAM was asked. Parts that no mark touches stay.

    `beside` is the label on the two adjacent slices.
    """
    inside, outside = ([c.ijk[1:] for c in marks.clicks if c.positive == sign] for sign in (True, False))
    mask, scores = present.copy(), list[float]()
    for box in marks.boxes:
        within = np.zeros_like(mask)
        within[box.first[1] : box.last[1] + 1, box.first[2] : box.last[2] + 1] = True
        points = [p for p in inside if within[p]]
        found, score = _ask(models, query, index, points, outside, None, within)
        if found[within].mean() > FULL_BOX and not points:
            centre = tuple((a + b) // 2 for a, b in zip(box.first[1:], box.last[1:], strict=True))
            found, score = _ask(models, query, index, [centre], outside, None, within)
        score = believed_iou(score, fills_box=found[within].mean() > FULL_BOX)
        mask, scores = (mask & ~within) | (found & within), [*scores, score]
    # In the order given: each click was aimed at the mask that those before it had made.
    for n, click in enumerate(marks.clicks, start=1):
        if mask[click.ijk[1:]] != click.positive:
            mask, answered = _clicked(models, query, index, marks.clicks[:n], mask, beside)
            scores += answered
    for point in outside:
        mask[point] = False
    for point in inside:
        mask[point] = True
    return mask, prompted_quality(scores) if scores else None


def _clicked(
    models: Models, query: LabelledStack, index: int, clicks: Sequence[Click], mask: Pixels, beside: Pixels
) -> tuple[Pixels, list[float]]:
    """The mask after the last of the clicks, which moves it only its own way, and SAM's score if it was asked."""
    inside, outside = ([c.ijk[1:] for c in clicks if c.positive == sign] for sign in (True, False))
    point, positive = clicks[-1].ijk[1:], clicks[-1].positive
    part = _part_near(mask, point)
    if part is None:
        # A further piece must not swallow the rest. For a first one, that caution too often picks a speck.
        guide = _part_near(beside, point)
        found, score = _ask(models, query, index, [point], outside, guide, None, centred=bool(mask.any()))
        if guide is not None:  # it continues a piece of the next slice, and must not flood what lies around that
            away = ndimage.distance_transform_edt(~guide)
            found &= away <= away[point] + BEYOND_NEIGHBOUR * np.sqrt(guide.sum())
        opened = ndimage.binary_opening(found & ~mask)
        return mask | piece_at(opened if opened[point] else found & ~mask, point), [score]
    near = [p for p in inside if part[p]]
    if not positive and not near and denies(part, point):
        return mask & ~part, []
    if not near:
        depth = ndimage.distance_transform_edt(part)
        near = [tuple(int(n) for n in np.unravel_index(depth.argmax(), depth.shape))]
    found, score = _ask(models, query, index, near + [point] * positive, outside, part, None)
    opposite = outside if positive else inside
    return mask ^ change_at(point, mask != positive, found == positive, opposite, query.slicing.spacing[1:]), [score]


def _part_near(mask: Pixels, point: tuple[int, ...]) -> Pixels | None:
    """The part that a click means to change: one that holds it, or is nearer than half its own width."""
    distances = [(np.linalg.norm(np.argwhere(part) - point, axis=1).min(), part) for part in components(mask)]
    distance, part = min(distances, key=lambda each: each[0], default=(0, None))
    return part if part is not None and distance <= NEAR_PART * np.sqrt(part.sum()) else None


def _ask(
    models: Models,
    query: LabelledStack,
    index: int,
    inside: Sequence[tuple[int, ...]],
    outside: Sequence[tuple[int, ...]],
    prior: Pixels | None,
    box: Pixels | None,
    *,
    centred: bool = False,
) -> tuple[Pixels, float]:
    """SAM's answer on a view around what is known so far: the whole slice first, if that is only a point."""

    def ask(around: Pixels | None, start: Pixels | None) -> tuple[Pixels, float]:
        view = query.view(span=range(index, index + 1))
        if around is not None:
            extent = around.copy()
            for point in inside:
                extent[point] = True
            view = replace(Cropping(()).view(query, (slice(index, index + 1), *bounding_box(extent))), span=view.span)
        crop = view.crop
        prompt = Prompt(
            tuple(_on_canvas(crop, point) for point in inside),
            tuple(at for at in (_on_canvas(crop, point) for point in outside) if min(at) >= 0 and max(at) <= 1),
            None if box is None else region_of(crop.to_canvas(box, view.mask_size) > BOX_COVER),
            centred,
        )
        shown = None if start is None else crop.to_canvas(start, view.mask_size)
        probability, score = prompted(models, view, index, prompt, shown, fine=prior is None)
        return crop.to_slice(probability) > 0.5, score

    if prior is not None or box is not None:
        return ask(box if prior is None else prior, prior)
    mask, score = ask(None, None)
    mask = np.any([np.zeros_like(mask), *(p for p in components(mask) if any(p[point] for point in inside))], axis=0)
    for _ in range(MOST_ZOOMS):
        closer, closer_score = ask(mask, mask if mask.any() else None)
        growth = closer.sum() / max(mask.sum(), 1)
        if centred and growth > STILL_GROWING and is_at_rim(closer, inside[0]) and not is_at_rim(mask, inside[0]):
            break  # it has spread into a neighbour
        if growth > SHRUNK_TO_DETAIL:  # close up, SAM sometimes takes the point for a detail inside the structure
            mask, score = closer, closer_score
        if growth < STILL_GROWING:  # a mask that grew more may have been cut off by its view
            break
    return mask, score


def _on_canvas(crop: Crop, pixel: tuple[int, ...]) -> Point:
    down, right, _ = np.linalg.solve(crop.canvas_to_slice(1), [pixel[0] + 0.5, pixel[1] + 0.5, 1])
    return float(down), float(right)
