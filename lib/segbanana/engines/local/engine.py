"""Puts the local tools together for one region of a scan."""

from collections.abc import Callable, Collection, Sequence
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np
import torch
from numpy.typing import NDArray

from segbanana import __version__
from segbanana.agent.rules import RuleController
from segbanana.agent.task import SupportSlice
from segbanana.agent.tools import Clicker, Tools
from segbanana.cache import DiskCache, content_key
from segbanana.context import RunContext
from segbanana.datasets.retrieval import SliceRetriever, is_in_distribution
from segbanana.engines.local.clicker import ErrorRegionPolicy, SamPrompter
from segbanana.engines.local.editor import LocalEditor
from segbanana.engines.local.generator import LocalGenerator
from segbanana.engines.local.hypercolumns import COARSE, FINE, OWN, FeatureConfig
from segbanana.engines.local.linear_head import METHOD, LinearHead
from segbanana.engines.local.proposers import Proposers
from segbanana.imaging.view import View
from segbanana.models.features import BATCH, Models, load_models, owner_in
from segbanana.quality.critic import MeasuringCritic
from segbanana.settings import Settings


@dataclass(frozen=True, eq=False)
class TrainingSet:
    """Labelled slices that show the same region, and a key that changes whenever any of them does."""

    labels: tuple[str, ...]
    examples: tuple[SupportSlice, ...]
    key: str
    spatial_weight: float = 1.0
    """From 0 to 1, how much position tells."""
    variants: Callable[[], Sequence[SupportSlice]] = tuple
    """More slices for the regression alone. They are made only if its fit is not cached."""


class LocalEngine:
    def __init__(self, settings: Settings) -> None:
        self.settings = settings
        self._cache = DiskCache("atlases", settings.cache_gb)

    @cached_property
    def models(self) -> Models:
        """Loaded on first use: Gemini needs none of them to work from words."""
        settings = self.settings
        return load_models(settings.models.dino, settings.models.sam, settings.device, settings.cache_gb)

    @property
    def revisions(self) -> dict[str, str]:
        """Of the models, once they are loaded."""
        return self.models.revisions if "models" in vars(self) else {}

    def locate(
        self, training_set: TrainingSet, view: View, indices: Sequence[int], context: RunContext
    ) -> tuple[dict[str, NDArray[np.float32]], bool]:
        """Coarse probabilities as [slice of `indices`, row, column], and whether the scan is like the supports."""
        head, found = self._head(training_set, _with_spatial_prior(COARSE, training_set), context.span(0, 0.5)), []
        looks = []
        for n in range(0, len(indices), BATCH):
            context.report("Locating", 0.5 + 0.5 * n / len(indices))
            batch = indices[n : n + BATCH]
            looks += head.describe([(view, index) for index in batch])
            found += [head.ridge.predict(head.columns(view, index)).clamp(0, 1) for index in batch]
        in_distribution = is_in_distribution(
            np.stack(looks), head.descriptors, [example.case for example in training_set.examples]
        )
        return dict(zip(training_set.labels, torch.stack(found, dim=1).numpy(), strict=True)), in_distribution

    def head(self, training_set: TrainingSet, context: RunContext) -> LinearHead:
        return self._head(
            training_set,
            _with_spatial_prior(FINE, training_set) if training_set.examples[0].case is not None else OWN,
            context,
        )

    def tools(
        self,
        head: LinearHead,
        training_set: TrainingSet,
        drawn: Sequence[SupportSlice],
        overlapping: Collection[str],
        context: RunContext,
    ) -> Tools:
        supports = training_set.examples if training_set.examples[0].case is not None else ()
        proposers = Proposers(head, training_set.labels, drawn, from_supports=bool(supports))
        retriever = SliceRetriever(
            supports,
            head.descriptors,
            lambda tasks: head.describe([(task.view, task.index) for task in tasks]),
            self.settings.agent,
        )
        critic = MeasuringCritic(overlapping)
        return Tools(
            retriever,
            LocalGenerator(proposers, context, memory=self.settings.agent.memory),
            LocalEditor(self.models, overlapping),
            critic,
            RuleController(self.settings.agent),
            Clicker(ErrorRegionPolicy(critic), SamPrompter(lambda: self.models)),
        )

    def _head(self, training_set: TrainingSet, config: FeatureConfig, context: RunContext) -> LinearHead:
        if training_set.examples[0].case is None:
            return LinearHead.fit(self.models, config, training_set.examples, (), training_set.labels, context)
        key = content_key(__version__, METHOD, training_set.key, config, self.models.revisions, self.models.device.type)
        owners = {owner_in(example.view) for example in training_set.examples}
        arrays = self._cache.get(key, owners)
        if arrays is None:
            arrays = LinearHead.fit(
                self.models, config, training_set.examples, training_set.variants(), training_set.labels, context
            ).to_arrays()
            self._cache.put(key, arrays, owners)
        # Through the stored form either way, so that a cached atlas gives the very same voxels.
        return LinearHead.from_arrays(
            self.models, config, {name: np.array(array, order="C") for name, array in arrays.items()}
        )


def _with_spatial_prior(config: FeatureConfig, training_set: TrainingSet) -> FeatureConfig:
    return replace(
        config, position=config.position * training_set.spatial_weight, level=config.level * training_set.spatial_weight
    )
