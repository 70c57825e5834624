"""What a model's opinion of its own or another's mask is worth as quality."""

from collections.abc import Iterable

FULL_BOX_IOU = 0.3
"""The most that is believed of a mask that fills its box. Where SAM finds no edge it returns the box, and is sure."""
UNJUDGED_QUALITY = 0.65
"""The most that agreement alone can earn where a model was to judge. It leaves the slice among those to check."""


def believed_iou(stated: float, *, fills_box: bool) -> float:
    return min(stated, FULL_BOX_IOU) if fills_box else stated


def prompted_quality(ious: Iterable[float]) -> float:
    """The lowest of SAM's estimates of IoU, as Dice."""
    iou = min(max(min(ious), 0), 1)
    return 2 * iou / (1 + iou)


def judged_quality(stated: float, measured: float) -> float:
    """Candidates that disagree lower the estimate that a vision model gave. Agreement never raises it."""
    return min(stated, (stated + measured) / 2)


def unjudged_quality(measured: float) -> float:
    return UNJUDGED_QUALITY * measured
