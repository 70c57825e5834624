"""A scan's masks before any mark, with the critic's view of them. Marks are answered from here."""

from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import TYPE_CHECKING

import numpy as np

from segbanana.context import RunContext
from segbanana.datasets.priors import overlapping_labels
from segbanana.imaging.annotation import Annotation
from segbanana.imaging.guidance import Guidance
from segbanana.imaging.marks import Mark
from segbanana.imaging.segmentation import Mask, shared_voxels
from segbanana.quality.corrected import after_marks
from segbanana.quality.mending import mended
from segbanana.quality.rating import Judged, as_given, judge
from segbanana.settings import Settings
from segbanana.volume.segmented import RunLog, Segmented

if TYPE_CHECKING:
    from segbanana.corrections.corrector import Corrector
    from segbanana.models.features import Models


@dataclass(frozen=True, eq=False)
class Draft:
    found: Segmented
    judged: Mapping[str, Judged]
    guidance: Guidance
    initial: Mapping[str, Mask]
    """In the stack's order. Those that are not `judged` were not asked for, and count as finished."""
    settings: Settings
    _rejudged: dict[str, tuple[object, Judged]] = field(default_factory=dict, init=False)
    """A mark changes a label or two, and the others keep their judgement."""

    def corrected(self, names: Sequence[str], marks: Sequence[Mark], context: RunContext) -> dict[str, Judged]:
        """Each of the labels, after the marks. One that is not in the draft starts empty."""
        found, slicing = self.found, self.found.query.slicing
        judged = {k: self.judged.get(k) or as_given(found, k, Mask.stacked({}, slicing.shape)) for k in names}
        if marks:
            masks, wrong = self._corrector(context).corrected(marks, context)
            for label, chances in wrong.items():
                own = [mark for mark in marks if mark.label == label]
                if self._rejudged.get(label, (None,))[0] != (terms := (masks[label], chances, own)):
                    mask, chances = masks[label].reordered(slicing.order), chances.reordered(slicing.order)
                    self._rejudged[label] = terms, after_marks(judged[label], mask, chances, own, slicing)
                judged[label] = self._rejudged[label][1]
        return judged

    def refused(self, marks: Sequence[Mark]) -> list[str]:
        """A warning for each positive mark that lies on voxels which another label may not lose."""
        order, overlapping = self.found.query.slicing.order, set(self.found.overlapping)
        return [
            f"{mark.label}: a {mark.kind} lies on {other}, which is drawn or finished. It took nothing from that."
            for mark in marks
            for other, mask in self._finished.items()
            if mark.positive and mark.is_exact and other != mark.label and not {other, mark.label} & overlapping
            if shared_voxels(mark.voxels.reordered(order), mask)
        ]

    def prepare(self, context: RunContext) -> None:
        self._corrector(context).prepare(context)

    def log_of_marks(self) -> RunLog:
        """The run's log, with the models that answered them."""
        log, models = self.found.log, self._models
        revisions = {**log.revisions, **models.revisions}
        return replace(log, local_models=models.names, revisions=revisions, device=models.device.type)

    def _corrector(self, context: RunContext) -> "Corrector":
        context.report("Loading the models", 0)
        return self._kept

    @cached_property
    def _finished(self) -> dict[str, Mask]:
        finished = {label: mask for label, mask in self.initial.items() if label not in self.judged}
        for label, mask in (*self.guidance.drawn.masks.items(), *self.guidance.across.items()):
            finished[label] = finished[label] | mask if label in finished else mask
        return finished

    @cached_property
    def _models(self) -> "Models":
        # torch takes seconds to import, and a run without marks may have no use for it.
        from segbanana.models.features import models_of

        return models_of(self.settings)

    @cached_property
    def _kept(self) -> "Corrector":
        from segbanana.corrections.corrector import Corrector, Start

        found, drawn, across = self.found, self.guidance.drawn, self.guidance.across
        order, nothing = found.query.slicing.order.inverse, Mask.stacked({}, drawn.shape)

        def locked(label: str) -> list[Mask]:
            is_locked = np.array([drawn.knows(label, n) or n not in found.wanted for n in range(drawn.shape[0])])
            if label in self.judged:  # drawn before the result was saved
                is_locked |= [each.status == "drawn" for each in self.judged[label].facts.verdicts]
            whole = tuple(slice(0, size) for size in drawn.shape)
            slabs = Mask(drawn.shape, whole, np.broadcast_to(is_locked[:, None, None], drawn.shape))
            return [each.reordered(order) for each in (slabs, across.get(label, nothing))]

        start = Start(
            query=found.query,
            masks={label: each.mask.reordered(order) for label, each in self.judged.items()},
            errors={label: each.errors for label, each in self.judged.items() if each.errors},
            locked=locked,
            finished={label: mask.reordered(order) for label, mask in self._finished.items()},
            overlapping=found.overlapping,
            supports=found.supports,
        )
        return Corrector(self._models, start)


def from_initial(
    found: Segmented,
    own: Mapping[str, Judged],
    initial: Mapping[str, Mask],
    names: Collection[str],
    recalled: Mapping[str, Judged],
) -> tuple[Segmented, dict[str, Judged]]:
    """Beside the run's `own` labels, someone else's. Drawn slices overrule those, and the run may mend them."""
    locked = found.query.annotation
    theirs = replace(found.query, annotation=Annotation(locked.shape, initial))
    found = replace(found, overlapping={*found.overlapping, *overlapping_labels([theirs])})
    masks = {}
    for label, mask in initial.items():
        for rival in (k for k in locked.masks if k != label and not {k, label} & set(found.overlapping)):
            mask -= locked.masks[rival]
        drawn = {index: locked.at(label, index) for index in locked.known.get(label, ())}
        masks[label] = Annotation(locked.shape, {label: mask}).with_slices(label, drawn).masks[label] if drawn else mask
    judged = mended(found, masks, [label for label in masks if label in found.masks and label in names])
    together = {}
    for label, each in own.items():  # what the user brought comes first
        mask = each.mask
        for rival in (k for k in judged if not {k, label} & set(found.overlapping)):
            mask -= judged[rival].mask
        together[label] = (
            each
            if mask.count == each.mask.count
            else judge(replace(found, masks={**found.masks, label: mask}), [label])[label]
        )
    for label in (label for label in judged if label in names):
        each = recalled.get(label, judged[label])
        together[label] = each if each.is_rated else replace(as_given(found, label, each.mask), is_rated=False)
    return found, together
