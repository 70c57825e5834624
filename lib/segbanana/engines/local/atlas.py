"""What the supports teach about one region. It does not depend on the query, so it is cached."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
import torch
from torch import Tensor

from segbanana.agent.task import Example
from segbanana.cache import Arrays
from segbanana.context import RunContext
from segbanana.engines.local.hypercolumns import Recipe, fit_projection, hypercolumns, principal_axes
from segbanana.engines.local.ridge import Ridge, sample_pixels, targets_of
from segbanana.imaging.view import View
from segbanana.models.features import BATCH, Features, Models
from segbanana.supports.retrieval import Vectors, descriptor

METHOD = 5
"""Part of the cache key: raise it with any change to what a fit gives."""
ROWS, CENTRES = 40_000, 1_600
MOST_SLICES = 240
"""The regression samples its pixels from at most this many support slices. Retrieval sees them all."""
REGISTRATION_CHANNELS = 12


def encode(models: Models, recipe: Recipe, slices: Sequence[tuple[View, int]], keep: bool) -> list[Features]:
    canvases, views = [view.canvas(index) for view, index in slices], [view for view, _ in slices]
    found = models.dino_features.get(canvases, keep=keep, views=views)
    if all(name in features for features in found for name, *_ in recipe.layers):
        return found
    more = models.sam_features.get(canvases, keep=keep, views=views)
    return [{**dino, **sam} for dino, sam in zip(found, more, strict=True)]


@dataclass(frozen=True, eq=False)
class Atlas:
    models: Models
    recipe: Recipe
    projection: dict[str, Tensor]
    ridge: Ridge
    registration_axes: Tensor
    descriptors: Vectors
    """One row for each example."""

    @classmethod
    def fit(
        cls,
        models: Models,
        recipe: Recipe,
        examples: Sequence[Example],
        variants: Sequence[Example],
        labels: Sequence[str],
        context: RunContext,
    ) -> "Atlas":
        def features_of(*batch: Example) -> list[Features]:
            return encode(models, recipe, [(each.view, each.index) for each in batch], batch[0].case is not None)

        taught, descriptors = [*examples, *variants], []
        for n in range(0, len(taught), BATCH):
            context.report("Encoding the labelled slices", 0.95 * n / len(taught))
            descriptors += [descriptor(features["last"]) for features in features_of(*taught[n : n + BATCH])]
        chosen = [taught[n] for n in np.random.default_rng(0).permutation(len(taught))[:MOST_SLICES]]
        projection = fit_projection(recipe, features_of(*chosen[:48]))
        targets = [targets_of(example, labels, recipe.size) for example in chosen]

        def read(n: int) -> tuple[Tensor, Tensor]:
            context.check()
            (features,) = features_of(chosen[n])
            return hypercolumns(recipe, projection, features, chosen[n].view, chosen[n].index), targets[n]

        rows, values = sample_pixels(targets, read, min(ROWS, 1500 * len(chosen)))
        ridge = Ridge.fit(rows, values, min(CENTRES, len(rows) // 6))
        axes = principal_axes(rows, REGISTRATION_CHANNELS)[1]
        return cls(
            models,
            recipe,
            projection,
            ridge,
            axes,
            np.stack(descriptors[: len(examples)]).astype(np.float16).astype(np.float32),
        )

    def features(self, view: View, index: int, *, keep: bool = False) -> Features:
        return encode(self.models, self.recipe, [(view, index)], keep)[0]

    def describe(self, slices: Sequence[tuple[View, int]]) -> list[Vectors]:
        """Descriptors of the query's slices. They are encoded together, and their features stay in memory."""
        found = encode(self.models, self.recipe, slices, False)
        return [descriptor(features["last"]) for features in found]

    def columns(self, view: View, index: int, *, keep: bool = False) -> Tensor:
        return hypercolumns(self.recipe, self.projection, self.features(view, index, keep=keep), view, index)

    def to_arrays(self) -> Arrays:
        tensors = {"centres": self.ridge.centres, "weights": self.ridge.weights, "axes": self.registration_axes}
        arrays = {name: tensor.numpy() for name, tensor in (tensors | self.projection).items()}
        return arrays | {"descriptors": self.descriptors.astype(np.float16)}

    @classmethod
    def from_arrays(cls, models: Models, recipe: Recipe, arrays: Arrays) -> "Atlas":
        tensors = {name: torch.from_numpy(array).float() for name, array in arrays.items()}
        ridge = Ridge(tensors.pop("centres"), tensors.pop("weights"))
        axes, descriptors = tensors.pop("axes"), tensors.pop("descriptors").numpy()
        return cls(models, recipe, tensors, ridge, axes, descriptors)
