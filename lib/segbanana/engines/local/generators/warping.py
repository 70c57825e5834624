"""The retrieved slices' labels, registered onto the query and fused by how well each matches it locally."""

from collections.abc import Sequence
from functools import lru_cache
from typing import ClassVar

import numpy as np
import torch
from torch import Tensor

from segbanana.agent.task import SupportSlice
from segbanana.engines.local.filters import blur, resize
from segbanana.engines.local.generators.protocol import Ballot, Evidence, Proposal, Vote
from segbanana.engines.local.registration import register, warp
from segbanana.engines.local.ridge import targets_of
from segbanana.imaging.view import View

TEMPERATURE = 0.15
"""How sharply a warped support loses its say where it does not match the query."""
LABEL_BLUR, MISMATCH_BLUR, CONTRAST_WINDOW = 0.8, 3, 4
"""Sigmas, in the head's pixels."""
CONTRAST_WEIGHT, CONTRAST_FLOOR = 0.25, 0.002
"""Of local contrast beside the features; and the variance under which it is taken for noise."""


class Registration:
    name: ClassVar[str] = "registration"
    weight: ClassVar[float] = 2.0

    def __init__(self, evidence: Evidence) -> None:
        self._evidence, self._head = evidence, evidence.head
        self._appearance = lru_cache(maxsize=256)(self._appearance_of)

    def propose(self, ballot: Ballot) -> Proposal | None:
        if not ballot.possible or self._evidence.tiled:
            return None
        warped, weights = self._warped(ballot)

        def vote(chosen: Sequence[SupportSlice]) -> Vote:
            rows = [ballot.retrieved.index(each) for each in chosen]
            probabilities = (warped[rows] * weights[rows]).sum(0) / weights[rows].sum(0).clamp(min=1e-30)
            return dict(zip(ballot.task.labels, probabilities, strict=True))

        return vote

    def _warped(self, ballot: Ballot) -> tuple[Tensor, Tensor]:
        """[example, label, row, column] labels after registration, and the weight of each; 0 where unknown.

        The labels are also pulled toward the votes so far, which finds large shifts that appearance alone misses.
        """
        task, examples, size = ballot.task, ballot.retrieved, self._head.config.size
        prior = ballot.fused(ballot.votes(examples))
        masks = torch.stack([targets_of(example, task.labels, task.view.mask_size) for example in examples])
        known, masks = ~masks[:, :, :1, :1].isnan(), masks.nan_to_num()
        pull = blur(resize(torch.stack([prior[label] for label in task.labels]), size), LABEL_BLUR) * known
        fixed = torch.cat([self._appearance(task.view, task.index, False).expand(len(examples), -1, -1, -1), pull], 1)
        looks = torch.stack([self._appearance(each.view, each.index, each.case is not None) for each in examples])
        moving = torch.cat([looks, blur(resize(masks, size), LABEL_BLUR)], dim=1)
        flow = register(fixed, moving)
        mismatch = blur((warp(moving, flow) - fixed).square().sum(1, keepdim=True), MISMATCH_BLUR)
        weights = (-(mismatch - mismatch.amin(0)) / TEMPERATURE).clamp(min=-20).exp()
        return warp(masks, flow), resize(weights, task.view.mask_size) * known

    def _appearance_of(self, view: View, index: int, keep: bool) -> Tensor:
        columns = self._head.columns(view, index, keep=True) if keep else self._evidence.columns(view, index)
        grey = torch.from_numpy(np.atleast_3d(view.canvas(index))).float().mean(2)[None] / 255
        grey = resize(grey, columns.shape[-1])
        detail = grey - blur(grey, CONTRAST_WINDOW)
        contrast = CONTRAST_WEIGHT * detail / (blur(detail.square(), CONTRAST_WINDOW) + CONTRAST_FLOOR).sqrt()
        return torch.cat([torch.einsum("chw,cd->dhw", columns, self._head.registration_axes), contrast])
