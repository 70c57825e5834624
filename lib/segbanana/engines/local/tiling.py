"""A crop seen in enlarged tiles, so that the frozen models resolve thin structures."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from itertools import product

import numpy as np
import torch
from torch import Tensor

from segbanana.datasets.stack import LabelledStack
from segbanana.engines.local.filters import resize
from segbanana.engines.local.hypercolumns import FINE
from segbanana.engines.local.linear_head import MOST_SLICES, LinearHead
from segbanana.engines.local.training_set import TrainingSet
from segbanana.imaging.view import DEFAULT_MASK_SIZE, View

TILED = replace(FINE, size=DEFAULT_MASK_SIZE, position=0.0, level=0.0)
RIM = 6
"""The head's pixels at each edge of a tile that only overlap the next, so that no seam shows."""


def tiles_of(view: View, count: int) -> list[View]:
    """Row by row. Each has a window of its own, unless the scan's is fixed."""
    crop, to_slice = view.crop, view.crop.canvas_to_slice(count)[:2]
    side = crop.side / count * TILED.size / (TILED.size - 2 * RIM)
    centres = [
        to_slice @ [row + 0.5, column + 0.5, 1] * crop.spacing for row, column in product(range(count), repeat=2)
    ]
    return [
        replace(view, crop=replace(crop, centre=(float(down), float(right)), side=side), mask_size=TILED.size)
        for down, right in centres
    ]


def tiled_training_set(labels: tuple[str, ...], views: Sequence[tuple[LabelledStack, View]], count: int) -> TrainingSet:
    every = TrainingSet.of(labels, [(case, tile) for case, view in views for tile in tiles_of(view, count)], 0.0)
    chosen = np.random.default_rng(0).permutation(len(every.examples))[:MOST_SLICES]
    return replace(every, examples=tuple(every.examples[n] for n in chosen), variants=tuple)


@dataclass(frozen=True, eq=False)
class TiledHead:
    head: LinearHead
    count: int

    def predict(self, view: View, index: int) -> Tensor:
        """[label, row, column], at the view's mask size."""
        tiles = tiles_of(view, self.count)
        self.head.describe([(tile, index) for tile in tiles])  # encodes them together, on all cores
        inner = [self.head.ridge.predict(self.head.columns(tile, index))[:, RIM:-RIM, RIM:-RIM] for tile in tiles]
        rows = [torch.cat(inner[start : start + self.count], 2) for start in range(0, len(inner), self.count)]
        return resize(torch.cat(rows, 1), view.mask_size).clamp(0, 1)
