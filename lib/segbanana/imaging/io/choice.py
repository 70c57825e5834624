"""Which series, channel and frame of a source to read."""

from dataclasses import dataclass

from numpy.typing import NDArray

from segbanana.imaging.io.raster import Raster, Unusable


@dataclass(frozen=True)
class Choice:
    series: int | str | None = None
    channel: int | None = None
    frame: int | None = None
    of_support: bool = False
    """A support's choices are in dataset.json, and the run's channel applies only where it has several."""
    shared_channel: bool = False
    """The channel may be meant for the supports alone, so a scan with only one is read as it is."""
    unless_colour: bool = False
    """Nobody chose the channel: it is the first of those declared, which in a colour picture count together."""

    def how(self, option: str, value: str = "N") -> str:
        """What the user writes to set `option`."""
        if self.of_support:
            return f'"cases": {{"NAME": {{"{option}": {value}}}}} in dataset.json'
        return f"--{option} {value}"

    def pick(self, raster: Raster, *, every_frame: bool = False) -> dict[int, NDArray]:
        """By frame, the voxels as [i, j, k, n], where n is 1 or counts the colours."""
        frames, channels = raster.frames, raster.array.shape[3] // raster.frames
        array = raster.array.reshape((*raster.grid.shape, frames, channels), order="F")
        frame, channel = self.frame, None if self.unless_colour and raster.colour else self.channel
        if channels == 1 and channel is not None:
            # Few files say whether their fourth axis is time or contrast, so either word picks from it.
            if frames > 1 and frame is None and not every_frame:
                frame, channel = _within(channel, frames, "channel"), None
            elif self.of_support or self.shared_channel:
                channel = None
        if channel is not None:
            array = array[..., _within(channel, channels, "channel"), None]
        elif channels > 1 and not raster.colour:
            raise Unusable(f"it has {channels} channels. Choose one with {self.how('channel')}, counting from 0.")
        if every_frame:
            return {index: array[:, :, :, index] for index in range(frames)}
        if frame is None and frames > 1:
            others = "" if self.of_support else " or --channel N"
            raise Unusable(
                f"it is 4D: {frames} frames or channels of {raster.grid}.\n"
                f"Choose one with {self.how('frame')}{others}, counting from 0"
                + ("." if self.of_support else ", or give --frame all.")
            )
        index = _within(0 if frame is None else frame, frames, "frame")
        # A copy, so that the other frames can be freed.
        chosen = array[:, :, :, index]
        return {index: chosen.copy(order="K") if chosen.size < raster.array.size else chosen}


def _within(index: int, count: int, what: str) -> int:
    if isinstance(index, str) or not 0 <= index < count:
        there = f"{what}s 0 to {count - 1}" if count > 1 else f"only {what} 0"
        raise Unusable(f"{what} {index} was asked for, but it has {there}. Choose a {what} that is there.")
    return index
