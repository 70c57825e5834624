"""Give a corrected mask's labels the names that they were segmented under, so that a table's rows can be compared."""

from collections.abc import Mapping
from dataclasses import replace

from segbanana.imaging.io.placement import empty_mask
from segbanana.imaging.io.values import with_unique_values
from segbanana.imaging.labels import Label, name_key
from segbanana.imaging.segmentation import Segmentation


def segmented_names(found: Segmentation, segmented: Mapping[int, str]) -> dict[str, str]:
    """Each found label's name in the table. `segmented` are the labels that were looked for, by value."""
    spellings = {name_key(name): name for name in segmented.values()}
    names = {label.name: spellings.get(name_key(label.name), label.name) for label in found.labels}
    for label in found.labels:
        # What Slicer calls the segments of a plain labelmap that it opens as a segmentation.
        is_default = label.name == f"Segment_{label.value}"
        if is_default and (name := segmented.get(label.value)) and name not in names.values():
            names[label.name] = name
    return names


def as_segmented(found: Segmentation, segmented: Mapping[int, str]) -> Segmentation:
    """A label that was looked for and not found measures 0. One that nobody labelled gets no row."""
    names = segmented_names(found, segmented)
    absent = [Label(name, value) for value, name in segmented.items() if name not in names.values()]
    masks = {names[name]: mask for name, mask in found.masks.items()}
    masks |= {label.name: empty_mask(found.grid.shape) for label in absent}
    warnings = [
        f"{old} was read as {new}, by its value." for old, new in names.items() if name_key(old) != name_key(new)
    ]
    if absent and (added := [name for name in names.values() if name not in segmented.values()]):
        warnings.append(
            f"The mask has {', '.join(added)}, but no {', '.join(label.name for label in absent)}, for which 0 was "
            "measured. If they are the same, rename the segment."
        )
    places = {name: value for value, name in segmented.items()}
    labels = [*(replace(label, name=names[label.name]) for label in found.labels), *absent]
    labels.sort(key=lambda label: (label.name not in places, places.get(label.name, label.value)))
    return Segmentation(found.grid, with_unique_values(labels), masks, (*found.warnings, *warnings))
