"""Stock SAM 2.1 video propagation at 1,024 pixels, with the slices as frames and drawn ones or clicks as prompts."""

import functools
from collections.abc import Mapping, Sequence

import numpy as np
import torch
from numpy.typing import NDArray
from torch.nn import functional
from transformers import Sam2VideoInferenceSession, Sam2VideoModel

from segbanana.imaging.marks import Mark
from segbanana.imaging.segmentation import Mask, Segmentation
from segbanana.imaging.slicing import Plane, Slicing
from segbanana.imaging.volume import Volume
from segbanana.imaging.windowing import own_window
from segbanana.models.pixels import normalised
from segbanana.models.weights import find_weights, loading

from .drawn import from_stacks, shown_slices

MODEL = "facebook/sam2.1-hiera-tiny"
ENCODED_FRAMES_KEPT = 16
Point = tuple[int, int, bool]
"""Column, row, and whether it is inside."""


@functools.cache
def load(device: str, /) -> Sam2VideoModel:
    """Call it before `segment` to keep loading out of a timing."""
    weights = find_weights(MODEL)
    with loading(weights, "a SAM 2.1 model"):
        return Sam2VideoModel.from_pretrained(weights.folder, dtype=torch.float32).eval().to(device)


def segment(drawn: Segmentation, volume: Volume, plane: Plane, device: str = "cpu") -> Segmentation:
    slicing = Slicing.of(volume.grid, plane)
    stacks = {name: slicing.to_stack(mask.full()) for name, mask in drawn.masks.items() if mask.count}
    prompts = {name: {index: stack[index] for index in shown_slices(stack)} for name, stack in stacks.items()}
    return from_stacks(_tracked(prompts, volume, slicing, device), slicing, drawn)


def from_clicks(clicks: Sequence[Mark], volume: Volume, slicing: Slicing, device: str = "cpu") -> dict[str, Mask]:
    prompts: dict[str, dict[int, list[Point]]] = {}
    for click in clicks:
        index, row, column = (side.start for side in click.voxels.reordered(slicing.order).box)
        prompts.setdefault(click.label, {}).setdefault(index, []).append((column, row, click.positive))
    return {name: Mask.crop(slicing.to_file(each)) for name, each in _tracked(prompts, volume, slicing, device).items()}


@torch.inference_mode()
def _tracked(
    prompts: Mapping[str, Mapping[int, NDArray[np.bool_] | list[Point]]], volume: Volume, slicing: Slicing, device: str
) -> dict[str, NDArray[np.bool_]]:
    """From each label's first prompted slice to the last slice of the scan, and then back to the first."""
    model, window = load(device), own_window(volume)
    count, size = slicing.shape[0], (model.config.image_size,) * 2
    frames = normalised([window.apply(pixels) for pixels in slicing.to_stack(volume.voxels)], torch.device("cpu"))
    video = functional.interpolate(frames, size, mode="bilinear", antialias=True)
    stacks = {name: np.zeros(slicing.shape, dtype=bool) for name in prompts}

    def answer(name: str, index: int, *, reverse: bool = False) -> NDArray[np.bool_]:
        logits = model(sessions[name], frame_idx=index, reverse=reverse).pred_masks
        return (functional.interpolate(logits, slicing.shape[1:], mode="bilinear")[0, 0] > 0).cpu().numpy()

    # One session cannot take labels that start on different frames. So each label has its own, and they
    # share the encoder's features, as the objects of one session do.
    sessions = {
        name: Sam2VideoInferenceSession(
            video,
            *slicing.shape[1:],
            inference_device=device,
            inference_state_device=device,
            dtype=torch.float32,
            max_vision_features_cache_size=ENCODED_FRAMES_KEPT,
        )
        for name in stacks
    }
    for name, session in sessions.items():
        session.cache = next(iter(sessions.values())).cache
        for index, prompt in prompts[name].items():
            if isinstance(prompt, list):
                points = torch.tensor(prompt)[None, None]
                scaled = (points[..., :2] + 0.5) * size[0] / torch.tensor(slicing.shape[:0:-1])
                session.add_point_inputs(
                    session.obj_id_to_idx(1), index, {"point_coords": scaled, "point_labels": points[..., 2].int()}
                )
            else:
                session.add_mask_inputs(session.obj_id_to_idx(1), index, _prompt(prompt, size))
            session.obj_with_new_inputs = [1]
            section = answer(name, index)
            stacks[name][index] = section if isinstance(prompt, list) else prompt
    for reverse in (False, True):
        for index in range(count)[:: -1 if reverse else 1]:
            for name in sessions:
                if index not in prompts[name] and (index < min(prompts[name])) == reverse:
                    stacks[name][index] = answer(name, index, reverse=reverse)
    return stacks


def _prompt(mask: NDArray[np.bool_], size: tuple[int, ...]) -> torch.Tensor:
    """As the model's own processor makes it."""
    resized = functional.interpolate(torch.tensor(mask).float()[None, None], size, mode="bilinear", antialias=True)
    return (resized >= 0.5).float()
