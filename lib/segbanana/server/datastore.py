"""MONAI Label's folder datastore, made safe for threads, for crashes and for ids that clients choose."""

import functools
import hashlib
import json
import os
import re
import shutil
import threading
import time
from collections.abc import Callable, Mapping
from pathlib import Path
from typing import Any

from monailabel.datastore.local import DataModel, ImageLabelModel, LocalDatastore

from segbanana.atomic import atomic_path
from segbanana.datasets.case import Coverage, Origin
from segbanana.datasets.coverage import VERSION, coverage_entries, coverage_path, read_review
from segbanana.datasets.datastore import names_by_value
from segbanana.datasets.json_file import read_json_object
from segbanana.errors import InputError
from segbanana.imaging.io import segments, split_ending
from segbanana.imaging.io.channel_files import channel_file, channel_files
from segbanana.imaging.segmentation import Segmentation
from segbanana.server.history import History, Version, write_whole
from segbanana.server.replies import Refusal
from segbanana.server.second_reading import SecondReadings
from segbanana.server.sources import ENDINGS

FINAL, ORIGINAL = "final", "original"
OWN_FOLDER = "segbanana"
_FILE_NAME = re.compile(r'(?![. ])[^\x00-\x1f/\\:*?"<>|]+(?<![. ])')
_LONGEST_NAME = 200


def _current(method: Callable[..., Any]) -> Callable[..., Any]:
    """The inherited methods share one table without a lock, and learn of changed files too late."""

    @functools.wraps(method)
    def locked(self: "StudyDatastore", *args: Any, **kwargs: Any) -> Any:
        with self._index_lock:
            self.refresh()
            return method(self, *args, **kwargs)

    return locked


class StudyDatastore(LocalDatastore):
    def __init__(self, folder: Path) -> None:
        self.folder = folder.resolve()
        self.history = History(self.folder / OWN_FOLDER / "history")
        self.second = SecondReadings(self.folder / OWN_FOLDER)
        self.writing = threading.RLock()
        """Held while a case or its label changes, which can take seconds."""
        self._index_lock = threading.RLock()
        self._seen: list[set[str]] = []
        super().__init__(str(self.folder), extensions=[f"*{ending}" for ending in ENDINGS])
        for case, version in self.history.pending():  # the server stopped halfway through a submission
            if case in self._datastore.objects:
                self._publish(case, version)

    list_images = _current(LocalDatastore.list_images)
    get_labeled_images = _current(LocalDatastore.get_labeled_images)
    get_unlabeled_images = _current(LocalDatastore.get_unlabeled_images)
    get_image_uri = _current(LocalDatastore.get_image_uri)
    get_image_info = _current(LocalDatastore.get_image_info)
    get_label_uri = _current(LocalDatastore.get_label_uri)
    get_label_info = _current(LocalDatastore.get_label_info)
    update_image_info = _current(LocalDatastore.update_image_info)
    update_label_info = _current(LocalDatastore.update_label_info)
    datalist = _current(LocalDatastore.datalist)
    status = _current(LocalDatastore.status)
    json = _current(LocalDatastore.json)

    def refresh(self) -> None:
        with self._index_lock:
            folders = [Path(self._datastore.image_path()), self._labels(FINAL), self._labels(ORIGINAL)]
            for folder in folders:
                folder.mkdir(parents=True, exist_ok=True)
            names = [{entry.name for entry in os.scandir(folder)} for folder in folders]
            if names != self._seen:
                self._reconcile_datastore()
                self._seen = names

    def sequences(self, case: str) -> list[Path]:
        """The further files of a case that is named as nnU-Net names channels. They are for viewing."""
        scan = Path(self._datastore.image_path(), case + self.json()["objects"][case]["image"]["ext"])
        files = list(channel_files(scan).values())
        return files[1:] if files[:1] == [scan] else []

    def sync(self) -> list[str]:
        """Fetch what has changed elsewhere, and say what could not be used. A folder has nothing to fetch."""
        return []

    def add_image(self, image_id: str, image_filename: str, image_info: dict[str, Any]) -> str:
        ending = split_ending(image_filename)[1].removeprefix(".seg")
        check_name(image_id, "case id")
        if split_ending(image_id + ending)[0] != image_id or image_id.lower() in (OWN_FOLDER, "labels"):
            raise InputError(f"{image_id!r} is reserved, and cannot be a case id. Choose another.")
        path = Path(self._datastore.image_path(), image_id + ending)
        with atomic_path(path) as temporary:
            shutil.copyfile(image_filename, temporary)
        with self._index_lock:
            info = {**image_info, "ts": int(time.time()), "name": path.name}
            self._datastore.objects[image_id] = ImageLabelModel(image=DataModel(info=info, ext=ending))
            self._seen = []
            self._update_datastore_file()
        return image_id

    def remove_image(self, image_id: str) -> None:
        with self.writing:
            if not StudyDatastore.get_image_uri(self, image_id):
                raise no_such_case()
            for tag in self.get_labels_by_image_id(image_id):
                self.remove_label(image_id, tag)
            self.history.retire(image_id)
            self.second.retire(image_id)
            # Not its URI, which is where a link leads.
            Path(self._datastore.image_path(), image_id + self._datastore.objects[image_id].image.ext).unlink()
            self.refresh()

    def save_label(self, image_id: str, label_filename: str, label_tag: str, label_info: dict[str, Any]) -> str:
        if label_tag.casefold() == FINAL:
            raise ValueError("expected a final label to come through submit")
        check_name(label_tag, "tag")
        ending = split_ending(label_filename)[1].removeprefix(".seg")
        self._put_label(image_id, label_tag, Path(label_filename).read_bytes(), ending, label_info)
        return image_id

    def remove_label(self, label_id: str, label_tag: str) -> None:
        with self.writing:
            if self.get_label_uri(label_id, label_tag):
                if label_tag == FINAL:
                    self.versions(label_id)  # which keeps a label that was copied in
                self._drop_files(label_id, label_tag, keep=None)
                self.refresh()

    def submit(
        self,
        case: str,
        segmentation: Segmentation,
        coverage: Mapping[str, Coverage],
        author: str,
        series: str | None,
        origin: Origin | None = None,
    ) -> Version:
        covered = coverage_entries(coverage)
        names = {label.value: label.name for label in segmentation.labels}
        with self.writing:
            self.versions(case)
            facts = {"author": author, "names": names, "coverage": covered, "series": series, "origin": origin}
            # MONAI Label knows no ".seg.nrrd". The names and colours are in the header all the same.
            version = self.history.record(case, segments.encode(segmentation), ".nrrd", time.time(), **facts)
            self._publish(case, version)
        return version

    def export(self, case: str, segmentation: Segmentation) -> tuple[str | None, list[str]]:
        """Store a label where the scans come from: its series' UID and what was lost. A folder needs no copy."""
        return None, []

    def versions(self, case: str) -> list[Version]:
        """Oldest first. A `final` label that was copied in or edited by hand becomes a version here."""
        with self.writing:
            versions = self.history.versions(case)
            if not (uri := self.get_label_uri(case, FINAL)):
                return versions
            content = Path(uri).read_bytes()
            if versions and versions[-1].sha256 == hashlib.sha256(content).hexdigest():
                return versions
            sidecar = coverage_path(self._labels(FINAL) / f"{case}.nrrd")
            found = self.history.record(
                case,
                content,
                split_ending(uri)[1],
                Path(uri).stat().st_mtime,
                author="unknown",
                names=names_by_value(self.get_label_info(case, FINAL)),
                coverage=read_json_object(sidecar).get("labels") if sidecar.exists() else None,
                origin=read_review(Path(uri)).origin,
            )
            self.history.confirm(case, found)
            return [*versions, found]

    def versions_for(self, case: str, user: str) -> tuple[History, list[Version]]:
        """A second reader sees only their own."""
        if self.second.reader(case) == user:
            return self.second.history, self.second.history.versions(case)
        return self.history, self.versions(case)

    def _publish(self, case: str, version: Version) -> None:
        if version.coverage is not None:
            origin = {"origin": version.origin} if version.origin else {}
            content = json.dumps({"version": VERSION, "labels": version.coverage, **origin}, ensure_ascii=False)
            write_whole(coverage_path(self._labels(FINAL) / f"{case}.nrrd"), content.encode())
        info = {"label_names": {name: value for value, name in version.names.items()}, "user": version.author}
        self._put_label(case, FINAL, self.history.file(case, version).read_bytes(), version.ending, info)
        self.history.confirm(case, version)

    def _put_label(self, case: str, tag: str, content: bytes, ending: str, info: dict[str, Any]) -> None:
        if not StudyDatastore.get_image_uri(self, case):
            raise no_such_case()
        path = self._labels(tag) / (case + ending)
        write_whole(path, content)
        with self._index_lock:
            info = {**info, "ts": int(time.time()), "name": path.name}
            self._datastore.objects[case].labels[tag] = DataModel(info=info, ext=ending)
            self._seen = []
            self._update_datastore_file()
        self._drop_files(case, tag, keep=path)

    def _drop_files(self, case: str, tag: str, keep: Path | None) -> None:
        """An older file in another format would become the label again."""
        for ending in (*ENDINGS, ".seg.nrrd", *(() if keep else (".coverage.json",))):
            if (path := self._labels(tag) / (case + ending)) != keep:
                path.unlink(missing_ok=True)

    def _labels(self, tag: str) -> Path:
        return Path(self._datastore.label_path(tag))

    def _to_id(self, file: str) -> tuple[str, str]:
        stem = split_ending(file)[0]
        return stem, file[len(stem) :]

    def _list_files(self, path: str, patterns: list[str]) -> dict[str, str]:
        """Without hidden files, which are half written, and without segmentations that lie among the scans."""
        not_here = ".seg.nrrd" if path == self._datastore.image_path() else ()
        found = super()._list_files(path, patterns)
        names = [name for name in sorted(found) if not name.startswith(".") and not name.endswith(not_here)]
        return {name: name for name in names if not (not_here and self._is_further_sequence(Path(path, name)))}

    def _is_further_sequence(self, scan: Path) -> bool:
        """One that has ever had a label of its own stays a case."""
        if channel_file(scan, 0) in (None, scan) or not channel_files(scan):
            return False
        stem = split_ending(scan.name)[0]
        is_labelled = any((self._labels(FINAL) / (stem + ending)).exists() for ending in (*ENDINGS, ".seg.nrrd"))
        return not is_labelled and not self.history.versions(stem)

    def _update_datastore_file(self, lock: bool = True) -> None:
        """The inherited one writes in place, and a server that is killed meanwhile never starts again."""
        with self._index_lock:
            path = Path(self._datastore_config_path)
            write_whole(path, json.dumps(self._datastore.model_dump(exclude={"base_path"}), default=str).encode())
            self._config_ts = path.stat().st_mtime


def check_name(name: str, what: str) -> None:
    if not _FILE_NAME.fullmatch(name) or len(name.encode(errors="replace")) > _LONGEST_NAME:
        raise InputError(f'{name!r} cannot be a {what}. Use a plain name, without / \\ : * ? " < > | or an outer dot.')


def no_such_case() -> Refusal:
    return Refusal(404, "The study has no image with that id. /datastore/?output=all lists the ids.")
