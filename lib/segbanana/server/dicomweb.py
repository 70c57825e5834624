"""A study in a DICOMweb archive: series are the cases, and DICOM SEGs their labels.

MONAI Label's own class needs dcmqi, names segments by their position, and lists labels from a two-hour cache.
"""

import functools
import hashlib
import re
import tempfile
import threading
import time
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import platformdirs
import pydicom
import requests
from monailabel.config import settings
from monailabel.datastore.dicom import DICOMwebClientX

from segbanana.cache import SCRATCH_PREFIX
from segbanana.datasets.case import Coverage
from segbanana.errors import InputError
from segbanana.imaging.io import nrrd_file, read_segmentation, read_volume, write_segmentation
from segbanana.imaging.segmentation import Segmentation
from segbanana.imaging.volume import Volume
from segbanana.server.datastore import FINAL, OWN_FOLDER, StudyDatastore
from segbanana.server.replies import Refusal

_TIMEOUT_SECONDS = 60
_LISTED_SECONDS = 10
_UID = re.compile(r"\d+(\.\d+)+")
_SHOWN = ("StudyDate", "StudyTime", "Modality", "PatientID", "StudyInstanceUID", "SeriesInstanceUID")


class ArchiveDatastore(StudyDatastore):
    """The folder holds the series that have been opened, and what DICOM has no place for: coverage and authors."""

    def __init__(self, url: str) -> None:
        session = requests.Session()
        session.request = functools.partial(_with_timeout, session.request)  # type: ignore[method-assign]
        if user := settings.MONAI_LABEL_DATASTORE_USERNAME or settings.MONAI_LABEL_DICOMWEB_USERNAME:
            session.auth = user, settings.MONAI_LABEL_DATASTORE_PASSWORD or settings.MONAI_LABEL_DICOMWEB_PASSWORD
        self._client = DICOMwebClientX(
            url,
            session,
            qido_url_prefix=settings.MONAI_LABEL_QIDO_PREFIX,
            wado_url_prefix=settings.MONAI_LABEL_WADO_PREFIX,
            stow_url_prefix=settings.MONAI_LABEL_STOW_PREFIX,
        )
        self._client.set_http_retry_params(retry=False)
        self._series: dict[str, Any] = {}
        self._listed = -float("inf")
        self._segs: dict[str, tuple[str, str]] = {}
        """By a SEG's series UID: when it was made, and the series that it labels."""
        self._unusable: dict[str, str] = {}
        self._fetching = threading.Lock()
        own = platformdirs.user_data_path("segbanana") / "dicomweb" / hashlib.sha256(url.encode()).hexdigest()[:16]
        super().__init__(Path(settings.MONAI_LABEL_DATASTORE_CACHE_PATH or own))

    def list_images(self) -> list[str]:
        if time.monotonic() - self._listed > _LISTED_SECONDS:
            self._series, self._listed = self._search(settings.MONAI_LABEL_DICOMWEB_SEARCH_FILTER), time.monotonic()
        return list(self._series)

    def get_unlabeled_images(self, *_: Any) -> list[str]:
        return sorted(set(self.list_images()) - set(self.get_labeled_images()))

    def status(self) -> dict[str, Any]:
        """From the last listing: `/info` must not wait for the archive."""
        return {"total": len(self._series), "completed": len(self.get_labeled_images()), "label_tags": {}}

    def get_image_uri(self, image_id: str) -> str:
        if not super().get_image_uri(image_id) and image_id in self.list_images():
            with self._fetching:
                if not super().get_image_uri(image_id):
                    self._convert(image_id)
        return str(super().get_image_uri(image_id))

    def add_image(self, image_id: str, image_filename: str, image_info: dict[str, Any]) -> str:
        raise Refusal(409, "This study is a DICOMweb archive. Send the series to the archive, and open it from there.")

    def sync(self) -> list[str]:
        """A series' newest SEG is its label, whoever made it."""
        with self.writing:
            self._listed = -float("inf")
            cases, segs = set(self.list_images()), self._search({"Modality": "SEG"})
            self._segs = {uid: self._segs.get(uid) or self._describe(seg) for uid, seg in segs.items()}
            for case in self.get_labeled_images():
                if (series := self.versions(case)[-1].series) and series not in segs:
                    self.remove_label(case, FINAL)
            for uid, (_, case) in sorted(self._segs.items(), key=lambda item: item[1]):
                if case in cases and uid not in {*self._unusable, *(x.series for x in self.history.versions(case))}:
                    self._import(case, segs[uid])
            return [warning for uid, warning in self._unusable.items() if uid in segs]

    def export(self, case: str, segmentation: Segmentation) -> tuple[str | None, list[str]]:
        with tempfile.TemporaryDirectory(prefix=SCRATCH_PREFIX) as scratch:
            warnings = write_segmentation(segmentation, path := Path(scratch, "label.dcm"), self._dicom_volume(case))
            seg = pydicom.dcmread(path)
        with _archive():
            if self._client.store_instances([seg]).get("FailedSOPSequence"):
                raise Refusal(502, "The DICOMweb archive refused the label. Its log says why. Nothing was stored.")
        return str(seg.SeriesInstanceUID), warnings

    def _search(self, filters: dict[str, Any]) -> dict[str, Any]:
        with _archive():
            found = map(pydicom.Dataset.from_json, self._client.search_for_series(search_filters=filters))
            # A UID becomes a file name.
            return {str(x.SeriesInstanceUID): x for x in found if _UID.fullmatch(x.get("SeriesInstanceUID", ""))}

    def _describe(self, seg: Any) -> tuple[str, str]:
        with _archive():
            tags = self._client.retrieve_series_metadata(seg.StudyInstanceUID, seg.SeriesInstanceUID)[0]
        header = pydicom.Dataset.from_json(
            {tag: tags[tag] for tag in ("00080023", "00080033", "00081115") if tag in tags}
        )
        referred = header.get("ReferencedSeriesSequence") or [{}]
        made = f"{header.get('ContentDate', '')}{header.get('ContentTime', '')}"
        return made, str(referred[0].get("SeriesInstanceUID", ""))

    def _import(self, case: str, seg: Any) -> None:
        uid = str(seg.SeriesInstanceUID)
        try:
            self.get_image_uri(case)
            with tempfile.TemporaryDirectory(prefix=SCRATCH_PREFIX) as scratch:
                self._download(seg, Path(scratch))
                found = read_segmentation(Path(scratch, "0.dcm"), self._dicom_volume(case))
        except InputError as error:
            self._unusable[uid] = f"The archive's SEG {uid} was left out. {error}"
            return
        shown = {name: Coverage() for name, mask in found.masks.items() if mask.count}
        self.submit(case, found, shown, "the archive", uid)

    def _convert(self, case: str) -> None:
        volume, series = self._dicom_volume(case), self._series[case]
        if volume.is_colour:
            raise InputError(f"{volume.name} is in colour, which a DICOMweb study cannot serve. Export it to a folder.")
        with tempfile.TemporaryDirectory(prefix=SCRATCH_PREFIX) as scratch:
            (path := Path(scratch, "scan.nrrd")).write_bytes(nrrd_file.encode(volume.voxels, volume.grid))
            super().add_image(case, str(path), {key: str(series.get(key, "")) for key in _SHOWN})

    def _dicom_volume(self, case: str) -> Volume:
        folder = self.folder / OWN_FOLDER / "dicom" / case
        if not folder.is_dir():
            if case not in self.list_images():
                raise Refusal(404, "That series is no longer in the DICOMweb archive. Take the next case.")
            folder.parent.mkdir(parents=True, exist_ok=True)
            # Renamed when whole, or an interrupted download would pass for a short scan.
            with tempfile.TemporaryDirectory(dir=folder.parent) as scratch:
                (partial := Path(scratch, "series")).mkdir()
                self._download(self._series[case], partial)
                partial.rename(folder)
        return read_volume(folder)

    def _download(self, series: Any, folder: Path) -> None:
        with _archive():
            for n, instance in enumerate(self._client.iter_series(series.StudyInstanceUID, series.SeriesInstanceUID)):
                instance.save_as(folder / f"{n}.dcm")


def _with_timeout(request: Any, *args: Any, **options: Any) -> Any:
    return request(*args, **options | {"timeout": _TIMEOUT_SECONDS})


@contextmanager
def _archive() -> Iterator[None]:
    try:
        yield
    except requests.RequestException as error:
        cause = "gives no answer" if error.response is None else f"answers with status {error.response.status_code}"
        raise Refusal(502, f"The DICOMweb archive {cause}. Check that it runs, and its URL and password.") from error
