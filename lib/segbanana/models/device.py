"""Where the models run."""

import torch


def pick_device(wish: str) -> torch.device:
    """The CPU stands in for a device that is not there: one settings file may serve several machines."""
    available = {"cuda": torch.cuda.is_available(), "mps": torch.backends.mps.is_available(), "cpu": True}
    if wish == "auto":
        return torch.device(next(name for name, there in available.items() if there))
    return torch.device(wish if available[wish] else "cpu")


def device_warnings(wish: str) -> list[str]:
    if wish in ("auto", pick_device(wish).type):
        return []
    return [f"PyTorch finds no {wish} device, so the models run on the CPU, which is slower."]
