"""The folders of the models that were trained or used on this machine, so that a purge can name them.

Each has a small file of its own in the cache's folder, so that processes need no lock.
"""

import json
import os
from contextlib import suppress
from pathlib import Path

from segbanana.atomic import atomic_path
from segbanana.cache import SCRATCH_PREFIX, cache_folder, content_key

VERSION = 1


def remember_model(source: object, cache_gb: float) -> None:
    """If `source` is a folder. A list that cannot be written must not stop a run."""
    if not (cache_gb and isinstance(source, str | os.PathLike)):
        return
    with suppress(OSError):
        folder = Path(source).resolve()
        # A purge deletes scratch folders itself.
        if not folder.name.startswith(SCRATCH_PREFIX) and _read(note := _note(folder)) != folder:
            note.parent.mkdir(parents=True, exist_ok=True, mode=0o700)
            with atomic_path(note) as temporary:
                temporary.write_text(json.dumps({"version": VERSION, "folder": str(folder)}), encoding="ascii")


def forget_model(folder: Path) -> None:
    with suppress(OSError):
        _note(folder).unlink()


def known_models() -> tuple[list[Path], int]:
    """Their folders, and how many entries of the list cannot be read."""
    try:
        found = [_read(note) for note in list_folder().iterdir() if not note.name.startswith(".")]
    except OSError as error:
        return [], int(not isinstance(error, FileNotFoundError | NotADirectoryError))
    return sorted(filter(None, found)), found.count(None)


def list_folder() -> Path:
    return cache_folder() / "known-models"


def _note(folder: Path) -> Path:
    return list_folder() / f"{content_key(VERSION, str(folder))[:32]}.json"


def _read(note: Path) -> Path | None:
    try:
        stored = json.loads(note.read_bytes())
        return Path(stored["folder"]) if stored["version"] == VERSION else None
    except (OSError, ValueError, LookupError, TypeError):
        return None
