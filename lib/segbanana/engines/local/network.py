"""A fitted network's opinion of one scan: where its labels lie, and their probabilities on any ROI."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass

import numpy as np
import torch

from segbanana.agent.task import Candidate, Failure, Masks, ProbabilityMap, Task
from segbanana.agent.tools import GenerateRequest
from segbanana.context import RunContext
from segbanana.datasets.priors import Prior
from segbanana.datasets.stack import LabelledStack
from segbanana.imaging.segmentation import bounding_box
from segbanana.imaging.view import View
from segbanana.models.fitted.folder import FittedModel
from segbanana.models.fitted.soft_mask import mapped_box
from segbanana.volume.cropping import VoxelBox
from segbanana.volume.regularise import stray_parts

SEEN_ABOVE = 100
"""Of 255."""
CARRIED_OVER = 0.15
"""The distance at which a drawn slice's correction has faded to a third, as a share of the crop's side."""


class NetworkOpinion:
    def __init__(self, model: FittedModel, device: torch.device, query: LabelledStack, context: RunContext) -> None:
        # MONAI takes seconds to import, and a run without a model has no use for it.
        from segbanana.models.fitted.loading import load_model
        from segbanana.models.fitted.prediction import predict

        plan, loaded = model.manifest.plan, load_model(model, device)
        self.labels, self._shape = model.names, query.slicing.shape
        self._prediction = predict(loaded.network, plan, model.names, query.volume, context)
        self.in_distribution = loaded.is_in_distribution(self._prediction.descriptor)
        # The run may slice the scan in another plane than the network does.
        stack = query.slicing.order.apply_to_grid(query.volume.grid)
        self._stack_to_network = np.linalg.solve(self._prediction.grid.ijk_to_lps, stack.ijk_to_lps)

    def boxes(self, priors: Mapping[str, Prior]) -> dict[str, VoxelBox]:
        """In the query's stack, for those of the labels that it finds; the largest first."""
        found = []
        for label in (label for label in priors if label in self.labels):
            mean = self._prediction.mean(label)
            if (seen := mean.inside > SEEN_ABOVE).any():
                seen &= ~stray_parts(seen, priors[label].parts)
                box = [slice(at + s.start, at + s.stop) for s, at in zip(bounding_box(seen), mean.start, strict=True)]
                in_stack = mapped_box(box, np.linalg.inv(self._stack_to_network), self._shape)
                found.append((-int(seen.sum()), label, in_stack))
        return {label: box for _, label, box in sorted(found)}

    def votes(self, task: Task) -> list[Masks]:
        """One for each of the network's views. Each is corrected by what it got wrong on the nearest drawn slices."""
        labels = [label for label in task.labels if label in self.labels]
        views = range(len(self._prediction.views))
        return [{label: self._corrected(n, label, task) for label in labels} for n in views]

    def _corrected(self, n: int, label: str, task: Task) -> ProbabilityMap:
        view, own = task.view, self._sampled(n, label, task.view, task.index)
        if not (drawn := [each for each in task.neighbours if each.given and label in each.masks]):
            return own
        weights = np.exp([-abs(each.index - task.index) * view.gap / CARRIED_OVER / view.crop.side for each in drawn])
        errors = [each.masks[label] - self._sampled(n, label, view, each.index) for each in drawn]
        return (own + np.tensordot(weights / max(weights.sum(), 1), errors, 1)).clip(0, 1).astype(np.float32)

    def _sampled(self, n: int, label: str, view: View, index: int) -> ProbabilityMap:
        # A crop counts from its pixels' corners, and a grid from their centres.
        on_slice = view.crop.canvas_to_slice(view.mask_size) @ [[1, 0, 0.5], [0, 1, 0.5], [0, 0, 1]]
        on_slice[:2, 2] -= 0.5
        to_network = self._stack_to_network[:3] @ np.r_[[[0, 0, index]], on_slice]
        return self._prediction.views[n][label].sampled(to_network, view.mask_size)


def mean_of(votes: Sequence[Masks]) -> dict[str, ProbabilityMap]:
    return {label: np.mean([vote[label] for vote in votes], axis=0) for label in votes[0]}


@dataclass(frozen=True)
class NetworkGenerator:
    """GENERATE where there is a model and no supports. The critic measures how far its views agree."""

    opinion: NetworkOpinion

    def generate(self, requests: Sequence[GenerateRequest]) -> list[tuple[Candidate, ...] | Failure]:
        return [(self._candidate(request.task),) for request in requests]

    def _candidate(self, task: Task) -> Candidate:
        votes = self.opinion.votes(task)
        named = {f"network, view {n}": vote for n, vote in enumerate(votes, start=1)}
        return Candidate("network", mean_of(votes), task.neighbours, named)
