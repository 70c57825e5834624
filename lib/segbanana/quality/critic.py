"""Ranks one slice's candidates: by how far the votes agree with each, and whether its shape is the supports'."""

from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass
from functools import lru_cache

import numpy as np
from numpy.typing import NDArray
from scipy import ndimage

from segbanana.agent.state import Critique
from segbanana.agent.task import Assessment, Finding, ProbabilityMap, SupportSlice, pooled_votes
from segbanana.agent.tools import CritiqueRequest
from segbanana.imaging.segmentation import dice
from segbanana.imaging.shapes import argmax_labels, components, expected_dice, holes, region_of, ring_gap, side_of

Pixels = NDArray[np.bool_]
PENALTIES = {"open_ring": 0.05, "island": 0.04, "hole": 0.01}
DICE_BY_AGREEMENT = ((0, 0.4, 0.65, 0.85, 1), (0, 0.2, 0.5, 0.85, 0.98))
"""Votes that half agree are more often wrong than half right. See "The critic" in docs/how-it-works.md."""
DISAGREE_BELOW = 0.6
LEAST_PIXELS = 12
"""A vote for fewer pixels than this is noise."""
UNKNOWN_QUALITY, MISSED_IF_ALL_SEE = 0.5, 0.85
"""Of a mask on which nobody voted; and the chance that an empty one is wrong where every vote sees the label."""
LEAST_PART, LEAST_HOLE, ISLAND_BELOW, DISPUTED_ABOVE, LEAST_PATCH = 0.01, 0.01, 0.25, 0.25, 0.2
SOLID_BELOW, OPEN_BELOW, RING_ABOVE = 0.005, 0.05, 0.1
"""Areas, as shares of the mask's or the patch's own. The last three are of its holes."""
RINGS_FROM = 0.75
"""The share of the supports that must show a ring for one to be expected."""


@dataclass(frozen=True)
class _Shape:
    parts: int
    hollow: float
    """The area of its holes, as a share of its own."""


def _shape(mask: Pixels) -> _Shape:
    return _Shape(len(components(mask, least=LEAST_PART)), holes(mask).sum() / mask.sum())


class MeasuringCritic:
    def __init__(self, overlapping: Collection[str]) -> None:
        self._overlapping = overlapping
        self._shape_of = lru_cache(maxsize=4096)(self._example_shape)

    def judge(self, requests: Sequence[CritiqueRequest]) -> list[Critique]:
        return [self._critique(request) for request in requests]

    def _critique(self, request: CritiqueRequest) -> Critique:
        masks = [argmax_labels(candidate.masks, self._overlapping) for candidate in request.pool]
        votes = pooled_votes(request.pool)
        decided = {name: argmax_labels(vote, self._overlapping) for name, vote in votes.items()}
        examples = dict.fromkeys(example for candidate in request.pool for example in candidate.supports)
        critique = {}
        for label in request.task.labels:
            probabilities = [vote[label] for vote in votes.values() if label in vote]
            opinions = [vote[label] for vote in decided.values() if label in vote]
            usual = [shape for example in examples if (shape := self._shape_of(example, label))]
            critique[label] = [
                _assess(each[label], probabilities, opinions, usual) if label in each else None for each in masks
            ]
        return critique

    @staticmethod
    def _example_shape(example: SupportSlice, label: str) -> _Shape | None:
        mask = example.masks[label] > 0.5 if example.given and label in example.masks else None
        return _shape(mask) if mask is not None and mask.sum() >= LEAST_PIXELS else None


def _assess(
    mask: Pixels, probabilities: Sequence[ProbabilityMap], opinions: Sequence[Pixels], usual: Sequence[_Shape]
) -> Assessment:
    if not probabilities:
        return Assessment(UNKNOWN_QUALITY)
    if not mask.any():
        seen = [opinion for opinion in opinions if opinion.sum() >= LEAST_PIXELS]
        if not seen:
            return Assessment(1.0)
        share = len(seen) / len(opinions)
        return Assessment(
            1 - MISSED_IF_ALL_SEE * share, (Finding("maybe_missed", region_of(np.any(seen, axis=0)), share),)
        )
    agreement = float(np.mean([dice(mask, opinion) for opinion in opinions]))
    expected = expected_dice(mask, np.mean(probabilities, axis=0))
    findings = _shape_findings(mask, usual)
    if agreement < DISAGREE_BELOW:
        findings.append(Finding("disagreement", amount=agreement))
    elif (disputed := _disputed(mask, opinions)) is not None:
        findings.append(disputed)
    quality = float(np.interp((agreement + expected) / 2, *DICE_BY_AGREEMENT))
    quality -= sum(PENALTIES.get(finding.code, 0) for finding in findings)
    return Assessment(max(quality, 0.0), tuple(findings))


def _shape_findings(mask: Pixels, usual: Sequence[_Shape]) -> list[Finding]:
    if not usual:
        return []
    findings, parts, gaps = [], components(mask), holes(mask)
    rings = np.mean([shape.hollow > RING_ABOVE for shape in usual])
    if rings >= RINGS_FROM and gaps.sum() < OPEN_BELOW * mask.sum() and (gap := ring_gap(mask)) is not None:
        return [Finding("open_ring", region_of(gap), side=side_of(gap, mask))]
    extra = parts[max(shape.parts for shape in usual) :]
    # A part of some size may be a second lesion or the other organ of a pair, whatever these few supports show.
    if extra and LEAST_PIXELS / 3 <= extra[0].sum() < ISLAND_BELOW * parts[0].sum():
        findings.append(
            Finding("island", region_of(extra[0]), extra[0].sum() / mask.sum(), side_of(extra[0], parts[0]))
        )
    if all(shape.hollow < SOLID_BELOW for shape in usual) and gaps.sum() >= max(LEAST_HOLE * mask.sum(), 4):
        findings.append(Finding("hole", region_of(gaps), gaps.sum() / mask.sum()))
    return findings


def _disputed(mask: Pixels, opinions: Sequence[Pixels]) -> Finding | None:
    """The largest solid patch on which some votes contradict the mask, if it is large beside the mask."""
    patches: Mapping[str, Pixels] = {
        "missing_region": np.any(opinions, axis=0) & ~mask,
        "excess_region": ~np.all(opinions, axis=0) & mask,
    }
    found = [
        (part[0].sum() / mask.sum(), code, part[0])
        for code, patch in patches.items()
        if (part := components(ndimage.binary_opening(patch, iterations=2), least=LEAST_PATCH))
    ]
    share, code, patch = max(found, key=lambda each: each[0], default=(0, "", mask))
    return Finding(code, region_of(patch), float(share), side_of(patch, mask)) if share > DISPUTED_ABOVE else None
