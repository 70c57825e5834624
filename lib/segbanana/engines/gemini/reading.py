"""Gemini reads a free-text request beside sample slices."""

from collections.abc import Sequence
from typing import Literal

import numpy as np
from pydantic import BaseModel, Field

from segbanana.agent.task import Failure
from segbanana.context import RunContext
from segbanana.engines.gemini.answers import Words
from segbanana.engines.gemini.faults import Unusable
from segbanana.engines.gemini.prompts import prompt
from segbanana.engines.gemini.service import Service
from segbanana.imaging.view import View
from segbanana.language.resolver import Opinion
from segbanana.volume.engine import Answer, Question

SAMPLES, SIZE, LONGEST_NAME = 8, 512, 100


class PhraseReading(BaseModel):
    phrase: int
    names: list[Words] = Field(max_length=32)
    side: Literal["left", "right", "none"]
    wanted: bool


class Reading(BaseModel):
    evidence: Words
    rationale: Words
    phrases: list[PhraseReading]


def sample_slices(wanted: range) -> list[int]:
    """The middles of equal runs, since the first and the last slice show least."""
    return [int(run[len(run) // 2]) for run in np.array_split(wanted, min(SAMPLES, len(wanted)))]


def read_request(
    service: Service, view: View, indices: Sequence[int], phrases: Sequence[str], context: RunContext, **values: object
) -> Reading | Failure:
    """`values` are the template's `scene`, `evidence`, `request` and `offered`."""
    asked = prompt("reading", [view.picture(n, SIZE) for n in indices], count=len(indices), phrases=phrases, **values)

    def read(_: None) -> Reading:
        answer = service.ask(asked, Reading)
        if sorted(each.phrase for each in answer.phrases) != list(range(1, len(phrases) + 1)):
            raise Unusable("the reply did not answer each phrase once")
        if not all(0 < len(name) <= LONGEST_NAME for each in answer.phrases for name in each.names):
            raise Unusable("the reply held a name that is empty or too long")
        return answer

    return service.each(read, [None], context)[0]


def answer(
    service: Service, scene: str, question: Question, view: View, wanted: range, context: RunContext
) -> Answer | Failure:
    samples = sample_slices(wanted)
    values = {"scene": scene, "evidence": question.evidence, "request": question.request, "offered": question.offered}
    reading = read_request(service, view, samples, question.phrases, context, **values)
    if isinstance(reading, Failure):
        return reading
    opinions = {
        each.phrase - 1: Opinion(each.names, None if each.side == "none" else each.side, each.wanted)
        for each in reading.phrases
    }
    return Answer(opinions, reading.evidence, reading.rationale, samples)
