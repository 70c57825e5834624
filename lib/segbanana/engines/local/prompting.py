"""Ask SAM 2.1 for the object at some points, or in a box."""

from dataclasses import dataclass

import torch

from segbanana.agent.task import MASK_SIZE, Region, Share
from segbanana.engines.local.filters import resize
from segbanana.imaging.frame import CANVAS
from segbanana.imaging.view import View
from segbanana.models.features import Models
from segbanana.models.sam import BOX_END, BOX_START, NEGATIVE, POSITIVE

Point = tuple[float, float]
"""Down and right, as fractions of the frame's side."""
SCORES_ALIKE = 0.15
LARGEST_OBJECT = 0.2
"""A mask over this share of a whole slice is the body or the air."""


@dataclass(frozen=True)
class Prompt:
    inside: tuple[Point, ...] = ()
    outside: tuple[Point, ...] = ()
    box: Region | None = None


def prompted(models: Models, view: View, index: int, prompt: Prompt, prior: Share | None = None) -> tuple[Share, float]:
    """The mask, and SAM's own estimate of its IoU. `prior` is the mask to correct."""
    corners = [(prompt.box[:2], BOX_START), (prompt.box[2:], BOX_END)] if prompt.box else []
    marks = [*corners, *((p, POSITIVE) for p in prompt.inside), *((p, NEGATIVE) for p in prompt.outside)]
    points = torch.tensor([[(right, down) for (down, right), _ in marks]], dtype=torch.float32) * CANVAS - 0.5
    kinds = torch.tensor([[kind for _, kind in marks]])
    logits = None if prior is None else 12 * (resize(torch.from_numpy(prior), CANVAS // 4)[None] - 0.5)
    (image,) = models.sam_features.get([view.canvas(index)], keep=False)
    # A lone point may mean a part or the whole, so SAM offers three masks and scores them.
    masks, scores = models.sam.prompt(image, points, kinds, logits, several=len(marks) == 1 and prior is None)
    # People click on a structure, not on a speck inside it: of the masks that score about alike, take the largest.
    areas = (masks[0] > 0).flatten(1).float().mean(1)
    likely = (scores[0] >= scores[0].max() - SCORES_ALIKE) & (areas < LARGEST_OBJECT)
    best = int((areas * likely).argmax() if likely.any() else scores[0].argmax())
    return resize(masks[0, best].clamp(-8, 8), MASK_SIZE).sigmoid().numpy(), float(scores[0, best])
