"""What is known of accuracy on the user's own cases: from folds on the supports, or from a model's training."""

from collections.abc import Sequence

from segbanana.datasets.case import SupportCase
from segbanana.engines.choice import choose_engine
from segbanana.imaging.held_out import HeldOut
from segbanana.imaging.segmentation import shared_voxels
from segbanana.models.fitted.folder import FittedModel
from segbanana.quality.calibration import FoldStore
from segbanana.quality.volumes import VolumeErrors
from segbanana.session.result import Result
from segbanana.settings import Settings


def held_out_of(result: Result, case: SupportCase) -> dict[str, HeldOut]:
    """For the labels that the case shows, and has on every slice."""
    measured = {}
    for name, true in case.segmentation.masks.items():
        found = result.segmentation.masks.get(name)
        if found and true.count and name in case.coverage and case.coverage[name].axis is None:
            dice = 2 * shared_voxels(found, true) / (found.count + true.count)
            measured[name] = HeldOut(dice, found.count, true.count, result.doubts.get(name, 0))
    return measured


def known_errors(settings: Settings, digests: Sequence[str], model: FittedModel | None) -> VolumeErrors:
    """`digests` are the supports'. Folds are run without a model, and with the local engine."""
    if model:
        return VolumeErrors(model.manifest.held_out_labels)
    return VolumeErrors(FoldStore(settings).held_out(digests) if choose_engine(settings).calibratable else ())
