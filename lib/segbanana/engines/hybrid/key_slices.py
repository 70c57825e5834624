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
from segbanana.context import RunContext
from segbanana.engines.gemini.hosted import Hosted
from segbanana.engines.gemini.survey import Sightings
from segbanana.engines.hybrid.rounds import calls_a_round, with_rounds
from segbanana.imaging.annotation import Annotation
from segbanana.imaging.segmentation import Mask
from segbanana.imaging.shapes import argmax_labels
from segbanana.volume.guided import GuidedRois
from segbanana.volume.roi import Outcome, Roi
from segbanana.volume.segmented import Place, Remark, Unknown

PLACES = (1 / 2, 1 / 6, 5 / 6, 1 / 3, 2 / 3)
"""Along a structure, in the order in which they are worth a key slice."""
SLICES_A_KEY = 6
KEYED_AT = 0.2
"""For the progress bar."""
_KEY = Finding("key_slice", words="Gemini segmented this key slice")
Item = TypeVar("Item")


@dataclass(frozen=True, eq=False)
class KeySlice:
    mask: NDArray[np.bool_]
    """On the scan's own slice."""
    outcome: Outcome


class KeyedRois:
    """The guided ROIs, for which key slices stand in for drawn ones where a label has only its name."""

    def __init__(self, hosted: Hosted, guided: GuidedRois, budget: int) -> None:
        self._hosted, self._guided, self._budget = hosted, guided, budget
        self.keys: dict[str, dict[int, KeySlice]] = {}
        self.key_rois: list[Roi] = []

    @property
    def rois(self) -> list[Roi]:
        return self._guided.rois

    def follow(self, labels: Sequence[str], locked: Annotation, context: RunContext) -> None:
        if fresh := self._hosted.unguided(labels, locked):
            self._make_keys(fresh, context.span(0, KEYED_AT))
        nothing = np.zeros(locked.shape[1:], dtype=bool)
        for label, keys in self.keys.items():
            # Where the user has drawn the label, it may reach past what the survey saw.
            ends = [] if locked.shows(label) else fences(self._hosted.sightings[label], self._hosted.work.wanted)
            slices = dict.fromkeys(ends, nothing) | {index: key.mask for index, key in keys.items()}
            locked = locked.with_slices(label, {n: mask for n, mask in slices.items() if not locked.knows(label, n)})
        self._guided.follow(labels, locked, context.span(KEYED_AT * bool(fresh), 1))

    def remarks(self, masks: Mapping[str, Mask]) -> dict[Place, Remark]:
        """On the key slices, and on all of a label whose key slices failed."""
        remarks: dict[Place, Remark] = {}
        for roi in self.key_rois:
            for (label, _), outcome in roi.outcomes.items():
                if outcome.probability is None and not masks[label].count:
                    remarks |= {(label, index): Unknown(outcome.failure or "") for index in roi.view.span}
        return remarks | {(label, n): key.outcome for label, keys in self.keys.items() for n, key in keys.items()}

    def _make_keys(self, labels: Sequence[str], context: RunContext) -> None:
        hosted = self._hosted
        seen, rois = hosted.surveyed(labels, context)
        jobs = in_turn([[(roi, index) for index in wished_keys(roi, seen)] for roi in rois])
        costs = np.cumsum([0, *(calls_a_round(hosted.work, roi.labels) for roi, _ in jobs)])
        # Every ROI gets a key slice, whatever the budget.
        jobs = jobs[: max(int((costs[1:] <= self._budget).sum()), len(rois))]
        rounds = self._budget // max(int(costs[len(jobs)]), 1)
        for n, roi in enumerate(rois):
            context.report(f"Segmenting key slices of {', '.join(roi.labels)}", n / len(rois))
            work = {index: (roi.labels, ()) for each, index in jobs if each is roi}
            with_rounds(roi, rounds).run(work, hosted.advised(hosted.gemini.tools((), context), context), context)
        self.keys |= {label: keys for roi in rois for label in roi.labels if (keys := keys_of(roi, label))}
        hosted.sightings |= seen
        self.key_rois += rois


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
            on_slice = {k: roi.view.crop.to_slice(probability) for k, probability in roi.probabilities(index).items()}
            if (mask := argmax_labels(on_slice)[label]).any():
                keys[index] = KeySlice(mask, outcome.noting(_KEY))
    return {n: key for n, key in keys.items() if roi.quality(label, n) >= HOPELESS_BELOW} or keys


def fences(seen: Sightings, wanted: range) -> list[int]:
    """The nearest slices beyond the label's extent on which it was not seen."""
    ends = seen.around(min(seen.boxes), wanted).start - 1, seen.around(max(seen.boxes), wanted).stop
    return [index for index in ends if index in seen.absent]
