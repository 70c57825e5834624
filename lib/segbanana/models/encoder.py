"""What the local engine asks of a frozen image encoder. To add one, list it in `features.Models`."""

from collections.abc import Sequence
from typing import ClassVar, NamedTuple, Protocol

import numpy as np
import torch
from numpy.typing import NDArray

from segbanana.models.weights import Weights


class Layer(NamedTuple):
    """One of an encoder's feature maps, and its part in a hypercolumn."""

    name: str
    """Unique among all the encoders."""
    components: int
    """The principal components that are kept."""
    weight: float


class Encoder(Protocol):
    layers: ClassVar[tuple[Layer, ...]]
    weights: Weights
    device: torch.device

    def encode(self, canvases: Sequence[NDArray[np.uint8]]) -> dict[str, torch.Tensor]:
        """[canvas, channel, row, column] features, by the names of its layers."""
