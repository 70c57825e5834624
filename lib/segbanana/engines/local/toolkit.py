"""Puts the local tools together for each ROI of a scan."""

from collections.abc import Collection, Mapping, Sequence
from dataclasses import replace
from functools import partial

import numpy as np

from segbanana import __version__
from segbanana.agent.rules import RuleController
from segbanana.agent.task import SupportSlice
from segbanana.agent.tools import Clicker, Tools
from segbanana.cache import DiskCache, content_key
from segbanana.context import RunContext
from segbanana.datasets.alignment import aligned
from segbanana.datasets.orientation import orientation_warnings
from segbanana.datasets.priors import Prior
from segbanana.datasets.retrieval import NeighbourRetriever, SliceRetriever
from segbanana.datasets.stack import LabelledStack
from segbanana.engines.local.clicker import ErrorRegionPolicy, SamPrompter
from segbanana.engines.local.editor import LocalEditor
from segbanana.engines.local.ensemble import Ensemble
from segbanana.engines.local.generators.protocol import Evidence
from segbanana.engines.local.hypercolumns import COARSE, FINE, OWN, FeatureConfig
from segbanana.engines.local.linear_head import METHOD, LinearHead
from segbanana.engines.local.locate import locate
from segbanana.engines.local.network import NetworkGenerator, NetworkOpinion
from segbanana.engines.local.tiling import TILED, TiledHead, tiled_training_set
from segbanana.engines.local.training_set import TrainingSet
from segbanana.imaging.annotation import Annotation
from segbanana.models.device import arithmetic, device_warnings, pick_device
from segbanana.models.features import Models, models_of, owner_in
from segbanana.models.fitted.folder import FittedModel
from segbanana.quality.critic import MeasuringCritic
from segbanana.settings import Settings
from segbanana.volume.cropping import VoxelBox
from segbanana.volume.engine import Scene
from segbanana.volume.guided import ToolMaker
from segbanana.volume.roi import Roi
from segbanana.volume.segmented import RunLog
from segbanana.volume.workspace import Workspace


class LocalToolkit:
    def __init__(self, settings: Settings) -> None:
        # The folder keeps its released name, which `segbanana cache` shows.
        self._settings, self._cache = settings, DiskCache("atlases", settings.cache_gb)
        self._models: Models | None = None
        self._fitted: FittedModel | None = None
        self._network: NetworkOpinion | None = None

    def models(self) -> Models:
        """Loaded on first use: Gemini needs none of them to work from words."""
        if self._models is None:
            self._models = models_of(self._settings)
        return self._models

    def log(self) -> RunLog:
        models, fitted, wish = self._models, self._fitted, self._settings.device
        log = RunLog(models.names, models.revisions) if models else RunLog()
        if models or fitted:
            log = replace(log, device=pick_device(wish).type, device_warnings=device_warnings(wish))
        return replace(log, model=fitted.provenance if fitted else None)

    def workspace(self, scene: Scene) -> Workspace:
        """With the supports turned to face the query, and audited for a wrong orientation."""
        query, supports, self._fitted = scene.query, scene.supports, scene.model
        query = replace(query, annotation=Annotation(query.slicing.shape), mask_size=scene.mask_size)
        supports = [replace(case, mask_size=scene.mask_size) for case in supports]
        supports = aligned(supports, query, self.models()) if supports else []
        warnings = orientation_warnings(supports, query) if supports else []
        work = Workspace(query, supports, scene.wanted, self._settings.agent, warnings)
        if scene.model:
            work.learnt = {label.name: label for label in scene.model.manifest.labels}
            work.finest_mm = scene.model.manifest.plan.spacing
        return work

    def locate(
        self, query: LabelledStack, supports: Sequence[LabelledStack], priors: Mapping[str, Prior], context: RunContext
    ) -> tuple[dict[str, VoxelBox], bool]:
        """By the model, where there is one. The supports look for what it does not find."""
        if not (self._fitted and priors.keys() & self._fitted.names):
            return self._locate_by_supports(query, supports, priors, context)
        if self._network is None:
            self._network = NetworkOpinion(
                self._fitted, pick_device(self._settings.device), query, context.span(0, 0.5)
            )
        boxes = self._network.boxes(priors)
        left = {
            k: prior for k, prior in priors.items() if k not in boxes and any(c.annotation.shows(k) for c in supports)
        }
        if left:
            boxes |= self._locate_by_supports(query, supports, left, context.span(0.5, 1))[0]
        return boxes, self._network.in_distribution

    def _locate_by_supports(
        self, query: LabelledStack, supports: Sequence[LabelledStack], priors: Mapping[str, Prior], context: RunContext
    ) -> tuple[dict[str, VoxelBox], bool]:
        spatial_weight = max(prior.spatial_weight for prior in priors.values())
        whole = TrainingSet.of(tuple(priors), [(case, case.view()) for case in supports], spatial_weight)
        head = self._head(replace(whole, variants=tuple), COARSE, context.span(0, 0.5))
        cases = [example.case for example in whole.examples]
        return locate(head, cases, query, supports, priors, context.span(0.5, 1))

    def fit(self, roi: Roi, query: LabelledStack, spatial_weight: float, context: RunContext) -> ToolMaker:
        if self._network and roi.by_network:
            return partial(self._network_tools, self._network)
        training_set = TrainingSet.of(
            roi.labels, roi.cases if roi.has_supports else [(query, roi.view)], spatial_weight
        )
        config = replace(FINE if training_set.from_supports else OWN, layers=self.models().layers)
        if roi.tiles == 1:
            return partial(self._tools, self._head(training_set, config, context), None, training_set)
        head, tiles = (
            self._head(training_set, config, context.span(0, 0.3)),
            tiled_training_set(roi.labels, roi.cases, roi.tiles),
        )
        tiled = self._head(tiles, replace(TILED, layers=config.layers), context.span(0.3, 1))
        return partial(self._tools, head, TiledHead(tiled, roi.tiles), training_set)

    def _network_tools(
        self, network: NetworkOpinion, drawn: Sequence[SupportSlice], overlapping: Collection[str], context: RunContext
    ) -> Tools:
        editor, controller = LocalEditor(self.models, overlapping), RuleController(self._settings.agent)
        return Tools(NeighbourRetriever(), NetworkGenerator(network), editor, MeasuringCritic(overlapping), controller)

    def _tools(
        self,
        head: LinearHead,
        tiled: TiledHead | None,
        training_set: TrainingSet,
        drawn: Sequence[SupportSlice],
        overlapping: Collection[str],
        context: RunContext,
    ) -> Tools:
        settings, critic = self._settings.agent, MeasuringCritic(overlapping)
        retriever = SliceRetriever(
            training_set.examples if training_set.from_supports else (),
            head.descriptors,
            lambda tasks: head.describe([(task.view, task.index) for task in tasks]),
            settings,
        )
        evidence = Evidence(
            head, training_set.labels, drawn, training_set.from_supports, settings, self._network, tiled
        )
        return Tools(
            retriever,
            Ensemble(evidence, context),
            LocalEditor(self.models, overlapping),
            critic,
            RuleController(settings),
            Clicker(ErrorRegionPolicy(critic), SamPrompter(self.models)),
        )

    def _head(self, training_set: TrainingSet, config: FeatureConfig, context: RunContext) -> LinearHead:
        models, examples, labels = self.models(), training_set.examples, training_set.labels
        if not training_set.from_supports:
            return LinearHead.fit(models, config, examples, (), labels, context)
        weight = training_set.spatial_weight
        config = replace(config, position=config.position * weight, level=config.level * weight)
        key = content_key(__version__, METHOD, training_set.key, config, models.revisions, arithmetic(models.device))
        owners = {owner_in(example.view) for example in examples}
        arrays = self._cache.get(key, owners)
        if arrays is None:
            arrays = LinearHead.fit(models, config, examples, training_set.variants(), labels, context).to_arrays()
            self._cache.put(key, arrays, owners)
        # Through the stored form either way, so that a cached head gives the very same voxels.
        return LinearHead.from_arrays(models, config, {name: np.array(a, order="C") for name, a in arrays.items()})
