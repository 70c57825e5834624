"""`--engine hybrid`."""

from typing import ClassVar

from segbanana.context import RunContext
from segbanana.engines.gemini.engine import GeminiAccess
from segbanana.settings import Settings
from segbanana.volume.engine import Estimate, Reader, Scene, Segmenter, Workload

LEAST_SLICES = 3
"""A short scan still gets image calls enough for so many slices."""


class HybridEngine:
    description: ClassVar[str] = (
        "The hybrid engine was used: local models, with key and doubtful slices sent to Google's hosted Gemini."
    )
    calibratable: ClassVar[bool] = True

    def __init__(self, settings: Settings) -> None:
        self._settings, self._access = settings, GeminiAccess(settings)
        self._least_calls = LEAST_SLICES * settings.agent.candidates

    @property
    def reader(self) -> Reader:
        return self._access

    def needs_weights(self, *, guided: bool) -> bool:
        return True

    def check_access(self) -> None:
        self._access.check()

    def estimate(self, workload: Workload) -> Estimate:
        from segbanana.engines.gemini.estimate import estimate

        return estimate(self._settings, workload, self._budget(workload.slices))

    def segmenter(self, scene: Scene, context: RunContext) -> Segmenter:
        context.report("Loading the models", 0)
        from segbanana.engines.hybrid.segmenter import HybridSegmenter

        hosted = self._access.hosted(scene)
        return HybridSegmenter(hosted, self._budget(len(scene.wanted)), self._least_calls)

    def _budget(self, slices: int) -> int:
        """In image calls."""
        return max(int(self._settings.gemini.hybrid_share * slices), self._least_calls)
