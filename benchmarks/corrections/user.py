"""A simulated user, who knows the reference and marks the largest connected error."""

from dataclasses import dataclass
from typing import Literal

import numpy as np
from numpy.typing import NDArray
from scipy import ndimage

from segbanana.imaging.marks import Box, Click, Given, Lasso, Scribble
from segbanana.imaging.segmentation import Mask, bounding_box
from segbanana.imaging.shapes import numbered_components
from segbanana.imaging.slicing import Slicing

Tool = Literal["click", "off-centre", "scribble", "lasso"]
TOOLS: tuple[Tool, ...] = ("click", "off-centre", "scribble", "lasso")
OFF_CENTRE_FROM = 0.4
"""An inexact click falls anywhere that is this deep in the error, as a share of the deepest."""
RAYS = 16


@dataclass(frozen=True)
class User:
    slicing: Slicing
    """The plane in which they scribble."""
    random: np.random.Generator

    def mark(self, label: str, mask: Mask, true: Mask, tool: Tool = "click") -> Given | None:
        """Both masks are in the file's order. None where they are equal."""
        errors = []
        for positive, wrong in ((True, true - mask), (False, mask - true)):
            if wrong.inside.size:
                numbered, sizes = numbered_components(wrong.inside)
                errors.append((sizes.max(), positive, Mask(wrong.shape, wrong.box, numbered == sizes.argmax() + 1)))
        if not errors:
            return None
        _, positive, error = max(errors, key=lambda each: each[0])
        voxel = self._aim(error, exact=tool != "off-centre")
        if tool in ("click", "off-centre"):
            return Click(label, voxel, positive)
        axis = self.slicing.axis
        on_slice = tuple(
            slice(voxel[n], voxel[n] + 1) if n == axis else slice(0, size) for n, size in enumerate(true.shape)
        )
        section, at = error.within(on_slice).squeeze(axis), np.delete(voxel, axis)
        section = ndimage.binary_propagation(_only(at, section.shape), mask=section)
        if tool == "lasso":  # its line may run over what is right already
            allowed = (true.within(on_slice).squeeze(axis) == positive) & ndimage.binary_dilation(section, iterations=3)
            if np.linalg.matrix_rank((points := _around(allowed, at)) - points[0]) == 2:
                return Lasso(label, np.insert(points, axis, voxel[axis], axis=1).tolist(), positive)
        return Scribble(label, np.insert(_along(section, at), axis, voxel[axis], axis=1).tolist(), positive)

    @staticmethod
    def box(label: str, true: Mask) -> Box:
        return Box(label, tuple(side.start for side in true.box), tuple(side.stop - 1 for side in true.box))

    def _aim(self, error: Mask, *, exact: bool) -> tuple[int, ...]:
        """The deepest voxel in millimetres, or one near it."""
        box, is_thick = bounding_box(error.inside), np.array(error.shape) > 1
        padded = np.pad(error.inside[box], [(int(each),) * 2 for each in is_thick])
        # Smoothing breaks ties toward the middle.
        depth = ndimage.gaussian_filter(ndimage.distance_transform_edt(padded, self.slicing.grid.spacing), 0.5) * padded
        at = self.random.choice(np.argwhere(depth >= depth.max() * (1 if exact else OFF_CENTRE_FROM))) - is_thick
        return tuple(int(n + own.start + side.start) for n, own, side in zip(at, box, error.box, strict=True))


def _only(pixel: NDArray, shape: tuple[int, ...]) -> NDArray[np.bool_]:
    section = np.zeros(shape, dtype=bool)
    section[*pixel] = True
    return section


def _along(section: NDArray[np.bool_], start: NDArray) -> NDArray:
    """From `start` both ways along the section's ridge, until it is half as deep."""
    depth = np.pad(ndimage.distance_transform_edt(np.pad(section, 1)), 1)
    steps = np.array([(a, b) for a in (-1, 0, 1) for b in (-1, 0, 1) if a or b])
    pixels = np.argwhere(section)
    longest = np.linalg.eigh(np.cov(pixels.T, bias=True))[1][:, -1]
    halves = []
    for heading in (longest, -longest):
        path = [start + 2]
        for _ in range(int(np.ptp(pixels, axis=0).max())):
            ahead = steps[steps @ heading > 0.6 * np.linalg.norm(steps, axis=1)]
            step = max(ahead, key=lambda each: depth[*(path[-1] + each)])
            if depth[*(path[-1] + step)] < depth[*path[0]] / 2:
                break
            path.append(path[-1] + step)
            heading = (heading + 0.3 * step) / np.linalg.norm(heading + 0.3 * step)
        halves.append(path)
    return np.array([*halves[0][:0:-1], *halves[1]]) - 2


def _around(allowed: NDArray[np.bool_], centre: NDArray) -> NDArray:
    """A rough outline: where rays from the centre first leave what is allowed."""
    angles = np.linspace(0, 2 * np.pi, RAYS, endpoint=False)
    rays = np.rint(np.c_[np.cos(angles), np.sin(angles)][:, None] * np.arange(2 * max(allowed.shape))[:, None])
    rays = rays.astype(int) + centre
    is_allowed = ndimage.map_coordinates(allowed, rays.transpose(2, 0, 1), order=0)
    return rays[np.arange(RAYS), is_allowed.argmin(axis=1) - 1]
