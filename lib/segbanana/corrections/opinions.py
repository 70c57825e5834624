"""What SAM 2.1, and a small regression on its features, make of one slice of a frame."""

from collections.abc import Sequence

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor
from torch.nn import functional

from segbanana.corrections.frames import SIZE, Frame, Pixels
from segbanana.imaging.cells import Field
from segbanana.imaging.segmentation import bounding_box
from segbanana.models.features import Features, Models
from segbanana.models.sam import BOX_END, BOX_START, NEGATIVE, POSITIVE, Sam

MOST_POINTS, PRIOR_LOGITS = 6, 12
GREY_LEVELS, RIDGE = 10, 0.3
HEAD_LAYERS = ("skip4", "skip8", "stage8")


def resized(maps: Tensor, size: int) -> Tensor:
    """[map, row, column]."""
    return functional.interpolate(maps[None].float(), size, mode="area" if maps.shape[-1] > size else "bilinear")[0]


def spread(pixels: Pixels) -> NDArray[np.float64]:
    """A few of them, as (down, right) in shares of the side."""
    points = np.argwhere(pixels)
    count = min(MOST_POINTS, -(-int(np.ptp(points, axis=0).max() + 1) // 8)) if len(points) else 0
    return (points[((np.arange(count) + 0.5) * len(points) / max(count, 1)).astype(int)] + 0.5) / len(pixels)


def prompted(
    sam: Sam,
    image: Features,
    inside: Sequence[Sequence[float]] | NDArray = (),
    outside: Sequence[Sequence[float]] | NDArray = (),
    *,
    around: Pixels | None = None,
    prior: Field | None = None,
    several: bool = False,
) -> tuple[Field, NDArray[np.float32]]:
    """[choice, row, column], and SAM's estimates of their IoU. A box is put `around` the given pixels."""
    marks = [*((p, POSITIVE) for p in inside), *((p, NEGATIVE) for p in outside)]
    if around is not None:
        start, stop = np.array([[side.start, side.stop] for side in bounding_box(around)]).T / len(around)
        marks = [(start, BOX_START), (stop, BOX_END), *marks]
    points = torch.tensor([[(right, down) for (down, right), _ in marks]], dtype=torch.float32) * sam.size - 0.5
    logits = None if prior is None else PRIOR_LOGITS * (resized(torch.from_numpy(prior)[None], sam.size // 4) - 0.5)
    masks, scores = sam.prompt(image, points, torch.tensor([[kind for _, kind in marks]]), logits, several)
    return resized(masks[0], SIZE).numpy(), scores[0].numpy()


class Learner:
    """Carries what one slice shows to another. Both are seen through the same frame."""

    def __init__(self, models: Models, frame: Frame, index: int) -> None:
        self._models, self._frame, self._index = models, frame, index
        self._spread, self._mean = torch.std_mean(self._raw(index), dim=0)

    def remembered(self, index: int, section: Field) -> Tensor:
        return self._models.sam.remember(self._frame.encoded(self._models, index), torch.from_numpy(section)[None])[0]

    def tracked(self, index: int, memories: Sequence[Tensor]) -> Field:
        image = self._frame.encoded(self._models, index)
        logits, _ = self._models.sam.recall(image, torch.stack(list(memories))[None])
        return resized(logits, SIZE)[0].numpy()

    def fitted(self, target: Field, weights: Field) -> Tensor:
        """A ridge regression, on the learner's own slice."""
        values, weight = resized(torch.from_numpy(np.stack([target, weights])), SIZE // 2).flatten(1)
        used = weight > 0.01 * weight.max()
        rows = self._columns(self._index)[used]
        weighted = rows.T * (weight[used] / weight[used].sum())
        return torch.linalg.solve(weighted @ rows + RIDGE * torch.eye(rows.shape[1]), weighted @ values[used])

    def predicted(self, index: int, regression: Tensor) -> Field:
        """From about 0 to 1."""
        return resized((self._columns(index) @ regression).view(1, SIZE // 2, -1), SIZE)[0].numpy()

    def _columns(self, index: int) -> Tensor:
        rows = (self._raw(index) - self._mean) / (self._spread + 1e-3)
        grey = resized(torch.from_numpy(self._frame.image(index)), SIZE // 2).flatten(1).T
        levels = (1 - (grey[..., None] * GREY_LEVELS - torch.arange(GREY_LEVELS + 1)).abs()).clamp(min=0).flatten(1)
        return torch.cat([rows / 2, 8 * levels], dim=1)

    def _raw(self, index: int) -> Tensor:
        image = self._frame.encoded(self._models, index)
        return torch.cat([resized(image[name], SIZE // 2) for name in HEAD_LAYERS]).flatten(1).T
