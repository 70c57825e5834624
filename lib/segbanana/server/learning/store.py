"""The study's models on disk. Writing state.json is the one step that keeps, drops or starts any of them."""

import hashlib
import logging
import shutil
from dataclasses import dataclass
from pathlib import Path
from typing import Any, Literal

from pydantic import BaseModel, ConfigDict

from segbanana.errors import InputError
from segbanana.models.fitted.folder import MANIFEST, FittedModel, read_model
from segbanana.server.history import write_whole
from segbanana.server.replies import Refusal

logger = logging.getLogger(__name__)

STATE = "state.json"


class _Record(BaseModel):
    model_config = ConfigDict(frozen=True)


class Score(_Record):
    """One held-out case's Dice by label, with the new model and as the server segmented until then."""

    case: str
    new: dict[str, float]
    old: dict[str, float]


class Training(_Record):
    """The making of one model, over any number of interruptions."""

    number: int
    status: Literal["RUNNING", "STOPPED", "DONE", "ERROR"] = "RUNNING"
    asked: bool
    minutes: float
    started: str
    ended: str | None = None
    labels: str
    """The fingerprint of the labels when it began."""
    held_out: tuple[str, ...]
    """By `scan_id`."""
    scores: dict[str, Score] = {}
    """By the case's digest."""
    warnings: tuple[str, ...] = ()
    outcome: str | None = None

    @property
    def name(self) -> str:
        return f"model-{self.number}"

    @property
    def can_go_on(self) -> bool:
        return self.status in ("RUNNING", "STOPPED")


class Kept(_Record):
    name: str
    time: str
    checksum: str
    """Of its model.json, which has that of the weights."""
    replaced: str | None
    scores: tuple[Score, ...]


class State(_Record):
    format: Literal[1] = 1
    kept: tuple[Kept, ...] = ()
    """The newest last."""
    training: Training | None = None
    """The latest."""
    tried: str = ""
    """The fingerprint of the labels that the server need not train on by itself again."""


@dataclass(frozen=True)
class InUse:
    """The newest kept model that is whole, if any is."""

    kept: Kept | None = None
    model: FittedModel | None = None
    previous: tuple[Kept, ...] = ()
    warnings: tuple[str, ...] = ()


class ModelStore:
    """`state` and `in_use` are replaced whole, so any thread may read them. One at a time may change them."""

    def __init__(self, folder: Path) -> None:
        self.folder, self.state, self._fault = folder, State(), ""
        try:
            self.state = State.model_validate_json((folder / STATE).read_bytes())
        except FileNotFoundError:
            pass
        except (OSError, ValueError):
            self._fault = (
                f"The server's record of its models, {STATE}, is damaged or from a newer SegBanana, so none is used or "
                f"trained. Ask its operator to restore it, to upgrade, or to delete {folder.parent.name}/{folder.name}."
            )
        self.in_use = InUse(warnings=(self._fault,)) if self._fault else self._newest_whole()

    def check(self) -> None:
        """A record that cannot be read is never written over."""
        if self._fault:
            raise Refusal(409, self._fault)

    def change(self, **changes: Any) -> None:
        self.check()
        before, state = self.state, self.state.model_copy(update=changes)
        write_whole(self.folder / STATE, state.model_dump_json(indent=1).encode())
        self.state = state
        if state.kept != before.kept:
            self.in_use = self._newest_whole()
        self.tidy()

    def tidy(self) -> None:
        wanted, training = {each.name for each in self.state.kept}, self.state.training
        wanted |= {training.name} if training and training.can_go_on else set()
        for folder in self.folder.glob("model-*"):
            if folder.name not in wanted:
                shutil.rmtree(folder, ignore_errors=True)

    def checksum(self, name: str) -> str:
        return hashlib.sha256((self.folder / name / MANIFEST).read_bytes()).hexdigest()

    def _newest_whole(self) -> InUse:
        warnings: tuple[str, ...] = ()
        for n, kept in reversed(list(enumerate(self.state.kept))):
            try:
                if self.checksum(kept.name) == kept.checksum:
                    return InUse(kept, read_model(self.folder / kept.name), self.state.kept[:n], warnings)
            except (OSError, InputError) as error:
                logger.warning("%s", error)
            warnings += (f"The server's {kept.name} is damaged, and is not used. Train again to replace it.",)
        return InUse(warnings=warnings)
