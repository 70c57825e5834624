"""Judge a labelmap that came from elsewhere. The scan is segmented as usual, but only as evidence."""

import os
from collections.abc import Mapping, Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any

from segbanana.context import RunContext
from segbanana.errors import Flag, InputError
from segbanana.imaging.io import ImageSource, LabelSource
from segbanana.imaging.io.values import with_unique_values
from segbanana.imaging.labels import Label, name_key
from segbanana.imaging.segmentation import Mask
from segbanana.models.fitted.folder import ModelSource
from segbanana.quality.rating import Judged, judge_others
from segbanana.session.request import read_drawn
from segbanana.session.result import Result
from segbanana.session.session import Session, label_paths
from segbanana.session.sources import SupportSource
from segbanana.settings import OFFLINE_ENGINE, Settings
from segbanana.volume.segmented import Segmented


class Checking(Session):
    """Takes the arguments of `Session`, but no guidance on the scan itself. Nothing is sent anywhere."""

    _is_check = True

    def __init__(
        self, image: ImageSource, *, labelmap: LabelSource, settings: Settings | None = None, **given: Any
    ) -> None:
        if given.get("supports") is None and given.get("model") is None:
            raise InputError(
                "A mask is checked against labelled cases or a model. Give ",
                Flag("--supports"),
                " or ",
                Flag("--model"),
                ".",
            )
        super().__init__(image, settings=(settings or Settings()).changed(engine=OFFLINE_ENGINE), **given)
        known, checked = self._request.offered, {label.name: label for label in self._chosen(self._request)}
        theirs = read_drawn(labelmap, self.volume, known, (), self._names)
        spelling = {name_key(label.name): label.name for label in known}
        names = {label.name: spelling.get(name_key(label.name), label.name) for label in theirs.labels}
        own = {names[label.name]: replace(label, name=names[label.name]) for label in theirs.labels}
        unknown = [name for name in own if name not in checked and not self._labels]
        if own and len(unknown) == len(own):
            where = Path(labelmap).name if isinstance(labelmap, str | os.PathLike) else "The labelmap"
            raise InputError(
                f"{where}: it holds {', '.join(own)}, but only {', '.join(checked)} can be checked.\n"
                "Give its labels those names or, if its file holds no names, their values."
            )
        # A label that it lacks is checked too: to miss a structure whole is the worst error.
        self._table = with_unique_values([*own.values(), *(x for name, x in checked.items() if name not in own)])
        order = self._request.slicing.order
        masks = {names[name]: mask.reordered(order) for name, mask in theirs.masks.items()}
        self._masks = {
            label.name: masks.get(label.name) or Mask.stacked({}, self._request.slicing.shape) for label in self._table
        }
        self._inputs = (*self._inputs, *label_paths(labelmap))
        self._warnings += theirs.warnings
        self._warnings += [f"Nothing shows what {', '.join(unknown)} should be, so it was not checked."] * bool(unknown)

    def _reported(
        self, found: Segmented, judged: Mapping[str, Judged], labels: Sequence[Label]
    ) -> tuple[Mapping[str, Judged], Sequence[Label]]:
        return judge_others(found, self._masks, found.masks), sorted(self._table, key=lambda label: label.value)


def check(
    image: ImageSource,
    labelmap: LabelSource,
    *,
    supports: SupportSource | None = None,
    model: ModelSource | None = None,
    labels: Sequence[str] | None = None,
    plane: str = "auto",
    series: int | str | None = None,
    channel: int | None = None,
    frame: int | None = None,
    settings: Settings | None = None,
    context: RunContext | None = None,
) -> Result:
    """The result holds the labelmap's own masks, unchanged, and the critic's report on them."""
    part = {"series": series, "channel": channel, "frame": frame}
    return Checking(
        image, labelmap=labelmap, supports=supports, model=model, labels=labels, plane=plane, settings=settings, **part
    ).run(context)
