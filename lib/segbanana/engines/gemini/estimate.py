"""Calls and cost before a run, from the paper's averages. The cap, not this, is the limit."""

import math

from segbanana.engines.gemini.ledger import TOKENS_A_PICTURE, cost
from segbanana.engines.gemini.pictures import PALETTE
from segbanana.engines.gemini.reading import SAMPLES
from segbanana.engines.gemini.service import price_of
from segbanana.engines.gemini.survey import SLICES_A_CALL, SLICES_SEEN
from segbanana.settings import Settings
from segbanana.volume.engine import Estimate, Workload

PAPER_ROUNDS, PAPER_IMAGE_CALLS = 1.94, 3.75
"""For one image, with two candidates and at most three rounds."""


def estimate(settings: Settings, workload: Workload, most_images: float = math.inf) -> Estimate:
    """As if the labels lay together, and on every slice."""
    agent, gemini, slices = settings.agent, settings.gemini, workload.slices
    rounds, pictures = min(agent.rounds, PAPER_ROUNDS), math.ceil(len(workload.guided) / len(PALETTE))
    images = min(slices * pictures * agent.candidates * rounds * PAPER_IMAGE_CALLS / 2 / PAPER_ROUNDS, most_images)
    # Each round: a choice, an instruction, an outline, and a comparison for each candidate.
    visions = images / agent.candidates * (2 + gemini.outlines + agent.candidates)
    # Any round after the first may be an edit: by up to so many clicks, then verified, and perhaps rewritten.
    edits = images / agent.candidates * (1 - 1 / rounds) * agent.editing
    visions += edits * (agent.clicking * agent.click_turns / 2 + agent.verification * (1 + agent.refining / 2))
    surveyed = 0 if all(workload.guided) else min(slices, SLICES_SEEN)
    painter, vision = price_of(gemini.painter, settings), price_of(gemini.vision, settings)
    usd = round(
        images * cost(painter, TOKENS_A_PICTURE * (1 + 2 * agent.supports_each * any(workload.guided)) + 400, 300, 1)
        + visions * cost(vision, 2 * TOKENS_A_PICTURE + 500, 600)
        + surveyed * cost(vision, TOKENS_A_PICTURE, 100),
        2,
    )
    if workload.reads_request:
        usd = round(usd + cost(vision, min(slices, SAMPLES) * TOKENS_A_PICTURE + 500, 600), 2)
    vision_calls = math.ceil(visions + surveyed / SLICES_A_CALL) + workload.reads_request
    return Estimate(math.ceil(images), vision_calls, usd, settings.max_cost)
