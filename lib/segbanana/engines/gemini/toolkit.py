"""Puts Gemini's tools together."""

from collections.abc import Collection
from typing import Any

from segbanana.agent.tools import Retriever, Tools
from segbanana.context import RunContext
from segbanana.datasets.retrieval import NeighbourRetriever
from segbanana.engines.gemini.controller import ModelController
from segbanana.engines.gemini.critic import ComparingCritic
from segbanana.engines.gemini.painter import Painter, Tally
from segbanana.engines.gemini.service import Service
from segbanana.imaging.slicing import Slicing
from segbanana.settings import Settings


def describe(slicing: Slicing) -> str:
    """How the pictures are oriented, so that a model can tell left organs from right."""
    if not slicing.grid.physical:
        return ""
    top, _, left, _ = slicing.sides
    return f"The slices are {slicing.plane}. The top of each picture is {top}, and its left is {left}."


class GeminiToolkit:
    def __init__(self, settings: Settings, scene: str = "") -> None:
        self.settings, self.scene = settings, scene
        self.service, self.tally = Service(settings), Tally()

    def tools(self, overlapping: Collection[str], context: RunContext, retriever: Retriever | None = None) -> Tools:
        """`retriever` finds slices of labelled cases, where there are any."""
        painter = Painter(self.service, self.scene, overlapping, self.settings.gemini.outlines, self.tally, context)
        controller = ModelController(self.service, self.scene, self.settings.agent, retriever is not None, context)
        return Tools(retriever or NeighbourRetriever(), painter, painter, self.critic(overlapping, context), controller)

    @property
    def revisions(self) -> dict[str, str]:
        versions = sorted(self.service.versions)
        return {model: ", ".join(version for asked, version in versions if asked == model) for model, _ in versions}

    def usage(self) -> dict[str, Any]:
        return {"service": self.service.name, **self.service.ledger.usage()}

    def critic(self, overlapping: Collection[str], context: RunContext) -> ComparingCritic:
        return ComparingCritic(self.service, self.scene, overlapping, self.tally, context)
