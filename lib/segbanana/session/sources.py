"""What a run learns from besides the scan itself: supports, a fitted model, or both."""

import os
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Literal

from segbanana.datasets.folder import read_supports
from segbanana.datasets.support_set import SupportSet
from segbanana.errors import InputError
from segbanana.imaging.io import ImageSource, read_channels
from segbanana.imaging.io.choice import Choice
from segbanana.imaging.volume import Volume
from segbanana.models.fitted.folder import FittedModel, ModelSource, read_model

SupportSource = str | os.PathLike[str] | SupportSet


@dataclass(frozen=True)
class Sources:
    supports: SupportSet
    """Its labels include the model's."""
    model: FittedModel | None
    channel: int | None
    shares_channel: bool
    """Whether the chosen channel may be meant for the supports or the model, so that a scan need not have it."""

    @classmethod
    def read(cls, supports: SupportSource | None, model: ModelSource | None, channel: int | None) -> "Sources":
        fitted = None if model is None else read_model(model)
        channel = fitted.manifest.channel if fitted and channel is None else channel
        is_folder = bool(supports) and not isinstance(supports, SupportSet)
        cases = supports if isinstance(supports, SupportSet) else SupportSet()
        if isinstance(supports, str | os.PathLike) and supports:
            cases = read_supports(Path(supports), channel=channel)
        if fitted:
            if cases.cases and cases.channel_count < fitted.channel_count:
                raise InputError(
                    f"The model {fitted.name} is for {fitted.channel_count} channels, and the supports have "
                    f"{cases.channel_count}. Give supports like the model's cases, or leave one of the two out."
                )
            learnt = [each.label for each in fitted.manifest.labels]
            cases = cases.limited(fitted.channel_count, f"The model {fitted.name}")
            cases = replace(cases, labels=SupportSet.of((), (*cases.labels, *learnt)).labels)
            fitted = fitted.respelled(label.name for label in cases.labels)
        return cls(cases, fitted, channel, is_folder or bool(fitted))

    @property
    def channel_count(self) -> int:
        return self.model.channel_count if self.model else self.supports.channel_count

    def frames(self, image: ImageSource, series: int | str | None, frame: int | Literal["all"] | None) -> list[Volume]:
        """The scan's chosen frames, with the channels that are called for."""
        choice = Choice(series, self.channel, None if frame == "all" else frame, shared_channel=self.shares_channel)
        return read_channels(image, self.channel_count, choice, every_frame=frame == "all")
