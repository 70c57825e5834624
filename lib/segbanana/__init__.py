"""Label a scan without training a model."""

from importlib import import_module
from typing import TYPE_CHECKING, Any

from segbanana.context import Progress, RunContext
from segbanana.errors import Cancelled, InputError, ModelError, SegBananaError

if TYPE_CHECKING:
    from segbanana.pipeline.guidance import Box, Click
    from segbanana.pipeline.result import Result
    from segbanana.pipeline.session import Session, segment
    from segbanana.pipeline.target import UnclearTarget
    from segbanana.pipeline.trials import calibrate
    from segbanana.settings import Settings

__version__ = "0.1.0"
__all__ = [
    "Box",
    "Cancelled",
    "Click",
    "InputError",
    "ModelError",
    "Progress",
    "Result",
    "RunContext",
    "SegBananaError",
    "Session",
    "Settings",
    "UnclearTarget",
    "calibrate",
    "segment",
]

# Imported on first use, so that `segbanana --help` does not wait for them.
_LAZY = {
    "Box": "pipeline.guidance",
    "Click": "pipeline.guidance",
    "Result": "pipeline.result",
    "Session": "pipeline.session",
    "segment": "pipeline.session",
    "calibrate": "pipeline.trials",
    "Settings": "settings",
    "UnclearTarget": "pipeline.target",
}


def __getattr__(name: str) -> Any:
    if name in _LAZY:
        return getattr(import_module(f"segbanana.{_LAZY[name]}"), name)
    raise AttributeError(f"module 'segbanana' has no attribute {name!r}")
