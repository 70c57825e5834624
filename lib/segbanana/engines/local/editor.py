"""EDIT: mend one region of one label, by morphology or by prompting SAM 2.1."""

from collections.abc import Callable, Collection, Sequence
from dataclasses import replace

import numpy as np
import torch
from scipy import ndimage

from segbanana.agent.edits import Pixels, confined, may_change
from segbanana.agent.task import Candidate, CorrectionKind, Failure, ProbabilityMap
from segbanana.agent.tools import EditRequest
from segbanana.engines.local.prompting import Prompt, prompted
from segbanana.imaging.shapes import argmax_labels, components, holes, region_of, ring_gap
from segbanana.models.features import Models

CLOSED_RING = 0.9
"""The probability that the band which closes a ring is given."""


class LocalEditor:
    def __init__(self, models: Callable[[], Models], overlapping: Collection[str]) -> None:
        self._models, self._overlapping = models, overlapping

    def edit(self, requests: Sequence[EditRequest]) -> list[Candidate | Failure]:
        with torch.inference_mode():
            return [self._edited(request) for request in requests]

    def _edited(self, request: EditRequest) -> Candidate:
        correction, probability = request.correction, request.masks[request.correction.label]
        mask = argmax_labels(request.masks, self._overlapping)[correction.label]
        allowed = may_change(correction, probability)
        if (mended := _by_morphology(correction.kind, probability, mask, allowed)) is not None:
            # Morphology makes no guess about the rest of the mask, so there is no redrawing to hold against it.
            return replace(confined(request.masks, correction, mended), redrawn=None)
        prompt = Prompt(box=region_of(mask | allowed if correction.kind == "add" else mask))
        seen = (
            probability + prompted(self._models(), request.task.view, request.task.index, prompt, probability)[0]
        ) / 2
        moved = {"add": np.maximum(probability, seen), "remove": np.minimum(probability, seen)}.get(
            correction.kind, seen
        )
        return confined(request.masks, correction, moved)


def _by_morphology(
    kind: CorrectionKind, probability: ProbabilityMap, mask: Pixels, allowed: Pixels
) -> ProbabilityMap | None:
    if kind == "fill_hole":
        return np.maximum(probability, holes(mask))
    if kind == "close_ring":
        gap = ring_gap(mask)
        return probability if gap is None else np.maximum(probability, CLOSED_RING * gap)
    if not mask.any():
        return probability
    islands = [part for part in components(mask)[1:] if not (part & ~allowed).any()]
    if kind == "remove" and islands:
        return probability * ~ndimage.binary_dilation(np.any(islands, axis=0), iterations=2)
    return None
