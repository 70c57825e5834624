"""A paper's methods paragraph, from the provenance of the results. It claims nothing that they do not record."""

from collections import Counter
from collections.abc import Callable, Iterable, Mapping, Sequence
from statistics import fmean
from typing import Any

from segbanana.cohort.batch.state import OWN_SUPPORT, OWN_TRAINING, Method, Saved
from segbanana.cohort.batch.table import Standing
from segbanana.engines.choice import ENGINES
from segbanana.quality.volumes import VolumeErrors
from segbanana.settings import OFFLINE_ENGINE

_AGENT = (
    "Liang X, Yan Y, Yin M, et al. SegBanana: Steering Unified Multimodal Models into Medical Segmenters. "
    "arXiv:2609.34235, 2026."
)
_ALONE = "Masks came from that network; no image was sent to a hosted service."
_INTERVALS = (
    "Each predicted volume has a 90% interval, from SegBanana's estimate of the voxels that are wrong. Its scale was "
    "fitted on public data, and adjusted to the errors on any held-out cases of this study."
)
_FATES = {
    "drawn": "{} drawn by people",
    "corrected": "{} corrected or guided by people",
    "unchanged": "{} accepted unchanged",
    "done": "{} left as predicted, with no review on record",
    "checked": "had a mask from elsewhere",
    "partial": "had an incomplete result",
    "failed": "could not be processed",
    "waiting": "had not been processed yet",
}
# By a word in the model's id or its folder's name.
_MODELS = {
    "dinov2": (
        "DINOv2",
        "Oquab M, Darcet T, Moutakanni T, et al. DINOv2: Learning Robust Visual Features without Supervision. "
        "arXiv:2304.07193, 2023.",
    ),
    "dinov3": ("DINOv3", "Siméoni O, Vo HV, Seitzer M, et al. DINOv3. arXiv:2508.10104, 2025."),
    "sam2": (
        "SAM 2",
        "Ravi N, Gabeur V, Hu Y-T, et al. SAM 2: Segment Anything in Images and Videos. arXiv:2408.00714, 2024.",
    ),
}


def methods(
    cases: Sequence[Standing], known: VolumeErrors, anchored: int, *, has_intervals: bool
) -> tuple[list[str], list[str]]:
    """The paragraphs, one for each way in which results were made, and the references that they number.

    So many supports are `anchored`: they began as SegBanana's own results.
    """
    references: list[str] = []

    def cite(reference: str) -> str:
        if reference not in references:
            references.append(reference)
        return f"[{references.index(reference) + 1}]"

    groups: dict[str, list[Saved]] = {}
    for saved in filter(None, (each.saved for each in cases)):
        # A case may not have needed every model, so those are pooled. A trained one may have been renamed.
        groups.setdefault(saved.method.model_dump_json(exclude={"models": True, "model": {"name"}}), []).append(saved)
    paragraphs = [_paragraph(group, cite) for group in groups.values()]
    made = [group[0].method for group in groups.values() if not group[0].method.checked]
    if groups or any(each.state == "accepted" for each in cases):
        last = [
            _account(cases),
            _accuracy(known, anchored, bool(made[0].model)) if made else "",
            _INTERVALS * has_intervals,
        ]
        paragraphs.append(" ".join(filter(None, last)))
    return paragraphs, references


def _paragraph(group: Sequence[Saved], cite: Callable[[str], str]) -> str:
    method, frames = group[0].method, sum(len(saved.frames) for saved in group)
    labels = dict.fromkeys(name for saved in group for name in saved.labels)
    scans = _counted(len(group), "scan") + (f" ({frames} frames, each on its own)" if frames > len(group) else "")
    guidance = [_counted(len(method.supports), "labelled case")] if method.supports else []
    kinds = Counter(kind for saved in group for kind in saved.guidance)
    guidance += [f"{kind} on {_counted(count, 'scan')}" for kind, count in kinds.items()]
    models = sorted({each for saved in group for each in saved.method.models.items()})
    known, learnt = (sum(each in saved.warnings for saved in group) for each in (OWN_SUPPORT, OWN_TRAINING))
    network = method.model
    if method.checked:
        against = _listed([*guidance, *["a trained network"] * bool(network)])
        return (
            f"Existing masks of {_listed(labels)} in {scans} were checked with SegBanana {method.version} "
            f"{cite(_AGENT)}, against {against}. It did not change them, and no image was sent to a hosted service."
        )
    is_alone = network and not method.supports and method.engine == OFFLINE_ENGINE
    sentences = [
        f"We segmented {_listed(labels)} in {scans} with SegBanana {method.version}, an independent implementation "
        f"of the agent of Liang et al. {cite(_AGENT)} that extends it to volumes.",
        f"It was guided by {_listed([*guidance, 'a trained network'])}."
        if network
        else f"It was guided by {_listed(guidance) or 'the names of the structures alone'}, and no network was trained "
        "or fine-tuned.",
        known and f"The labelled cases include {known} of the segmented scans.",
        network and _training(network, cite),
        learnt and f"The network had learnt from the labels of {learnt} of the segmented scans.",
        method.slices and "Only slices {} to {}, counted from 0, were segmented.".format(*method.slices),
        _ALONE if is_alone else ENGINES[method.engine].description,
        is_alone and kinds and f"They were then made to follow the {_listed(kinds)}.",
        network and not is_alone and "The network's predictions were given to that engine too.",
        models and f"The frozen models were {_listed(_model(name, revision, cite) for name, revision in models)}.",
        not is_alone and _agent(method),
    ]
    return " ".join(str(sentence) for sentence in sentences if sentence)


def _training(network: Mapping[str, Any], cite: Callable[[str], str]) -> str:
    cases = [_counted(network["labelled_cases"], "labelled case")]
    if unlabelled := network["unlabelled_cases"]:
        cases.append(_counted(unlabelled, "model-labelled scan"))
    start = _listed(_model(name, revision, cite) for name, revision in network["encoder"].items())
    return (
        f"The network, {network['name']} (weights with checksum {network['revision'][:12]}), had been trained with "
        f"SegBanana for {_counted(network['steps'], 'step')} on {_listed(cases)}, with an encoder that started from "
        f"{start}. No other network was trained or fine-tuned."
    )


def _model(name: str, revision: str, cite: Callable[[str], str]) -> str:
    known = next((found for word, found in _MODELS.items() if word in name.lower()), None)
    is_hash = len(revision) >= 40 and revision.isalnum()
    # A folder's revision is a hash of its files, which no reader would find among the hub's.
    kind = "files with checksum" if is_hash and len(revision) == 64 else "revision"
    version = f"{kind} {revision[:12] if is_hash else revision}"
    return f"{known[0]} {cite(known[1])} ({name}, {version})" if known else f"{name} ({version})"


def _agent(method: Method) -> str:
    off = [name for name, value in method.agent.items() if value is False]
    return (
        f"Each slice had at most {_counted(method.agent['rounds'], 'round')}, with "
        f"{_counted(method.agent['candidates'], 'candidate mask')} for each generation"
        + (f"; of the agent's settings, {_listed(off)} {'was' if len(off) == 1 else 'were'} off." if off else ".")
    )


def _account(cases: Sequence[Standing]) -> str:
    def fate(case: Standing) -> str:
        if (accepted := case.record.accepted) and case.state == "accepted":
            return str(accepted.rows[0]["review"])
        return "checked" if case.state == "done" and case.saved and case.saved.method.checked else case.state

    counts = Counter(map(fate, cases))
    told = [
        f"{counts[key]} {text.format('was' if counts[key] == 1 else 'were')}"
        for key, text in _FATES.items()
        if counts[key]
    ]
    return (
        f"Of {_counted(len(cases), 'case')}, {'; '.join(told)}. "
        "Volumes were computed by summing the volumes of the labelled voxels, in a person's version if any."
    )


def _accuracy(known: VolumeErrors, anchored: int, has_model: bool) -> str:
    if not known.cases:
        return "Accuracy was not measured on cases of this study."
    scores = []
    for name in dict.fromkeys(name for case in known.cases for name in case):
        own = [case[name] for case in known.cases if name in case]
        dice, errors = [x.dice for x in own], [100 * (x.found / x.true - 1) for x in own]
        scores.append(
            f"{name}, {fmean(dice):.2f} ({min(dice):.2f} to {max(dice):.2f}) and "
            f"{fmean(errors):+.0f}% ({min(errors):+.0f} to {max(errors):+.0f}%)"
            if own[1:]
            else f"{name}, {dice[0]:.2f} and {errors[0]:+.0f}% in one case"
        )
    how = (
        "by the network alone, part way through training and before it had seen them"
        if has_model
        else "from the others"
    )
    return (
        f"To measure accuracy, {_counted(len(known.cases), 'labelled case')} of this study "
        f"{'was' if len(known.cases) == 1 else 'were each'} segmented {how}. "
        f"The mean Dice and size error, with their ranges, were: {'; '.join(scores)}."
    ) + f" {anchored} of the labelled cases had begun as SegBanana's results, which may flatter these." * bool(anchored)


def _counted(count: int, noun: str) -> str:
    return f"{count} {noun}{'s' * (count != 1)}"


def _listed(items: Iterable[str]) -> str:
    *most, last = [*items] or [""]
    return f"{', '.join(most)} and {last}" if most else last
