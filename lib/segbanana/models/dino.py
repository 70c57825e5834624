"""DINO's patch features."""

import math
from collections.abc import Sequence
from typing import ClassVar

import numpy as np
import torch
from numpy.typing import NDArray

from segbanana.models.device import fastest_precision
from segbanana.models.encoder import Layer
from segbanana.models.pixels import normalised
from segbanana.models.weights import Weights, loading, require_all


class Dino:
    layers: ClassVar[tuple[Layer, ...]] = (Layer("last", 48, 1.0), Layer("middle", 48, 1.0))

    def __init__(self, weights: Weights, device: torch.device) -> None:
        from transformers import AutoModel

        self.weights, self.device = weights, device
        with loading(weights, "a DINO model"):
            model, info = AutoModel.from_pretrained(weights.folder, output_loading_info=True, dtype=torch.float32)
            require_all(info)
            self._patch = int(model.config.patch_size)
        self._model = model.eval().requires_grad_(False).to(device)

    @torch.inference_mode()
    def encode(self, canvases: Sequence[NDArray[np.uint8]]) -> dict[str, torch.Tensor]:
        """[canvas, channel, row, column] features after the last layer and after the middle one."""
        with fastest_precision(self.device):
            output = self._model(pixel_values=normalised(canvases, self.device), output_hidden_states=True)
        count = (len(canvases[0]) // self._patch) ** 2
        side = math.isqrt(count)
        layers = {"middle": output.hidden_states[len(output.hidden_states) // 2], "last": output.last_hidden_state}
        # The class token, and any register tokens, come first.
        return {name: tokens[:, -count:].mT.unflatten(2, (side, side)) for name, tokens in layers.items()}
