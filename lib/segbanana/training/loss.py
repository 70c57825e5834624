"""What training lowers. Every label of a batch counts alike, whatever its size."""

from monai.losses import DiceLoss
from torch import Tensor
from torch.nn import functional

ENTROPY_WEIGHT, RECALL_WEIGHT = 3.0, 0.15
FEW_PIXELS = 30
"""A label that only grazes a batch counts less towards recall."""
_dice = DiceLoss(batch=True, smooth_nr=1, smooth_dr=1, reduction="none")


def segmentation_loss(logits: Tensor, targets: Tensor, weights: Tensor) -> Tensor:
    """All are [patch, label, row, column]. A weight of 0 says that nothing is known there."""
    known = targets * weights
    areas = known.sum((0, 2, 3))
    entropy = functional.binary_cross_entropy_with_logits(logits, targets, weights, reduction="sum")
    dice = _dice(logits.sigmoid() * weights, known).flatten()
    # Dice has no gradient for a label that is missed outright, and entropy hardly any for a small one.
    missed = (functional.softplus(-logits) * known).sum((0, 2, 3)) / (areas + FEW_PIXELS)
    # Once the label is found, that pull would only make it too large.
    by_label = (dice + RECALL_WEIGHT * dice.detach().square() * missed) * (areas > 0)
    return ENTROPY_WEIGHT * entropy / weights[:, 0].numel() + by_label.sum() / (areas > 0).sum().clamp(min=1)
