"""Find out which scans the known models learnt from. No model is ever changed."""

from collections.abc import Collection
from dataclasses import dataclass
from pathlib import Path

from segbanana.models.fitted.folder import MANIFEST, PREVIOUS
from segbanana.models.fitted.known import known_models
from segbanana.models.fitted.manifest import Manifest


@dataclass(frozen=True)
class KnownModels:
    scans: dict[Path, set[str]]
    """By folder, the `scan_id` of each case, labelled or not."""
    gone: list[Path]
    """Moved, deleted or out of reach."""
    unreadable: list[Path]
    damaged_entries: int

    @classmethod
    def read(cls) -> "KnownModels":
        listed, damaged = known_models()
        scans, unreadable = dict[Path, set[str]](), list[Path]()
        for folder in filter(_holds_model, dict.fromkeys(x for each in listed for x in (each, each / PREVIOUS))):
            try:  # the manifest alone: damaged weights have still seen the case
                manifest = Manifest.model_validate_json((folder / MANIFEST).read_bytes())
                scans[folder] = {case.scan for case in manifest.cases}
            except (OSError, ValueError):
                unreadable.append(folder)
        gone = [folder for folder in listed if not (_holds_model(folder) or _holds_model(folder / PREVIOUS))]
        return cls(scans, gone, unreadable, damaged)

    def that_saw(self, owners: Collection[str]) -> list[Path]:
        return [folder for folder, scans in self.scans.items() if not scans.isdisjoint(owners)]


def _holds_model(folder: Path) -> bool:
    try:
        return (folder / MANIFEST).is_file()
    except OSError:  # a closed folder may well hold one
        return True
