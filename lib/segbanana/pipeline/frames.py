"""Every frame of a 4D scan: one session a frame, and one labelmap for them all."""

import os
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path
from typing import TYPE_CHECKING, Any

from segbanana.context import RunContext
from segbanana.errors import InputError
from segbanana.imaging.io import ImageSource, LabelSource
from segbanana.imaging.io.choice import Choice
from segbanana.imaging.io.labelmaps import has_frames
from segbanana.imaging.io.values import with_unique_values
from segbanana.imaging.io.volumes import read_chosen
from segbanana.imaging.labels import Label
from segbanana.imaging.volume import Volume
from segbanana.pipeline.outputs import Outputs, check_output, write_outputs
from segbanana.pipeline.result import Result
from segbanana.pipeline.session import Session, label_paths, paths_of
from segbanana.pipeline.target import SkillFiles, skill_files
from segbanana.settings import Settings
from segbanana.supports.folder import read_supports

if TYPE_CHECKING:
    from segbanana.engines.gemini.estimate import Estimate


class AllFrames:
    """Takes the arguments of `Session`, and checks them against every frame when it is made."""

    def __init__(
        self,
        image: ImageSource,
        *,
        supports: str | os.PathLike[str] | None = None,
        drawn: LabelSource | None = None,
        series: int | str | None = None,
        channel: int | None = None,
        settings: Settings | None = None,
        skills: SkillFiles = None,
        **guidance: Any,
    ) -> None:
        self.volumes = read_chosen(image, Choice(series, channel, shared_channel=bool(supports)), every_frame=True)
        self._inputs = (*paths_of(image, supports), *label_paths(drawn))
        self._settings = settings or Settings()
        cases = read_supports(supports, channel=channel) if supports else None
        self._guidance = {"supports": cases, "drawn": drawn, "skills": skill_files(skills, supports), **guidance}
        self._estimates = [self._session(volume, self._settings).estimate() for volume in self.volumes]
        # Drawn slices are locked, and anatomy moves from frame to frame.
        if drawn is not None and len(self.volumes) > 1 and not has_frames(drawn):
            raise InputError(
                f"--drawn holds one frame, but {self.volumes[0].name} has {len(self.volumes)}.\n"
                "Give --frame N for the frame that was drawn on, or draw in a 4D labelmap."
            )

    def estimate(self) -> "Estimate | None":
        """As `Session.estimate`. The frames share one cap."""
        each = [estimate for estimate in self._estimates if estimate]
        if not each:
            return None
        return replace(
            each[0],
            image_calls=sum(estimate.image_calls for estimate in each),
            vision_calls=sum(estimate.vision_calls for estimate in each),
            cost_usd=sum(estimate.cost_usd for estimate in each),
        )

    def check_output(self, path: Path, overwrite: bool = False, inputs: Sequence[Path] = ()) -> None:
        check_output(path, self.volumes[0], overwrite, (*self._inputs, *inputs), len(self.volumes))

    def run(self, context: RunContext | None = None) -> list[Result]:
        context, count = context or RunContext(), len(self.volumes)
        results: list[Result] = []
        for number, volume in enumerate(self.volumes):
            spent = sum(result.report["usage"].get("cost_usd", 0) for result in results)
            settings = self._settings.changed(max_cost=max(self._settings.max_cost - spent, 0.0))
            part = context.part(number, count, f"Frame {number}: " if count > 1 else "")
            # A session holds its scan's features, so only one lives at a time.
            results.append(self._session(volume, settings).run(part))
        return with_one_table(results)

    def save(self, results: Sequence[Result], path: Path, overwrite: bool = False) -> list[Outputs]:
        """As `Result.save`: one labelmap, and two reports for each frame."""
        self.check_output(path, overwrite)
        return write_outputs(path, [(result.volume, result.segmentation, result.report) for result in results])

    def _session(self, volume: Volume, settings: Settings) -> Session:
        try:
            return Session(volume, settings=settings, **self._guidance)
        except InputError as error:
            if self._guidance["drawn"] is None or volume.frame is None:
                raise  # nothing else differs between frames
            raise InputError(f"Frame {volume.frame}: {error}") from error.__cause__


def with_one_table(results: Sequence[Result]) -> list[Result]:
    """A label has one value in all frames, even if some frames were drawn with labels that others lack."""
    first: dict[str, Label] = {}
    for label in (label for result in results for label in result.segmentation.labels):
        first.setdefault(label.name, label)
    table = {label.name: label for label in with_unique_values(list(first.values()))}

    def relabelled(result: Result) -> Result:
        labels, report = tuple(table[label.name] for label in result.segmentation.labels), result.report.copy()
        report["labels"] = {label.name: label.value for label in labels}
        return replace(result, segmentation=replace(result.segmentation, labels=labels), report=report)

    return [relabelled(result) for result in results]
