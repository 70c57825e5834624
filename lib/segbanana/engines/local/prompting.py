"""Ask SAM 2.1 for the object at some points, or in a box."""

from dataclasses import dataclass

import numpy as np
import torch
from numpy.typing import NDArray
from scipy import ndimage

from segbanana.agent.task import Point, ProbabilityMap, Region
from segbanana.engines.local.filters import resize
from segbanana.imaging.view import View
from segbanana.models.features import Models
from segbanana.models.sam import BOX_END, BOX_START, NEGATIVE, POSITIVE

LARGEST_OBJECT, MOST_ON_BORDER = 0.3, 0.02
"""A mask that fills more of the view, or of its border, is probably the body or the air."""
RIM_BELOW, RIM_PENALTY = 0.45, 0.6
"""People click in the middle of what they mean, so a mask with the click near its rim probably holds more than that."""
PRIOR_LOGITS, MOST_LOGIT = 12, 8
"""The range of logits in which a mask is shown to SAM, and the largest that is believed of its answer."""


@dataclass(frozen=True)
class Prompt:
    inside: tuple[Point, ...] = ()
    outside: tuple[Point, ...] = ()
    box: Region | None = None
    centred: bool = False
    """Whether a lone point is taken to lie in the middle of its object."""


def as_probabilities(logits: torch.Tensor, size: int) -> torch.Tensor:
    return resize(logits.clamp(-MOST_LOGIT, MOST_LOGIT), size).sigmoid()


def is_at_rim(mask: NDArray[np.bool_], pixel: tuple[int, ...]) -> bool:
    depth = ndimage.distance_transform_edt(ndimage.binary_fill_holes(mask))
    return bool(depth[pixel] <= RIM_BELOW * depth.max())


def prompted(
    models: Models, view: View, index: int, prompt: Prompt, prior: ProbabilityMap | None = None, *, fine: bool = False
) -> tuple[ProbabilityMap, float]:
    """The mask, and SAM's own estimate of its IoU. `prior` is the mask to correct; `fine` doubles the resolution."""
    sam, store = models.fine_sam if fine else (models.sam, models.sam_features)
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
    merit = scores[0] - too_large.float()
    if len(inside) > 1 and prompt.centred:
        row, column = (min(int(edge * inside.shape[-1]), inside.shape[-1] - 1) for edge in prompt.inside[0])
        merit -= torch.tensor([RIM_PENALTY * is_at_rim(each.numpy() > 0, (row, column)) for each in inside])
    best = int(merit.argmax())
    return as_probabilities(masks[0, best], view.mask_size).numpy(), float(scores[0, best])
