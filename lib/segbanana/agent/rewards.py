"""IBISAgent's five reward terms for an edit, where the truth is known. Nothing in a run depends on them."""

from itertools import pairwise
from statistics import fmean

from segbanana.agent.edits import Pixels, pixel_at
from segbanana.agent.trajectory import EditRecord

IOU_TIERS = (0.5, 0.7, 0.8)
FEW_STEPS = 5


def iou(mask: Pixels, truth: Pixels) -> float:
    union = int((mask | truth).sum())
    return int((mask & truth).sum()) / union if union else 1.0


def valid_clicks(edit: EditRecord, truth: Pixels) -> list[bool]:
    """A positive click is valid in a miss and a negative one in a spill, of the mask that it was placed on."""
    masks, valid = [edit.before, *(step.mask for step in edit.steps)], []
    for step, mask in zip(edit.steps, masks, strict=False):
        if step.click:
            at = pixel_at(step.click, mask.size)
            valid.append(bool(truth[at] == step.click.positive != mask.unpacked()[at]))
    return valid


def rewards(edit: EditRecord, truth: Pixels) -> dict[str, float | None]:
    """Each from 0 to 1, or None where it does not apply. As in IBISAgent, the tier is that of the last mask."""
    ious = [iou(mask.unpacked(), truth) for mask in (edit.before, *(step.mask for step in edit.steps))]
    rises, clicks = [after > before for before, after in pairwise(ious)], valid_clicks(edit, truth)
    return {
        "format": float(not edit.failed),
        "iou_tier": fmean(ious[-1] > tier for tier in IOU_TIERS),
        "click": fmean(clicks) if clicks else None,
        "progress": fmean(rises) if rises else None,
        "length": FEW_STEPS / max(len(edit.steps), FEW_STEPS),
    }
