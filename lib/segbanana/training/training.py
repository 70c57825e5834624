"""`segbanana.train`."""

import os
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from functools import partial
from numbers import Integral
from pathlib import Path

from filelock import FileLock, Timeout

from segbanana.context import RunContext
from segbanana.datasets.folder import read_supports
from segbanana.datasets.support_set import SupportSet
from segbanana.datasets.unlabelled import list_scans
from segbanana.errors import Flag, InputError
from segbanana.imaging.io import read_channels
from segbanana.imaging.io.choice import Choice
from segbanana.imaging.volume import Volume
from segbanana.models.fitted.folder import MANIFEST, read_model
from segbanana.models.fitted.known import remember_model
from segbanana.settings import OFFLINE_ENGINE, Settings
from segbanana.training.budget import Budget
from segbanana.training.pseudo_labels import Unlabelled
from segbanana.training.study import Study

LOCK = ".training.lock"


@dataclass(frozen=True)
class Trained:
    folder: Path
    steps: int
    expected_dice: dict[str, float | None]
    """By label, on held-out cases. None where it was not measured."""
    warnings: tuple[str, ...]


def train(
    supports: str | os.PathLike[str] | SupportSet,
    *,
    output: str | os.PathLike[str],
    unlabelled: str | os.PathLike[str] | Sequence[Unlabelled] | None = None,
    minutes: float | None = None,
    steps: int | None = None,
    seed: int = 0,
    channel: int | None = None,
    settings: Settings | None = None,
    context: RunContext | None = None,
) -> Trained:
    """Fit a network, and write it to the folder `output`. If that holds a model, training goes on from it.

    Nothing is sent anywhere, whichever engine the settings name.
    """
    budget, folder, context = Budget(minutes, steps), Path(output), context or RunContext()
    if not isinstance(seed, Integral) or seed < 0:
        raise InputError(Flag("--seed"), f" is {seed!r}. Give a whole number from 0.")
    settings = (settings or Settings()).changed(engine=OFFLINE_ENGINE)
    cases = supports if isinstance(supports, SupportSet) else read_supports(supports, channel=channel)
    scans = unlabelled_scans(unlabelled, cases.channel_count, channel)
    with _claimed(folder):
        earlier = read_model(folder).respelled(x.name for x in cases.labels) if (folder / MANIFEST).exists() else None
        study = Study.of(cases, channel, earlier)
        remember_model(folder, settings.cache_gb)
        context.report("Loading the network", 0)
        # torch takes seconds to import, and bad input should be refused at once.
        from segbanana.models.device import device_warnings
        from segbanana.training.run import Run

        model, warnings = Run(study, earlier, folder, budget, int(seed), settings).train(scans, context)
    context.report("Done", 1)
    expected = {label.name: label.expected_dice for label in model.manifest.labels}
    return Trained(
        folder, model.manifest.steps, expected, (*study.warnings, *warnings, *device_warnings(settings.device))
    )


def unlabelled_scans(
    source: str | os.PathLike[str] | Sequence[Unlabelled] | None, channels: int, channel: int | None
) -> Sequence[Unlabelled]:
    if not isinstance(source, str | os.PathLike):
        return source or ()

    def read(path: Path) -> Volume:
        return read_channels(path, channels, Choice(channel=channel, shared_channel=True), required=True)[0]

    # A picked channel is one of several, whose files are then one scan.
    scans = list_scans(source, channels if channel is None else max(channel + 1, 2))
    return [(name, partial(read, path)) for name, path in scans.items()]


@contextmanager
def _claimed(folder: Path) -> Iterator[None]:
    """The folder, for this run alone. One that holds anything but a model is someone's work."""
    try:
        folder.mkdir(parents=True, exist_ok=True)
        others = [path for path in folder.iterdir() if not path.name.startswith((".", "weights-"))]
        if others and not (folder / MANIFEST).exists():
            raise InputError(f"{folder}: it holds other files, and no model. Choose a new or empty folder.")
        lock = FileLock(folder / LOCK).acquire(blocking=False)
    except Timeout:
        raise InputError(f"{folder}: another run is training into it. Wait for that, or choose another.") from None
    except OSError as error:
        raise InputError(f"{folder}: cannot write it ({error.strerror}). Choose another folder.") from None
    with lock:
        yield
