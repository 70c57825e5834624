"""The frozen models, kept warm, and their features of each canvas, kept by content."""

import threading
from collections.abc import Mapping, Sequence
from functools import lru_cache
from weakref import WeakKeyDictionary, WeakSet

import numpy as np
import torch
from cachetools import LRUCache
from numpy.typing import NDArray

from segbanana.cache import DiskCache, content_key
from segbanana.imaging.identity import scan_id
from segbanana.imaging.view import View
from segbanana.models.device import arithmetic, pick_device
from segbanana.models.dino import Dino
from segbanana.models.encoder import Encoder, Layer
from segbanana.models.sam import Sam
from segbanana.models.threads import parallel_map
from segbanana.models.weights import find_weights
from segbanana.settings import Settings

Features = Mapping[str, torch.Tensor]
MEMORY_BYTES = 500_000_000
BATCH = 8
"""Canvases to ask for at once: enough to fill a GPU or four cores, and few enough that a cancel is soon seen."""
_OWNERS: WeakKeyDictionary[View, str] = WeakKeyDictionary()


def owner_in(view: View) -> str:
    """The scan that a view shows, as the cache names it."""
    if view not in _OWNERS:
        _OWNERS[view] = scan_id(view.stack)
    return _OWNERS[view]


class FeatureStore:
    """Half-precision features on the CPU, so that computed and cached ones are the same."""

    def __init__(self, encoder: Encoder, cache_gb: float) -> None:
        self.encoder = encoder
        self._disk = DiskCache("features", cache_gb)
        self._memory: LRUCache[str, Features] = LRUCache(MEMORY_BYTES, lambda f: sum(t.nbytes for t in f.values()))
        self._lock = threading.Lock()
        self.encoded = 0
        """How many canvases went through the model."""

    def get(self, canvases: Sequence[NDArray[np.uint8]], *, keep: bool, views: Sequence[View] = ()) -> list[Features]:
        """`keep` also stores them on disk, which is worth it for supports. `views` say whose each canvas is."""
        device = self.encoder.device
        keys = [content_key(self.encoder.weights.revision, arithmetic(device), canvas) for canvas in canvases]
        if keep and views:  # stored ones too: two scans may share a canvas
            claimed = [self._disk.claim(key, [owner_in(view)]) for key, view in zip(keys, views, strict=True)]
            keep = all(claimed)
        found = {key: features for key in keys if (features := self._stored(key))}
        missing = list({key: canvas for key, canvas in zip(keys, canvases, strict=True) if key not in found}.items())
        # A CPU gains nothing from batches, and without them a canvas's features never depend on its company.
        size = 1 if device.type == "cpu" else BATCH
        batches = [dict(missing[start : start + size]) for start in range(0, len(missing), size)]
        for encoded in parallel_map(lambda batch: self._encoded(batch, keep), batches, device):
            found |= encoded
        with self._lock:
            self._memory.update(found)
            self.encoded += len(missing)
        return [found[key] for key in keys]

    def forget(self) -> None:
        """Drop what is in memory. What was kept on disk stays."""
        with self._lock:
            self._memory.clear()

    def _encoded(self, canvases: Mapping[str, NDArray[np.uint8]], keep: bool) -> dict[str, Features]:
        layers = self.encoder.encode(list(canvases.values()))
        found: dict[str, Features] = {}
        for index, key in enumerate(canvases):
            found[key] = {name: layer[index].half().cpu().contiguous() for name, layer in layers.items()}
            if keep:
                self._disk.put(key, {name: layer.numpy() for name, layer in found[key].items()})
        return found

    def _stored(self, key: str) -> Features | None:
        with self._lock:
            if features := self._memory.get(key):
                return features
        arrays = self._disk.get(key)
        return {name: torch.from_numpy(array) for name, array in arrays.items()} if arrays else None


class Models:
    def __init__(self, dino: str, sam: str, device: str, cache_gb: float) -> None:
        self.device = pick_device(device)
        weights = {"dino": find_weights(dino), "sam": find_weights(sam)}
        self.names = {role: each.name for role, each in weights.items()}
        self.sam = Sam(weights["sam"], self.device)
        encoders: tuple[Encoder, ...] = (Dino(weights["dino"], self.device), self.sam)
        self._stores = [FeatureStore(encoder, cache_gb) for encoder in encoders]
        self.dino_features, self.sam_features = self._stores[:2]
        self.layers = tuple(layer for encoder in encoders for layer in encoder.layers)
        is_shared = weights["dino"].name == weights["sam"].name  # two folders may have one name
        self.revisions = {f"{role}/" * is_shared + each.name: each.revision for role, each in weights.items()}
        self._fine: tuple[Sam, FeatureStore] | None = None
        _LOADED.add(self)

    def features(self, layers: Sequence[Layer], slices: Sequence[tuple[View, int]], *, keep: bool) -> list[Features]:
        """Each slice's, from every encoder that has one of `layers`."""
        canvases, views = [view.canvas(index) for view, index in slices], [view for view, _ in slices]
        names = {layer.name for layer in layers}
        stores = [store for store in self._stores if any(layer.name in names for layer in store.encoder.layers)]
        found = [store.get(canvases, keep=keep, views=views) for store in stores]
        return [{name: each[name] for each in parts for name in each} for parts in zip(*found, strict=True)]

    @property
    def fine_sam(self) -> tuple[Sam, FeatureStore]:
        """For a first outline. On the usual canvas, SAM too often takes a point for a speck or for the whole body."""
        if self._fine is None:
            sam = Sam(self.sam.weights, self.device, 2 * self.sam.size)
            self._fine = sam, FeatureStore(sam, 0)
        return self._fine

    def forget_features(self) -> None:
        for store in self._stores:
            store.forget()
        if self._fine:
            self._fine[1].forget()


load_models = lru_cache(maxsize=1)(Models)
_LOADED: WeakSet[Models] = WeakSet()


def models_of(settings: Settings) -> Models:
    return load_models(settings.models.dino, settings.models.sam, settings.device, settings.cache_gb)


def forget_features() -> None:
    """Of whichever models are loaded. It loads none."""
    for models in list(_LOADED):
        models.forget_features()
