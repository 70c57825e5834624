"""From what a survey saw of labels that only their names describe, to ROIs and to remarks."""

import math
from collections.abc import Mapping
from dataclasses import replace

import numpy as np

from segbanana.agent.task import Finding
from segbanana.datasets.stack import LabelledStack
from segbanana.engines.gemini.survey import Sightings
from segbanana.imaging.crop import Crop
from segbanana.settings import AgentSettings
from segbanana.volume.cropping import Cropping, group_labels, with_boxes
from segbanana.volume.roi import Roi
from segbanana.volume.segmented import Remark, Sighted, Unknown


def rois_of(
    sightings: Mapping[str, Sightings], query: LabelledStack, wanted: range, settings: AgentSettings
) -> list[Roi]:
    """An ROI for each group of labels that were seen together. Its span is where they may be."""
    boxes = {label: _box(seen, query.whole_crop, wanted) for label, seen in sightings.items() if seen.boxes}
    located = with_boxes(query, boxes)
    rois = []
    for labels in group_labels(list(boxes), [located]):
        if box := located.annotation.box(labels):
            view = replace(Cropping(labels).view(query, box), span=range(box[0].start, box[0].stop))
            # As with supports, each slice can be segmented without the one before.
            rois.append(Roi(view, labels, (), wanted, True, settings))
    return rois


def _box(seen: Sightings, whole: Crop, wanted: range) -> tuple[slice, ...]:
    on_canvas = np.array([box for boxes in seen.boxes.values() for box in boxes]).reshape(-1, 2)
    on_slice = np.c_[on_canvas, np.ones(len(on_canvas))] @ whole.canvas_to_slice(1)[:2].T
    starts = np.clip(on_slice.min(axis=0), 0, np.array(whole.shape) - 1).astype(int)
    across = (
        slice(int(start), min(max(math.ceil(stop), int(start) + 1), size))
        for start, stop, size in zip(starts, on_slice.max(axis=0), whole.shape, strict=True)
    )
    return slice(seen.around(min(seen.boxes), wanted).start, seen.around(max(seen.boxes), wanted).stop), *across


def unanswered(seen: Sightings, wanted: range) -> dict[int, Remark]:
    """What to say of slices that end with no mask, where the survey failed or saw the label."""
    missed = Finding("maybe_missed", words="none is marked, but Gemini saw it on the whole slice")
    unknown = {n: Unknown(reason) for index, reason in seen.failed.items() for n in seen.around(index, wanted)}
    return {**unknown, **dict.fromkeys(seen.boxes, Sighted(missed))}
