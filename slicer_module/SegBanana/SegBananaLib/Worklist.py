"""The study as a whole: its cases, its model and its table."""

from __future__ import annotations

import contextlib
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from .Client import TABLE_S
from .Connection import Connection
from .Drafts import Drafts
from .Errors import SegBananaError, ServerError
from .Task import Steps


@dataclass(frozen=True)
class Worklist:
    cases: list[dict[str, Any]]
    """As the server lists them, each with `draft`."""
    model: dict[str, Any]
    batch: dict[str, Any] | None
    """The one that is running."""

    @property
    def isTraining(self) -> bool:
        return bool(self.model["training"]) and self.model["training"]["status"] == "RUNNING"

    @property
    def learning(self) -> str:
        """What the model has learnt from, and how good it is."""
        model, training = self.model["model"], self.model["training"]
        lines = ["No model yet. Your labelled cases guide each run."]
        if model:
            held, mean, before = len(model["held_out"]), model["dice"]["mean"], model["replaced_dice"]["mean"]
            lines = [
                f"The model learnt from {len(model['labelled'])} labelled and {len(model['unlabelled'])} other scans."
            ]
            if mean is not None and before is not None:
                lines[0] += f" Dice {mean:.2f} on {held} held-out case{'s' * (held != 1)}, against {before:.2f} before."
        if training:
            lines.append(f"Training: {training['fraction']:.0%} done." if self.isTraining else training["details"][-1])
        if self.batch:
            lines.append(f"Segmenting the rest: {len(self.batch['result'])} of {self.batch['total']} done.")
        return "\n".join([*lines, *self.model["warnings"]])


def read(connection: Connection, drafts: Drafts) -> Steps:
    connection.require("show the study")
    client = connection.client

    def fetch() -> Worklist:
        cases = client.call("GET", "/cases")["cases"]
        batch = None
        with contextlib.suppress(ServerError):  # none is running
            batch = client.call("GET", "/batch/infer", prefix="", params={"check_if_running": "true"})
        listed = [{**each, "draft": drafts.has(connection.study, each["case"])} for each in cases]
        return Worklist(listed, client.call("GET", "/model"), batch)

    worklist = yield fetch
    labelled = sum(each["state"] == "labelled" for each in worklist.cases)
    if (len(worklist.cases), labelled) != (connection.capabilities["cases"], connection.capabilities["labelled"]):
        yield from connection.refresh()
    return worklist


def train(connection: Connection, stop: bool) -> Steps:
    connection.require("train a model")
    method, route = ("DELETE", "/train/") if stop else ("POST", "/train/segbanana")
    return (yield lambda: connection.client.call(method, route, prefix=""))


def segmentRest(connection: Connection, stop: bool) -> Steps:
    client, options = connection.client, {"params": {"images": "unlabeled"}, "json": {"engine": "local"}}
    if stop:
        return (yield lambda: client.call("DELETE", "/batch/infer", prefix=""))
    if not any(label["supports"] for label in connection.capabilities["labels"]):
        raise SegBananaError("No case is labelled yet. Submit one, and it will guide the rest.")
    return (yield lambda: client.call("POST", "/batch/infer/segbanana", prefix="", **options))


def export(connection: Connection, path: Path) -> Steps:
    connection.require("export the table")
    content = yield lambda: connection.client.download("/table", TABLE_S)
    part = path.with_name(path.name + ".part")
    try:
        part.write_bytes(content)
        return part.replace(path)
    except OSError as error:
        with contextlib.suppress(OSError):
            part.unlink()
        raise SegBananaError(f"Cannot write {path}: {error.strerror}. If it is open, close it first.") from None
