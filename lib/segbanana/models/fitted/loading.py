"""Between a network in memory and the bytes of a model."""

import threading
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
import torch
from cachetools import LRUCache, cached
from numpy.typing import NDArray
from safetensors import SafetensorError
from safetensors.torch import load, save

from segbanana.errors import InputError
from segbanana.models.fitted.folder import FittedModel
from segbanana.models.fitted.network import Network

USUAL = "usual_descriptors"
UNLIKE_ABOVE, LEAST_SPREAD = 2.0, 0.06
"""A scan is unlike the cases where it is so many times as far from the nearest as they are from one another."""


@dataclass(frozen=True, eq=False)
class Loaded:
    network: Network
    usual: NDArray[np.float32]
    """The descriptors of some of the model's cases."""

    def unlikeness(self, descriptor: NDArray[np.float32]) -> float:
        between = np.array([_distances(self.usual, each) for each in self.usual]) + np.eye(len(self.usual)) * 2
        spread = float(np.median(between.min(axis=1))) if len(self.usual) > 1 else 0
        return float(_distances(self.usual, descriptor).min()) / max(spread, LEAST_SPREAD)

    def is_in_distribution(self, descriptor: NDArray[np.float32]) -> bool:
        return self.unlikeness(descriptor) <= UNLIKE_ABOVE


def _distances(rows: NDArray[np.float32], vector: NDArray[np.float32]) -> NDArray[np.float32]:
    """One less the correlation."""
    return np.asarray(1 - np.corrcoef(vector, rows)[0, 1:])


def to_bytes(network: Network, usual: Sequence[NDArray[np.float32]]) -> bytes:
    tensors = {name: each.detach().cpu().contiguous() for name, each in network.state_dict().items()}
    return save(tensors | {USUAL: torch.from_numpy(np.array(usual))})


def from_bytes(model: FittedModel) -> Loaded:
    with torch.random.fork_rng(devices=[]):  # its first weights are random, and no caller's seed should feel that
        network = Network(model.manifest.plan.inputs, len(model.names))
    try:
        tensors = load(model.weights)
        usual = tensors.pop(USUAL).numpy()
        network.load_state_dict(tensors)
    except (SafetensorError, KeyError, RuntimeError):
        raise InputError(
            f"The model {model.name} is damaged: its weights are not for the labels and channels that it lists.\n"
            "Copy the whole folder again, or train into a new one."
        ) from None
    return Loaded(network, usual)


def _key(model: FittedModel, device: torch.device) -> tuple:
    return model.manifest.sha256, model.manifest.plan.inputs, len(model.names), device


@cached(LRUCache(2), _key, threading.Lock())
def load_model(model: FittedModel, device: torch.device) -> Loaded:
    """Ready to predict, and kept warm."""
    loaded = from_bytes(model)
    loaded.network.eval().requires_grad_(False).fold_norms().on(device)
    return loaded
