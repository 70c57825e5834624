"""A second reader's labels. They lie apart from the first's, and teach nothing."""

import time
from collections.abc import Mapping
from pathlib import Path
from typing import Literal

from pydantic import BaseModel

from segbanana.datasets.case import Coverage, Origin
from segbanana.datasets.coverage import coverage_entries, coverage_path, write_coverage
from segbanana.imaging.io import segments
from segbanana.imaging.segmentation import Segmentation
from segbanana.server.history import History, Version, write_whole


class _Assignment(BaseModel):
    format: Literal[1] = 1
    user: str


class SecondReadings:
    def __init__(self, own_folder: Path) -> None:
        self._labels, self._cases = own_folder / "second-reader", own_folder / "second-history"
        self.history = History(self._cases)

    def reader(self, case: str) -> str | None:
        file = self._cases / case / "reader"
        return _Assignment.model_validate_json(file.read_bytes()).user if file.is_file() else None

    def cases_of(self, user: str) -> list[str]:
        return [
            file.parent.name for file in sorted(self._cases.glob("*/reader")) if self.reader(file.parent.name) == user
        ]

    def assign(self, case: str, user: str) -> None:
        write_whole(self._cases / case / "reader", _Assignment(user=user).model_dump_json().encode())

    def submit(
        self, case: str, segmentation: Segmentation, coverage: Mapping[str, Coverage], author: str, origin: Origin
    ) -> Version:
        content, names = segments.encode(segmentation), {label.value: label.name for label in segmentation.labels}
        facts = {"author": author, "names": names, "coverage": coverage_entries(coverage), "origin": origin}
        version = self.history.record(case, content, ".seg.nrrd", time.time(), **facts)
        write_whole(self._label(case), content)
        write_coverage(coverage_path(self._label(case)), coverage, origin)
        self.history.confirm(case, version)
        return version

    def retire(self, case: str) -> None:
        self.history.retire(case)
        for file in (self._label(case), coverage_path(self._label(case))):
            file.unlink(missing_ok=True)

    def _label(self, case: str) -> Path:
        return self._labels / f"{case}.seg.nrrd"
