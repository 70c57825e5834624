"""Canvases as the tensors that both models take."""

from collections.abc import Sequence

import numpy as np
import torch
from numpy.typing import NDArray

_IMAGENET_MEAN, _IMAGENET_STD = (0.485, 0.456, 0.406), (0.229, 0.224, 0.225)


def normalised(canvases: Sequence[NDArray[np.uint8]], device: torch.device) -> torch.Tensor:
    pixels = torch.from_numpy(np.stack([np.atleast_3d(canvas) for canvas in canvases])).to(device) / 255
    pixels = (pixels - pixels.new_tensor(_IMAGENET_MEAN)) / pixels.new_tensor(_IMAGENET_STD)
    return pixels.permute(0, 3, 1, 2).contiguous()
