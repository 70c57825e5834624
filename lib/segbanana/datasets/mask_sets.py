"""A set of masks by case, without their scans: one file, a folder of them, labelled cases or a server's study."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from pathlib import Path

from segbanana.datasets.dataset_json import Dataset, read_dataset_json
from segbanana.datasets.datastore import FINAL_LABELS, INDEX_NAME, Datastore, read_datastore
from segbanana.datasets.layout import files_by_stem
from segbanana.datasets.pairing import meanings
from segbanana.errors import InputError
from segbanana.imaging.io.endings import stem_of


@dataclass(frozen=True)
class MaskSet:
    name: str
    files: Mapping[str, list[Path]]
    """By case."""
    dataset: Dataset = field(default_factory=Dataset)
    own_names: Mapping[str, Mapping[int, str]] = field(default_factory=dict)
    """By case, where something other than its file or the dataset names its values."""
    images: Path | None = None

    @classmethod
    def of(cls, path: Path, name: str) -> "MaskSet":
        if not path.exists():
            raise InputError(f"{path}: there is no such file or folder. Check the path.")
        inner = (path / each for each in (FINAL_LABELS, "labels", "masks", "labelsTr"))
        folder = path.parent if path.is_file() else next(filter(Path.is_dir, inner), path)
        near = (folder.absolute(), *folder.absolute().parents[: 1 + (folder.name == "final")])
        table = next((x for each in near if (x := each / "dataset.json").is_file()), None)
        index = read_datastore(x) if folder.name == "final" and (x := near[-1] / INDEX_NAME).exists() else Datastore()
        files: dict[str, list[Path]] = {}
        for stem, own in ({stem_of(path.name): [path]} if path.is_file() else files_by_stem(folder)).items():
            files.setdefault(stem_of(stem), []).extend(index.current(own))
        if not files:
            raise InputError(f"{path}: it holds no mask. Give the folder that has a labelmap for each case.")
        images = next(
            filter(Path.is_dir, (path / "images", path / "imagesTr", *[path] * (folder.name == "final"))), None
        )
        return cls(name, files, read_dataset_json(table) if table else Dataset(), index.names, images)

    def names_of(self, case: str) -> Mapping[int, str]:
        return self.own_names.get(case) or self.dataset.names


def paired(first: MaskSet, second: MaskSet) -> dict[str, tuple[str, str]]:
    """By case, what each set calls it. An ending such as _seg does not count."""
    theirs = {name: stem for stem in second.files for name in meanings(stem, corrections=True)[::-1]}
    theirs |= {stem: stem for stem in second.files}
    found = ((stem, [x for x in meanings(stem, corrections=True) if x in theirs]) for stem in first.files)
    return {names[0]: (stem, theirs[names[0]]) for stem, names in found if names}
