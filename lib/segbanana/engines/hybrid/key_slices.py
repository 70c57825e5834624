"""Hybrid from words: the few slices that Gemini segments, for the local engine to carry through the scan."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from functools import partial
from itertools import chain, groupby, zip_longest
from typing import TypeVar

import numpy as np
from numpy.typing import NDArray

from segbanana.agent.rules import HOPELESS_BELOW
from segbanana.agent.task import Finding
from segbanana.engines.gemini.survey import Sightings
from segbanana.imaging.shapes import argmax_labels
from segbanana.report.diagnosis import Verdict
from segbanana.volume.roi import Roi

PLACES = (1 / 2, 1 / 6, 5 / 6, 1 / 3, 2 / 3)
"""Along a structure, in the order in which they are worth a key slice."""
SLICES_A_KEY = 6
Item = TypeVar("Item")


@dataclass(frozen=True, eq=False)
class KeySlice:
    mask: NDArray[np.bool_]
    """On the scan's own slice."""
    verdict: Verdict


def wished_keys(roi: Roi, sightings: Mapping[str, Sightings]) -> list[int]:
    """Most useful first: the middle of each label, then of each further piece of it, then towards their ends."""
    wishes = []
    for label in roi.labels:
        seen = sightings[label]
        pieces = [
            (around, list(run)) for around, run in groupby(sorted(seen.boxes), partial(seen.around, wanted=roi.wanted))
        ]
        pieces.sort(key=lambda piece: -len(piece[1]))
        wishes.append(
            in_turn([
                [run[int(place * len(run))] for place in PLACES[: max(3, len(around) // SLICES_A_KEY)]]
                for around, run in pieces
            ])
        )  # fmt: skip
    return in_turn(wishes)


def in_turn(queues: Sequence[Sequence[Item]]) -> list[Item]:
    return [each for each in dict.fromkeys(chain(*zip_longest(*queues))) if each is not None]


def keys_of(roi: Roi, label: str) -> dict[int, KeySlice]:
    """A bad key would spoil its neighbours, so a hopeless one is used only where there is no other."""
    keys = {}
    for (name, index), outcome in roi.outcomes.items():
        if name == label and outcome.probability is not None:
            mask = argmax_labels(
                {k: roi.view.crop.to_slice(probability) for k, probability in roi.probabilities(index).items()}
            )[label]
            findings = (*outcome.assessment.findings, Finding("key_slice", words="Gemini segmented this key slice"))
            if mask.any():
                keys[index] = KeySlice(mask, Verdict("predicted", outcome.assessment.quality, findings, outcome.edits))
    return {n: key for n, key in keys.items() if roi.quality(label, n) >= HOPELESS_BELOW} or keys


def fences(seen: Sightings, wanted: range) -> list[int]:
    """The nearest slices beyond the label's extent on which it was not seen."""
    ends = seen.around(min(seen.boxes), wanted).start - 1, seen.around(max(seen.boxes), wanted).stop
    return [index for index in ends if index in seen.absent]
