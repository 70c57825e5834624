"""`--engine local`."""

from typing import ClassVar

from segbanana.context import RunContext
from segbanana.settings import Settings
from segbanana.volume.engine import Scene, Segmenter, Workload
from segbanana.volume.guided import GuidedRois


class LocalEngine:
    description: ClassVar[str] = (
        "Masks came from its local engine, which combines regression on frozen image features, deformable "
        "registration and SAM 2's memory; no image was sent to a hosted service."
    )
    calibratable: ClassVar[bool] = True
    reader = None

    def __init__(self, settings: Settings) -> None:
        self._settings = settings

    def needs_weights(self, *, guided: bool) -> bool:
        return guided

    def check_access(self) -> None:
        """It needs no credentials."""

    def estimate(self, workload: Workload) -> None:
        return None

    def segmenter(self, scene: Scene, context: RunContext) -> Segmenter:
        context.report("Loading the models", 0)
        # torch takes seconds to import, and bad input should be refused at once.
        from segbanana.engines.local.segmenter import LocalSegmenter
        from segbanana.engines.local.toolkit import LocalToolkit

        toolkit = LocalToolkit(self._settings)
        work = toolkit.workspace(scene)
        return LocalSegmenter(toolkit, work, GuidedRois(work, toolkit))
