"""One spelling, value and colour for each label of a study."""

from collections.abc import Mapping, Sequence
from dataclasses import replace

from segbanana.errors import InputError
from segbanana.imaging.io.values import with_unique_values
from segbanana.imaging.labels import Label, name_key
from segbanana.imaging.segmentation import Segmentation


def conformed(segmentation: Segmentation, table: Sequence[Label]) -> Segmentation:
    """Labels that the table has become its entries. The others keep their values, unless those are taken."""
    known = {name_key(label.name): label for label in table}
    new = [label for label in segmentation.labels if name_key(label.name) not in known]
    known |= {name_key(label.name): label for label in with_unique_values([*table, *new])[len(table) :]}
    entries = {old: known[name_key(old.name)] for old in segmentation.labels}
    return _relabelled(segmentation, {old: replace(x, colour=x.colour or old.colour) for old, x in entries.items()})


def consecutive(segmentation: Segmentation, listed: Sequence[str] = ()) -> Segmentation:
    """Stock plugins take the nth name for value n. So the values become 1, 2, 3: as `listed`, then in their order."""
    ordered = sorted(segmentation.labels, key=lambda label: label.value)
    names = list(dict.fromkeys([*listed, *(label.name for label in ordered)]))
    return _relabelled(segmentation, {old: replace(old, value=names.index(old.name) + 1) for old in ordered})


def named(segmentation: Segmentation, names: Mapping[int, str]) -> Segmentation:
    """With names for the values that the file itself does not name."""
    new = {x: x if x.named or x.value not in names else Label(names[x.value], x.value) for x in segmentation.labels}
    if len({name_key(label.name) for label in new.values()} - {""}) < len(new):
        raise InputError("A label's name is blank, or two labels share one. Give each its own, and submit again.")
    return _relabelled(segmentation, new)


def _relabelled(segmentation: Segmentation, new: Mapping[Label, Label]) -> Segmentation:
    masks = {label.name: segmentation.masks[old.name] for old, label in new.items()}
    return replace(segmentation, labels=tuple(new.values()), masks=masks)
