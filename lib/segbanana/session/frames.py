"""The chosen frames of a scan, be it one or all: one session a frame, and one labelmap for them all."""

import os
from collections.abc import Callable, Collection, Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any, Literal

from segbanana.context import RunContext
from segbanana.errors import InputError
from segbanana.imaging.io import ImageSource, LabelSource, read_channels
from segbanana.imaging.io.channel_files import channel_files
from segbanana.imaging.io.choice import Choice
from segbanana.imaging.io.labelmaps import has_frames
from segbanana.imaging.io.values import with_unique_values
from segbanana.imaging.labels import Label
from segbanana.imaging.volume import Volume
from segbanana.models.fitted.folder import ModelSource
from segbanana.models.fitted.known import remember_model
from segbanana.session.checking import Checking
from segbanana.session.outputs import Outputs, check_output, write_outputs
from segbanana.session.result import Result
from segbanana.session.session import Session, label_paths, paths_of
from segbanana.session.sources import Sources
from segbanana.session.target import SkillFiles, skill_files
from segbanana.settings import Settings
from segbanana.volume.engine import Estimate


class Frames:
    """Takes the arguments of `Session`, and checks them against every chosen frame when it is made."""

    def __init__(
        self,
        image: ImageSource,
        *,
        supports: str | os.PathLike[str] | None = None,
        model: ModelSource | None = None,
        drawn: LabelSource | None = None,
        series: int | str | None = None,
        channel: int | None = None,
        frame: int | Literal["all"] | None = None,
        settings: Settings | None = None,
        skills: SkillFiles = None,
        labelmap: LabelSource | None = None,
        error_map: bool = False,
        **guidance: Any,
    ) -> None:
        """With a `labelmap`, that is checked. With `error_map`, that is saved too."""
        self._labelmap, self._error_map = labelmap, error_map
        sources = Sources.read(supports, model, channel)
        self.volumes = sources.frames(image, series, frame)
        self._inputs = (
            *paths_of(image, supports, model),
            *channel_files(image).values(),
            *label_paths(drawn or labelmap),
            *label_paths(guidance.get("initial")),
        )
        self._settings = settings or Settings()
        remember_model(model, self._settings.cache_gb)
        self._guidance = {
            "supports": sources.supports,
            "model": sources.model,
            "drawn": drawn,
            "skills": skill_files(skills, supports),
            **guidance,
        }
        self._first: Session | None = self._session(self.volumes[0], self._settings)
        self._replaces = self._first.replaces
        later = (self._session(volume, self._settings).estimate() for volume in self.volumes[1:])
        self._estimates = [self._first.estimate(), *later]
        if labelmap is not None and len(self.volumes) > 1 and not has_frames(labelmap):
            raise InputError(f"The mask holds one frame, but the scan has {len(self.volumes)}. Give --frame N.")
        # Anatomy moves from frame to frame.
        for flag, given in {"--drawn": drawn, "--initial": guidance.get("initial")}.items():
            if given is not None and len(self.volumes) > 1 and not has_frames(given):
                raise InputError(
                    f"{flag} holds one frame, but {self.volumes[0].name} has {len(self.volumes)}.\n"
                    "Give --frame N for the frame that was drawn on, or draw in a 4D labelmap."
                )

    def estimate(self) -> Estimate | None:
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

    def check_output(
        self, path: Path, overwrite: bool = False, inputs: Sequence[Path] = (), own: Collection[str] = ()
    ) -> None:
        initial, inputs = self._replaces, (*self._inputs, *inputs)
        check_output(path, self.volumes[0], overwrite, inputs, len(self.volumes), own, self._error_map, initial)

    def run(self, context: RunContext | None = None) -> list[Result]:
        context, count = context or RunContext(), len(self.volumes)
        results: list[Result] = []
        for number, volume in enumerate(self.volumes):
            spent = sum(each.report["usage"].get(key, 0) for each in results for key in ("cost_usd", "unconfirmed_usd"))
            settings = self._settings.changed(max_cost=max(self._settings.max_cost - spent, 0.0))
            part = context.part(number, count, f"Frame {number}: " if count > 1 else "")
            # A session holds its scan's features, so only one lives at a time.
            results.append((self._first or self._session(volume, settings)).run(part))
            self._first = None
        return with_one_table(results)

    def save(
        self,
        results: Sequence[Result],
        path: Path,
        overwrite: bool = False,
        own: Collection[str] = (),
        announce: Callable[[dict[str, str]], None] | None = None,
    ) -> list[Outputs]:
        """As `Result.save`: one labelmap, and two reports for each frame."""
        self.check_output(path, overwrite, own=own)
        return write_outputs(path, results, announce, self._error_map)

    def _session(self, volume: Volume, settings: Settings) -> Session:
        try:
            if self._labelmap is not None:
                return Checking(volume, labelmap=self._labelmap, settings=settings, **self._guidance)
            return Session(volume, settings=settings, **self._guidance)
        except InputError as error:
            if self._guidance["drawn"] is None or len(self.volumes) == 1:
                raise  # nothing else differs between frames
            raise InputError(f"Frame {volume.frame}: {error}") from error.__cause__


def chosen_frames(
    image: ImageSource,
    series: int | str | None,
    channel: int | None,
    frame: int | Literal["all"] | None,
    *,
    has_supports: bool,
    channels: int = 1,
) -> list[Volume]:
    choice = Choice(series, channel, None if frame == "all" else frame, shared_channel=has_supports)
    return read_channels(image, channels, choice, every_frame=frame == "all")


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
