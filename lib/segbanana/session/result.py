"""What a run returns."""

import os
from dataclasses import dataclass, field
from pathlib import Path

import SimpleITK as sitk

from segbanana.imaging.io import to_sitk
from segbanana.imaging.segmentation import Segmentation
from segbanana.imaging.volume import Volume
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

    @property
    def labelmap(self) -> sitk.Image:
        """One value a voxel, as in `report["labels"]`. Where labels overlap, the smaller one wins."""
        return to_sitk(self.segmentation, self.volume)

    def save(self, path: str | os.PathLike[str], overwrite: bool = False) -> Outputs:
        """Write the labelmap to `path`, with the JSON and HTML reports beside it.

        Raises `InputError` rather than replace a file that is not SegBanana's own and unchanged, unless `overwrite`.
        """
        check_output(Path(path), self.volume, overwrite, self.inputs)
        return write_outputs(Path(path), [(self.volume, self.segmentation, self.report)])[0]

    def save_trajectories(self, folder: str | os.PathLike[str], overwrite: bool = False) -> None:
        """Write every candidate and edit, accepted or rejected, to `folder` as JSON Lines and images."""
        write_folder(Path(folder), export_files(self), overwrite)
