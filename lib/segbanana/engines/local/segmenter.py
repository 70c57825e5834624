"""One run: marks start their labels, the ROIs follow the locked slices, and the other marks correct the result."""

from collections import Counter
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from functools import partial

import numpy as np

from segbanana.context import RunContext
from segbanana.datasets.priors import overlapping_labels
from segbanana.engines.local.label_fusion import label_fusion
from segbanana.engines.local.marks import Pixels, marked_mask
from segbanana.engines.local.toolkit import LocalToolkit
from segbanana.imaging.annotation import Annotation
from segbanana.imaging.guidance import Guidance, Marks, marks_by_slice
from segbanana.imaging.segmentation import Mask
from segbanana.volume.assemble import Assembler
from segbanana.volume.segmented import Place, Segmented
from segbanana.volume.workspace import Follower, Workspace

UNCORRECTED_AT = 0.8
"""For the progress bar: the share of a run that comes before its correcting marks."""


@dataclass(frozen=True, eq=False)
class _Clicked:
    marks: Marks
    mask: Pixels
    quality: float | None


class LocalSegmenter:
    """The hosted engines use it too, each with a `follower` of its own: a user's marks are always SAM's to answer."""

    def __init__(self, toolkit: LocalToolkit, work: Workspace, follower: Follower) -> None:
        self._toolkit, self._work, self._follower = toolkit, work, follower
        self._assembler = Assembler(work, follower, partial(label_fusion, learnt=work.learnt))
        self._clicked: dict[Place, _Clicked] = {}

    def segment(self, labels: Sequence[str], guidance: Guidance, context: RunContext) -> Segmented:
        work, follower = self._work, self._follower
        marks = {
            place: each
            for place, each in marks_by_slice(guidance).items()
            if place[0] in labels and not guidance.drawn.knows(*place)
        }
        self._clicked = {place: made for place, made in self._clicked.items() if marks.get(place) == made.marks}
        overlapping = overlapping_labels([replace(work.query, annotation=guidance.drawn), *work.supports])
        work.overlapping = overlapping | {name for name, label in work.learnt.items() if label.overlaps}
        nothing = np.zeros(work.query.slicing.shape[1:], dtype=bool)
        for (label, index), each in marks.items():
            if each.can_start and not self._is_started(label, guidance) and (label, index) not in self._clicked:
                self._click(label, index, each, nothing, nothing)
        # The other marks correct a result, so there has to be one first.
        corrections = {place: each for place, each in marks.items() if place not in self._clicked}
        follower.follow(labels, self._locked(guidance), context.span(0, UNCORRECTED_AT if corrections else 1))
        if corrections:
            present, _ = self._assembler.assemble(labels, guidance)
            for (label, index), each in corrections.items():
                adjacent = [present[label].at(n) for n in (index - 1, index + 1) if n in work.wanted]
                beside = np.any([nothing, *adjacent], axis=0)
                self._click(label, index, each, present[label].at(index), beside)
            follower.follow(labels, self._locked(guidance), context.span(UNCORRECTED_AT, 1))
        return self.assembled(labels, guidance)

    def assembled(self, labels: Sequence[str], guidance: Guidance) -> Segmented:
        """The ROIs as they now stand."""
        work, (masks, rois) = self._work, self._assembler.assemble(labels, guidance)
        expected = [k for k, label in work.learnt.items() if label.always_present and not work.is_supported(k)]
        clicks, boxes = Counter(x.label for x in guidance.clicks), Counter(x.label for x in guidance.boxes)
        unguided = [k for k in clicks + boxes if not (guidance.drawn.shows(k) or self._follower.can_find(k))]
        return Segmented(
            query=work.query,
            supports=work.supports,
            support_warnings=work.support_warnings,
            wanted=work.wanted,
            masks=masks,
            rois=rois,
            clicked={place: made.quality for place, made in self._clicked.items()},
            out_of_distribution=frozenset(work.out_of_distribution),
            log=replace(self._toolkit.log(), warnings=self._missing(masks, expected)),
            priors=dict(work.priors),
            expected=expected,
            prompted={label: (clicks[label], boxes[label]) for label in unguided},
        )

    def _missing(self, masks: Mapping[str, Mask], expected: Sequence[str]) -> list[str]:
        """With supports, the critic says where such a label should be."""
        work = self._work
        lost = [name for name in expected if name in masks and not masks[name].count]
        if not lost or len(work.wanted) < work.query.slicing.shape[0]:
            return []
        return [f"The model did not find {', '.join(lost)}, which all of its cases have. Check the scan yourself."]

    def _is_started(self, label: str, guidance: Guidance) -> bool:
        follower = self._follower
        return guidance.drawn.shows(label) or follower.can_find(label) or any(label in r.labels for r in follower.rois)

    def _click(self, label: str, index: int, marks: Marks, present: Pixels, beside: Pixels) -> None:
        mask, quality = marked_mask(self._toolkit.models(), self._work.query, index, marks, present, beside)
        self._clicked[label, index] = _Clicked(marks, mask, quality)

    def _locked(self, guidance: Guidance) -> Annotation:
        locked = guidance.drawn
        for label in dict.fromkeys(label for label, _ in self._clicked):
            locked = locked.with_slices(label, {n: made.mask for (k, n), made in self._clicked.items() if k == label})
        return locked
