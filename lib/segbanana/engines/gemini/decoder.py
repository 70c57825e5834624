"""Turn a painted picture back into masks, or say why that would not be sound."""

import io
from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray
from PIL import Image
from scipy import ndimage

from segbanana.agent.task import ProbabilityMap
from segbanana.engines.gemini.faults import Unusable
from segbanana.engines.gemini.pictures import Legend, Picture, in_colour, resized
from segbanana.engines.gemini.placement import SAME_ANATOMY_ABOVE, by_anatomy, by_edges, squares

SIZE = 448
"""Pixels along a side of the square in which a painting is read."""
FAINTEST = 0.12
"""The least opacity that counts as paint. JPEG's colour noise stays under it."""
MOST_SIDE = 8192
Pixels = NDArray[np.bool_]
Colours = NDArray[np.float32]
# Two axes of the plane across grey, in which hue is an angle.
_CHROMA = np.array([[2, -1, -1], [0, 3**0.5, -(3**0.5)]], dtype=np.float32).T / 6**0.5
MOST_STRAY_SHARE, MOST_STRAY_PIXELS = 0.1, 30
"""Stray paint spoils a picture when it exceeds both. The share is of what was painted."""
UNCHANGED = 0.15
"""A reply that differs from the scan by less than this share of its brightness still shows it."""
EVEN_GREYS, BRIGHTEST_EMPTY = 20, 60
"""Grey levels: by how many an even area may vary, and the brightest ground that says "not here"."""
COLOUR_SCAN_CHROMA, UNPAINTED_CHROMA, LEAST_REACH = 10, 25, 50
"""Chroma above which a scan is in colour, below which a pixel is unpainted, and that full paint adds at least."""
PALETTE_CHROMA = 208
"""Of every colour of the palette."""
BLACK = 8
MOST_HUE_DEGREES = 35
COVERED = 0.99
HOLLOW_RATIO = 50
"""A mask is a mere outline if filling its holes makes its inside this many times larger."""


@dataclass(frozen=True, eq=False)
class _Reading:
    masks: list[Pixels]
    foreign: Pixels
    """Paint of no colour in the contract."""

    @property
    def painted(self) -> Pixels:
        return np.any(self.masks, axis=0)

    def is_spoilt_by(self, stray: Pixels) -> bool:
        return bool(_solid(stray).sum() > max(MOST_STRAY_SHARE * self.painted.sum(), MOST_STRAY_PIXELS))


def decode(content: bytes, legend: Legend, query: Picture, size: int) -> list[dict[str, ProbabilityMap]]:
    """Each label's probability map, of `size` squared pixels over `query`. Raises `Unusable`.

    Where the masks may have been shifted or zoomed, a second version follows, moved onto the scan's edges.
    """
    views = squares(open_picture(content), SIZE)
    (scan,) = squares(Image.fromarray(in_colour(query)), SIZE)
    first = _read(views[0], legend)
    versions = (
        _from_flat([first, *(_read(view, legend) for view in views[1:])], scan)
        if _is_flat(views[0], first, scan)
        else [_from_overlay(views, legend, scan)]
    )
    return [{label: resized(mask, size) for label, mask in zip(legend, masks, strict=True)} for masks in versions]


def open_picture(content: bytes) -> Image.Image:
    """In RGB, on black where it is transparent."""
    try:
        image = Image.open(io.BytesIO(content), formats=("PNG", "JPEG", "WEBP"))
        if max(image.size) > MOST_SIDE:
            raise Unusable("the image was too large")
        if not image.has_transparency_data:
            return image.convert("RGB")
        return Image.alpha_composite(Image.new("RGBA", image.size, "black"), image.convert("RGBA")).convert("RGB")
    except (OSError, ValueError, SyntaxError, Image.DecompressionBombError):
        raise Unusable("the image could not be read") from None


def _is_flat(view: Colours, reading: _Reading, scan: Colours) -> bool:
    """Whether it is even paint on an even ground, with nothing of the scan to be seen."""
    if _grey(np.abs(view - scan)).mean() < UNCHANGED * scan.mean():
        return False
    grey, ground = _grey(view), ~ndimage.maximum_filter(reading.painted | reading.foreign, 5)
    level = np.median(grey[ground]) if ground.any() else 0
    if reading.is_spoilt_by(ground & (np.abs(grey - level) > EVEN_GREYS)) or (
        level > BRIGHTEST_EMPTY and not reading.painted.any()
    ):
        return False
    insides = [grey[inner] for mask in (*reading.masks, reading.foreign) if (inner := _inner(mask, 7)).any()]
    return all(np.subtract(*np.percentile(inside, (90, 10))) < EVEN_GREYS for inside in insides)


def _from_flat(readings: list[_Reading], scan: Colours) -> list[list[NDArray]]:
    _require_contract(readings[0])
    if not readings[0].painted.any():
        return [readings[0].masks]
    chosen, placement = by_edges([reading.masks for reading in readings], _grey(scan))
    masks = readings[chosen].masks
    return [masks, [placement.onto_query(mask) for mask in masks]] if placement else [masks]


def _from_overlay(views: list[Colours], legend: Legend, scan: Colours) -> list[NDArray]:
    """The scan shows through or around the paint, so it tells where the picture lies."""
    coloured = np.abs(scan @ _CHROMA).max() > COLOUR_SCAN_CHROMA

    def unpainted(view: Colours) -> Pixels:
        chroma = view @ _CHROMA
        usual = np.median(chroma[::8, ::8], axis=(0, 1)) if coloured else 0
        return (np.linalg.norm(chroma - usual, axis=2) < UNPAINTED_CHROMA) & view.any(axis=2) | (
            not coloured and _grey(view) < BLACK
        )

    fits = [by_anatomy(_grey(view), _grey(scan), unpainted(view)) for view in views]
    (placement, likeness), view = max(zip(fits, views, strict=True), key=lambda fit: fit[0][1])
    if likeness < SAME_ANATOMY_ABOVE:
        raise Unusable("the image was no flat mask, and its anatomy was not the scan's")
    placed = np.stack([placement.onto_query(plane) for plane in view.transpose(2, 0, 1)], axis=2)
    covered = placement.onto_query(view.any(axis=2)) > COVERED
    reading = _read(np.where(covered[..., None], placed, scan), legend, scan)
    _require_contract(reading)
    if not _solid(reading.painted).any():
        # Only black says "not here": a model that hands the scan back has not answered.
        raise Unusable("the scan came back with no region filled")
    if any(
        _inner(ndimage.binary_fill_holes(mask), 9).sum() > HOLLOW_RATIO * (_inner(mask, 9).sum() + 1)
        for mask in reading.masks
    ):
        raise Unusable("the structure was outlined, not filled")
    return reading.masks


def _require_contract(reading: _Reading) -> None:
    if reading.is_spoilt_by(reading.foreign):
        raise Unusable("the image had a colour that was not asked for")


def _read(view: Colours, legend: Legend, ground: Colours | None = None) -> _Reading:
    """Labels go by hue, which survives drift, dimming and translucency. Opacity then places the edge."""
    under = np.zeros(2, dtype=np.float32) if ground is None else ground @ _CHROMA
    change = view @ _CHROMA - under
    length = np.hypot(change[..., 0], change[..., 1])
    cosines, opacities = [], []
    for paint in legend.values():
        full = np.array(paint.rgb, dtype=np.float32) @ _CHROMA - under
        reach = np.maximum(np.hypot(full[..., 0], full[..., 1]), LEAST_REACH)
        along = (change[..., 0] * full[..., 0] + change[..., 1] * full[..., 1]) / reach
        cosines.append(along / np.maximum(length, 1))
        opacities.append(along / reach)
    nearest, known = np.argmax(cosines, axis=0), np.max(cosines, axis=0) > np.cos(np.radians(MOST_HUE_DEGREES))
    masks = []
    for n, opacity in enumerate(opacities):
        seen = known & (nearest == n) & (opacity > FAINTEST)
        usual = np.percentile(opacity[seen], 75) if seen.any() else 1
        masks.append(seen & (opacity > usual / 2))
    foreign = ~known & (length > 2 * FAINTEST * PALETTE_CHROMA)
    return _Reading(_without_fringes(masks, length > FAINTEST * PALETTE_CHROMA), foreign)


def _without_fringes(masks: list[Pixels], tinted: Pixels) -> list[Pixels]:
    """Where two colours meet, the blend goes to the nearer of them, whatever its own hue."""
    if len(masks) < 2:
        return masks
    cores = [_solid(mask) for mask in masks]
    seams = (np.sum([ndimage.maximum_filter(core, 7) for core in cores], axis=0) > 1) & tinted & ~np.any(cores, axis=0)
    if not seams.any():
        return masks
    nearest = np.argmax([ndimage.uniform_filter(core.astype(np.float32), 7) for core in cores], axis=0)
    return [np.where(seams, nearest == n, mask) for n, mask in enumerate(masks)]


def _inner(mask: Pixels, width: int) -> Pixels:
    return ndimage.minimum_filter(mask, width)


def _solid(mask: Pixels) -> Pixels:
    """Without lines and specks."""
    return ndimage.maximum_filter(_inner(mask, 3), 3)


def _grey(colours: Colours) -> NDArray[np.float32]:
    return colours @ np.full(3, 1 / 3, dtype=np.float32)
