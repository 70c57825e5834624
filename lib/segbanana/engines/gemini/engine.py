"""Puts Gemini's tools together."""

from collections.abc import Collection, Sequence
from dataclasses import replace
from typing import Any

from segbanana.agent.tools import RetrievalRequest, Retriever, SupportSets, Tools
from segbanana.context import RunContext
from segbanana.engines.gemini.controller import ModelController
from segbanana.engines.gemini.critic import ComparingCritic
from segbanana.engines.gemini.painter import Painter, Tally
from segbanana.engines.gemini.service import Service
from segbanana.engines.hybrid.gate import GatedCritic
from segbanana.imaging.slicing import Slicing
from segbanana.settings import Settings


class NeighbourRetriever:
    """Without labelled cases, the only supports are the scan's own slices."""

    def retrieve(self, requests: Sequence[RetrievalRequest]) -> list[SupportSets]:
        return [
            tuple(request.task.neighbours[n :: request.sets] or request.task.neighbours for n in range(request.sets))
            for request in requests
        ]


def describe(slicing: Slicing) -> str:
    """How the pictures are oriented, so that a model can tell left organs from right."""
    if not slicing.grid.physical:
        return ""
    top, _, left, _ = slicing.sides
    return f"The slices are {slicing.plane}. The top of each picture is {top}, and its left is {left}."


class ContinuingService(Service):
    """A run's cap and bill may start before its segmentation does, with the reading of its request."""

    earlier: Service | None = None

    def start_run(self) -> None:
        super().start_run()
        if self.earlier:
            self.ledger, self.versions = self.earlier.ledger, self.versions | self.earlier.versions
            self.earlier = None


class GeminiEngine:
    def __init__(self, settings: Settings, scene: str = "") -> None:
        self.settings, self.scene = settings, scene
        self.service, self.tally = ContinuingService(settings), Tally()

    def tools(self, overlapping: Collection[str], context: RunContext, retriever: Retriever | None = None) -> Tools:
        """`retriever` finds slices of labelled cases, where there are any."""
        painter = Painter(self.service, self.scene, overlapping, self.settings.gemini.outlines, self.tally, context)
        controller = ModelController(self.service, self.scene, self.settings.agent, retriever is not None, context)
        return Tools(
            retriever or NeighbourRetriever(), painter, painter, self._critic(overlapping, context), controller
        )

    def second_opinion(self, local: Tools, overlapping: Collection[str], context: RunContext) -> Tools:
        """For slices that the local engine has done already."""
        critic = GatedCritic(local, self._critic(overlapping, context))
        return replace(self.tools(overlapping, context, local.retriever), critic=critic)

    @property
    def revisions(self) -> dict[str, str]:
        versions = sorted(self.service.versions)
        return {model: ", ".join(version for asked, version in versions if asked == model) for model, _ in versions}

    def usage(self) -> dict[str, Any]:
        return {"service": self.service.name, **self.service.ledger.usage()}

    def _critic(self, overlapping: Collection[str], context: RunContext) -> ComparingCritic:
        return ComparingCritic(self.service, self.scene, overlapping, self.tally, context)
