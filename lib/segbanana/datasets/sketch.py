"""A small summary that shows which way a scan faces, and how alike two scans are in each of the 48 poses."""

import itertools
import threading
from dataclasses import dataclass
from functools import cached_property

import numpy as np
from cachetools import LRUCache, cached
from numpy.lib.stride_tricks import sliding_window_view
from numpy.typing import NDArray
from scipy import ndimage

from segbanana.datasets.stack import LabelledStack
from segbanana.imaging.grid import AxisOrder
from segbanana.imaging.segmentation import Mask

POSES = [
    AxisOrder(axes, flips)
    for axes in itertools.permutations(range(3))
    for flips in itertools.product((False, True), repeat=3)
]
"""Of (slice, row, column). The first changes nothing."""
_TURNS = np.array([np.eye(3)[list(pose.axes)] * np.where(pose.flips, -1, 1)[:, None] for pose in POSES])

THUMBNAIL = 20
SAMPLES = 64
"""Along each axis, so that a sketch costs the same whatever the scan's size."""
FIELD = 4.4
"""A thumbnail's side, in standard deviations of the body along that axis."""
BODY_HU = -500
CONICAL = 0.1
BODY_LEVEL = 0.12
"""Without CT numbers: the body is brighter than this share of the scan's range."""
DARKEST_SHADE, BRIGHTEST_SHADE = 0.5, 1.5
"""Of the body. Air is 0."""
SMOOTHING = 0.45
"""The blur's standard deviation, in a thumbnail's voxels."""
_TINY = 1e-3


@dataclass(frozen=True, eq=False)
class Moments:
    """Of one label, in millimetres along the stack's axes."""

    centre: NDArray
    elongation: NDArray
    """3x3: the square root of the covariance, less a ball's."""
    taper: NDArray
    """Points to the label's thin end."""
    widening: float
    """How its sections grow along the stack, from about -0.5 for a cone to 0.5. No turn in plane changes it."""


@dataclass(frozen=True, eq=False)
class Sketch:
    thumbnails: NDArray[np.float32]
    """[2, slice, row, column], centred on the body: its shades, and their detail."""
    body_centre: NDArray
    body_size: NDArray
    """Millimetres along the stack's axes, like the centre."""
    labels: dict[str, Moments]
    """Those that are labelled on every slice."""


class Comparable:
    """A sketch with the arrays that comparing it takes, which are too large to cache."""

    def __init__(self, sketch: Sketch) -> None:
        self.sketch = sketch

    @cached_property
    def _shifted(self) -> NDArray:
        windows = sliding_window_view(self.sketch.thumbnails, (1, *[THUMBNAIL - 2] * 3))
        return _unit(windows.reshape(2, 27, -1)).swapaxes(1, 2)

    def image_likeness(self, others: "list[Comparable]") -> NDArray:
        """[other, shades or detail, pose of this one]: the correlation, at the best shift of up to one voxel."""
        inner = self.sketch.thumbnails[:, 1:-1, 1:-1, 1:-1]
        inner = _unit(inner.reshape(2, -1)).reshape(inner.shape)
        posed = np.array([[pose.apply(each).ravel() for pose in POSES] for each in inner])
        return np.array([(posed @ other._shifted).max(axis=2) for other in others])

    def label_likeness(self, other: "Comparable") -> NDArray:
        """[pose of this one]: how alike the labels' places and shapes are, from -1 to 1."""
        if not (shared := self._shared(other)):
            return np.zeros(len(POSES))
        (u, s), (v, t) = map(_layout, shared)
        turned = _TURNS @ s[:, None] @ _TURNS.swapaxes(1, 2)
        product = np.einsum("pij,ij->p", _TURNS, v.T @ u) + np.einsum("lpij,lij->p", turned, t)
        return np.asarray(product / (np.sqrt(((u**2).sum() + (s**2).sum()) * ((v**2).sum() + (t**2).sum())) or 1))

    def narrows_the_other_way(self, other: "Comparable") -> bool:
        """As a heart does whose slices run from apex to base, beside one that runs from base to apex."""
        ends = [np.mean([label.widening for label in labels]) for labels in self._shared(other)]
        return bool(ends and min(ends) < -CONICAL and max(ends) > CONICAL)

    def _shared(self, other: "Comparable") -> list[list[Moments]]:
        """Nothing with fewer than two shared labels: a lone lesion may lie any way."""
        names = [name for name in self.sketch.labels if name in other.sketch.labels]
        return [[each.sketch.labels[name] for name in names] for each in (self, other)] if len(names) > 1 else []


def sketch_of(stack: LabelledStack) -> Sketch:
    return _kept_sketch(stack) if stack.digest else _sketch(stack)


def _key(stack: LabelledStack) -> tuple:
    return stack.digest, stack.slicing.order, stack.slicing.spacing, stack.window is None, *stack.annotation.masks


@cached(LRUCache(500), key=_key, lock=threading.Lock())
def _kept_sketch(stack: LabelledStack) -> Sketch:
    return _sketch(stack)


def _sketch(stack: LabelledStack) -> Sketch:
    sample, steps = _sampled(stack.slicing.to_stack(stack.volume.voxels))
    voxels, spacing = sample.astype(np.float32), np.array(stack.slicing.spacing)
    low, high = np.percentile(voxels, [1, 99])
    # Of grey scans, only CT has a window.
    body = voxels > (BODY_HU if stack.window else low + BODY_LEVEL * (high - low))
    body = body if body.any() else ~body
    # Ranks within the body, so that neither the scanner's scale nor one bright lesion counts for much.
    shades = np.zeros_like(voxels)
    shades[body] = np.interp(
        voxels[body], np.quantile(voxels[body], np.linspace(0, 1, 17)), np.linspace(DARKEST_SHADE, BRIGHTEST_SHADE, 17)
    )
    points = np.argwhere(body)
    centre, spread = points.mean(axis=0), points.std(axis=0)
    step = np.maximum(FIELD * spread / THUMBNAIL, _TINY)
    smooth = ndimage.gaussian_filter(shades, SMOOTHING * step)
    corner = centre - step * (THUMBNAIL - 1) / 2
    small = ndimage.affine_transform(smooth, step, corner, (THUMBNAIL,) * 3, order=1, mode="nearest")
    detail = small - ndimage.gaussian_filter(small, 2, mode="nearest")
    annotation = stack.annotation
    labels = {
        name: _moments(mask, spacing)
        for name, mask in annotation.masks.items()
        if annotation.shows(name) and annotation.is_complete(name)
    }
    # An ellipse is four standard deviations wide.
    return Sketch(np.array([small, detail]), centre * steps * spacing, 4 * spread * steps * spacing, labels)


def _sampled(array: NDArray) -> tuple[NDArray, NDArray]:
    steps = -(-np.array(array.shape) // SAMPLES)
    return array[:: steps[0], :: steps[1], :: steps[2]], steps


def _moments(mask: Mask, spacing: NDArray) -> Moments:
    sample, steps = _sampled(mask.inside)
    # A few scattered voxels can all fall between the samples.
    indices = np.argwhere(sample) * steps if sample.any() else np.argwhere(mask.inside)
    points = (indices[:: len(indices) // 5000 + 1] + [side.start for side in mask.box]) * spacing
    offsets = points - points.mean(axis=0)
    variances, axes = np.linalg.eigh(offsets.T @ offsets / len(offsets))
    radii, squares = np.sqrt(variances.clip(0)), (offsets**2).sum(axis=1)
    along, across = offsets[:, 0], squares - offsets[:, 0] ** 2
    return Moments(
        centre=points.mean(axis=0),
        elongation=axes * (radii - radii.mean()) @ axes.T,
        taper=squares @ offsets / (squares.sum() or 1),
        widening=float(along @ across / (along.std() * across.sum() or 1)),
    )


def _layout(labels: list[Moments]) -> tuple[NDArray, NDArray]:
    """The vectors and the tensors that turn with the scan. Shape is doubled, as offsets between labels are longer."""
    centres = np.array([label.centre for label in labels])
    vectors = np.concatenate([centres - centres.mean(axis=0), [2 * label.taper for label in labels]])
    return vectors, 2 * np.array([label.elongation for label in labels])


def _unit(rows: NDArray) -> NDArray:
    centred = rows - rows.mean(axis=-1, keepdims=True)
    return np.asarray(centred / np.maximum(np.linalg.norm(centred, axis=-1, keepdims=True), _TINY))
