"""Where the supports lead one to expect a label: their masks, moved onto the scan and not deformed."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from itertools import product
from weakref import WeakKeyDictionary

import numpy as np
from numpy.typing import NDArray
from scipy import ndimage

from segbanana.datasets.priors import MOST_CASES
from segbanana.datasets.stack import LabelledStack
from segbanana.imaging.cells import Cells, Field
from segbanana.imaging.segmentation import Mask, union
from segbanana.models.fitted.manifest import UsualPlace

BALL_RADIUS = 16
_BALL = Mask.crop(np.square(np.indices((2 * BALL_RADIUS,) * 3) + 0.5 - BALL_RADIUS).sum(axis=0) < BALL_RADIUS**2)
_CENTRES: WeakKeyDictionary[Mask, NDArray[np.float64]] = WeakKeyDictionary()


@dataclass(frozen=True)
class Atlas:
    """Each support's mask, with the 4x4 matrix from the query's stack to its own. Voxel n spans n to n + 1."""

    placed: Sequence[tuple[Mask, NDArray[np.float64]]]

    @classmethod
    def of(
        cls, label: str, landmarks: Mapping[str, Mask], query: LabelledStack, supports: Sequence[LabelledStack]
    ) -> "Atlas":
        """Each support is moved so that its labels meet the `landmarks`, which are masks of the query."""
        placed = []
        for case in [case for case in supports if _is_whole(label, case)][:MOST_CASES]:
            ours, theirs = _to_millimetres(query), _to_millimetres(case)
            shifts = [
                theirs @ _centre(case.annotation.masks[name]) - ours @ _centre(mask)
                for name, mask in landmarks.items()
                if mask.inside.size and _is_whole(name, case)
            ]
            if shifts:
                ours[:, 3] += np.median(shifts, axis=0)
                placed.append((case.annotation.masks[label], np.linalg.solve(theirs, ours)))
        return cls(placed)

    @classmethod
    def of_model(
        cls, label: str, landmarks: Mapping[str, Mask], query: LabelledStack, places: Mapping[str, UsualPlace]
    ) -> "Atlas":
        """A model keeps no masks, but an ellipsoid for each organ."""
        to_lps = query.slicing.order.apply_to_grid(query.volume.grid).ijk_to_lps
        shifts = [
            (to_lps @ (_centre(mask) - [0.5, 0.5, 0.5, 0]))[:3] - places[name].centre
            for name, mask in landmarks.items()
            if mask.inside.size and name in places
        ]
        if not shifts or label not in places:
            return cls(())
        to_ball = np.diag([*np.divide(BALL_RADIUS, places[label].radii), 1])
        to_ball[:3, 3] = BALL_RADIUS - to_ball.diagonal()[:3] * (np.median(shifts, axis=0) + places[label].centre)
        to_lps = to_lps @ np.c_[np.eye(4, 3), [-0.5, -0.5, -0.5, 1]]
        in_stack = cls([(_BALL, to_ball @ to_lps)])
        if not (box := in_stack.box(query.slicing.shape)):
            return cls(())
        # On the scan's own slices, so that it has levels as a support's mask does.
        cells = Cells(box, (1, 1))
        inside = np.asarray(in_stack.share(cells)) > 0.5
        return cls([(Mask(query.slicing.shape, box, inside).tightened(), np.eye(4))] if inside.any() else ())

    @property
    def voxels(self) -> float:
        """The least that a support has, in the query's."""
        return min((mask.count / abs(np.linalg.det(matrix)) for mask, matrix in self.placed), default=0)

    def box(self, shape: Sequence[int]) -> tuple[slice, ...] | None:
        """Around all that lands in the query's stack."""
        boxes = []
        for mask, matrix in self.placed:
            corners = np.linalg.solve(matrix, np.array([*product(*((s.start, s.stop) for s in mask.box), [1])]).T)[:3]
            start, stop = np.floor(corners.min(axis=1)).clip(0), np.minimum(np.ceil(corners.max(axis=1)), shape)
            if (start < stop).all():
                boxes.append(tuple(slice(int(a), int(b)) for a, b in zip(start, stop, strict=True)))
        return union(boxes)

    def share(self, cells: Cells) -> Field | None:
        """Of the supports that have the label in each cell."""
        total = np.zeros(cells.shape, dtype=np.float32)
        for mask, matrix in self.placed:
            moved = (matrix @ cells.to_stack)[:3]
            offset = moved[:, 3] - 0.5 - [side.start for side in mask.box]
            total += ndimage.affine_transform(mask.inside.view(np.uint8), moved[:, :3], offset, cells.shape, order=0)
        return total / len(self.placed) if self.placed else None

    def levels(self, cells: Cells) -> NDArray[np.float64] | None:
        """For each slice of the cells, the share of the supports that have the label anywhere at that level."""
        middles = np.array(cells.slices) + 0.5
        levels = [(mask.box[0], matrix[0, 0] * middles + matrix[0, 3]) for mask, matrix in self.placed]
        return np.mean([(ends.start < at) & (at < ends.stop) for ends, at in levels], axis=0) if levels else None


def _is_whole(label: str, case: LabelledStack) -> bool:
    return case.annotation.shows(label) and case.annotation.is_complete(label)


def _to_millimetres(stack: LabelledStack) -> NDArray[np.float64]:
    """From its voxels to a frame in which a support that was turned faces as the query does."""
    crop, matrix = stack.whole_crop, np.diag([stack.slicing.spacing[0], 1, 1, 1])
    matrix[1:, 1:] = np.diag([crop.side, crop.side, 1]) @ np.linalg.inv(crop.canvas_to_slice(1))
    return matrix


def _centre(mask: Mask) -> NDArray[np.float64]:
    if mask not in _CENTRES:
        across = np.count_nonzero(mask.inside, axis=0)
        profiles = np.count_nonzero(mask.inside, axis=(1, 2)), across.sum(axis=1), across.sum(axis=0)
        middles = (np.arange(side.start, side.stop) + 0.5 for side in mask.box)
        _CENTRES[mask] = np.array([*(np.average(at, weights=n) for at, n in zip(middles, profiles, strict=True)), 1])
    return _CENTRES[mask]
