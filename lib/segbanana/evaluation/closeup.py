"""A picture of where a case went most wrong."""

from dataclasses import dataclass, replace

from segbanana.datasets.case import SupportCase
from segbanana.evaluation.overlap import Overlap, mask_of
from segbanana.imaging.labels import Label
from segbanana.imaging.segmentation import Segmentation
from segbanana.imaging.slicing import plane_across
from segbanana.report.pictures import Painter, Picture, display_window
from segbanana.report.schema import Report

REFERENCE, PREDICTED = Label("Reference", 1, (98, 174, 232)), Label("SegBanana", 2, (245, 163, 64))


@dataclass(frozen=True)
class Closeup:
    label: str
    picture: Picture
    """With the reference's outline."""
    predicted_outline: str
    diagnosis: str | None
    """What the critic said of that slice."""


def closeup(prediction: Segmentation, report: Report | None, case: SupportCase, name: str, axis: int) -> Closeup:
    """The known slice on which most of the label's pixels are wrong."""
    predicted, reference, grid = mask_of(prediction, name), case.segmentation.masks[name], case.volume.grid
    overlap = Overlap.of(predicted, reference, case.coverage[name], axis)
    index = int((overlap.wrong if overlap.wrong.any() else overlap.reference + overlap.known).argmax())
    both = Segmentation(grid, (REFERENCE, PREDICTED), {REFERENCE.name: reference, PREDICTED.name: predicted})
    plane, window = plane_across(grid, overlap.axis), display_window(case.volume, both)
    # One at a time, or the smaller would hide the other's outline. Both masks stay, so that the zoom is the same.
    below, above = (
        Painter(case.volume, replace(both, labels=(label,)), plane, window).paint(index, 440, zoom=True)
        for label in both.labels
    )
    diagnosis = report["slices"][index]["diagnosis"] if report and overlap.axis == axis else None
    return Closeup(name, below, above.outlines, diagnosis)
