"""GENERATE and EDIT: an image model paints masks, and a vision model adds a cheap outline."""

from collections.abc import Collection, Sequence
from dataclasses import dataclass, field
from typing import Any

import numpy as np

from segbanana.agent.edits import confined
from segbanana.agent.task import Candidate, Failure, Masks, SupportSlice
from segbanana.agent.tools import EditRequest, GenerateRequest
from segbanana.context import RunContext
from segbanana.engines.gemini.answers import Outlines
from segbanana.engines.gemini.decoder import decode
from segbanana.engines.gemini.outlines import rasterise
from segbanana.engines.gemini.pictures import PICTURE_SIZE, Legend, legends, painting
from segbanana.engines.gemini.prompts import prompt
from segbanana.engines.gemini.service import Service

MOST_PAIRS = 6
"""An image model takes 14 pictures."""
SUPPORT_SIZE = 512


@dataclass
class Tally:
    """What the loop's own trace cannot show."""

    image_calls: int = 0
    """Cached ones too, so that a resumed run makes the same choices."""
    notes: list[dict[str, Any]] = field(default_factory=list)


@dataclass(frozen=True)
class Painter:
    service: Service
    scene: str
    overlapping: Collection[str]
    outlines: bool
    tally: Tally
    context: RunContext

    def generate(self, requests: Sequence[GenerateRequest]) -> list[tuple[Candidate, ...] | Failure]:
        # A draw is the number of a set of supports, or None for the outline.
        draws = [
            (n, draw)
            for n, request in enumerate(requests)
            for draw in (*range(len(request.supports)), *[None] * self.outlines)
        ]
        self.tally.image_calls += sum(len(r.supports) * len(legends(r.task.labels, self.overlapping)) for r in requests)
        made = self.service.each(lambda job: self._candidates(requests[job[0]], job[1]), draws, self.context)
        return [
            self._gathered(request, [each for (m, _), each in zip(draws, made, strict=True) if m == n])
            for n, request in enumerate(requests)
        ]

    def edit(self, requests: Sequence[EditRequest]) -> list[Candidate | Failure]:
        self.tally.image_calls += len(requests)
        return self.service.each(self._edited, requests, self.context)

    def _gathered(
        self, request: GenerateRequest, made: list[list[Candidate] | Failure]
    ) -> tuple[Candidate, ...] | Failure:
        failures = [each for each in made if isinstance(each, Failure)]
        self.tally.notes += [
            {"slice": request.task.index, "round": request.round, "step": "REJECT", "failure": each.reason}
            for each in failures
        ]
        candidates = tuple(candidate for each in made if isinstance(each, list) for candidate in each)
        return candidates or max(failures, key=lambda failure: failure.final)

    def _candidates(self, request: GenerateRequest, draw: int | None) -> list[Candidate]:
        task = request.task
        if draw is None:
            query = task.view.picture(task.index, PICTURE_SIZE)
            asked = prompt("outline", [query], scene=self.scene, labels=task.labels, instruction=request.instruction)
            masks = rasterise(self.service.ask(asked, Outlines, request.round), task.labels, task.view.mask_size)
            return [Candidate("outlined", masks, votes={f"outlined {request.round}": masks})]
        pictures = [self._painted(request, draw, legend) for legend in legends(task.labels, self.overlapping)]
        masks, moved = ({k: probability for each in pictures for k, probability in each[n].items()} for n in (0, -1))
        source = f"painted {request.round}.{draw + 1}"
        made = [Candidate(source, masks, request.supports[draw], {source: masks})]
        if any(len(versions) > 1 for versions in pictures):  # the critic settles whether they had been shifted
            made.append(Candidate(f"{source}, moved", moved, request.supports[draw]))
        return made

    def _painted(self, request: GenerateRequest, draw: int, legend: Legend) -> Sequence[Masks]:
        query = request.task.view.picture(request.task.index, PICTURE_SIZE)
        pairs = [each for each in request.supports[draw] if any(label in each.masks for label in legend)][:MOST_PAIRS]
        asked = prompt(
            "paint",
            [query, *(picture for example in pairs for picture in _pair(example, legend))],
            scene=self.scene,
            legend=legend,
            instruction=request.instruction,
            supports=[
                {"same_scan": each.case is None, "unknown": [label for label in legend if label not in each.masks]}
                for each in pairs
            ],
        )
        return decode(self.service.paint(asked, (request.round, draw)), legend, query, request.task.view.mask_size)

    def _edited(self, request: EditRequest) -> Candidate:
        correction, label = request.correction, request.correction.label
        (legend,) = legends([label])
        query = request.task.view.picture(request.task.index, PICTURE_SIZE)
        pictures = [query, painting(request.masks, legend)]
        asked = prompt("edit", pictures, scene=self.scene, legend=legend, correction=correction)
        painted = decode(self.service.paint(asked), legend, query, request.task.view.mask_size)
        return confined(request.masks, correction, painted[0][label])


def _pair(example: SupportSlice, legend: Legend) -> tuple[np.ndarray, np.ndarray]:
    known = {label: paint for label, paint in legend.items() if label in example.masks}
    return example.view.picture(example.index, SUPPORT_SIZE), painting(example.masks, known, SUPPORT_SIZE)
