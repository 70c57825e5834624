"""Ask SAM 2.1 for the object at some points, or in a box."""

from dataclasses import dataclass

import torch

from segbanana.agent.task import Point, ProbabilityMap, Region
from segbanana.engines.local.filters import resize
from segbanana.imaging.view import View
from segbanana.models.features import Models
from segbanana.models.sam import BOX_END, BOX_START, NEGATIVE, POSITIVE

LARGEST_OBJECT, MOST_ON_BORDER = 0.3, 0.02
"""A mask that fills more of the view, or of its border, is probably the body or the air."""
PRIOR_LOGITS, MOST_LOGIT = 12, 8
"""The range of logits in which a mask is shown to SAM, and the largest that is believed of its answer."""


@dataclass(frozen=True)
class Prompt:
    inside: tuple[Point, ...] = ()
    outside: tuple[Point, ...] = ()
    box: Region | None = None


def as_probabilities(logits: torch.Tensor, size: int) -> torch.Tensor:
    return resize(logits.clamp(-MOST_LOGIT, MOST_LOGIT), size).sigmoid()


def prompted(
    models: Models, view: View, index: int, prompt: Prompt, prior: ProbabilityMap | None = None
) -> tuple[ProbabilityMap, float]:
    """The mask, and SAM's own estimate of its IoU. `prior` is the mask to correct."""
    sam, store = models.sam, models.sam_features
    corners = [(prompt.box[:2], BOX_START), (prompt.box[2:], BOX_END)] if prompt.box else []
    marks = [*corners, *((p, POSITIVE) for p in prompt.inside), *((p, NEGATIVE) for p in prompt.outside)]
    points = torch.tensor([[(right, down) for (down, right), _ in marks]], dtype=torch.float32) * sam.size - 0.5
    kinds = torch.tensor([[kind for _, kind in marks]])
    logits = None if prior is None else PRIOR_LOGITS * (resize(torch.from_numpy(prior), sam.size // 4)[None] - 0.5)
    (image,) = store.get([view.picture(index, sam.size)], keep=False)
    # A lone point may mean a part or the whole, so SAM offers three masks and scores them.
    masks, scores = sam.prompt(image, points, kinds, logits, several=len(marks) == 1 and prior is None)
    inside = (masks[0] > 0).float()
    border = torch.cat([inside[:, [0, -1]].flatten(1), inside[:, :, [0, -1]].flatten(1)], dim=1)
    too_large = (inside.mean((1, 2)) > LARGEST_OBJECT) | (border.mean(1) > MOST_ON_BORDER)
    best = int((scores[0] - too_large.float()).argmax())
    return as_probabilities(masks[0, best], view.mask_size).numpy(), float(scores[0, best])
