"""Calls and cost before a run, from the paper's averages. The cap, not this, is the limit."""

import math
from dataclasses import dataclass, replace

from segbanana.engines.gemini.ledger import TOKENS_A_PICTURE, cost
from segbanana.engines.gemini.pictures import PALETTE
from segbanana.engines.gemini.reading import SAMPLES
from segbanana.engines.gemini.service import price_of
from segbanana.engines.gemini.survey import SLICES_A_CALL, SLICES_SEEN
from segbanana.settings import Settings

PAPER_ROUNDS, PAPER_IMAGE_CALLS = 1.94, 3.75
"""For one image, with two candidates and at most three rounds."""
LEAST_HYBRID_SLICES = 3


@dataclass(frozen=True)
class Estimate:
    image_calls: int
    vision_calls: int
    cost_usd: float
    cap_usd: float


def hybrid_image_calls(settings: Settings, slices: int) -> int:
    """Hybrid's budget. A short scan still gets enough for a few slices."""
    return max(int(settings.gemini.hybrid_share * slices), LEAST_HYBRID_SLICES * settings.agent.candidates)


def estimate(settings: Settings, slices: int, labels: int, *, from_words: bool, has_supports: bool) -> Estimate:
    """As if the labels lay together, and on every slice."""
    agent, gemini = settings.agent, settings.gemini
    rounds = min(agent.rounds, PAPER_ROUNDS)
    images = (
        slices * math.ceil(labels / len(PALETTE)) * agent.candidates * rounds * PAPER_IMAGE_CALLS / 2 / PAPER_ROUNDS
    )
    if settings.engine == "hybrid":
        images = min(images, hybrid_image_calls(settings, slices))
    # Each round: a choice, an instruction, an outline, and a comparison for each candidate.
    visions = images / agent.candidates * (2 + gemini.outlines + agent.candidates)
    surveyed = min(slices, SLICES_SEEN) * from_words
    painter, vision = price_of(gemini.painter, settings), price_of(gemini.vision, settings)
    usd = (
        images * cost(painter, TOKENS_A_PICTURE * (1 + 2 * agent.supports_each * has_supports) + 400, 300, 1)
        + visions * cost(vision, 2 * TOKENS_A_PICTURE + 500, 600)
        + surveyed * cost(vision, TOKENS_A_PICTURE, 100)
    )
    return Estimate(math.ceil(images), math.ceil(visions + surveyed / SLICES_A_CALL), round(usd, 2), settings.max_cost)


def with_reading(expected: Estimate, settings: Settings, slices: int) -> Estimate:
    """With the call that reads a free-text request beside sample slices."""
    usd = cost(price_of(settings.gemini.vision, settings), min(slices, SAMPLES) * TOKENS_A_PICTURE + 500, 600)
    return replace(expected, vision_calls=expected.vision_calls + 1, cost_usd=round(expected.cost_usd + usd, 2))
