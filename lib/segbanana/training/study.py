"""The labelled cases as a network is to learn them, and what they say of each label."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property

from segbanana.datasets.case import SupportCase
from segbanana.datasets.priors import overlapping_labels, prior_of
from segbanana.datasets.stack import LabelledStack
from segbanana.datasets.support_set import SupportSet
from segbanana.errors import InputError
from segbanana.imaging.identity import scan_id
from segbanana.imaging.slicing import Slicing
from segbanana.models.fitted.folder import FittedModel
from segbanana.models.fitted.manifest import LearntLabel, SeenCase
from segbanana.models.fitted.plan import Plan
from segbanana.session.scene import choose_plane, stacked
from segbanana.training.places import usual_places
from segbanana.training.planning import make_plan

LEAST_TO_HOLD_OUT, HELD_OUT_ONE_IN, MOST_HELD_OUT = 3, 5, 4


@dataclass(frozen=True, eq=False)
class Study:
    supports: SupportSet
    channel: int | None
    plan: Plan
    stacks: dict[SupportCase, LabelledStack]
    labels: tuple[LearntLabel, ...]
    warnings: tuple[str, ...]

    @classmethod
    def of(cls, supports: SupportSet, channel: int | None, earlier: FittedModel | None) -> "Study":
        """A model that is trained further keeps its plan."""
        if not (cases := supports.cases):
            raise InputError("There is no labelled case to learn from. Label at least one.")
        if earlier:
            plan = earlier.manifest.plan
            if (earlier.manifest.channel or 0) != (channel or 0):
                raise InputError(
                    f"The model {earlier.name} was trained on channel {earlier.manifest.channel or 0}. "
                    "Give that with --channel, or train into a new folder."
                )
            try:
                for case in cases:
                    earlier.check(case.volume)
            except InputError as error:
                raise InputError(f"{str(error).splitlines()[0]}\nFor such cases, train into a new folder.") from error
        else:
            first = Slicing.of(cases[0].volume.grid, choose_plane("auto", cases[0].volume, None, cases))
            stacks = [stacked(case, first) for case in cases]
            plan = make_plan(stacks, _shown(supports, stacks), _channel_names(supports))
        by_case = {case: LabelledStack.of(case, plan.slicing(case.volume)) for case in cases}
        stacks = list(by_case.values())
        names, overlapping = _shown(supports, stacks), overlapping_labels(stacks)
        places = usual_places(names, stacks)
        labels = tuple(
            LearntLabel(
                name=label.name,
                value=label.value,
                colour=label.colour,
                parts=(prior := prior_of(label.name, stacks)).parts,
                spatial_weight=prior.spatial_weight,
                place=places.get(label.name),
                overlaps=label.name in overlapping,
                always_present=all(
                    x.annotation.shows(label.name) for x in stacks if x.annotation.is_complete(label.name)
                ),
            )
            for label in supports.labels
            if label.name in names
        )
        warnings = [
            f"Support {case.id} was drawn across the {plan.plane} slices, so some of its labels were left out."
            for case, stack in by_case.items()
            if len(stack.annotation.known) < len(case.coverage) and len(plan.slicings(case.volume)) == 1
        ]
        if earlier and (lost := [name for name in earlier.names if name not in names]):
            warnings.append(f"No support shows {', '.join(lost)}, so the new model leaves it out.")
        return cls(supports, channel, plan, by_case, labels, (*supports.warnings, *warnings))

    @property
    def names(self) -> list[str]:
        return [label.name for label in self.labels]

    @cached_property
    def seen(self) -> dict[SupportCase, SeenCase]:
        return {
            case: SeenCase(id=case.id, scan=scan_id(case.volume.voxels), digest=case.digest) for case in self.stacks
        }

    def to_hold_out(self, known: Sequence[SeenCase]) -> list[SupportCase]:
        """Some cases that no earlier run saw. Every label keeps a case to be learnt from."""
        if len(self.stacks) < LEAST_TO_HOLD_OUT:
            return []
        scans = [each.scan for each in (*known, *self.seen.values())]
        chosen: list[SupportCase] = []
        for case in sorted(self.stacks, key=lambda case: case.digest):
            rest = [stack for other, stack in self.stacks.items() if other is not case and other not in chosen]
            is_spare = all(any(stack.annotation.shows(name) for stack in rest) for name in self.names)
            if is_spare and scans.count(self.seen[case].scan) == 1:
                chosen.append(case)
        return chosen[: min(max(round(len(self.stacks) / HELD_OUT_ONE_IN), 1), MOST_HELD_OUT)]


def _shown(supports: SupportSet, stacks: Sequence[LabelledStack]) -> list[str]:
    if names := [x.name for x in supports.labels if any(stack.annotation.shows(x.name) for stack in stacks)]:
        return names
    raise InputError("No support shows a label on the slices that the network works on. Label at least one.")


def _channel_names(supports: SupportSet) -> list[str]:
    cases = supports.cases
    if len({case.volume.is_colour for case in cases}) > 1 and any(min(c.volume.grid.shape) > 1 for c in cases):
        raise InputError("Some supports are in colour, and others are grey volumes. Train a model for each kind.")
    named = dict(enumerate(supports.channel_names or [cases[0].modality]))
    return [named.get(n) or f"channel {n}" for n in range(supports.channel_count)]
