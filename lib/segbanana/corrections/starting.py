"""A first outline, where a mark is all that there is. Several are made, and the likeliest is taken."""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from statistics import fmean

import numpy as np
from scipy import ndimage

from segbanana.corrections.frames import Frame, Pixels, depth_in
from segbanana.corrections.opinions import prompted, spread
from segbanana.corrections.setting import Setting
from segbanana.corrections.weights import weighed
from segbanana.imaging.cells import Field
from segbanana.imaging.segmentation import bounding_box, dice
from segbanana.imaging.shapes import joined_to
from segbanana.models.features import Models
from segbanana.models.threads import parallel_map

ZOOMS = (1, 0.4, 0.18)
"""Shares of the slice's side. The whole slice is seen at twice the usual resolution."""
BOX_POINTS = ((0.5, 0.5), (0.3, 0.25), (0.3, 0.75), (0.7, 0.25), (0.7, 0.75))
TOLERANCES = (0.06, 0.13)
"""Of intensity, as shares of the window."""
UNCOVERED, OVERSIZED = 6.0, 2.5
"""What an outline loses if it holds none of a scribble; and for each log of its size beyond the usual."""


@dataclass(frozen=True, eq=False)
class Outline:
    section: Pixels
    """On the scan's own slice."""
    zoom: float
    signals: dict[str, float]


def first_outline(models: Models, setting: Setting, frame: Frame, index: int, most_pixels: float) -> Pixels:
    """`most_pixels` is the largest section that the label usually has."""

    def merit(outline: Outline) -> float:
        if not setting.mark.is_exact:
            return float(weighed("boxed outline", outline.signals))
        excess = np.log(max(np.count_nonzero(outline.section) / most_pixels, 1))
        return float(weighed("outline", outline.signals) + UNCOVERED * outline.signals["covered"] - OVERSIZED * excess)

    return max(outlines(models, setting, frame, index), key=merit).section


def outlines(models: Models, setting: Setting, frame: Frame, index: int) -> list[Outline]:
    return (_around if setting.mark.is_exact else _in_box)(models, setting, frame, index)


def _around(models: Models, setting: Setting, whole: Frame, index: int) -> list[Outline]:
    """A point says nothing of size, so it is looked at from three distances."""
    crop, seeds = whole.view.crop, setting.seeds_at(index)
    ends = np.array([[side.start, side.stop] for side in bounding_box(seeds)]) * np.array(crop.spacing)[:, None]

    def answers(zoom: float) -> list[Outline]:
        down, right = ends.mean(axis=1)
        closer = replace(crop, centre=(down, right), side=zoom * crop.side)
        view = whole.view if zoom == 1 else replace(whole.view, crop=closer, span=range(index, index + 1))
        frame, (sam, store) = (
            replace(whole, view=view),
            models.fine_sam if zoom == 1 else (models.sam, models.sam_features),
        )
        (image,), marked = store.get([view.picture(index, sam.size)], keep=False), frame.touched(seeds)
        points = frame.positions(np.argwhere(seeds)) if np.count_nonzero(seeds) == 1 else spread(marked)
        return _at_points(frame, index, marked, prompted(sam, image, points, several=True), zoom)

    zooms = [zoom for zoom in ZOOMS if zoom == 1 or zoom * crop.side > 1.5 * np.ptp(ends, axis=1).max()]
    found = [each for made in parallel_map(answers, zooms, models.device) for each in made]
    for each in found:
        others = [dice(each.section, other.section) for other in found if other.zoom != each.zoom]
        each.signals["found_again"] = max(others, default=0) ** 2
    return found


def _in_box(models: Models, setting: Setting, frame: Frame, index: int) -> list[Outline]:
    """A solid box is loose on any one slice, so SAM is also asked about some points in it."""
    (sam, store), box = models.fine_sam, setting.seeds_at(index)
    (image,), within = store.get([frame.view.picture(index, sam.size)], keep=False), frame.touched(box)
    start, stop = np.array([[side.start, side.stop] for side in bounding_box(within)]).T
    found = list(_described(frame, index, None, *prompted(sam, image, around=within, several=True), 1))
    for place in BOX_POINTS:
        marked = np.zeros_like(within)
        marked[*(start + place * (stop - start)).astype(int)] = True
        found += _at_points(frame, index, marked, prompted(sam, image, spread(marked), several=True), 1)
    area, near = np.count_nonzero(box), bounding_box(box)
    for each in found:
        held = each.section[near] & box[near]
        each.signals.update(
            too_full=3 * max(np.count_nonzero(held) / area - 0.7, 0) * setting.is_solid_box,
            spans=np.sqrt(np.prod([side.stop - side.start for side in bounding_box(held)]) / area),
            spills=1 - np.count_nonzero(held) / max(np.count_nonzero(each.section), 1),
            found_again=fmean(dice(each.section[near], other.section[near]) > 0.8 for other in found) ** 0.5,
        )
    return [replace(each, section=each.section & box) for each in found]


def _at_points(frame: Frame, index: int, marked: Pixels, answers: tuple[Field, Field], zoom: float) -> list[Outline]:
    """SAM's answers, and the regions that are about as bright as the points."""
    image = ndimage.gaussian_filter(frame.image(index), 1, axes=(1, 2))
    unlike = np.abs(image - np.median(image[:, marked], axis=1)[:, None, None]).mean(axis=0)
    grown = [ndimage.gaussian_filter(np.where(unlike < most, 4.0, -4.5), 1.2) for most in TOLERANCES]
    return [
        *_described(frame, index, marked, *answers, zoom),
        *_described(frame, index, marked, np.array(grown), np.zeros(len(grown), np.float32), zoom),
    ]


def _described(
    frame: Frame, index: int, points: Pixels | None, choices: Field, ious: Field, zoom: float
) -> Iterator[Outline]:
    grey = frame.image(index).mean(axis=0)
    edges, grey = ndimage.gaussian_gradient_magnitude(grey, 1), ndimage.gaussian_filter(grey, 1)
    for logits, iou in zip(choices, ious, strict=True):
        smooth = ndimage.gaussian_filter(logits, 3)
        marked = smooth == smooth.max() if points is None else points
        mask = joined_to(marked, logits > 0)
        depth = depth_in(ndimage.binary_fill_holes(mask))
        rim, around = mask & ~ndimage.binary_erosion(mask), ndimage.binary_dilation(mask, iterations=3) & ~mask
        share, spread_inside = mask.mean(), grey[mask].std()
        step = abs(grey[mask].mean() - grey[around].mean()) if around.any() else 0
        signals = {
            "own_estimate": iou,
            "centred": depth[marked].max() / depth.max(),
            "ill_sized": (np.log(share) / 4 + 0.7) ** 2,
            "edge": np.log(edges[rim].mean() / (edges[mask].mean() + 1e-3) + 0.1),
            "contrast": min(step / (spread_inside + 0.03), 3) / 2,
            "fine": zoom == 1,
            "grown": iou == 0,
            "covered": (logits > 0)[marked].mean(),
            "cut_off": np.r_[mask[0], mask[-1], mask[:, 0], mask[:, -1]].any(),
        }
        soft = np.where(ndimage.binary_dilation(mask), np.where(marked, 4, logits), -4)
        section = frame.view.crop.to_slice(soft.clip(-4, 4) + 4) > 4
        yield Outline(section, zoom, {k: float(x) for k, x in signals.items()})
