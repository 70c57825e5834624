"""Where the models run, and in which precision."""

from contextlib import AbstractContextManager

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


def has_bfloat16(device: torch.device) -> bool:
    """In hardware. Emulated, it is slower than float32."""
    if device.type == "cpu":
        return torch.cpu._is_avx512_bf16_supported()
    return device.type == "cuda" and torch.cuda.is_bf16_supported(including_emulation=False)


def fastest_precision(device: torch.device) -> AbstractContextManager:
    native = has_bfloat16(device)
    return torch.autocast(device.type if native else "cpu", torch.bfloat16, enabled=native)


def arithmetic(device: torch.device) -> tuple[str, bool]:
    """For a cache key: machines that share a cache may compute slightly different numbers."""
    return device.type, has_bfloat16(device)
