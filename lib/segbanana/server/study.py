"""A study's cases, and the supports that its submitted labels make."""

import itertools
import logging
from dataclasses import replace
from datetime import datetime
from pathlib import Path

import numpy as np

from segbanana.datasets.case import SupportCase
from segbanana.datasets.coverage import read_review
from segbanana.datasets.dataset_json import read_dataset_json
from segbanana.datasets.folder import read_supports
from segbanana.datasets.support_set import SupportSet
from segbanana.errors import InputError, SegBananaError
from segbanana.imaging.grid import AxisOrder
from segbanana.imaging.io import read_segmentation, read_volume
from segbanana.imaging.labels import Label
from segbanana.imaging.segmentation import Segmentation
from segbanana.imaging.volume import Volume
from segbanana.language.skills import FILE_NAME
from segbanana.server.datastore import OWN_FOLDER, StudyDatastore, no_such_case
from segbanana.server.history import History, Version
from segbanana.server.holds import ANONYMOUS
from segbanana.server.lessons import Lessons
from segbanana.server.naming import conformed
from segbanana.server.replies import Refusal, without_paths
from segbanana.server.sources import self_contained

logger = logging.getLogger(__name__)
ACCEPT = "segbanana accept"
"""The author of a label that came from the command line."""
_ORDERS = [
    AxisOrder(axes, flips)
    for axes in itertools.permutations(range(3))
    for flips in itertools.product((False, True), repeat=3)
]


class Study:
    def __init__(self, datastore: StudyDatastore, extra: Path | None) -> None:
        """`extra` is a folder of further supports."""
        self.datastore, self._extra = datastore, extra
        self._adopted: set[tuple[str, str]] = set()
        self.uploads = datastore.folder / OWN_FOLDER / "uploads"
        self.lessons = Lessons(datastore.folder / OWN_FOLDER / FILE_NAME, _ORDERS)
        self.skills = [self.lessons.path, *([extra / FILE_NAME] if extra else [])]
        self.folders = [datastore.folder, self.uploads, *([extra] if extra else [])]
        self.labels: tuple[Label, ...] = self.fixed_labels()
        """As of the last reading of the supports, for replies that must not wait for one."""
        try:
            self.supports()
        except SegBananaError as error:  # an archive may start later than we do
            logger.warning("%s", error)

    def fixed_labels(self) -> tuple[Label, ...]:
        table = self.datastore.folder / "dataset.json"
        return read_dataset_json(table).labels if table.exists() else ()

    def image(self, case: object) -> Path:
        if not isinstance(case, str) or not (uri := self.datastore.get_image_uri(case)):
            raise no_such_case()
        return self_contained(Path(uri))

    def supports(self, query: Volume | None = None, case: str | None = None) -> SupportSet:
        """As they are on disk now, without `case` and without any copy of `query`."""
        warnings = self.datastore.sync()
        extra = self.adopt()
        with self.datastore.writing:  # or a label could be read with the coverage of another version
            submitted = self._read(self.datastore.folder) if self.datastore.get_labeled_images() else SupportSet()
        submitted = replace(submitted, cases=tuple(each for each in submitted.cases if each.id != case))
        found = SupportSet(labels=self.fixed_labels())
        for more in (extra, submitted):
            found = found.merge(more)
        # Its scans have one channel, and calibration has to be for the supports as a run uses them.
        found = found.limited(1, "A scan on the server")
        self.labels = found.labels
        cases = tuple(each for each in found.cases if not (query and same_scan(each.volume, query)))
        notes = tuple(without_paths(note, self.folders) for note in (*found.warnings, *warnings))
        return SupportSet(cases, found.labels, notes)

    def adopt(self) -> SupportSet:
        """The further supports. A label that `segbanana accept` put there becomes that of the study's own case."""
        extra = self._read(self._extra) if self._extra else SupportSet()
        with self.datastore.writing:
            held = self.datastore.json()["objects"] if extra.cases else {}
            for case in (
                each for each in extra.cases if each.id in held and (each.id, each.digest) not in self._adopted
            ):
                self._adopted.add((case.id, case.digest))
                if case.label_file and read_review(case.label_file).accepted:
                    times = [datetime.fromisoformat(each.time).timestamp() for each in self.datastore.versions(case.id)]
                    if case.label_file.stat().st_mtime > max(times, default=0) + 1 and self._has_scan_of(case):
                        self.datastore.submit(case.id, case.segmentation, case.coverage, ACCEPT, None, case.origin)
        return extra

    def _has_scan_of(self, case: SupportCase) -> bool:
        try:
            held = read_volume(self.image(case.id))
        except InputError:
            return False
        return held.grid.matches(case.volume.grid) and np.array_equal(held.voxels, case.volume.voxels)

    def give_to_second_reader(self, case: str, user: str) -> None:
        self.image(case)
        with self.datastore.writing:
            second = self.datastore.second
            if user in (ANONYMOUS, *(each.author for each in self.datastore.versions(case))):
                raise Refusal(409, f"{user} has labelled {case} already, or is no name. Choose another reader.")
            if second.reader(case) != user and second.history.versions(case):
                raise Refusal(409, f"{second.reader(case)} has already read {case} as its second reader.")
            second.assign(case, user)

    def read_label(self, case: str, version: Version, history: History | None = None) -> Segmentation:
        names = version.names or {label.value: label.name for label in self.fixed_labels()}
        path = (history or self.datastore.history).file(case, version)
        return conformed(read_segmentation(path, read_volume(self.image(case)), names), self.labels)

    def add_case(self, case: str, scan: Path, author: str) -> str:
        """The id under which the study holds this scan. Two copies would be labelled twice, and differently."""
        volume = read_volume(scan)
        with self.datastore.writing:
            held = self.datastore.json()["objects"]
            for id in sorted(held, key=lambda id: id != case):
                if self._holds(id, held[id]["image"]["info"].get("shape"), volume):
                    return str(id)
            if case.casefold() in map(str.casefold, held):
                raise Refusal(409, f"The study has another scan named {case}. Choose another name.")
            return self.datastore.add_image(case, str(scan), {"user": author, "shape": sorted(volume.grid.shape)})

    def replace_case(self, case: str, scan: Path, info: dict[str, object]) -> None:
        """As the stock plugin expects, which uploads under the node's name. No submitted label loses its scan."""
        volume = read_volume(scan)
        with self.datastore.writing:
            if case in self.datastore.json()["objects"]:
                if self._holds(case, None, volume) and read_volume(self.image(case)).grid.matches(volume.grid):
                    return
                if case in self.datastore.get_labeled_images():
                    raise Refusal(409, f"The study has another scan named {case}, with a label. Rename this one.")
                self.datastore.remove_image(case)
            self.datastore.add_image(case, str(scan), info | {"shape": sorted(volume.grid.shape)})

    def _holds(self, case: str, shape: object, volume: Volume) -> bool:
        """The same voxels in the same place. Sizes are noted in the index, so that few scans are read twice."""
        if shape and shape != sorted(volume.grid.shape):
            return False
        try:
            held = read_volume(self.image(case))
        except InputError:
            return False
        if not shape:
            self.datastore.update_image_info(case, {"shape": sorted(held.grid.shape)})
        return any(order.apply_to_grid(held.grid).matches(volume.grid) for order in _orders(held, volume))

    def _read(self, folder: Path) -> SupportSet:
        try:
            return read_supports(folder, skip_damaged=True)
        except InputError as error:  # drawn slices and clicks still work
            return SupportSet(warnings=(f"Some supports were left out. {error}",))


def same_scan(first: Volume, second: Volume) -> bool:
    """Whether the voxels are the same, however the files order their axes and whatever their headers say."""
    return bool(_orders(first, second))


def _orders(first: Volume, second: Volume) -> list[AxisOrder]:
    turned = ((order, order.apply(first.voxels)) for order in _ORDERS)
    sample = np.s_[::7, ::7, ::3]
    return [
        order
        for order, voxels in turned
        if voxels.shape == second.voxels.shape
        and np.array_equal(voxels[sample], second.voxels[sample])
        and np.array_equal(voxels, second.voxels)
    ]
