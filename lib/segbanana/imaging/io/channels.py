"""Read a scan with as many channels as its supports, or a model, have."""

from dataclasses import replace
from pathlib import Path

from segbanana.errors import InputError
from segbanana.imaging.io.channel_files import channel_file, channel_files
from segbanana.imaging.io.choice import Choice
from segbanana.imaging.io.opening import Source, blaming, open_raster
from segbanana.imaging.io.raster import Unusable
from segbanana.imaging.io.volumes import ImageSource, read_chosen, volumes_of
from segbanana.imaging.volume import Volume


def read_channels(
    source: ImageSource,
    count: int,
    choice: Choice | None = None,
    *,
    every_frame: bool = False,
    required: bool = False,
    beside: bool = True,
) -> list[Volume]:
    """As `read_chosen`, with `count` channels: from a fourth axis of that length, or from the files `beside` it.

    A chosen channel is read alone. Channels from the first missing or unusable one on are left out, with a warning;
    if they are `required`, that is an InputError. A colour image counts as three.
    """
    choice = choice or Choice()
    if choice.channel is not None:
        volumes = _picked(source, count, choice, every_frame)
    elif count < 2 or isinstance(source, Volume):
        volumes = read_chosen(source, choice, every_frame=every_frame)
    elif beside and (files := channel_files(source, count)):
        volumes = [_from_files(files, count, choice, required)]
    else:
        volumes = _from_axis(source, count, choice, every_frame)
    if required and (found := len(volumes[0].channels)) < count:
        raise InputError(
            f"{volumes[0].name}: {count} channels are needed, and it gives {found}.\n"
            "Put them side by side as CASE_0000.nii.gz, CASE_0001.nii.gz and so on, or in one 4D file."
        )
    return volumes


def _picked(source: ImageSource, count: int, choice: Choice, every_frame: bool) -> list[Volume]:
    """CASE_0000 stands for its case. Any other file is what the user means."""
    files = channel_files(source, count) if choice.channel and not choice.of_support else {}
    if choice.channel in files and files[0] == Path(str(source)):
        source, choice = files[choice.channel or 0], replace(choice, channel=None)
    return read_chosen(source, choice, every_frame=every_frame)


def _from_files(files: dict[int, Path], count: int, choice: Choice, required: bool) -> Volume:
    (volume,) = read_chosen(files[0], choice)
    for number in range(1, count):
        path = channel_file(files[0], number) or Path()
        try:
            if number not in files:
                raise Unusable(f"no such file beside {volume.name}. Put it there.")
            (other,) = volumes_of(open_raster(path), path.name, Choice(frame=choice.frame))
            volume = _joined(volume, other)
        except Unusable as error:
            if required:
                raise InputError(f"{path}: {error}") from error
            return _warned(volume, f"Channel {number} was left out. {path.name}: {error}")
    if max(files) >= count:
        return _warned(volume, f"{volume.name}: of the channels beside it, only the first {count} are used.")
    return volume


def _from_axis(source: Source, count: int, choice: Choice, every_frame: bool) -> list[Volume]:
    with blaming(source, "image"):
        raster = open_raster(source, choice)
        # Few files say whether their fourth axis is time or contrast. It is time if the user speaks of frames.
        is_time = choice.frame is not None or every_frame
        found = raster.channels if raster.channels > 1 or is_time else raster.frames
        if raster.colour or found == 1 or (found != count and not choice.of_support):
            return volumes_of(raster, source, choice, every_frame=every_frame)
        volumes = volumes_of(raster, source, replace(choice, channel=0), every_frame=every_frame)
    if found != count:
        note = f"it has {found} channels or frames, but dataset.json names {count}, so only the first is used."
        return [_warned(volume, f"{volume.name}: {note}") for volume in volumes]
    for number in range(1, count):
        try:
            others = volumes_of(raster, source, replace(choice, channel=number), every_frame=every_frame)
        except Unusable as error:
            return [_warned(each, f"Channel {number} was left out. {each.name}: {error}") for each in volumes]
        volumes = [_joined(*pair) for pair in zip(volumes, others, strict=True)]
    return volumes


def _joined(volume: Volume, other: Volume) -> Volume:
    if volume.is_colour or other.is_colour:
        raise Unusable("a colour image cannot be one of several channels. Export each in grey.")
    if not other.grid.matches(volume.grid):
        raise Unusable(f"it is {other.grid}, but {volume.name} is {volume.grid}. Resample it onto that grid.")
    warnings = tuple(dict.fromkeys((*volume.warnings, *other.warnings)))
    return replace(volume, others=(*volume.others, other.voxels), warnings=warnings)


def _warned(volume: Volume, warning: str) -> Volume:
    return replace(volume, warnings=(*volume.warnings, " ".join(warning.splitlines())))
