"""EDIT: mend one region of one label, by morphology or by prompting SAM 2.1."""

from collections.abc import Collection, Sequence

import numpy as np
import torch
from numpy.typing import NDArray
from scipy import ndimage

from segbanana.agent.task import Candidate, Failure, Region, Share
from segbanana.agent.tools import EditRequest
from segbanana.engines.local.prompting import Prompt, prompted
from segbanana.imaging.shapes import components, decide, holes, region_of, ring_gap
from segbanana.models.features import Models


class LocalEditor:
    def __init__(self, models: Models, layered: Collection[str]) -> None:
        self._models, self._layered = models, layered

    def edit(self, requests: Sequence[EditRequest]) -> list[Candidate | Failure]:
        with torch.inference_mode():
            return [self._edited(request) for request in requests]

    def _edited(self, request: EditRequest) -> Candidate | Failure:
        correction = request.correction
        share = request.masks[correction.label]
        mask = decide(request.masks, self._layered)[correction.label]
        allowed = _pixels(correction.region or (0, 0, 1, 1), len(share))
        for region in correction.keep:
            allowed &= ~_pixels(region, len(share))
        edited = np.where(allowed, self._changed(request, share, mask, allowed), share).astype(np.float32)
        masks = {**request.masks, correction.label: edited}
        if (decide(masks, self._layered)[correction.label] == mask).all():
            return Failure("The edit changed nothing.")
        return Candidate(f"edit {correction.kind}", masks)

    def _changed(
        self, request: EditRequest, share: Share, mask: NDArray[np.bool_], allowed: NDArray[np.bool_]
    ) -> NDArray:
        kind = request.correction.kind
        if kind == "fill_hole":
            return np.maximum(share, holes(mask))
        if kind == "close_ring":
            gap = ring_gap(mask)
            return share if gap is None else np.maximum(share, 0.9 * gap)
        if not mask.any():
            return share
        islands = [part for part in components(mask)[1:] if not (part & ~allowed).any()]
        if kind == "remove" and islands:
            return share * ~ndimage.binary_dilation(np.any(islands, axis=0), iterations=2)
        prompt = Prompt(box=region_of(mask | allowed if kind == "add" else mask))
        seen = (share + prompted(self._models, request.task.view, request.task.index, prompt, share)[0]) / 2
        return {"add": np.maximum(share, seen), "remove": np.minimum(share, seen)}.get(kind, seen)


def _pixels(region: Region, size: int) -> NDArray[np.bool_]:
    top, left, bottom, right = (round(edge * size) for edge in region)
    inside = np.zeros((size, size), dtype=bool)
    inside[max(top - 2, 0) : bottom + 2, max(left - 2, 0) : right + 2] = True
    return inside
