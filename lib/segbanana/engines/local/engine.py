"""Puts the local tools together for one region of a scan."""

from collections.abc import Callable, Collection, Sequence
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np
import torch
from numpy.typing import NDArray

from segbanana import __version__
from segbanana.agent.rules import RuleController
from segbanana.agent.task import Example
from segbanana.agent.tools import Clicker, Tools
from segbanana.cache import DiskCache, content_key
from segbanana.context import RunContext
from segbanana.engines.local.atlas import METHOD, Atlas
from segbanana.engines.local.clicker import ErrorRegionPolicy, SamPrompter
from segbanana.engines.local.critic import MeasuringCritic
from segbanana.engines.local.editor import LocalEditor
from segbanana.engines.local.generator import LocalGenerator
from segbanana.engines.local.hypercolumns import COARSE, FINE, OWN, Recipe
from segbanana.engines.local.proposers import Proposers
from segbanana.imaging.view import View
from segbanana.models.features import BATCH, Models, load_models, owner_in
from segbanana.settings import Settings
from segbanana.supports.retrieval import SliceRetriever, is_familiar


@dataclass(frozen=True, eq=False)
class Lesson:
    """Labelled slices that show the same region, and a key that changes whenever any of them does."""

    labels: tuple[str, ...]
    examples: tuple[Example, ...]
    key: str
    placed: float = 1.0
    """From 0 to 1, how much position tells."""
    variants: Callable[[], Sequence[Example]] = tuple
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
        self, lesson: Lesson, view: View, indices: Sequence[int], context: RunContext
    ) -> tuple[dict[str, NDArray[np.float32]], bool]:
        """Coarse probabilities as [slice of `indices`, row, column], and whether the scan is like the supports."""
        atlas, found = self._atlas(lesson, _placed(COARSE, lesson), context.span(0, 0.5)), []
        looks = []
        for n in range(0, len(indices), BATCH):
            context.report("Locating", 0.5 + 0.5 * n / len(indices))
            batch = indices[n : n + BATCH]
            looks += atlas.describe([(view, index) for index in batch])
            found += [atlas.ridge.predict(atlas.columns(view, index)).clamp(0, 1) for index in batch]
        familiar = is_familiar(np.stack(looks), atlas.descriptors, [example.case for example in lesson.examples])
        return dict(zip(lesson.labels, torch.stack(found, dim=1).numpy(), strict=True)), familiar

    def atlas(self, lesson: Lesson, context: RunContext) -> Atlas:
        return self._atlas(lesson, _placed(FINE, lesson) if lesson.examples[0].case is not None else OWN, context)

    def tools(
        self, atlas: Atlas, lesson: Lesson, drawn: Sequence[Example], layered: Collection[str], context: RunContext
    ) -> Tools:
        supports = lesson.examples if lesson.examples[0].case is not None else ()
        proposers = Proposers(atlas, lesson.labels, drawn, from_supports=bool(supports))
        retriever = SliceRetriever(
            supports,
            atlas.descriptors,
            lambda tasks: atlas.describe([(task.view, task.index) for task in tasks]),
            self.settings.agent,
        )
        critic = MeasuringCritic(layered)
        return Tools(
            retriever,
            LocalGenerator(proposers, context, memory=self.settings.agent.memory),
            LocalEditor(self.models, layered),
            critic,
            RuleController(self.settings.agent),
            Clicker(ErrorRegionPolicy(critic), SamPrompter(lambda: self.models)),
        )

    def _atlas(self, lesson: Lesson, recipe: Recipe, context: RunContext) -> Atlas:
        if lesson.examples[0].case is None:
            return Atlas.fit(self.models, recipe, lesson.examples, (), lesson.labels, context)
        key = content_key(__version__, METHOD, lesson.key, recipe, self.models.revisions, self.models.device.type)
        owners = {owner_in(example.view) for example in lesson.examples}
        arrays = self._cache.get(key, owners)
        if arrays is None:
            arrays = Atlas.fit(
                self.models, recipe, lesson.examples, lesson.variants(), lesson.labels, context
            ).to_arrays()
            self._cache.put(key, arrays, owners)
        # Through the stored form either way, so that a cached atlas gives the very same voxels.
        return Atlas.from_arrays(
            self.models, recipe, {name: np.array(array, order="C") for name, array in arrays.items()}
        )


def _placed(recipe: Recipe, lesson: Lesson) -> Recipe:
    return replace(recipe, position=recipe.position * lesson.placed, level=recipe.level * lesson.placed)
