"""What the supports teach about one ROI: a head that is linear in kernel features. It is cached, for any query."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
import torch
from torch import Tensor

from segbanana.agent.task import SupportSlice
from segbanana.cache import Arrays
from segbanana.context import RunContext
from segbanana.datasets.retrieval import Vectors, descriptor
from segbanana.engines.local.hypercolumns import FeatureConfig, fit_projection, hypercolumns, principal_axes
from segbanana.engines.local.ridge import Ridge, sample_pixels, targets_of
from segbanana.imaging.view import View
from segbanana.models.features import BATCH, Features, Models

METHOD = 5
"""Part of the cache key: raise it with any change to what a fit gives."""
ROWS, CENTRES = 40_000, 1_600
ROWS_A_SLICE, ROWS_A_CENTRE, PROJECTED_FROM = 1500, 6, 48
ENCODED_AT = 0.95
"""For the progress bar."""
MOST_SLICES = 240
"""The regression samples its pixels from at most this many support slices. Retrieval sees them all."""
REGISTRATION_CHANNELS = 12


@dataclass(frozen=True, eq=False)
class LinearHead:
    models: Models
    config: FeatureConfig
    projection: dict[str, Tensor]
    ridge: Ridge
    registration_axes: Tensor
    descriptors: Vectors
    """One row for each example."""

    @classmethod
    def fit(
        cls,
        models: Models,
        config: FeatureConfig,
        examples: Sequence[SupportSlice],
        variants: Sequence[SupportSlice],
        labels: Sequence[str],
        context: RunContext,
    ) -> "LinearHead":
        def features_of(*batch: SupportSlice) -> list[Features]:
            return models.features(config.layers, [(e.view, e.index) for e in batch], keep=batch[0].case is not None)

        taught, descriptors = [*examples, *variants], []
        for n in range(0, len(taught), BATCH):
            context.report("Encoding the labelled slices", ENCODED_AT * n / len(taught))
            descriptors += [descriptor(features["last"]) for features in features_of(*taught[n : n + BATCH])]
        chosen = [taught[n] for n in np.random.default_rng(0).permutation(len(taught))[:MOST_SLICES]]
        projection = fit_projection(config, features_of(*chosen[:PROJECTED_FROM]))
        targets = [targets_of(example, labels, config.size) for example in chosen]

        def read(n: int) -> tuple[Tensor, Tensor]:
            context.check()
            (features,) = features_of(chosen[n])
            return hypercolumns(config, projection, features, chosen[n].view, chosen[n].index), targets[n]

        rows, values = sample_pixels(targets, read, min(ROWS, ROWS_A_SLICE * len(chosen)))
        ridge = Ridge.fit(rows, values, min(CENTRES, len(rows) // ROWS_A_CENTRE))
        axes = principal_axes(rows, REGISTRATION_CHANNELS)[1]
        return cls(
            models,
            config,
            projection,
            ridge,
            axes,
            np.stack(descriptors[: len(examples)]).astype(np.float16).astype(np.float32),
        )

    def features(self, view: View, index: int, *, keep: bool = False) -> Features:
        return self.models.features(self.config.layers, [(view, index)], keep=keep)[0]

    def describe(self, slices: Sequence[tuple[View, int]]) -> list[Vectors]:
        """Descriptors of the query's slices. They are encoded together, and their features stay in memory."""
        found = self.models.features(self.config.layers, slices, keep=False)
        return [descriptor(features["last"]) for features in found]

    def columns(self, view: View, index: int, *, keep: bool = False) -> Tensor:
        return hypercolumns(self.config, self.projection, self.features(view, index, keep=keep), view, index)

    def to_arrays(self) -> Arrays:
        tensors = {"centres": self.ridge.centres, "weights": self.ridge.weights, "axes": self.registration_axes}
        arrays = {name: tensor.numpy() for name, tensor in (tensors | self.projection).items()}
        return arrays | {"descriptors": self.descriptors.astype(np.float16)}

    @classmethod
    def from_arrays(cls, models: Models, config: FeatureConfig, arrays: Arrays) -> "LinearHead":
        tensors = {name: torch.from_numpy(array).float() for name, array in arrays.items()}
        ridge = Ridge(tensors.pop("centres"), tensors.pop("weights"))
        axes, descriptors = tensors.pop("axes"), tensors.pop("descriptors").numpy()
        return cls(models, config, tensors, ridge, axes, descriptors)
