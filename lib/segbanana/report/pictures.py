"""Slices and label outlines as inline images, in radiological convention and at their true aspect."""

import base64
import io
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray
from PIL import Image
from scipy import ndimage

from segbanana.imaging.error_map import ErrorMaps
from segbanana.imaging.segmentation import Mask, Segmentation
from segbanana.imaging.slicing import Plane, Slicing, acquired_plane
from segbanana.imaging.volume import Volume
from segbanana.imaging.windowing import Window, is_hounsfield, own_window

_LETTERS = {"axial": "APRL", "coronal": "SIRL", "sagittal": "SIAP"}
_LUNG, _BONE = Window(-1350, 150), Window(-450, 1050)
_FILL_ALPHA = 28
_ZOOM_MARGIN = 0.2
"""Context kept around the labels, as a share of their larger extent."""
_MAX_ZOOM, _THUMBNAIL = 3, 96
_SHADED_FROM, _SHADED_FULLY, _SHADE, _STRIPE = 0.2, 0.6, (255, 235, 0), 4


@dataclass(frozen=True)
class Picture:
    """Two data URLs of one size, so that the page can hide the outlines."""

    scan: str
    outlines: str
    width: int
    height: int
    index: int
    letters: str
    """For the top, bottom, left and right; empty where the file gives no orientation."""
    ruler_mm: float | None
    """A round length for the scale bar; None where the file gives no spacing."""
    ruler_share: float
    """That length as a share of the picture's longer side."""
    marks: tuple[tuple[float, float] | None, ...] = ()
    """For each voxel to mark: down and right, as shares of a square around the picture. None where it is cut off."""
    doubt: str | None = None
    """A third data URL, which shades the doubtful regions."""


def display_window(volume: Volume, segmentation: Segmentation) -> Window:
    """The scan's own window; for CT, the lung or bone window where the largest label lies outside it."""
    window = own_window(volume)
    largest = max(segmentation.masks.values(), key=lambda mask: mask.count, default=None)
    if largest is None or not largest.count or not is_hounsfield(volume):
        return window
    typical = np.median(volume.voxels[largest.box][largest.inside])
    return _LUNG if typical < window.low else _BONE if typical > window.high else window


class Painter:
    """Draws the slices of one plane. Slices are numbered as in the file."""

    def __init__(self, volume: Volume, segmentation: Segmentation, plane: Plane, window: Window) -> None:
        self.slicing = Slicing.of(volume.grid, plane)
        self._volume, self._segmentation, self._window = volume, segmentation, window
        self._masks = [mask for mask in segmentation.masks.values() if mask.count]

    def most_telling_slice(self) -> int:
        """The slice that shows the most labels near their largest."""
        axis, count = self.slicing.axis, self.slicing.shape[0]
        score = np.zeros(count)
        for mask in self._masks:
            areas = mask.inside.sum(axis=tuple(other for other in range(3) if other != axis))
            score[mask.box[axis]] += np.sqrt(areas / areas.max())
        return int(score.argmax()) if score.any() else count // 2

    def paint(
        self,
        index: int,
        size: int,
        *,
        zoom: bool = False,
        voxels: Sequence[Sequence[int]] = (),
        errors: ErrorMaps | None = None,
    ) -> Picture:
        """A picture whose longer side is `size`; with `zoom`, of the same region round the labels on every slice.

        `errors` are shaded. They must have been sliced in this plane.
        """
        region = self._label_region() if zoom else (slice(None), slice(None))
        chances = errors.at(self.slicing.renumber(index)) if errors else None
        # A structure that was missed may lie far from the others.
        if chances is not None and (chances > _SHADED_FROM).sum() > 1.25 * (chances[region] > _SHADED_FROM).sum():
            region = (slice(None), slice(None))
        pixels = self.slicing.to_stack(self._volume.voxels)[self.slicing.renumber(index)][region]
        extent = np.array(pixels.shape[:2]) * self.slicing.spacing[1:]
        height, width = (max(1, round(side)) for side in extent * size / extent.max())
        scan = Image.fromarray(self._window.apply(pixels)).resize((width, height), Image.Resampling.BICUBIC)

        outlines = np.zeros((height, width, 4), dtype=np.uint8)
        masks = self._segmentation.masks
        for label in sorted(self._segmentation.labels, key=lambda label: -masks[label.name].count):
            section = self._section(masks[label.name], index)[region]
            if section.any():
                inside = _resized(section, width, height)
                edge = inside & ~ndimage.binary_erosion(inside, iterations=2 if size > 400 else 1)
                outlines[inside & (outlines[..., 3] < 255)] = (*label.display_colour, _FILL_ALPHA)
                outlines[edge] = (*label.display_colour, 255)
        ruler = _round_length(extent.max() / 4)
        return Picture(
            scan=_data_url(scan, "jpeg", quality=85),
            outlines=_data_url(Image.fromarray(outlines), "png"),
            width=width,
            height=height,
            index=index,
            letters=_LETTERS[self.slicing.plane] if self._volume.grid.physical else "",
            ruler_mm=ruler if self._volume.grid.physical else None,
            ruler_share=ruler / extent.max(),
            marks=tuple(self._mark(ijk, region, extent) for ijk in voxels),
            doubt=None if chances is None else _data_url(_hatched(chances[region], width, height), "png"),
        )

    def _mark(self, ijk: Sequence[int], region: Sequence[slice], extent: NDArray) -> tuple[float, float] | None:
        order, shape = self.slicing.order, self.slicing.shape
        pixel = [shape[n] - 1 - ijk[order.axes[n]] if order.flips[n] else ijk[order.axes[n]] for n in (1, 2)]
        at = (np.subtract(pixel, [side.start or 0 for side in region]) + 0.5) * self.slicing.spacing[1:]
        down, right = 0.5 + (at - extent / 2) / extent.max()
        return (float(down), float(right)) if ((at > 0) & (at < extent)).all() else None

    def _section(self, mask: Mask, index: int) -> NDArray[np.bool_]:
        """One slice of a cropped mask, without building the whole volume."""
        axis = self.slicing.axis
        slab = np.zeros([1 if other == axis else n for other, n in enumerate(mask.shape)], dtype=bool)
        if mask.box[axis].start <= index < mask.box[axis].stop:
            box = tuple(slice(None) if other == axis else part for other, part in enumerate(mask.box))
            at = index - mask.box[axis].start
            slab[box] = mask.inside[tuple(slice(at, at + 1) if other == axis else slice(None) for other in range(3))]
        return np.asarray(self.slicing.to_stack(slab)[0])

    def _label_region(self) -> tuple[slice, ...]:
        if not self._masks:
            return slice(None), slice(None)
        order, shape = self.slicing.order, np.array(self.slicing.shape[1:])
        spacing = np.array(self.slicing.spacing[1:])
        start = np.array([min(mask.box[axis].start for mask in self._masks) for axis in order.axes[1:]])
        stop = np.array([max(mask.box[axis].stop for mask in self._masks) for axis in order.axes[1:]])
        centre = np.where(order.flips[1:], shape - (start + stop) / 2, (start + stop) / 2)
        side_mm = max(((stop - start) * spacing).max() * (1 + 2 * _ZOOM_MARGIN), (shape * spacing).max() / _MAX_ZOOM)
        size = np.minimum(np.ceil(side_mm / spacing), shape).astype(int)
        first = np.clip(np.round(centre - size / 2).astype(int), 0, shape - size)
        return tuple(slice(at, at + n) for at, n in zip(first, size, strict=True))


def thumbnail(volume: Volume, segmentation: Segmentation) -> str:
    """The most telling slice with its outlines, as one small data URL."""
    plane = acquired_plane(volume.grid) or "axial"
    painter = Painter(volume, segmentation, plane, display_window(volume, segmentation))
    picture = painter.paint(painter.most_telling_slice(), _THUMBNAIL, zoom=True)
    scan, outlines = (
        Image.open(io.BytesIO(base64.b64decode(url.partition(",")[2]))).convert("RGBA")
        for url in (picture.scan, picture.outlines)
    )
    return _data_url(Image.alpha_composite(scan, outlines).convert("RGB"), "jpeg", quality=80, subsampling=0)


def _hatched(chances: NDArray[np.float32], width: int, height: int) -> Image.Image:
    """In stripes, since any flat colour may be a label's, and would hide the scan."""
    resized = np.asarray(
        Image.fromarray(np.ascontiguousarray(chances)).resize((width, height), Image.Resampling.BILINEAR)
    )
    strength = np.interp(resized, (_SHADED_FROM - 0.05, _SHADED_FULLY), (0, 7)).round()  # few levels compress well
    is_stripe = np.indices((height, width)).sum(axis=0) // _STRIPE % 2 == 0
    shade = Image.new("RGBA", (width, height), _SHADE)
    shade.putalpha(Image.fromarray((strength * np.where(is_stripe, 28, 6)).astype(np.uint8)))
    return shade


def _round_length(limit: float) -> float:
    """The largest of 1, 2, 5, 10, 20 and so on that is within `limit`."""
    decade = 10.0 ** np.floor(np.log10(limit))
    return float(decade * next((step for step in (5, 2) if step * decade <= limit), 1))


def _resized(section: NDArray[np.bool_], width: int, height: int) -> NDArray[np.bool_]:
    image = Image.fromarray(section.astype(np.uint8) * 255)
    if width < image.width and height < image.height:
        return np.asarray(image.resize((width, height), Image.Resampling.BOX)) > 0  # so that thin vessels stay
    return np.asarray(image.resize((width, height), Image.Resampling.BILINEAR)) > 127


def _data_url(image: Image.Image, kind: str, **options: Any) -> str:
    buffer = io.BytesIO()
    image.save(buffer, kind, **options)
    return f"data:image/{kind};base64,{base64.b64encode(buffer.getvalue()).decode()}"
