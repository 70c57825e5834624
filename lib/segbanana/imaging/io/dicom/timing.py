"""What DICOM uses to tell apart images at one place: their time, and their kind of contrast."""

import contextlib
from collections.abc import Callable
from typing import Any, NamedTuple

from segbanana.imaging.io.dicom.files import frame_value

Key = tuple[float, ...]
"""Empty where the file does not say."""
_PHASES = (
    ("FrameContentSequence", "TemporalPositionIndex"),
    ("FrameContentSequence", "TemporalPositionIdentifier"),
    ("CardiacSynchronizationSequence", "NominalPercentageOfCardiacPhase"),
    ("RespiratorySynchronizationSequence", "NominalPercentageOfRespiratoryPhase"),
)
_TRIGGERS = (
    ("CardiacSynchronizationSequence", "NominalCardiacTriggerDelayTime"),
    ("CardiacSynchronizationSequence", "TriggerTime"),
)
_ECHOES = (("MREchoSequence", "EffectiveEchoTime"), ("MREchoSequence", "EchoTime"), ("MREchoSequence", "EchoNumbers"))
_PREPARATIONS = (
    ("MRModifierSequence", "InversionTimes"),
    ("MRModifierSequence", "InversionTime"),
    ("MRTimingAndRelatedParametersSequence", "FlipAngle"),
    ("CTXRayDetailsSequence", "KVP"),
)
_NUCLEAR_PHASES = ("EnergyWindowVector", "DetectorVector", "PhaseVector", "RRIntervalVector", "TimeSlotVector")
_PRIVATE_B_VALUES = (
    (0x0019, "SIEMENS MR HEADER", 0x0C),
    (0x0043, "GEMS_PARM_01", 0x39),
    (0x2001, "Philips Imaging DD 001", 3),
)
_GE_OFFSET = 10**9
"""Which some of its scanners add to the b-value."""
_DAY_S = 24 * 3600


class Timing(NamedTuple):
    """In order of precedence. The fields of `contrast` are the same on every slice of one volume."""

    phase: tuple[Key, ...]
    trigger: tuple[Key, ...]
    echo: tuple[Key, ...]
    clock: tuple[Key, ...]
    diffusion: tuple[Key, ...]
    preparation: tuple[Key, ...]
    kind: tuple[str, ...]
    stated_order: Key

    @property
    def contrast(self) -> tuple[Any, ...]:
        return self.phase, self.echo, self.diffusion[:1], self.kind

    @property
    def by_contrast(self) -> tuple[Any, ...]:
        return self.contrast, self.diffusion, self


def timing_of(dataset: Any, index: int) -> Timing:
    def values(*places: tuple[str, str]) -> tuple[Key, ...]:
        return tuple(_key(frame_value(dataset, index, *place)) for place in places)

    content = "FrameContentSequence"
    nuclear = tuple(_key(dataset.get(keyword))[index : index + 1] for keyword in _NUCLEAR_PHASES)
    acquired = frame_value(dataset, index, content, "FrameAcquisitionDateTime") or dataset.get("AcquisitionDateTime")
    clock = (
        *values((content, "FrameReferenceTime")),
        _seconds(dataset, acquired),
        *values((content, "AcquisitionNumber")),
    )
    direction = frame_value(dataset, index, "MRDiffusionSequence", "DiffusionGradientDirectionSequence")
    direction = (direction[0] if direction else dataset).get("DiffusionGradientOrientation")
    kinds = frame_value(dataset, index, "MRImageFrameTypeSequence", "FrameType") or dataset.get("ImageType") or ()
    return Timing(
        (*values(*_PHASES), *nuclear),
        values(*_TRIGGERS),
        values(*_ECHOES),
        clock,
        (values(("MRDiffusionSequence", "DiffusionBValue"))[0] or _private_b_value(dataset), _key(direction)),
        values(*_PREPARATIONS),
        tuple(map(str, kinds))[2:] if dataset.get("Modality") == "MR" and not isinstance(kinds, str) else (),
        values((content, "DimensionIndexValues"))[0] or _key(dataset.get("ImageIndex")),
    )


def _private_b_value(dataset: Any) -> Key:
    for group, creator, element in _PRIVATE_B_VALUES:
        with contextlib.suppress(KeyError):
            if found := _key(dataset.get_private_item(group, element, creator).value):
                return (found[0] % _GE_OFFSET,)
    return ()


def _seconds(dataset: Any, date_time: Any) -> Key:
    from pydicom.valuerep import DA, DT, TM

    def since_midnight(time: Any) -> float:
        return float(3600 * time.hour + 60 * time.minute + time.second + time.microsecond / 1e6)

    def stated() -> Key:
        if date_time:
            return DT(str(date_time)).toordinal(), since_midnight(DT(str(date_time)))
        time, date = since_midnight(TM(str(dataset.AcquisitionTime).replace(":", ""))), dataset.get("AcquisitionDate")
        if date:
            return DA(str(date)).toordinal(), time
        # Without a date, a time that is long before the series began belongs to the next day.
        began = since_midnight(TM(str(dataset.SeriesTime))) if dataset.get("SeriesTime") else 0
        return time < began - _DAY_S / 2, time

    return _or_nothing(stated)


def _key(value: Any) -> Key:
    def numbers() -> Key:
        parts = value.rstrip(b"\0 ").split(b"\\") if isinstance(value, bytes) else value
        return (float(parts),) if isinstance(parts, str | int | float) else tuple(map(float, parts))

    return _or_nothing(numbers)


def _or_nothing(read: Callable[[], Key]) -> Key:
    try:
        return read()
    except (AttributeError, TypeError, ValueError):  # absent, or blanked by an anonymiser
        return ()
