"""Where SegBanana's own server lies on this computer, and whether it is up to date."""

from __future__ import annotations

import hashlib
import json
import os
import platform
import shutil
import sys
from pathlib import Path
from typing import Any

from .Errors import SegBananaError

VERSION = 1
MODULE = Path(__file__).resolve().parents[1]
IS_WINDOWS = sys.platform == "win32"


def defaultHome() -> Path:
    """Outside Slicer's own folders, so that it outlives an upgrade of Slicer."""
    usual = {"win32": "AppData/Local", "darwin": "Library/Application Support"}.get(sys.platform, ".local/share")
    chosen = os.environ.get("LOCALAPPDATA" if IS_WINDOWS else "XDG_DATA_HOME")
    return Path(os.environ.get("SEGBANANA_HOME") or Path(chosen or Path.home() / usual, "SegBanana"))


class Installation:
    def __init__(self, home: Path) -> None:
        self.folder, self.sample, self.drafts = home / "server", home / "sample", home / "drafts"
        self.environment, self.models = self.folder / "environment", self.folder / "models"
        self.python = self.environment / ("Scripts/python.exe" if IS_WINDOWS else "bin/python")
        self.config, self.receipt = self.models / "settings.toml", self.folder / "installed.json"
        wheels = sorted((MODULE / "Resources").glob("segbanana-*.whl"))
        checkout = MODULE.parents[1]
        self.source = wheels[-1] if wheels else checkout if (checkout / "pyproject.toml").is_file() else None
        """The wheel in the extension, or the checkout that the module runs from."""
        self._revision = hashlib.sha256(wheels[-1].read_bytes()).hexdigest() if wheels else "checkout"

    @property
    def state(self) -> str:
        """`absent`, `unfinished`, `outdated` or `ready`."""
        if not (self.noted() and self.python.exists()):
            return "unfinished" if self.folder.exists() else "absent"
        return "ready" if self.source is None or self.noted().get("revision") == self._revision else "outdated"

    def noted(self) -> dict[str, Any]:
        try:
            return dict(json.loads(self.receipt.read_bytes()))
        except (OSError, ValueError, TypeError):
            return {}

    def note(self, python: str) -> None:
        noted = {"version": VERSION, "revision": self._revision, "system": system(), "python": python}
        self.receipt.write_text(json.dumps(noted), "utf-8")

    def remove(self) -> None:
        """Studies, drafts and the sample's labels lie elsewhere, and stay."""
        try:
            self.receipt.unlink(missing_ok=True)
            if self.folder.exists():
                shutil.rmtree(self.folder)
        except OSError as error:
            raise SegBananaError(f"Cannot remove {error.filename}: {error.strerror}. Close other Slicers.") from None


def system() -> str:
    return f"{platform.system()} {platform.machine()}"
