"""The rows of an export, and the pictures that they name."""

import hashlib
import io
from collections.abc import Iterator, Mapping
from typing import Any

import numpy as np
from numpy.typing import NDArray
from PIL import Image

from segbanana.agent.edits import Pixels
from segbanana.agent.rewards import iou, rewards, valid_clicks
from segbanana.agent.task import Region
from segbanana.agent.trajectory import EditRecord, PackedMask, Trajectory
from segbanana.datasets.case import SupportCase
from segbanana.imaging.crop import CANVAS
from segbanana.imaging.segmentation import Segmentation, dice
from segbanana.imaging.slicing import Slicing
from segbanana.imaging.view import View
from segbanana.quality.calibration import SIGNALS
from segbanana.report.schema import Report

Row = dict[str, Any]


class Pictures:
    """Named by content: most empty masks, and every repeated one, are one file."""

    def __init__(self) -> None:
        self.files: dict[str, bytes] = {}

    def add(self, pixels: NDArray[np.uint8]) -> str:
        Image.fromarray(pixels).save(encoded := io.BytesIO(), "PNG")
        name = f"images/{hashlib.sha256(encoded.getvalue()).hexdigest()[:20]}.png"
        self.files[name] = encoded.getvalue()
        return name

    def add_mask(self, mask: Pixels) -> str:
        """At the size of the slice's picture, so that the two overlay."""
        times = CANVAS // len(mask)
        return self.add((mask * np.uint8(255)).repeat(times, axis=0).repeat(times, axis=1))


def known_truth(case: SupportCase | None, label: str, axis: int, index: int) -> bool:
    """`index` counts along the file's `axis`."""
    known = case.coverage.get(label) if case else None
    return known is not None and (known.axis is None or (known.axis == axis and index in known.slices))


def rating_rows(found: Segmentation, report: Report, case: SupportCase | None) -> Iterator[Row]:
    """One for each label on each slice that the critic measured. A slice that was marked wrongly has a Dice of 0."""
    axis, steps = report["slice_axis"], [step for step in report["trace"] if step["step"] == "RATE"]
    for label in found.masks:
        mask = np.moveaxis(found.masks[label].full(), axis, 0)
        truth = case.segmentation.masks[label].full() if case and label in case.coverage else None
        for step in (step for step in steps if step["labels"] == [label]):
            index = step["slice"]
            known = truth is not None and known_truth(case, label, axis, index)
            yield {
                "slice": index,
                "label": label,
                "signals": dict(zip(SIGNALS, step["signals"], strict=True)),
                "quality": report["slices"][index]["labels"][label]["quality"],
                "dice": dice(mask[index], np.moveaxis(truth, axis, 0)[index]) if truth is not None and known else None,
            }


class TrajectoryRows:
    def __init__(self, slicing: Slicing, case: SupportCase | None, pictures: Pictures) -> None:
        self._slicing, self._case, self._pictures = slicing, case, pictures
        masks = case.segmentation.masks if case else {}
        self._truth = {label: mask.reordered(slicing.order) for label, mask in masks.items()}

    def of(self, view: View, trajectory: Trajectory) -> Iterator[Row]:
        """One for each label."""
        index, image = self._slicing.renumber(trajectory.index), self._pictures.add(view.canvas(trajectory.index))
        for label in trajectory.labels:
            truth = None
            if known_truth(self._case, label, self._slicing.axis, index):
                truth = view.crop.to_canvas(self._truth[label].at(trajectory.index), view.mask_size) > 0.5
            yield {
                "slice": index,
                "label": label,
                "image": image,
                "image_to_ijk": self._image_to_ijk(view, trajectory.index).round(6).tolist(),
                "truth": None if truth is None else self._pictures.add_mask(truth),
                "candidates": [
                    {
                        "round": each.round,
                        "source": each.source,
                        **self._scored(each.mask, each.quality, truth),
                        "kept": each.kept,
                    }
                    for each in trajectory.candidates
                    if each.label == label
                ],
                "edits": [self._edit(each, truth) for each in trajectory.edits if each.correction.label == label],
            }

    def _edit(self, edit: EditRecord, truth: Pixels | None) -> Row:
        change, valid = edit.correction, iter(() if truth is None else valid_clicks(edit, truth))
        return {
            "round": edit.round,
            "reason": edit.reason,
            "kind": change.kind,
            "by": "clicks" if change.by_clicks else "editor",
            "instruction": change.words,
            "region": change.region and _box(change.region),
            "keep": [_box(region) for region in change.keep],
            "before": self._scored(edit.before, edit.quality_before, truth),
            "steps": [
                {
                    **self._scored(step.mask, step.quality, truth),
                    "click": step.click
                    and {
                        "xy": [round(edge, 4) for edge in step.click.point[::-1]],
                        "positive": step.click.positive,
                        "reason": step.click.reason,
                        "valid": next(valid, None),
                    },
                    "checks": [{"check": c.name, "passed": c.passed, "reason": c.reason} for c in step.checks],
                    "kept": n == edit.kept,
                }
                for n, step in enumerate(edit.steps)
            ],
            "ended": edit.ended,
            "accepted": edit.kept is not None,
            "rewards": None if truth is None else rewards(edit, truth),
        }

    def _scored(self, packed: PackedMask, quality: float | None, truth: Pixels | None) -> Mapping[str, Any]:
        mask = packed.unpacked()
        return {
            "mask": self._pictures.add_mask(mask),
            "quality": None if quality is None else round(quality, 4),
            "dice": None if truth is None else round(dice(mask, truth), 4),
            "iou": None if truth is None else round(iou(mask, truth), 4),
        }

    def _image_to_ijk(self, view: View, index: int) -> NDArray[np.float64]:
        """From (x, y, 1), as fractions of the picture's side, to the file's voxels, whose centres are whole numbers."""
        order, on_slice = self._slicing.order, view.crop.canvas_to_slice(1)[:2, [1, 0, 2]] - [0, 0, 0.5]
        in_stack = np.vstack([[0, 0, index], on_slice])
        for axis in np.flatnonzero(order.flips):
            in_stack[axis] = [0, 0, self._slicing.shape[axis] - 1] - in_stack[axis]
        return in_stack[list(order.inverse.axes)]


def _box(region: Region) -> list[float]:
    top, left, bottom, right = (round(float(edge), 4) for edge in region)
    return [left, top, right, bottom]
