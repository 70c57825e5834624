"""For a label that is drawn on a slice to either side, the shape between the two."""

from typing import ClassVar

import torch

from segbanana.engines.local.generators.protocol import Ballot, Evidence, Proposal
from segbanana.imaging.shapes import signed_distance

EDGE_SOFTNESS = 1.5
"""Pixels."""


class Interpolation:
    name: ClassVar[str] = "interpolation"
    weight: ClassVar[float] = 1.0

    def __init__(self, evidence: Evidence) -> None:
        """It needs nothing but the slice's neighbours."""

    def propose(self, ballot: Ballot) -> Proposal:
        task, vote = ballot.task, {}
        for label in task.labels:
            known = [each for each in task.neighbours if label in each.masks and each.given]
            before = max((each for each in known if each.index < task.index), key=lambda e: e.index, default=None)
            after = min((each for each in known if each.index > task.index), key=lambda e: e.index, default=None)
            if before and after and all((each.masks[label] > 0.5).any() for each in (before, after)):
                first, last = (torch.from_numpy(signed_distance(each.masks[label] > 0.5)) for each in (before, after))
                along = (task.index - before.index) / (after.index - before.index)
                vote[label] = (torch.lerp(first, last, along).float() / EDGE_SOFTNESS).sigmoid()
        return lambda _: vote
