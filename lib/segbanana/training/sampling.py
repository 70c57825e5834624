"""Where patches are taken: every label as often as any other, and again wherever the network was fooled."""

from collections import deque
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor

from segbanana.models.fitted.inputs import LOW
from segbanana.training.cases import TrainingCase

ON_LABEL, ON_MISTAKE = 0.65, 0.15
"""Shares of the patches. The rest lie anywhere."""
PAST_THE_END = 0.15
"""Beyond each end of a label, as a share of its length: the slices there teach where it stops."""
JITTER = 0.25
"""Of a patch's side."""
MISTAKES_KEPT = 64


class Spot(NamedTuple):
    case: TrainingCase
    slice: int
    row: int
    column: int


class Sampler:
    def __init__(self, cases: Sequence[TrainingCase], patch: int, random: np.random.Generator) -> None:
        self._cases, self._patch, self._random = [case for case in cases if case.trust.any()], patch, random
        labels = range(len(cases[0].targets))
        showing = {n: [c for c in self._cases if c.trust[c.targets[n].box[0], n].any()] for n in labels}
        self._showing = [(n, found) for n, found in showing.items() if found]
        self._mistakes: deque[Spot] = deque(maxlen=MISTAKES_KEPT)

    def __bool__(self) -> bool:
        return bool(self._cases)

    def spot(self) -> Spot:
        random, draw = self._random, self._random.random()
        if draw < ON_LABEL and self._showing:
            spot = self._on_label()
        elif draw < ON_LABEL + ON_MISTAKE and self._mistakes:
            spot = self._mistakes[random.integers(len(self._mistakes))]
        else:
            spot = self._anywhere()
        down, right = np.rint(random.uniform(-JITTER, JITTER, 2) * self._patch)
        return spot._replace(row=spot.row + int(down), column=spot.column + int(right))

    def was_fooled(self, spot: Spot) -> None:
        self._mistakes.append(spot)

    def _on_label(self) -> Spot:
        """Every slice of the label is as likely as any other, so that its small ends are seen."""
        random = self._random
        label, cases = self._showing[random.integers(len(self._showing))]
        case = cases[random.integers(len(cases))]
        target = case.targets[label]
        first, stop = target.box[0].start, target.box[0].stop
        past = max(round(PAST_THE_END * (stop - first)), 1)
        near = np.arange(max(first - past, 0), min(stop + past, len(case.trust)))
        index = int(random.choice(near[case.trust[near, label] > 0]))
        section = target.inside[min(max(index, first), stop - 1) - first]
        pixels = np.flatnonzero(section >= section.max() / 2)
        row, column = np.unravel_index(random.choice(pixels), section.shape)
        return Spot(case, index, int(row) + target.box[1].start, int(column) + target.box[2].start)

    def _anywhere(self) -> Spot:
        """The brighter of two places, since air teaches little."""
        random = self._random
        case = self._cases[random.integers(len(self._cases))]
        index = int(random.choice(np.flatnonzero(case.trust.any(axis=1))))
        section = case.scan.pixels[index, 0]
        first, second = (tuple(int(n) for n in random.integers(section.shape)) for _ in range(2))
        return Spot(case, index, *(first if section[first] > LOW + 0.1 else second))


def windows(spots: Sequence[Spot], side: int) -> tuple[Tensor, Tensor, Tensor]:
    """Squares around the spots: [spot, input, row, column] images, the same for each label, and [spot, label] trust."""
    images, targets = [], []
    for case, index, row, column in spots:
        top, left = row - side // 2, column - side // 2
        rows, columns = slice(top, top + side), slice(left, left + side)
        part = case.scan.around(index, *(slice(max(each.start, 0), max(each.stop, 0)) for each in (rows, columns)))
        image = np.full((len(part), side, side), LOW, dtype=np.float32)
        down, right = max(-top, 0), max(-left, 0)
        image[:, down : down + part.shape[1], right : right + part.shape[2]] = part
        images.append(image)
        targets.append([target.cut((slice(index, index + 1), rows, columns))[0] for target in case.targets])
    trust = np.array([spot.case.trust[spot.slice] for spot in spots])
    return torch.from_numpy(np.array(images)), torch.from_numpy(np.array(targets)) / 255, torch.from_numpy(trust)
