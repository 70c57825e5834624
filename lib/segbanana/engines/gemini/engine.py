"""`--engine gemini`. The SDK and torch are imported on first use, so that bad input is refused at once."""

from typing import TYPE_CHECKING, ClassVar

from segbanana.agent.task import Failure
from segbanana.context import RunContext
from segbanana.datasets.stack import LabelledStack
from segbanana.settings import Settings
from segbanana.volume.engine import Answer, Estimate, Question, Reader, Scene, Segmenter, Workload

if TYPE_CHECKING:
    from segbanana.engines.gemini.hosted import Hosted
    from segbanana.engines.gemini.service import Service


class GeminiAccess:
    """How both hosted engines reach Gemini. A run's cap and bill start with the reading of its request."""

    def __init__(self, settings: Settings) -> None:
        self._settings = settings
        self._unbilled: Service | None = None

    def check(self) -> None:
        from segbanana.engines.gemini.connection import connect

        connect(self._settings)

    def read(self, question: Question, query: LabelledStack, wanted: range, context: RunContext) -> Answer | Failure:
        from segbanana.engines.gemini.reading import answer
        from segbanana.engines.gemini.toolkit import GeminiToolkit, describe

        gemini = GeminiToolkit(self._settings, describe(query.slicing))
        gemini.service.about(query.volume.voxels)
        found = answer(gemini.service, gemini.scene, question, query.view(), wanted, context)
        self._unbilled = gemini.service
        return found

    def hosted(self, scene: Scene) -> "Hosted":
        from segbanana.engines.gemini.hosted import Hosted
        from segbanana.engines.gemini.toolkit import GeminiToolkit, describe
        from segbanana.engines.local.toolkit import LocalToolkit

        gemini, local = GeminiToolkit(self._settings, describe(scene.query.slicing)), LocalToolkit(self._settings)
        return Hosted(gemini, local, local.workspace(scene), self._take_unbilled)

    def _take_unbilled(self) -> "Service | None":
        service, self._unbilled = self._unbilled, None
        return service


class GeminiEngine:
    description: ClassVar[str] = (
        "Masks were generated and judged by Google's hosted Gemini models, to which slices were sent."
    )
    # Gemini's masks are all sharp, and its own critic rates them.
    calibratable: ClassVar[bool] = False

    def __init__(self, settings: Settings) -> None:
        self._settings, self._access = settings, GeminiAccess(settings)

    @property
    def reader(self) -> Reader:
        return self._access

    def needs_weights(self, *, guided: bool) -> bool:
        return guided

    def check_access(self) -> None:
        self._access.check()

    def estimate(self, workload: Workload) -> Estimate:
        from segbanana.engines.gemini.estimate import estimate

        return estimate(self._settings, workload)

    def segmenter(self, scene: Scene, context: RunContext) -> Segmenter:
        context.report("Starting", 0)
        from segbanana.engines.gemini.segmenter import GeminiSegmenter

        return GeminiSegmenter(self._access.hosted(scene))
