"""What a MONAI Label datastore's index says about its final labels."""

import unicodedata
from collections.abc import Collection, Mapping
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from segbanana.datasets.json_file import read_json_object
from segbanana.errors import InputError

INDEX_NAME, FINAL_LABELS = "datastore_v2.json", "labels/final"


@dataclass(frozen=True)
class Datastore:
    images_dir: str = ""
    names: Mapping[str, Mapping[int, str]] = field(default_factory=dict)
    """By case id, then by value."""
    label_files: frozenset[str] = frozenset()
    """The current ones: a label submitted again in another format leaves the older file behind."""

    def current(self, labels: list[Path]) -> list[Path]:
        return [file for file in labels if file.name in self.label_files] or labels


def read_datastore(path: Path) -> Datastore:
    content = read_json_object(path)
    try:
        finals = {case: entry.get("labels", {}).get("final", {}) for case, entry in content.get("objects", {}).items()}
        names = {unicodedata.normalize("NFC", case): names_by_value(x.get("info", {})) for case, x in finals.items()}
        files = frozenset(case + final["ext"] for case, final in finals.items() if "ext" in final)
    except (AttributeError, KeyError, TypeError, ValueError) as error:
        raise InputError(f"{path}: it is not a MONAI Label index. Move it away, or restore it.") from error
    return Datastore(str(content.get("images_dir") or ""), names, files)


def names_by_value(info: Mapping[str, Any], values: Collection[int] = ()) -> dict[int, str]:
    """From the `info` that a client saved with a label, whose voxels hold `values`. Empty where it is malformed."""
    try:
        if listed := info.get("label_info"):
            # MONAI Label's Slicer plugin numbers the voxels in list order, while its `idx` also counts the segments
            # that it left out. Only a value past the list's end shows that `idx` is meant.
            by_idx = max(values, default=0) > len(listed)
            return {int(x["idx"]) if by_idx else place: str(x["name"]) for place, x in enumerate(listed, 1)}
        table = info.get("label_names") or info.get("params", {}).get("label_names") or {}
        if isinstance(table, list):
            return dict(enumerate((str(name) for name in table if name != "background"), 1))
        return {int(value): str(name) for name, value in table.items() if int(value)}
    except (AttributeError, KeyError, TypeError, ValueError):
        return {}
