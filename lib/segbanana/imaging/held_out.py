"""How one label of a labelled case came out, when it was segmented without that case."""

from typing import NamedTuple


class HeldOut(NamedTuple):
    dice: float
    found: float
    """In voxels."""
    true: float
    doubt: float
    """The voxels that the critic expected to be wrong, as a share of those found. It is 0 if none were found."""
