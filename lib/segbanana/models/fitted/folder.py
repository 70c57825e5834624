"""A model's folder: safetensors, JSON and a card. Reading one imports no torch."""

import hashlib
import json
import os
from collections.abc import Iterable
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any

from pydantic import ValidationError

from segbanana.atomic import atomic_path
from segbanana.errors import InputError, SegBananaError
from segbanana.imaging.labels import name_key
from segbanana.imaging.volume import Volume
from segbanana.models.fitted.card import card
from segbanana.models.fitted.manifest import VERSION, Manifest

MANIFEST, CARD, PREVIOUS = "model.json", "README.md", "previous"
LEAST_SIDE, MOST_SIDE = 4, 4096
"""Of a slice, in the network's pixels. Beyond them, the voxel size cannot be that of the model's cases."""


@dataclass(frozen=True, eq=False)
class FittedModel:
    """Whole in memory, so that a run is not disturbed by training into the same folder."""

    name: str
    """The folder's own: never a path."""
    manifest: Manifest
    weights: bytes = field(repr=False)

    @classmethod
    def of(cls, name: str, manifest: Manifest, weights: bytes) -> "FittedModel":
        return cls(name, manifest.model_copy(update={"sha256": hashlib.sha256(weights).hexdigest()}), weights)

    @property
    def names(self) -> list[str]:
        return [label.name for label in self.manifest.labels]

    @property
    def channel_count(self) -> int:
        """As `SupportSet.channel_count`."""
        return 1 if self.manifest.plan.colour else len(self.manifest.plan.channels)

    @property
    def provenance(self) -> dict[str, Any]:
        manifest, labelled = self.manifest, len(self.manifest.labelled)
        return {
            "name": self.name,
            "revision": manifest.sha256,
            "encoder": manifest.encoder,
            "labelled_cases": labelled,
            "unlabelled_cases": len(manifest.cases) - labelled,
            "steps": manifest.steps,
        }

    def respelled(self, names: Iterable[str]) -> "FittedModel":
        """Labels are matched by name, however each source spells it."""
        spelling = {name_key(name): name for name in names}
        labels = [x.model_copy(update={"name": spelling.get(name_key(x.name), x.name)}) for x in self.manifest.labels]
        return replace(self, manifest=self.manifest.model_copy(update={"labels": tuple(labels)}))

    def check(self, volume: Volume) -> None:
        """Raises InputError for a scan that this model cannot be run on."""
        plan, given = self.manifest.plan, len(volume.channels)
        is_grey_photograph = plan.colour and given == 1 and min(volume.grid.shape) == 1
        if (volume.is_colour, given) != (plan.colour, len(plan.channels)) and not is_grey_photograph:
            names = ", ".join(channel.name for channel in plan.channels)
            wanted = "colour images" if plan.colour else f"{_counted(len(plan.channels))} ({names})"
            found = "is in colour" if volume.is_colour else f"has {_counted(given)}"
            raise InputError(
                f"The model {self.name} is for {wanted}, but {volume.name} {found}.\n"
                "Several channels lie side by side as CASE_0000, CASE_0001, and --channel keeps only one of them."
            )
        slicing = plan.slicing(volume)
        sides = [size * step / plan.spacing for size, step in zip(slicing.shape[1:], slicing.spacing[1:], strict=True)]
        if max(sides) < LEAST_SIDE or max(sides) > MOST_SIDE:
            raise InputError(
                f"{volume.name} is {volume.grid}, and the model {self.name} works at {plan.spacing:.3g} mm.\n"
                "Check the voxel size in its header."
            )


def _counted(channels: int) -> str:
    return f"{channels} channel{'s' * (channels != 1)}"


ModelSource = str | os.PathLike[str] | FittedModel


def read_model(source: ModelSource) -> FittedModel:
    """Raises InputError for a folder that holds no model, a damaged one, or one of a later version."""
    if isinstance(source, FittedModel):
        return source
    folder = Path(source)
    if not (folder / MANIFEST).is_file():
        raise InputError(f"{folder}: it holds no {MANIFEST}. Give the folder that `segbanana train` wrote.")
    earlier = f"use the earlier model in {folder / PREVIOUS}, " if (folder / PREVIOUS / MANIFEST).is_file() else ""
    remedy = f"Copy the whole folder again, {earlier}or train into a new one."
    try:
        stored = json.loads((folder / MANIFEST).read_bytes())
        if isinstance(stored, dict) and isinstance(version := stored.get("version"), int) and version > VERSION:
            raise InputError(f"{folder}: this model is from a later version of SegBanana. Upgrade to use it.")
        manifest = Manifest.model_validate(stored)
        weights = (folder / manifest.weights_name).read_bytes()
    except OSError as error:
        raise InputError(f"{folder}: {Path(error.filename).name} cannot be read ({error.strerror}). {remedy}") from None
    except ValueError as error:
        where = f" at {'.'.join(map(str, error.errors()[0]['loc']))}" if isinstance(error, ValidationError) else ""
        raise InputError(f"{folder}: its {MANIFEST} is damaged{where}. {remedy}") from None
    model = FittedModel.of(folder.resolve().name, manifest, weights)
    if model.manifest.sha256 != manifest.sha256:
        raise InputError(f"{folder}: its weights are damaged, since they do not match {MANIFEST}. {remedy}")
    return model


def write_model(folder: Path, model: FittedModel) -> None:
    """At every moment the folder holds one whole model: the earlier one, or this."""
    manifest = model.manifest
    files = {
        manifest.weights_name: model.weights,
        MANIFEST: (manifest.model_dump_json(indent=1) + "\n").encode(),
        CARD: card(manifest).encode(),
    }
    try:
        folder.mkdir(parents=True, exist_ok=True)
        for name, content in files.items():
            with atomic_path(folder / name) as temporary:
                temporary.write_bytes(content)
        for stale in folder.glob("weights-*.safetensors"):
            if stale.name != manifest.weights_name:
                stale.unlink()
    except OSError as error:
        raise SegBananaError(f"{folder}: cannot write it ({error.strerror}). Check it and its free space.") from error
