"""Read and check what a run is asked, before any model loads."""

import re
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from difflib import get_close_matches

from segbanana.errors import Flag, InputError
from segbanana.imaging.annotation import Annotation
from segbanana.imaging.guidance import Guidance, stack_index, with_absent, with_drawn
from segbanana.imaging.io import LabelSource, read_segmentation
from segbanana.imaging.io.values import with_unique_values
from segbanana.imaging.labels import Label, name_key
from segbanana.imaging.marks import Given, Mark
from segbanana.imaging.segmentation import Mask, Segmentation
from segbanana.imaging.slicing import Slicing
from segbanana.imaging.volume import Volume
from segbanana.language.names import exact_label, labels_in
from segbanana.session.beside import names_beside

LONGEST_NAME, ALIKE_FROM = 200, 0.85


@dataclass(frozen=True, eq=False)
class Request:
    """The labels on offer, with their output values, and the guidance given so far."""

    volume: Volume
    slicing: Slicing
    offered: tuple[Label, ...]
    guidance: Guidance
    marks: tuple[Mark, ...] = ()
    """In the order in which they apply."""
    initial: Mapping[str, Mask] = field(default_factory=dict)
    """The masks to start from, in the stack's order."""
    warnings: tuple[str, ...] = ()

    @classmethod
    def blank(
        cls, volume: Volume, slicing: Slicing, labels: Sequence[Label], initial: Segmentation | None = None
    ) -> "Request":
        nothing = Guidance(Annotation(slicing.shape))
        if initial is None:
            return cls(volume, slicing, tuple(labels), nothing)
        offered = _table(labels, initial.labels, ())
        names = [label.name for label in offered]
        masks = {
            exact_label(k, names, "--initial"): x.reordered(slicing.order) for k, x in initial.masks.items() if x.count
        }
        warnings = (*initial.warnings, *["The initial mask is empty."] * (not masks))
        return cls(volume, slicing, offered, nothing, (), masks, warnings)

    def cleared(self) -> "Request":
        """Without the guidance and the marks."""
        return replace(self, guidance=Guidance(Annotation(self.slicing.shape)), marks=(), warnings=())

    @property
    def names(self) -> list[str]:
        return [label.name for label in self.offered]

    def starts(self, label: str) -> bool:
        """Whether the label has a beginning without any engine: a mask from elsewhere, or a positive mark."""
        return label in self.initial or any(mark.positive and mark.label == label for mark in self.marks)

    def ignored_marks(self, wanted: range) -> list[str]:
        """A warning for each mark that lies, in part, where no mark counts."""
        warnings, drawn = [], self.guidance.drawn
        for mark in (mark for mark in self.marks if mark.is_exact):
            voxels, label = mark.voxels.reordered(self.slicing.order), mark.label
            along = range(voxels.box[0].start, voxels.box[0].stop)
            if locked := [str(n) for n in sorted(self.slicing.renumber(n) for n in along if drawn.knows(label, n))]:
                where = f"slice {locked[0]} is" if len(locked) == 1 else f"slices {', '.join(locked)} are"
                warnings.append(f"{label}: {where} locked (drawn or absent), so the {mark.kind} there was ignored.")
            if not set(along) <= set(wanted):
                warnings.append(f"{label}: a {mark.kind} outside the slices that were asked for was ignored there.")
        return warnings

    def extended(
        self,
        drawn: Segmentation | None,
        absent: Mapping[str, Iterable[int]] | None,
        marks: Sequence[Given] = (),
        words: Sequence[str] = (),
    ) -> "Request":
        """With more guidance. Names are matched to those on offer; a new one is added, as are those of `words`."""
        marked = [mark.label for mark in marks]
        if not all(isinstance(name, str) and name_key(name) for name in marked):
            raise InputError("A mark has no label name. Write it first, as in NAME:+I,J,K.")
        offered = _table(self.offered, drawn.labels if drawn else (), [*marked, *words])
        names = [label.name for label in offered]

        def named(name: str) -> str:
            return exact_label(name, names, "--absent")

        masks = {named(name): mask for name, mask in drawn.masks.items()} if drawn else {}
        guidance = with_drawn(self.guidance, masks, self.slicing)
        fresh = with_drawn(Guidance(Annotation(self.slicing.shape)), masks, self.slicing).drawn
        for name, indices in (absent or {}).items():
            indices = list(indices)
            guidance = with_absent(guidance, named(name), indices, self.slicing)
            if clash := [index for index in indices if fresh.knows(named(name), self.slicing.renumber(index))]:
                raise InputError(
                    Flag("--absent"), f": {name} is drawn on slice {clash[0]}, and also said to be absent. Drop one."
                )
        kept = list(self.marks)
        for mark in (Mark.of(each, named(each.label), self.slicing.grid) for each in marks):
            # The opposite click on the same voxel takes the last one back.
            if mark.kind == "click" and kept[-1:] == [replace(mark, positive=not mark.positive)]:
                kept.pop()
            kept.append(mark)
        warnings = [*self.warnings, *(drawn.warnings if drawn else ())]
        for name in dict.fromkeys(named(name) for name in marked if named(name) not in self.names):
            if alike := get_close_matches(name, self.names, cutoff=ALIKE_FROM) or list(self.initial):
                warnings.append(f"A mark names {name}, which is a new label. Did you mean {' or '.join(alike)}?")
        warnings += [
            f"{label} was also drawn across the {self.slicing.plane} slices. Those voxels are kept, but guide nothing."
            for label in guidance.across
        ]
        return replace(
            self,
            offered=offered,
            guidance=guidance,
            marks=tuple(kept),
            warnings=tuple(dict.fromkeys(warnings)),
        )

    def in_order_of(self, earlier: Sequence[Mark]) -> "Request":
        """A client that sends all its marks again sends each kind apart. Each aimed at what the earlier ones made."""
        left, marks = list(self.marks), []
        for mark in earlier:
            if mark in left:
                marks.append(left.pop(left.index(mark)))
        return replace(self, marks=(*marks, *left))


def named_in_words(labels: Sequence[str], target: str | None, known: Sequence[str]) -> list[str]:
    """The names of --label and --target, for an engine that needs no example of them."""
    pieces = [each.strip() for each in re.split(r"[,;&]\s*(?:and\s+)?|\s+and\s+", target or "", flags=re.IGNORECASE)]
    # The known names are offered too, so that one which holds "and" or a comma stays whole.
    names = [*labels, *(labels_in(target, [*filter(None, pieces), *known]) if target and any(pieces) else ())]
    for name in names:
        if not isinstance(name, str) or not name_key(name) or len(name) > LONGEST_NAME or not name.isprintable():
            raise InputError(f"A label's name must be one line of 1 to {LONGEST_NAME} characters, not {name!r:.60}.")
    return names


def read_drawn(
    source: LabelSource,
    volume: Volume,
    offered: Sequence[Label],
    asked: Sequence[str],
    given: Mapping[int, str] | None = None,
) -> Segmentation:
    """A plain labelmap takes the names that are `given`, or those of its report, or those on offer.

    With none, its only value takes the only name asked for.
    """
    names = given or names_beside(source, volume.frame) or {label.value: label.name for label in offered}
    drawn = read_segmentation(
        source, volume, names, colours={each.colour: each.name for each in offered if each.colour}
    )
    if names or not len(asked) == len(drawn.labels) == 1 or drawn.labels[0].named:
        return drawn
    (only,) = drawn.labels
    return replace(drawn, labels=(Label(asked[0], only.value),), masks={asked[0]: drawn.masks[only.name]})


def wanted_slices(slices: tuple[int, int] | None, slicing: Slicing) -> range:
    if slices is None:
        return range(slicing.shape[0])
    if len(slices) != 2 or slices[0] > slices[1]:
        raise InputError(Flag("--slices"), f": expected a first and a last slice, in that order, got {slices}.")
    first, last = sorted(stack_index(index, slicing, "--slices") for index in slices)
    return range(first, last + 1)


def _table(offered: Sequence[Label], drawn: Sequence[Label], marked: Sequence[str]) -> tuple[Label, ...]:
    """The earlier spelling of each name, and the drawn labelmap's value."""
    earlier = {name_key(label.name): label for label in offered}
    table: dict[str, Label] = {}
    for label in drawn:
        known = earlier.get(name_key(label.name), label)
        table[name_key(label.name)] = replace(label, name=known.name, colour=label.colour or known.colour)
    table |= {key: label for key, label in earlier.items() if key not in table}
    for name in marked:
        table.setdefault(name_key(name), Label(name, 1 + max((label.value for label in table.values()), default=0)))
    return tuple(sorted(with_unique_values(list(table.values())), key=lambda label: label.value))


def nothing_to_segment(scan: str, hosted: bool, worded: bool) -> InputError:
    return InputError(
        f"{scan}: nothing shows what to segment.\n",
        *(("Name it with ", Flag("--target"), ", or give") if hosted else ("Give",)),
        *(" labelled cases", Flag(" (--supports), a model (--model)", ""), ", drawn slices", Flag(" (--drawn)", "")),
        *(", a positive ", Flag("--click"), " or a ", Flag("--box"), ", or a mask that is not empty."),
        *((" Words alone need ", Flag("--engine gemini"), ".") if worded and not hosted else ()),
    )
