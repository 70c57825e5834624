"""A model's card: what it is for, what it learnt from, and how good it is."""

import re

from segbanana.models.fitted.manifest import Manifest


def card(manifest: Manifest) -> str:
    plan, labelled = manifest.plan, manifest.labelled
    unlabelled = [case for case in manifest.cases if not case.digest]
    lines = [
        "# A SegBanana model",
        "",
        "For research use only: not a medical device. Use it with `segbanana segment SCAN --model THIS_FOLDER`.",
        "Its weights were derived from the scans below, so share it only as you would share them.",
        "",
        "| label | value | expected Dice |",
        "|---|---|---|",
        *(f"| {_plain(x.name)} | {x.value} | {shown_dice(x.expected_dice)} |" for x in manifest.labels),
        "",
        expectation(manifest),
        "",
        f"- Labelled cases ({len(labelled)}): {', '.join(_plain(case.id) for case in labelled)}",
        f"- Model-labelled cases ({len(unlabelled)}): {', '.join(_plain(case.id) for case in unlabelled) or 'none'}",
        f"- Channels: {', '.join(_plain(channel.name) for channel in plan.channels)}",
        f"- Slices: {'as acquired' if plan.as_acquired else plan.plane}, at {plan.spacing:.3g} mm"
        + ("" if plan.context_mm else " (or pixels, if the files have no pixel size)")
        + (", and the two other planes" if plan.three_planes else ""),
        f"- Training: {manifest.steps:,} steps in {manifest.seconds / 60:.1f} minutes, from "
        f"{', '.join(map(_plain, manifest.encoder))}, by SegBanana {manifest.segbanana}"
        + ("" if manifest.finished else ". It was stopped before its end"),
    ]
    return "\n".join(lines) + "\n"


def shown_dice(dice: float | None) -> str:
    return "not measured" if dice is None else f"{dice:.2f}"


def expectation(manifest: Manifest) -> str:
    if not (count := len(manifest.held_out)):
        return (
            "Training did not measure Dice: that takes three labelled cases to train on, one of them new to the "
            "model, and enough time. `segbanana evaluate --train` measures it on any cases."
        )
    return (
        f"Dice was measured at step {manifest.measured_at:,} of {manifest.steps:,}, on {count} "
        f"case{'s' * (count != 1)} that the network had not yet seen. With few cases this is a rough guide."
    )


def _plain(text: str) -> str:
    """A user's words stay text in Markdown."""
    return re.sub(r"([\\`*_\[\]<>|&])", r"\\\1", " ".join(text.split()))
