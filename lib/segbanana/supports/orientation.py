"""Notice supports whose header misstates their orientation. They are named, and never turned: anatomy may differ."""

import itertools
from collections.abc import Sequence
from dataclasses import astuple, dataclass

import numpy as np
from numpy.typing import NDArray

from segbanana.imaging.frame import Frame
from segbanana.imaging.windowing import percentile_window
from segbanana.models.features import Models
from segbanana.supports.alignment import is_oblique
from segbanana.supports.retrieval import descriptor
from segbanana.supports.stack import LabelledStack

LEVELS = (0.2, 0.5, 0.8)
"""Where along a stack it is looked at. Symmetric, so that reversing them reverses the stack."""
THUMBNAIL = 24
SUSPECT_ABOVE = 0.03
"""The gain in the thumbnails' correlation that makes a pose worth DINO's time."""
CLEAR_ABOVE = 0.04
"""The gain in DINO's likeness that confirms it."""
MOST_CONFIRMED = 8


@dataclass(frozen=True)
class _Pose:
    transposed: bool = False
    upside_down: bool = False
    mirrored: bool = False
    reversed: bool = False

    def apply(self, slices: NDArray) -> NDArray:
        turned = slices.swapaxes(1, 2) if self.transposed else slices
        return turned[
            tuple(slice(None, None, -1 if x else 1) for x in (self.reversed, self.upside_down, self.mirrored))
        ]

    def __str__(self) -> str:
        # Bodies are nearly symmetric, so whether a turned one is also mirrored cannot be told.
        words = "on its side" if self.transposed else "upside down" if self.upside_down else "mirrored" * self.mirrored
        return " and ".join(filter(None, (words, "in reverse slice order" * self.reversed)))


_POSES = [_Pose(*flags) for flags in itertools.product((False, True), repeat=4)]


def orientation_warnings(supports: Sequence[LabelledStack], query: LabelledStack, models: Models) -> list[str]:
    """Thumbnails pick the suspects, so that ordinary supports cost next to no model call."""
    checked = [each for each in supports if _has_upright_header(each)] if _has_upright_header(query) else []
    if not checked:
        return []
    target = _thumbnails(query)
    gains = [(*_best_pose(_thumbnails(support), target), support) for support in checked]
    suspects = sorted((each for each in gains if each[0] > SUSPECT_ABOVE), key=lambda each: -each[0])
    found = {
        support.case: pose for _, pose, support in suspects[:MOST_CONFIRMED] if _confirmed(support, pose, query, models)
    }
    # Where most supports differ from the scan, the scan is the odd one.
    if len(found) > max(min(len(checked), MOST_CONFIRMED) / 2, 1) and len(suspects) > len(checked) / 2:
        return [
            f"Most supports ({', '.join(map(str, found))}) look clearly more like this scan when turned or flipped, so "
            "its header, or theirs, may misstate the orientation. Compare them in a viewer, and correct the header."
        ]
    return [
        f"Support {case} looks clearly more like this scan when {pose}, so one of the two headers may misstate "
        "the orientation. It was used as it is. Compare them in a viewer, and correct or remove it."
        for case, pose in found.items()
    ]


def _has_upright_header(stack: LabelledStack) -> bool:
    """Oblique stacks are turned by `aligned`, and pictures state no orientation."""
    return stack.volume.grid.physical and not stack.volume.is_colour and not is_oblique(stack)


def _indices(stack: LabelledStack) -> list[int]:
    return [round(level * (stack.slicing.shape[0] - 1)) for level in LEVELS]


def _thumbnails(stack: LabelledStack) -> NDArray[np.float64]:
    """[level, row, column], with mean 0 and length 1."""
    down, across = (max(size // (2 * THUMBNAIL), 1) for size in stack.slicing.shape[1:])
    slices = stack.slicing.to_stack(stack.volume.voxels)[:, ::down, ::across][_indices(stack)]
    _, row_mm, column_mm = stack.slicing.spacing
    frame = Frame.whole((slices.shape[1], slices.shape[2]), (row_mm * down, column_mm * across))
    window = stack.window or percentile_window(slices)
    small = np.array([frame.render(each, THUMBNAIL, window) for each in slices], dtype=np.float64)
    small -= small.mean()
    return small / (np.linalg.norm(small) or 1)


def _best_pose(support: NDArray, query: NDArray) -> tuple[float, _Pose]:
    """The pose that is most like the query, and how much it gains over the support as it lies."""
    likeness = np.array([np.sum(pose.apply(support) * query) for pose in _POSES])
    # Of poses that are about as good, the one with the fewest changes.
    best = int(np.argmax(likeness - [SUSPECT_ABOVE / 2 * sum(astuple(pose)) for pose in _POSES]))
    return float(likeness[best] - likeness[0]), _POSES[best]


def _confirmed(support: LabelledStack, pose: _Pose, query: LabelledStack, models: Models) -> bool:
    def look(stack: LabelledStack, pose: _Pose) -> NDArray:
        view = stack.view()
        canvases = pose.apply(np.array([view.canvas(index) for index in _indices(stack)]))
        features = models.dino_features.get([each.copy() for each in canvases], keep=stack.case is not None)
        return np.array([descriptor(each["last"]) for each in features])

    gains = ((look(support, pose) - look(support, _Pose())) * look(query, _Pose())).sum(axis=1)
    return bool(gains.mean() > CLEAR_ABOVE)
