"""Find where a returned picture lies on the query: it may be stretched, extended, cropped, shifted or zoomed."""

from dataclasses import dataclass
from itertools import product

import numpy as np
from numpy.typing import NDArray
from PIL import Image
from scipy import ndimage, optimize

from segbanana.engines.gemini.faults import Unusable
from segbanana.engines.gemini.pictures import resized

MOST_SHIFT, MOST_ZOOM = 0.05, 0.08
"""As shares of the side. A picture that is further off is not the query's."""
SAME_ANATOMY_ABOVE = 0.85
WORTH_PROPOSING, DECISIVE = 1.25, 1.5
"""How many times stronger the edges must be to propose moving a flat mask, and to settle its aspect ratio."""
_SIZE = 224
OBLONG = 1.04
"""The ratio of its sides from which a reply is not square."""
SEEN, LEAST_SEEN_SHARE, LEAST_CONTRAST = 0.95, 0.1, 0.5
"""To correlate: how unpainted a pixel must be, the share of such pixels, and their deviation in grey levels."""
SEARCH_LEVELS = ((32, 0.02), (112, 0.005))
"""Coarse, then fine: the side in pixels, and the first step."""
POSE_TOLERANCE, LIKENESS_TOLERANCE = 5e-4, 1e-3
EDGE_SHIFT, EDGE_ZOOM, FINE_STEPS = 0.035, 0.06, (0.002, 0.002, 0.005)
"""The search along edges: how far its grid reaches, and its steps around the best place on that."""
EDGE_BLUR, EDGE_SLOPE = 1.0, 0.25
"""In pixels, and the slope of a blurred mask that counts as its outline."""


@dataclass(frozen=True)
class Placement:
    """The query's point p is at p * zoom + shift in the reply, both from the centre and in shares of the side."""

    shift: tuple[float, float] = (0.0, 0.0)
    zoom: float = 1.0

    def onto_query(self, plane: NDArray) -> NDArray[np.float32]:
        size = len(plane)
        down, right = (size * ((1 - self.zoom) / 2 + shift) for shift in self.shift)
        image = Image.fromarray(plane.astype(np.float32))
        mapping = (self.zoom, 0, right, 0, self.zoom, down)
        return np.array(image.transform(image.size, Image.Transform.AFFINE, mapping, Image.Resampling.BILINEAR))


def squares(image: Image.Image, size: int) -> list[NDArray[np.float32]]:
    """The ways in which a reply can stand for a square query: stretched and, if oblong, extended or cropped."""
    views = [image]
    if max(image.size) > OBLONG * min(image.size):
        for side in (min(image.size), max(image.size)):
            left, top = ((length - side) // 2 for length in image.size)
            views.append(image.crop((left, top, left + side, top + side)))
    return [np.array(view.resize((size, size), Image.Resampling.BILINEAR), dtype=np.float32) for view in views]


def by_anatomy(reply: NDArray, query: NDArray, unpainted: NDArray[np.bool_]) -> tuple[Placement, float]:
    """For a grey `reply` that shows the scan: its placement, and how well the two then correlate."""

    def likeness(pose: NDArray, moving: NDArray, fixed: NDArray, seen: NDArray) -> float:
        placement = Placement((pose[0], pose[1]), 1 + pose[2])
        valid = placement.onto_query(seen) > SEEN
        ours, theirs = placement.onto_query(moving)[valid], fixed[valid]
        if valid.mean() < LEAST_SEEN_SHARE or min(ours.std(), theirs.std()) < LEAST_CONTRAST:
            return 0.0
        return float(np.corrcoef(ours, theirs)[0, 1])

    pose, bounds = np.zeros(3), [(-MOST_SHIFT, MOST_SHIFT)] * 2 + [(-MOST_ZOOM, MOST_ZOOM)]
    for size, step in SEARCH_LEVELS:
        planes = tuple(resized(plane, size) for plane in (reply, query, unpainted))
        pose = optimize.minimize(
            lambda pose, *planes: -likeness(pose, *planes),
            pose,
            planes,
            "Nelder-Mead",
            bounds=bounds,
            options={
                "initial_simplex": pose + step * np.eye(4, 3),
                "xatol": POSE_TOLERANCE,
                "fatol": LIKENESS_TOLERANCE,
            },
        ).x
    # Any two slices of one body correlate. Their detail does not.
    smooth = (ndimage.gaussian_filter(plane, 4) for plane in planes[:2])
    moving, fixed = (plane - blurred for plane, blurred in zip(planes, smooth, strict=False))
    detail = likeness(pose, moving, fixed, ndimage.minimum_filter(planes[2], 9))
    return Placement((pose[0], pose[1]), 1 + pose[2]), min(likeness(pose, *planes), (1 + detail) / 2)


def by_edges(readings: list[list[NDArray]], query: NDArray) -> tuple[int, Placement | None]:
    """For flat masks, which show no anatomy: the reading that follows the scan's edges, and a place that fits better.

    That place is only a proposal, since a true outline need not lie on the strongest edge nearby.
    """
    gradient = np.stack(np.gradient(ndimage.gaussian_filter(resized(query, _SIZE), EDGE_BLUR)))
    outlines = [_Outline.of(masks) for masks in readings]
    unmoved = [float(outline.strengths(np.zeros((1, 3)), gradient)[0]) for outline in outlines]
    best, *others = sorted(range(len(readings)), key=lambda n: -unmoved[n])
    if others and unmoved[best] <= DECISIVE * unmoved[others[0]]:
        raise Unusable("the image had another aspect ratio, and nothing showed how it lies on the scan")
    poses = np.array(
        list(product(*[np.linspace(-EDGE_SHIFT, EDGE_SHIFT, 11)] * 2, np.linspace(-EDGE_ZOOM, EDGE_ZOOM, 7)))
    )
    nearest = poses[outlines[best].strengths(poses, gradient).argmax()]
    poses = nearest + np.array(list(product(range(-2, 3), repeat=3))) * FINE_STEPS
    found = outlines[best].strengths(poses, gradient)
    down, right, zoom = poses[found.argmax()]
    return best, Placement((down, right), 1 + zoom) if found.max() > WORTH_PROPOSING * unmoved[best] else None


@dataclass(frozen=True, eq=False)
class _Outline:
    points: NDArray
    """(down, right) from the reply's centre, in shares of its side."""
    normals: NDArray

    @classmethod
    def of(cls, masks: list[NDArray]) -> "_Outline":
        slopes = [np.stack(np.gradient(ndimage.gaussian_filter(resized(mask, _SIZE), EDGE_BLUR))) for mask in masks]
        edges = [np.hypot(*slope) > EDGE_SLOPE for slope in slopes]
        points = np.concatenate([np.argwhere(edge) for edge in edges])
        normals = np.concatenate([slope[:, edge].T for slope, edge in zip(slopes, edges, strict=True)])
        every = max(len(points) // 300, 1)
        return cls((points[::every] + 0.5) / _SIZE - 0.5, normals[::every])

    def strengths(self, poses: NDArray, gradient: NDArray) -> NDArray:
        """How strong the scan's edges are across it, for each shift and zoom."""
        on_query = (self.points - poses[:, None, :2]) / (1 + poses[:, None, 2:])
        rows, columns = np.clip((on_query + 0.5) * _SIZE, 0, _SIZE - 1).astype(int).transpose(2, 0, 1)
        across = gradient[0, rows, columns] * self.normals[:, 0] + gradient[1, rows, columns] * self.normals[:, 1]
        # The root asks for an edge along the whole outline, rather than a strong one along part of it.
        return (np.sqrt(np.abs(across)).sum(axis=1) / max(len(self.points), 1)) ** 2
