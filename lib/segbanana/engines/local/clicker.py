"""Clicks without a hosted model: a policy that aims at the critic's error regions, and SAM 2.1 to answer them."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace

import numpy as np
from numpy.typing import NDArray
from scipy import ndimage

from segbanana.agent.edits import Pixels, may_change, pixel_at, pixels_in
from segbanana.agent.task import Assessment, Candidate, Failure, PlacedClick, Point, Stop
from segbanana.agent.tools import ClickRequest, Critic, CritiqueRequest
from segbanana.engines.local.prompting import Prompt, prompted
from segbanana.errors import ModelError
from segbanana.imaging.shapes import argmax_labels
from segbanana.models.features import Models

LEAST_DISSENT = 0.4
"""The share of the votes. A patch that fewer dispute is nearly always one vote's own mistake."""
DEEP_ENOUGH = 3
"""Pixels from a patch's edge."""
_CLICKS = {
    "missing_region": (True, "Some votes put a patch here that the mask lacks."),
    "excess_region": (False, "Some votes leave this patch out."),
    "island": (False, "No support has a second piece like this one."),
}
"""For each finding that a click can answer: whether the click is positive, and why."""


@dataclass(frozen=True)
class ErrorRegionPolicy:
    """Asks the critic about the latest mask, and clicks deep in its error region, where the votes dissent most."""

    critic: Critic

    def click(self, requests: Sequence[ClickRequest]) -> list[PlacedClick | Stop | Failure]:
        critiques = self.critic.judge([_critique_request(request) for request in requests])
        return [
            found if isinstance(found, Failure) else _next_click(request, found[request.correction.label][-1])
            for request, found in zip(requests, critiques, strict=True)
        ]


def _critique_request(request: ClickRequest) -> CritiqueRequest:
    evidence = [replace(candidate, masks={}) for candidate in request.pool]
    task = replace(request.task, labels=(request.correction.label,))
    return CritiqueRequest(task, (*evidence, Candidate("clicked", request.masks)), {}, len(evidence))


def _next_click(request: ClickRequest, assessment: Assessment | None) -> PlacedClick | Stop:
    label, masks = request.correction.label, argmax_labels(request.masks, request.task.overlapping)
    votes = [vote[label] for candidate in request.pool for vote in candidate.votes.values() if label in vote]
    rivals = [] if label in request.task.overlapping else [k for k in masks if k not in request.task.overlapping]
    for finding in assessment.findings if assessment else ():
        if finding.code not in _CLICKS or not finding.region or not votes:
            continue
        positive, reason = _CLICKS[finding.code]
        if request.correction.kind == ("remove" if positive else "add"):
            continue
        wrong = ~np.any([masks[k] for k in (label, *rivals)], axis=0) if positive else masks[label]
        wrong = wrong & pixels_in(finding.region, len(wrong))
        for region in request.correction.keep:
            wrong &= ~pixels_in(region, len(wrong))
        against = ndimage.gaussian_filter(np.mean(votes, axis=0) if positive else 1 - np.mean(votes, axis=0), 1)
        if finding.code != "island":
            wrong &= against >= LEAST_DISSENT
        depth = np.minimum(ndimage.distance_transform_edt(wrong), DEEP_ENOUGH)
        if depth.max() > 1:
            return PlacedClick(_highest(depth * (against + 1e-3)), positive, reason)
    return Stop("The critic sees no error region that a click could mend.")


def _highest(values: NDArray) -> Point:
    row, column = np.unravel_index(values.argmax(), values.shape)
    return float(row + 0.5) / len(values), float(column + 0.5) / len(values)


@dataclass(frozen=True)
class SamPrompter:
    models: Callable[[], Models]
    """Called at the first click: Gemini needs no local model until then."""

    def prompt(self, requests: Sequence[tuple[ClickRequest, PlacedClick]]) -> list[Candidate | Failure]:
        try:
            return [self._clicked(request, click) for request, click in requests]
        except ModelError as error:  # the masks so far are whole, and may have been paid for
            return [Failure(str(error).splitlines()[0])] * len(requests)

    def _clicked(self, request: ClickRequest, click: PlacedClick) -> Candidate:
        """SAM gets every click so far, and its own last answer."""
        task, label, clicks = request.task, request.correction.label, (*request.clicks, click)
        probability = request.masks[label]
        inside, outside = (tuple(each.point for each in clicks if each.positive == sign) for sign in (True, False))
        # Without a point in the mask itself, SAM takes the clicks for another object.
        prompt = Prompt((*_anchor(probability > 0.5, clicks), *inside), outside)
        prior = request.drafts[-1].candidate.redrawn if request.drafts else probability
        redrawn = prompted(self.models(), task.view, task.index, prompt, prior)[0]
        # A click moves the mask only its own way.
        moved = np.maximum(probability, redrawn) if click.positive else np.minimum(probability, redrawn)
        allowed = may_change(request.correction, request.before[label], (click,))
        masks = {**request.masks, label: np.where(allowed, moved, probability)}
        return Candidate(f"click {len(clicks)}", masks, redrawn=redrawn)


def _anchor(mask: Pixels, clicks: Sequence[PlacedClick]) -> list[Point]:
    """The mask's deepest point that is far from the negative clicks."""
    free = mask.copy()
    for click in clicks:
        free[pixel_at(click, len(mask))] &= click.positive
    return [_highest(ndimage.distance_transform_edt(free))] if free.any() else []
