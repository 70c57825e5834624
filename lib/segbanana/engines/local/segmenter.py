"""One run: the ROIs follow the locked slices, and are put together."""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from functools import partial

from segbanana.context import RunContext
from segbanana.datasets.priors import overlapping_labels
from segbanana.engines.local.label_fusion import label_fusion
from segbanana.engines.local.toolkit import LocalToolkit
from segbanana.imaging.guidance import Guidance
from segbanana.imaging.segmentation import Mask
from segbanana.volume.assemble import Assembler
from segbanana.volume.segmented import Segmented
from segbanana.volume.workspace import Follower, Workspace


class LocalSegmenter:
    """The hosted engines use it too, each with a `follower` of its own."""

    def __init__(self, toolkit: LocalToolkit, work: Workspace, follower: Follower) -> None:
        self._toolkit, self._work, self._follower = toolkit, work, follower
        self._assembler = Assembler(work, follower, partial(label_fusion, learnt=work.learnt))

    def segment(self, labels: Sequence[str], guidance: Guidance, context: RunContext) -> Segmented:
        work = self._work
        overlapping = overlapping_labels([replace(work.query, annotation=guidance.drawn), *work.supports])
        work.overlapping = overlapping | {name for name, label in work.learnt.items() if label.overlaps}
        self._follower.follow(labels, guidance.drawn, context)
        return self.assembled(labels, guidance)

    def assembled(self, labels: Sequence[str], guidance: Guidance) -> Segmented:
        """The ROIs as they now stand."""
        work, (masks, rois) = self._work, self._assembler.assemble(labels, guidance)
        expected = [k for k, label in work.learnt.items() if label.always_present and not work.is_supported(k)]
        return Segmented(
            query=work.query,
            supports=work.supports,
            support_warnings=work.support_warnings,
            wanted=work.wanted,
            masks=masks,
            rois=rois,
            out_of_distribution=frozenset(work.out_of_distribution),
            log=replace(self._toolkit.log(), warnings=self._missing(masks, expected)),
            priors=dict(work.priors),
            expected=expected,
            places={name: label.place for name, label in work.learnt.items() if label.place},
            overlapping=work.overlapping,
        )

    def _missing(self, masks: Mapping[str, Mask], expected: Sequence[str]) -> list[str]:
        """With supports, the critic says where such a label should be."""
        work = self._work
        lost = [name for name in expected if name in masks and not masks[name].count]
        if not lost or len(work.wanted) < work.query.slicing.shape[0]:
            return []
        return [f"The model did not find {', '.join(lost)}, which all of its cases have. Check the scan yourself."]
