"""A session's --target: resolved when the session is made, shown to Gemini if it is hosted, and written up."""

import os
from collections.abc import Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, field, replace
from functools import cached_property
from pathlib import Path

from segbanana.agent.task import Failure
from segbanana.context import RunContext
from segbanana.datasets.case import SupportCase
from segbanana.datasets.stack import LabelledStack
from segbanana.errors import Flag, InputError, ModelError
from segbanana.imaging.segmentation import Mask
from segbanana.imaging.slicing import Slicing
from segbanana.imaging.volume import Volume
from segbanana.imaging.windowing import Window
from segbanana.language.embedding import Embedding
from segbanana.language.listing import is_new_name
from segbanana.language.names import labels_in
from segbanana.language.offer import Offer, entries_of
from segbanana.language.resolver import Resolver
from segbanana.language.skills import FILE_NAME, Bank, read_bank
from segbanana.language.task import Resolution, Task, UnclearTarget, quoted
from segbanana.language.viewing import Scan
from segbanana.report.schema import TargetEntry, TaskEntry
from segbanana.session.halves import one_side
from segbanana.session.request import named_in_words
from segbanana.volume.engine import Question, Reader

SkillFiles = str | os.PathLike[str] | Sequence[Path] | None


def skill_files(skills: SkillFiles, supports: object) -> Sequence[Path]:
    """By default, the bank in the supports' folder."""
    if skills is None:
        return [Path(supports, FILE_NAME)] if isinstance(supports, str | os.PathLike) else []
    if not isinstance(skills, str | os.PathLike):
        return skills
    if not Path(skills).is_file():
        raise InputError(f"{skills}: there is no such skill bank. Check the path.")
    return [Path(skills)]


@dataclass(frozen=True)
class WriteUp:
    """What a target adds to the report."""

    entry: TargetEntry | None = None
    renamed: Mapping[str, str] = field(default_factory=dict)
    """Under its label's old name, one kidney could be stored as an example of both."""
    warnings: Sequence[str] = ()
    revisions: Mapping[str, str] = field(default_factory=dict)


class Target:
    def __init__(
        self,
        text: str,
        volume: Volume,
        cases: Sequence[SupportCase],
        text_model: str,
        skills: Sequence[Path],
        reader: Reader | None,
    ) -> None:
        self.text, self._volume, self._cases, self._skills = text, volume, cases, skills
        self._reader, self._hosted, self._embedding = reader, reader is not None, Embedding(text_model)
        self.resolution = Resolution(Task(()))
        self._resolved_for: list[set[str]] = []
        self._unread: Resolver | None = None
        self._samples: Sequence[int] = []
        self._warnings: list[str] = []

    @cached_property
    def _scan(self) -> Scan:
        return Scan.of(self._volume, [case.modality for case in self._cases])

    @cached_property
    def _bank(self) -> Bank:
        return read_bank(*self._skills)

    @property
    def awaits_reader(self) -> bool:
        """Until the engine has read the request, the names of structures that are not on offer are provisional."""
        return self._unread is not None

    def new_names(self, known: Sequence[str]) -> list[str]:
        """For a hosted engine: the target's names, if it is a mere list of them."""
        with suppress(InputError):
            return labels_in(self.text, known)
        try:
            names, offer = named_in_words([], self.text, known), Offer(known)
        except InputError:
            return []
        bank = self._bank
        return names if all(name in known or is_new_name(name, offer, bank) for name in names) else []

    def resolve(self, names: Sequence[str], guided: Sequence[str]) -> Task:
        """Raises UnclearTarget. Only a change in the labels on offer makes it start again."""
        offered = names if self._hosted else guided
        if set(offered) in self._resolved_for:
            return self.resolution.task
        try:
            labels, resolver = labels_in(self.text, names), None
        except InputError:
            text = None if self._hosted else self._embedding
            resolver = Resolver(self.text, offered, self._scan, self._bank, text)
            resolution = self._checked(resolver.resolve(hosted=self._hosted))
        else:
            sides = {label: side for label in labels if (side := entries_of(label)[0].side)}
            task = Task(tuple(labels), sides=sides, modality=self._scan.modality)
            resolution = Resolution(task, self._scan.evidence, ("These are exact names.",))
        self.resolution, self._resolved_for = resolution, [set(offered)]
        self._unread, self._samples, self._warnings = resolver if self._hosted else None, [], []
        return resolution.task

    def consult(self, query: LabelledStack, wanted: range, context: RunContext) -> Task:
        """Gemini names each phrase. Sides and negation stay with the rules, and it must agree with them."""
        resolver = self._unread
        assert resolver and self._reader
        context.report("Reading the request", 0)
        phrases = [each.text(self.text) for each in resolver.phrases]
        question = Question(self.text, phrases, resolver.offer.labels, self._scan.evidence)
        reading = self._reader.read(question, query, wanted, context)
        if isinstance(reading, Failure):
            if "gemini" in self.resolution.sources:
                raise ModelError(
                    f"Gemini did not read the target: {reading.reason}.\nName the structures with ",
                    Flag("--label"),
                    ".",
                )
            self._warnings = [f"Gemini did not read the target ({reading.reason}), so the vocabulary alone did."]
        else:
            found, samples = self._checked(resolver.resolve(reading.opinions, hosted=True)), reading.samples
            self._samples = samples
            self.resolution = replace(
                found,
                evidence=(*found.evidence, f"Gemini, from {len(samples)} of the slices: {reading.evidence}"),
                rationale=(f"Gemini: {reading.rationale}", *found.rationale),
                sources=tuple(dict.fromkeys((*found.sources, "gemini"))),
            )
        self._resolved_for.append({*resolver.offer.labels, *self.resolution.task.labels})
        self._unread = None
        return self.resolution.task

    def halved(self, masks: Mapping[str, Mask], slicing: Slicing) -> dict[str, Mask]:
        """The masks, in stack order, with only the side that was asked for."""
        kept, task = dict(masks), self.resolution.task
        for label in (label for label in task.halved if masks[label].count):
            half = one_side(masks[label].reordered(slicing.order.inverse), self._volume, task.sides[label])
            if half is None:
                raise _no_halves(label, "it was not found in separate pieces on both sides of this scan")
            kept[label] = half.reordered(slicing.order)
        return kept

    def write_up(self, slicing: Slicing, window: Window | None) -> WriteUp:
        """`window` is the one that the run used."""
        found, task = self.resolution, self.resolution.task
        renamed = {label: f"{task.sides[label]} {label}" for label in task.halved}
        in_hu = window if self._scan.is_hounsfield else None
        entry = TargetEntry(
            request=self.text,
            resolved_by=list(found.sources),
            evidence=list(found.evidence),
            rationale=list(found.rationale),
            task=TaskEntry(
                labels=[renamed.get(label, label) for label in task.labels],
                excluded=list(task.excluded),
                side={renamed.get(label, label): task.sides.get(label) for label in task.labels},
                modality=task.modality,
                window=[in_hu.low, in_hu.high] if in_hu else None,
            ),
            skills=list(found.skills),
            sample_slices=sorted(map(slicing.renumber, self._samples)),
        )
        return WriteUp(entry, renamed, tuple(self._warnings), self._embedding.revisions)

    def _checked(self, resolution: Resolution) -> Resolution:
        """Refuse a side that cannot be kept, before any time is spent."""
        for label in resolution.task.halved:
            if not self._volume.grid.physical:
                raise _no_halves(label, "the file gives no orientation")
            shown = [(case.segmentation.masks[label], case.volume) for case in self._cases if label in case.coverage]
            if shown and not any(one_side(mask, volume, "left") for mask, volume in shown):
                raise _no_halves(label, "no support shows it in separate pieces on both sides")
        return resolution


def _no_halves(label: str, cause: str) -> UnclearTarget:
    return UnclearTarget(f"one side of {quoted(label)} cannot be told, as {cause}. Ask for all of it.", [label], "side")
