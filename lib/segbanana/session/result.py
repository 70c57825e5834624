"""What a run returns."""

import os
from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from pathlib import Path

import numpy as np
import SimpleITK as sitk
from numpy.typing import NDArray

from segbanana.imaging.error_map import ErrorMaps
from segbanana.imaging.io import to_sitk
from segbanana.imaging.io.writing import error_image
from segbanana.imaging.segmentation import Segmentation
from segbanana.imaging.volume import Volume
from segbanana.language.names import exact_label
from segbanana.report.schema import Report
from segbanana.session.outputs import Outputs, check_output, write_outputs
from segbanana.session.trajectories.writing import History, export_files, write_folder


@dataclass(frozen=True, eq=False)
class Result:
    """The masks on the input's grid, and the critic's report on them."""

    volume: Volume = field(repr=False)
    segmentation: Segmentation = field(repr=False)
    report: Report = field(repr=False)
    inputs: tuple[Path, ...] = ()
    """The files and folders the run read, which `save` never replaces."""
    history: History | None = field(default=None, repr=False)
    errors: ErrorMaps | None = field(default=None, repr=False)
    doubts: Mapping[str, float] = field(default_factory=dict, repr=False)
    """What each volume's interval was made from."""
    keep: Callable[[], None] | None = field(default=None, repr=False)
    """Called once it is saved, so that it can be corrected from the file."""
    initial: Path | None = None
    """The file that it went on from, which it may replace."""

    @property
    def labelmap(self) -> sitk.Image:
        """One value a voxel, as in `report["labels"]`. Where labels overlap, the smaller one wins."""
        return to_sitk(self.segmentation, self.volume)

    def error_map(self, label: str | None = None) -> sitk.Image:
        """Each voxel's chance of being wrong, in percent: for one label, or else the highest of them all."""
        return error_image(self.error_percent(label), self.volume)

    def error_percent(self, label: str | None = None) -> NDArray[np.uint8]:
        names = list(self.segmentation.masks)
        names = names if label is None else [exact_label(label, names, "label")]
        return self.errors.percent(names) if self.errors else np.zeros(self.volume.grid.shape, dtype=np.uint8)

    def save(self, path: str | os.PathLike[str], overwrite: bool = False, *, error_map: bool = False) -> Outputs:
        """Write the labelmap to `path`, with the JSON and HTML reports beside it, and the error map if asked.

        Raises `InputError` rather than replace a file that is not SegBanana's own and unchanged, unless `overwrite`.
        """
        check_output(Path(path), self.volume, overwrite, self.inputs, error_map=error_map, initial=self.initial)
        return write_outputs(Path(path), [self], error_map=error_map)[0]

    def save_trajectories(self, folder: str | os.PathLike[str], overwrite: bool = False) -> None:
        """Write every candidate and edit, accepted or rejected, to `folder` as JSON Lines and images."""
        write_folder(Path(folder), export_files(self), overwrite)
