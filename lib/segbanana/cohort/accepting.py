"""Accept a case: read its labelmap as a support, check it against the others, and add it to their folder."""

import re
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from pathlib import Path

import numpy as np
from filelock import FileLock

from segbanana.cohort.batch.naming import case_key, holds_dicom, shown_name
from segbanana.cohort.conversion import as_nrrd
from segbanana.cohort.corrections import as_segmented
from segbanana.context import RunContext
from segbanana.datasets.adding import Places, add_case
from segbanana.datasets.case import Coverage, Origin, SupportCase
from segbanana.datasets.case_reading import read_case
from segbanana.datasets.coverage import coverage_path, read_coverage
from segbanana.datasets.dataset_json import read_dataset_json
from segbanana.datasets.folder import read_supports
from segbanana.datasets.support_set import SupportSet
from segbanana.errors import InputError, SegBananaError
from segbanana.imaging.identity import is_same_scan, masks_id
from segbanana.imaging.io import read_channels, read_segmentation, split_ending
from segbanana.imaging.io.channel_files import channel_files
from segbanana.imaging.io.choice import Choice
from segbanana.imaging.io.endings import DETACHED, stem_of
from segbanana.imaging.io.raster import Header
from segbanana.imaging.labels import name_key
from segbanana.imaging.segmentation import Mask, Segmentation
from segbanana.imaging.volume import Volume
from segbanana.report.schema import Report
from segbanana.session.beside import names_beside, report_beside
from segbanana.session.outputs import file_hash
from segbanana.session.vetting import Vetting
from segbanana.settings import Settings

_FILE_NAME = re.compile(r'(?![. ])[^\x00-\x1f/\\:*?"<>|]{1,100}(?<![. ])')


@dataclass(frozen=True)
class Offer:
    """A labelled scan, and what the user says of it."""

    image: Path
    labelmap: Path
    choice: Choice
    name: str | None = None
    names: Mapping[int, str] | None = None
    absent: Sequence[str] = ()
    partial: bool | None = None
    origin: Origin | None = None


@dataclass(frozen=True)
class Accepted:
    case: SupportCase
    labelmap: Path | None
    """None if the folder had this very label already."""
    cases: int
    warnings: list[str]
    doubts: list[str] | None = None
    """None if it was not checked."""
    replaced: Path | None = None


def accept(offer: Offer, folder: Path, settings: Settings | None, overwrite: bool, context: RunContext) -> Accepted:
    """Without `settings`, nothing is checked."""
    try:
        places = Places.of(folder, offer.image)
        first = _Addition(offer, places, overwrite)
        if first.is_there:
            return Accepted(first.case, None, len(first.supports.cases), first.warnings)
        vetting = settings and Vetting(first.case, first.supports, settings)
        doubts = vetting.doubts(context) if vetting and vetting.labels else None
        folder.mkdir(parents=True, exist_ok=True)
        with FileLock(folder / ".accept.lock"):
            now = _Addition(offer, places, overwrite)  # another case may have taken its name or a value meanwhile
            labelmap, replaced = add_case(places, now.case, now.files)
    except OSError as error:
        raise SegBananaError(f"{folder} cannot be written: {error.strerror}. Check it and its free space.") from error
    count = len({now.case.id, *(each.id for each in now.supports.cases)})
    return Accepted(now.case, labelmap, count, now.warnings, doubts, replaced)


class _Addition:
    """Raises InputError unless the case can be added as the folder is now."""

    def __init__(self, offer: Offer, places: Places, overwrite: bool) -> None:
        self._offer, self._places, self.warnings = offer, places, list[str]()
        self.supports = SupportSet(labels=places.dataset.labels)
        if places.labelmaps():
            self.supports = read_supports(places.folder, skip_damaged=True)
        self._channels = channel_files(offer.image) if offer.choice.channel is None else {}
        self._channels = self._channels if len(self._channels) > 1 else {}
        count = max(len(self._channels), len(places.dataset.modalities), 1)
        (volume,) = read_channels(offer.image, count, offer.choice)
        same = next((each for each in self.supports.cases if is_same_scan(each.volume, volume)), None)
        name = stem_of(same.label_file.name) if same and same.label_file else self._name(volume)
        self.files = {} if same else self._files(name, volume)
        self.case = self._case(name, volume, same.volume if same else volume)
        self.is_there = same is not None and (same.coverage, masks_id(same.segmentation)) == (
            self.case.coverage,
            masks_id(self.case.segmentation),
        )
        if name in places.labelmaps() and not (overwrite or self.is_there):
            raise InputError(
                f"{places.folder} has another label for this scan, as {same.id if same else name}.\n"
                "Give --overwrite to replace it. The earlier one is then kept in a folder named replaced."
            )

    def _name(self, volume: Volume) -> str:
        offer, image = self._offer, self._offer.image.resolve()
        stem = stem_of(self._channels[0].name).removesuffix("_0000") if self._channels else stem_of(image.name)
        parts = {"series": offer.choice.series, "frame": volume.frame}
        own = stem + "".join(f"-{key}-{value}" for key, value in parts.items() if value is not None)
        name = shown_name(own, image) if offer.name is None else offer.name
        if not _FILE_NAME.fullmatch(name) or split_ending(name)[1] or name.casefold() in ("labels", "segbanana"):
            raise InputError(f"{name!r} cannot be a case's name. Give --name a plain one, without an ending.")
        return name

    def _files(self, name: str, volume: Volume) -> dict[str, Path | bytes]:
        """None where the folder has the scan already, as a study does."""
        offer, wanted = self._offer, (case_key(name), case_key(f"{name}_0000"))
        if held := [(stem, files[0]) for stem, files in self._places.scans().items() if case_key(stem) in wanted]:
            theirs = read_channels(held[0][1], 1, Choice(offer.choice.series, 0 if volume.others else None))[0]
            if not (held[0][0].startswith(name) and is_same_scan(theirs, volume)):
                raise InputError(f"{self._places.folder} has another scan named {name}. Give this one a --name.")
            return {}
        ending = split_ending(offer.image.name)[1].removeprefix(".seg")
        is_plain = ending not in ("", *DETACHED) and not holds_dicom(offer.image)
        if self._channels:
            return {f"{name}_{n:04}{ending}": file for n, file in self._channels.items()}
        if is_plain and offer.choice.channel is None and (Header.of(volume).frames == 1 or volume.others):
            return {name + ending: offer.image}
        return {f"{name}.nrrd": as_nrrd(volume)}

    def _case(self, name: str, volume: Volume, held: Volume) -> SupportCase:
        """On the folder's own copy of the scan, which may store its axes in another order."""
        offer, dataset, report = self._offer, self._places.dataset, report_beside(self._offer.labelmap, volume.frame)
        sought = names_beside(offer.labelmap, volume.frame)
        names = (
            offer.names or sought or _names_nearby(offer.labelmap) or {x.value: x.name for x in self.supports.labels}
        )
        found = as_segmented(read_segmentation(offer.labelmap, volume, names), {} if offer.names else sought)
        origin = offer.origin or _origin(offer.labelmap, found, report)
        found = found if held.grid.matches(volume.grid) else read_segmentation(found, held)
        coverage = self._coverage(found, report if held.grid.matches(volume.grid) else None)
        case = read_case(name, held, found, coverage=coverage, called="The labelmap")
        self.warnings += [*volume.warnings, *case.segmentation.warnings]
        if not any(case.segmentation.masks[label].count for label in case.coverage) and not offer.absent:
            raise InputError(f"{offer.labelmap.name} is empty. Label the case first, or say what is --absent.")
        (case,) = SupportSet.of([case], self.supports.labels).cases
        labels = tuple(label for label in case.segmentation.labels if label.name in case.coverage)
        self._check_names([x.name for x in labels], [str(x.value) for x in labels if not x.named], bool(dataset.names))
        masks = {label.name: case.segmentation.masks[label.name] for label in labels}
        return replace(case, segmentation=Segmentation(held.grid, labels, masks), origin=origin)

    def _check_names(self, own: Sequence[str], unnamed: Sequence[str], has_table: bool) -> None:
        known = [label.name for label in self.supports.labels]
        new, lacking = [name for name in own if name not in known], [name for name in known if name not in own]
        if new and has_table and self._places.is_study:
            raise InputError(f"This study has no label {', '.join(new)}. Its labels are: {', '.join(known)}.")
        if unnamed:
            self.warnings.append(f"Nothing names the values {', '.join(unnamed)}. Give --names, as in 1=liver.")
        if new and known:
            self.warnings.append(f"No earlier case has {', '.join(new)}. Theirs are: {', '.join(known)}.")
        if lacking:
            self.warnings.append(
                f"The labelmap has no {', '.join(lacking)}, which counts as not labelled. If the scan has none, "
                "accept it again with --absent NAME."
            )

    def _coverage(self, found: Segmentation, report: Report | None) -> dict[str, Coverage]:
        offer, shown = self._offer, {name: mask for name, mask in found.masks.items() if mask.count}
        if clash := [name for name in shown if name_key(name) in map(name_key, offer.absent)]:
            raise InputError(f"--absent {clash[0]}: the labelmap shows it. Leave one of them out.")
        absent = dict.fromkeys(offer.absent, Coverage())
        if offer.partial is None and (sidecar := coverage_path(offer.labelmap)).exists():
            return read_coverage(sidecar) | absent
        axes = [axis for axis in (2, 1, 0) if found.grid.shape[axis] > 1 and min(found.grid.shape) > 1]
        sparse = [axis for axis in axes if shown and all((np.diff(_slices(x, axis)) > 1).all() for x in shown.values())]
        if offer.partial or (offer.partial is None and sparse and not report):
            axis = min(sparse or axes or [2], key=lambda axis: sum(len(_slices(x, axis)) for x in shown.values()))
            self.warnings += [
                "The labelmap has only separate slices, so the others count as not labelled. "
                "If it is finished, accept it again with --complete."
            ] * (not offer.partial)
            return {name: Coverage(axis, frozenset(_slices(x, axis).tolist())) for name, x in shown.items()} | absent
        coverage = dict.fromkeys(shown, Coverage())
        spelling = {name_key(name): name for name in found.masks}
        for name in report["labels"] if report and not report["provenance"].get("checked") else ():
            assert report
            own = spelling.get(name_key(name))
            unseen = {x["index"] for x in report["slices"] if x["labels"][name]["status"] in ("skipped", "failed")}
            unseen -= set(_slices(found.masks[own], report["slice_axis"]).tolist()) if own else set()
            seen = Coverage(report["slice_axis"], frozenset(range(len(report["slices"]))) - unseen)
            coverage |= {own: seen if unseen and offer.partial is None else Coverage()} if own else {}
        return coverage | absent


def _slices(mask: Mask, axis: int) -> np.ndarray:
    return mask.box[axis].start + np.flatnonzero(mask.inside.any(axis=tuple({0, 1, 2} - {axis})))


def _names_nearby(labelmap: Path) -> Mapping[int, str]:
    """Where the labelmap is itself in a folder of labelled cases."""
    table = next((x for folder in labelmap.absolute().parents[:2] if (x := folder / "dataset.json").is_file()), None)
    return read_dataset_json(table).names if table else {}


def _origin(labelmap: Path, found: Segmentation, report: Report | None) -> Origin:
    if report is None or report["provenance"].get("checked"):
        return "drawn"
    made = report["provenance"]
    is_ours = made.get("masks") == masks_id(found) or (
        labelmap.is_file() and made["outputs"].get(labelmap.name) == file_hash(labelmap)
    )
    return "unchanged" if is_ours and not made.get("guided") else "corrected"
