"""Fit the coefficients, so that the map is right voxel by voxel, and so are the sums that are reported from it."""

from collections import Counter
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from functools import cached_property

import numpy as np
import torch
from numpy.typing import NDArray
from scipy.special import expit
from torch import Tensor
from torch.nn.functional import binary_cross_entropy_with_logits

from segbanana.imaging.segmentation import Mask
from segbanana.quality.ends import PEAK_GAIN, end_signals, peak_signal
from segbanana.quality.estimating import CONSTANT, PEAK, estimated, open_slices
from segbanana.quality.evidence import Evidence, against, gather
from segbanana.quality.signals import Signals

from .damage import SEEN, damaged
from .records import Record

SIDES = ("excess", "missing", "presence")
NAMES = [k for k, member in vars(Signals).items() if k[0] != "_" and isinstance(member, property | cached_property)]
_ALL = ["fused", "slice_disagreement", "depth", "looks"]
_OWN = [*_ALL, "highest_vote", "lowest_vote", "next_slices", "section_size", "thick"]
_EXCESS, _MISSING = [*_OWN, "slice_faintness"], [*_OWN, "other_label", "past_the_end", "goes_on"]
_SUPPORTS = ["lesion", "usual_shape"]
_OTHERS = [*_ALL, *_SUPPORTS, "usual_volume", "other_label"]
_OTHERS += ["contradicted", "worst_contradiction", "surprise", "run_doubt"]
USED = {
    "agent": ([*_EXCESS, *_SUPPORTS, "usual_level"], [*_MISSING, *_SUPPORTS, "usual_level", "usual_place"]),
    "model": (_EXCESS, _MISSING),
    "others": ([*_OTHERS, "highest_vote"], [*_OTHERS, "lowest_vote"]),
}
"""For each maker, the signals of each side."""
WEIGHTS = (4.0, 20.0, 60.0, 30.0, 15.0)
"""Of the losses: on voxels, each slice's errors, its Dice, whether an empty one has the label, and the label's Dice."""
RIDGE = 0.03
CELLS_A_LABEL, CELLS_A_TASK = 4000, 15_000
MINOR_WEIGHT = 0.25
"""Of a task of 2D images, or of runs from drawn slices."""


@dataclass(frozen=True)
class Sample:
    """One mask. Amounts are in units of the mean of its volume and the true one."""

    task: str
    group: tuple[str, str]
    is_minor: bool
    slices: NDArray[np.float32]
    """[slice, (marked, true, both)]."""
    cells: Sequence[NDArray[np.float32]]
    """For each side: [cell, (its slice, the amount it stands for, the share that is wrong, the signals...)]."""
    ends: dict[str, NDArray[np.float64]]
    """The signals of the unmarked slices that could have the label, and their `index`."""


def samples_of(record: Record, *, others: bool) -> Iterator[Sample]:
    """With `others`, of each reference mask as it is, and spoilt."""
    found, truth, random = record.found, record.truth, np.random.default_rng(0)
    spacing = np.array(found.query.slicing.spacing)
    for label in (label for label, mask in truth.items() if mask.count):
        kinds = random.choice(list(SEEN), 1 if len(truth) > 2 else 2, replace=False) if others else ()
        versions = [truth, *(truth | damaged(truth, label, SEEN[kind], spacing, random) for kind in kinds)]
        for masks in versions if others else [found.masks]:
            if masks[label].count and (evidence := gather(found, label, masks[label])):
                if others:
                    evidence = against(evidence, estimated(evidence, found, label).belief, found, label, masks)
                yield _sample(record, label, evidence, truth[label], random)


def _sample(record: Record, label: str, evidence: Evidence, truth: Mask, random: np.random.Generator) -> Sample:
    signals, cells, marked = Signals(evidence), evidence.cells, evidence.marked
    values = [np.broadcast_to(getattr(signals, name), cells.shape) for name in NAMES]
    full, true = evidence.mask.full(), truth.full()
    both, unit = cells.share_of(Mask.crop(full & true)), (evidence.mask.count + truth.count) / 2
    may_err = open_slices(record.found, label, evidence)
    is_open, is_empty = signals.considered() & may_err[:, None, None], may_err & ~marked.any(axis=(1, 2))
    ends = end_signals(evidence, record.found.query.slicing.spacing) | {"index": np.array(cells.slices)}
    rows = []
    for share, wrong in ((marked, marked - both), (1 - marked, cells.share_of(truth) - both)):
        at = np.nonzero(is_open & (share > 1e-3))
        # Doubtful cells and small sections are drawn more often, and then count for less.
        interest = (
            np.exp(-2 * np.abs(signals.fused[at])) + 0.05 + 0.3 * np.exp(2 * signals.depth[at]) * (share is not marked)
        )
        interest /= np.sqrt(np.bincount(at[0])[at[0]])
        chance = np.minimum(interest * CELLS_A_LABEL / max(interest.sum(), 1e-9), 1)
        is_drawn = np.diff(np.floor(np.r_[0, np.cumsum(chance)] + random.random())) > 0
        at = tuple(each[is_drawn] for each in at)
        amounts = (share * cells.voxels)[at] / chance[is_drawn] / unit
        columns = at[0] + cells.slices.start, amounts, (wrong[at] / share[at]).clip(0, 1), *(x[at] for x in values)
        rows.append(np.column_stack(columns).astype(np.float32))
    slices = np.column_stack([each.sum(axis=(1, 2)) for each in (full, true, full & true)]) / unit
    is_minor = len(full) == 1 or record.way == "drawn"
    return Sample(
        record.task,
        (record.way, record.task),
        is_minor,
        slices.astype(np.float32),
        rows,
        {k: x[is_empty] for k, x in ends.items()},
    )


class Problem:
    """Every task counts alike, however many labels and cases it has."""

    def __init__(self, samples: Sequence[Sample], used: Sequence[Sequence[str]]) -> None:
        counts, self._used = Counter(each.group for each in samples), used
        self.tasks = np.array([each.task for each in samples])
        self._weights = torch.tensor([(MINOR_WEIGHT if x.is_minor else 1) / counts[x.group] for x in samples])
        lengths = [len(each.slices) for each in samples]
        self._marked, self._true, self._both = _joined(each.slices for each in samples).T
        self._owner = torch.arange(len(samples)).repeat_interleave(torch.tensor(lengths))
        ends = {name: np.concatenate([each.ends[name] for each in samples]) for name in samples[0].ends}
        ends["index"] += np.repeat(np.cumsum([0, *lengths[:-1]]), [len(each.ends["index"]) for each in samples])
        self._ends, self._sides = ends, []
        for side, names in enumerate(used):
            parts = []
            for sample, first in zip(samples, np.cumsum([0, *lengths]), strict=False):
                most = CELLS_A_TASK * (MINOR_WEIGHT if sample.is_minor else 1) / counts[sample.group]
                every = max(round(len(sample.cells[side]) / most), 1)
                part = sample.cells[side][every // 2 :: every][:, [0, 1, 2, *(3 + NAMES.index(k) for k in names)]]
                part[:, :2] = part[:, :2] * [1, every] + [first, 0]
                parts.append(part)
            rows = _joined(parts)
            slices, amounts = rows[:, 0].long(), rows[:, 1]
            if side == 0:  # a slice's marked area is known, so the sample need not estimate it
                self._is_sampled = (drawn := self._by_slice(slices, amounts)) > 0
                amounts = amounts * (self._marked / drawn)[slices]
            self._sides.append((slices, amounts, rows[:, 2], torch.cat([rows[:, 3:], torch.ones(len(rows), 1)], 1)))

    def fit(self, without: str | None = None, start: Sequence[Tensor] = ()) -> list[Tensor]:
        weights = self._weights * torch.tensor(self.tasks != without)
        start = start[:2] or [torch.cat([torch.zeros(len(names)), torch.tensor([-2.0])]) for names in self._used]
        # In whitened coordinates, where few steps are needed.
        bases = []
        for slices, amounts, wrong, signals in self._sides:
            curvature = (signals.T * amounts * self._weights[self._owner[slices]] * (0.5 + 5 * wrong)) @ signals
            bases.append(torch.linalg.cholesky(curvature + 2 * RIDGE * torch.eye(len(curvature))).inverse().T)
        moves = [torch.zeros_like(each, requires_grad=True) for each in start]
        optimiser = torch.optim.LBFGS(moves, max_iter=15 if without else 60, line_search_fn="strong_wolfe")

        def current() -> list[Tensor]:
            return [first + basis @ move for first, basis, move in zip(start, bases, moves, strict=True)]

        def step() -> Tensor:
            optimiser.zero_grad()
            loss = self._loss(current(), weights) + RIDGE * sum(each[:-1].square().sum() for each in current())
            loss.backward()
            return loss

        optimiser.step(step)
        fitted = [each.detach() for each in current()]
        return [*fitted, self._fit_presence(fitted[1], weights)]

    def _fit_presence(self, outside: Tensor, weights: Tensor) -> Tensor:
        (slices, amounts, _, signals), (*columns, at) = self._sides[1], self._ends.values()
        chances = (signals @ outside).sigmoid()
        likelier = self._by_slice(slices, amounts * chances**2) / (self._by_slice(slices, amounts * chances) + 1e-9)
        design = np.column_stack([*columns, peak_signal(likelier.numpy())[at], np.ones(len(at))])
        counts, is_there = self._each_alike(weights).numpy()[at], self._true.numpy()[at] > 0
        fitted, ridge = np.zeros(design.shape[1]), RIDGE / 3 * np.eye(design.shape[1])
        for _ in range(10):  # Newton's method
            chance = expit(design @ fitted)
            curvature = (design.T * counts * chance * (1 - chance)) @ design + ridge
            fitted += np.linalg.solve(curvature, design.T @ (counts * (is_there - chance)) - ridge @ fitted)
        return torch.from_numpy(fitted)

    def _each_alike(self, weights: Tensor) -> Tensor:
        """By slice: a label's weight, shared out over the slices that show it."""
        return (weights / self._by_label((self._marked + self._true > 0).float()))[self._owner]

    def named(self, fitted: Sequence[Tensor]) -> dict[str, dict[str, float]]:
        return {
            side: {name: round(float(value), 2) for name, value in zip([*names, CONSTANT], values, strict=True)}
            for side, names, values in zip(SIDES, [*self._used, [*list(self._ends)[:-1], PEAK]], fitted, strict=True)
        }

    def _by_slice(self, slices: Tensor, values: Tensor) -> Tensor:
        return torch.zeros(len(self._marked)).index_add(0, slices, values)

    def _by_label(self, values: Tensor) -> Tensor:
        return torch.zeros(len(self._weights)).index_add(0, self._owner, values)

    def _loss(self, fitted: Sequence[Tensor], weights: Tensor) -> Tensor:
        marked, true, both, by_slice = self._marked, self._true, self._both, weights[self._owner]
        voxels, sums = torch.zeros(()), []
        for (slices, amounts, wrong, signals), coefficients in zip(self._sides, fitted, strict=True):
            chances = (odds := signals @ coefficients).sigmoid()
            voxels = voxels + by_slice[slices] * amounts @ binary_cross_entropy_with_logits(
                odds, wrong, reduction="none"
            )
            sums.append(self._by_slice(slices, amounts * chances))
        excess, missing = sums
        presence = 1 - (-PEAK_GAIN * self._by_slice(slices, amounts * chances**2) / (missing + 1e-9)).exp()
        each_alike = self._each_alike(weights)

        def miss(marked: Tensor, true: Tensor, both: Tensor, excess: Tensor, missing: Tensor) -> Tensor:
            return 2 * (marked - excess) / (2 * marked - excess + missing + 1e-9) - 2 * both / (marked + true + 1e-9)

        parts = (marked, true, both, excess, missing)
        losses = (
            voxels,
            # Roots keep one gross error from ruling the fit. The mean of a root is a little under the root of the mean.
            by_slice
            @ (0.93 * (excess + missing + 1e-6).sqrt() - ((marked + true - 2 * both).abs() + 1e-6).sqrt()) ** 2,
            each_alike * self._is_sampled @ miss(*parts) ** 2,
            each_alike * (marked == 0) @ (presence - (true > 0).float()) ** 2,
            weights @ (miss(*map(self._by_label, parts)) ** 2 + 0.03**2).sqrt(),
        )
        return torch.stack(losses) @ torch.tensor(WEIGHTS)


def _joined(arrays: Iterable[NDArray[np.float32]]) -> Tensor:
    return torch.from_numpy(np.concatenate(list(arrays)))
