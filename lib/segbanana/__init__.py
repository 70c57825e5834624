"""Label a study of scans with as little effort as possible."""

from importlib import import_module
from typing import TYPE_CHECKING, Any

from segbanana.context import Progress, RunContext
from segbanana.errors import Cancelled, InputError, ModelError, SegBananaError

if TYPE_CHECKING:
    from segbanana.imaging.marks import Box, Click, Lasso, Scribble
    from segbanana.session.calibrating import calibrate
    from segbanana.session.checking import check
    from segbanana.session.preparing import prepare
    from segbanana.session.result import Result
    from segbanana.session.session import Session, segment
    from segbanana.session.target import UnclearTarget
    from segbanana.settings import Settings
    from segbanana.training.training import train

__version__ = "0.2.0"
__all__ = [
    "Box",
    "Cancelled",
    "Click",
    "InputError",
    "Lasso",
    "ModelError",
    "Progress",
    "Result",
    "RunContext",
    "Scribble",
    "SegBananaError",
    "Session",
    "Settings",
    "UnclearTarget",
    "calibrate",
    "check",
    "prepare",
    "segment",
    "train",
]

# Imported on first use, so that `segbanana --help` does not wait for them.
_LAZY = {
    "Box": "imaging.marks",
    "Click": "imaging.marks",
    "Lasso": "imaging.marks",
    "Scribble": "imaging.marks",
    "prepare": "session.preparing",
    "Result": "session.result",
    "Session": "session.session",
    "segment": "session.session",
    "calibrate": "session.calibrating",
    "check": "session.checking",
    "train": "training.training",
    "Settings": "settings",
    "UnclearTarget": "session.target",
}


def __getattr__(name: str) -> Any:
    if name in _LAZY:
        return getattr(import_module(f"segbanana.{_LAZY[name]}"), name)
    raise AttributeError(f"module 'segbanana' has no attribute {name!r}")
