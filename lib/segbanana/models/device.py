"""Where the models run."""

import torch

from segbanana.errors import InputError


def pick_device(wish: str) -> torch.device:
    available = {"cuda": torch.cuda.is_available(), "mps": torch.backends.mps.is_available(), "cpu": True}
    if wish == "auto":
        return torch.device(next(name for name, there in available.items() if there))
    if not available[wish]:
        raise InputError(f"PyTorch finds no {wish} device on this machine. Use --device auto or --device cpu.")
    return torch.device(wish)
