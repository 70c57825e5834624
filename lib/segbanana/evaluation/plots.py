"""Lay out scatter plots for the page's inline SVG. Places are percentages of the plotting area."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass

import numpy as np

MOST_POINTS = 3000


@dataclass(frozen=True)
class Axis:
    title: str
    ticks: tuple[float, ...] = (0, 0.2, 0.4, 0.6, 0.8, 1)

    @classmethod
    def around(cls, title: str, values: Iterable[float]) -> "Axis":
        """With round ticks that enclose the values."""
        low, high = min(values := list(values)), max(values)
        rough = (high - low or abs(high) or 1) / 5
        decade = 10.0 ** np.floor(np.log10(rough))
        step = decade * next(n for n in (1, 2, 5, 10, 20) if n * decade >= rough)
        first = int(np.floor(low / step))
        return cls(title, tuple(float(n * step) for n in range(first, max(int(np.ceil(high / step)), first + 1) + 1)))

    def place(self, value: float) -> float:
        return round(100 * (value - self.ticks[0]) / (self.ticks[-1] - self.ticks[0]), 2)


@dataclass(frozen=True)
class Point:
    x: float
    y: float
    name: str


@dataclass(frozen=True)
class Plot:
    x: Axis
    y: Axis
    points: Sequence[Point]
    levels: Sequence[float] = ()
    """Horizontal lines."""
    diagonal: bool = False


def against_dice(title: str, points: Sequence[Point]) -> Plot:
    """Estimates against the truth. Of very many, an even sample keeps the page small."""
    return Plot(Axis(title), Axis("True Dice"), points[:: len(points) // MOST_POINTS + 1], diagonal=True)


def bland_altman(points: Sequence[Point], levels: Sequence[float], difference: str) -> Plot:
    x = Axis.around("Mean of both volumes, ml", (point.x for point in points))
    return Plot(x, Axis.around(f"{difference}, ml", (0, *levels, *(p.y for p in points))), points, levels)
