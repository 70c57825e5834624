"""Opinions on where the labels of one region lie, each from another kind of evidence."""

from collections.abc import Sequence
from functools import lru_cache

import numpy as np
import torch
from torch import Tensor

from segbanana.agent.task import MASK_SIZE, SupportSlice, Task
from segbanana.engines.local.filters import blur, resize
from segbanana.engines.local.linear_head import LinearHead
from segbanana.engines.local.registration import register, warp
from segbanana.engines.local.ridge import Ridge, sample_pixels, targets_of
from segbanana.imaging.shapes import signed_distance
from segbanana.imaging.view import View

Vote = dict[str, Tensor]
"""Probabilities by label, MASK_SIZE squared."""
MEMORY_FRAMES = 4
TEMPERATURE = 0.15
"""How sharply a warped support loses its say where it does not match the query."""


class Proposers:
    def __init__(
        self, head: LinearHead, labels: Sequence[str], drawn: Sequence[SupportSlice], *, from_supports: bool
    ) -> None:
        """`drawn` are the scan's own labelled slices. The atlas was fitted to supports, or else to such slices."""
        self._head, self._labels, self.from_supports = head, list(labels), from_supports
        self.device = head.models.device
        self._columns = lru_cache(maxsize=16)(head.columns)
        self._appearance = lru_cache(maxsize=256)(self._appearance_of)
        self._memory = lru_cache(maxsize=1024)(self._memory_of)
        self._regression = lru_cache(maxsize=16)(self._regression_of)
        self._ridges = [head.ridge] if from_supports else []
        if drawn:
            self._ridges.append(self._fit_remainder(drawn))

    def regression(self, task: Task) -> Vote:
        probabilities = self._regression(task.view, task.index)
        return {label: probabilities[self._labels.index(label)] for label in task.labels}

    def memory(self, task: Task, examples: Sequence[SupportSlice], labels: Sequence[str]) -> Vote:
        """SAM 2.1 takes the examples for earlier frames of a video, and tracks each label into the query."""
        image, vote = self._head.features(task.view, task.index), {}
        for label in labels:
            frames = [self._memory(example, label) for example in examples if label in example.masks]
            if frames:
                logits, _ = self._head.models.sam.recall(image, torch.stack(frames[:MEMORY_FRAMES])[None])
                vote[label] = resize(logits[0].clamp(-8, 8), MASK_SIZE).sigmoid()
        return vote

    def warped(self, task: Task, examples: Sequence[SupportSlice], prior: Vote) -> tuple[Tensor, Tensor]:
        """[example, label, row, column] labels after registration, and the weight of each; 0 where unknown.

        The labels are also pulled toward `prior`, which finds large shifts that appearance alone misses.
        """
        size = self._head.config.size
        masks = torch.stack([targets_of(example, task.labels, MASK_SIZE) for example in examples])
        known, masks = ~masks[:, :, :1, :1].isnan(), masks.nan_to_num()
        pull = blur(resize(torch.stack([prior[label] for label in task.labels]), size), 0.8) * known
        fixed = torch.cat([self._appearance(task.view, task.index, False).expand(len(examples), -1, -1, -1), pull], 1)
        looks = torch.stack([self._appearance(each.view, each.index, each.case is not None) for each in examples])
        moving = torch.cat([looks, blur(resize(masks, size), 0.8)], dim=1)
        flow = register(fixed, moving)
        mismatch = blur((warp(moving, flow) - fixed).square().sum(1, keepdim=True), 3)
        weights = (-(mismatch - mismatch.amin(0)) / TEMPERATURE).clamp(min=-20).exp()
        return warp(masks, flow), resize(weights, MASK_SIZE) * known

    def _regression_of(self, view: View, index: int) -> Tensor:
        return resize(self._predict(self._columns(view, index)), MASK_SIZE).clamp(0, 1)

    def _predict(self, columns: Tensor) -> Tensor:
        nothing = torch.zeros(len(self._labels), *columns.shape[1:])
        return sum((ridge.predict(columns) for ridge in self._ridges), nothing)

    def _fit_remainder(self, drawn: Sequence[SupportSlice]) -> Ridge:
        """A second regression, of what the first gets wrong on the drawn slices."""
        targets = [targets_of(example, self._labels, self._head.config.size) for example in drawn]
        # Absent slices alone would unlearn a label's looks everywhere, where they may only mark its end.
        shown = torch.stack(targets).nan_to_num().amax((0, 2, 3)) > 0

        def read(n: int) -> tuple[Tensor, Tensor]:
            columns = self._columns(drawn[n].view, drawn[n].index)
            return columns, (targets[n] - self._predict(columns)) * shown[:, None, None]

        rows, values = sample_pixels(targets, read, min(1500 * len(drawn), 12_000))
        return Ridge.fit(rows, values, min(len(rows) // 5, 800))

    def _appearance_of(self, view: View, index: int, keep: bool) -> Tensor:
        columns = self._head.columns(view, index, keep=True) if keep else self._columns(view, index)
        grey = resize(
            torch.from_numpy(np.atleast_3d(view.canvas(index))).float().mean(2)[None] / 255, columns.shape[-1]
        )
        detail = grey - blur(grey, 4)
        contrast = 0.25 * detail / (blur(detail.square(), 4) + 0.002).sqrt()
        return torch.cat([torch.einsum("chw,cd->dhw", columns, self._head.registration_axes), contrast])

    def _memory_of(self, example: SupportSlice, label: str) -> Tensor:
        image = self._head.features(example.view, example.index, keep=example.case is not None)
        return self._head.models.sam.remember(image, torch.from_numpy(example.masks[label])[None])[0]


def interpolated(task: Task) -> Vote:
    """For a label shown on a neighbour to either side, the shape between the two."""
    vote = {}
    for label in task.labels:
        known = [each for each in task.neighbours if label in each.masks and each.given]
        before = max((each for each in known if each.index < task.index), key=lambda each: each.index, default=None)
        after = min((each for each in known if each.index > task.index), key=lambda each: each.index, default=None)
        if before and after and all((each.masks[label] > 0.5).any() for each in (before, after)):
            first, last = (torch.from_numpy(signed_distance(each.masks[label] > 0.5)) for each in (before, after))
            along = (task.index - before.index) / (after.index - before.index)
            vote[label] = (torch.lerp(first, last, along).float() / 1.5).sigmoid()
    return vote
