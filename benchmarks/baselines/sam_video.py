"""Stock SAM 2.1 video propagation at 1,024 pixels, with the slices as frames and the drawn ones as mask prompts."""

import functools

import numpy as np
import torch
from numpy.typing import NDArray
from torch.nn import functional
from transformers import Sam2VideoInferenceSession, Sam2VideoModel

from segbanana.imaging.segmentation import Segmentation
from segbanana.imaging.slicing import Plane, Slicing
from segbanana.imaging.volume import Volume
from segbanana.imaging.windowing import own_window
from segbanana.models.pixels import normalised
from segbanana.models.weights import find_weights, loading

from .drawn import from_stacks, shown_slices

MODEL = "facebook/sam2.1-hiera-tiny"
ENCODED_FRAMES_KEPT = 16


@functools.cache
def load(device: str, /) -> Sam2VideoModel:
    """Call it before `segment` to keep loading out of a timing."""
    weights = find_weights(MODEL)
    with loading(weights, "a SAM 2.1 model"):
        return Sam2VideoModel.from_pretrained(weights.folder, dtype=torch.float32).eval().to(device)


@torch.inference_mode()
def segment(drawn: Segmentation, volume: Volume, plane: Plane, device: str = "cpu") -> Segmentation:
    """From each label's first drawn slice to the last slice of the scan, and then back to the first."""
    model, slicing, window = load(device), Slicing.of(volume.grid, plane), own_window(volume)
    count, size = slicing.shape[0], (model.config.image_size,) * 2
    frames = normalised([window.apply(pixels) for pixels in slicing.to_stack(volume.voxels)], torch.device("cpu"))
    video = functional.interpolate(frames, size, mode="bilinear", antialias=True)
    stacks = {name: slicing.to_stack(mask.full()).copy() for name, mask in drawn.masks.items() if mask.count}
    prompts = {name: shown_slices(stack) for name, stack in stacks.items()}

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
        for index in prompts[name]:
            session.add_mask_inputs(session.obj_id_to_idx(1), index, _prompt(stacks[name][index], size))
            session.obj_with_new_inputs = [1]
            model(session, frame_idx=index)
    for reverse in (False, True):
        for index in range(count)[:: -1 if reverse else 1]:
            for name, session in sessions.items():
                if index not in prompts[name] and (index < prompts[name][0]) == reverse:
                    logits = model(session, frame_idx=index, reverse=reverse).pred_masks
                    logits = functional.interpolate(logits, slicing.shape[1:], mode="bilinear")
                    stacks[name][index] = (logits[0, 0] > 0).cpu().numpy()
    return from_stacks(stacks, slicing, drawn)


def _prompt(mask: NDArray[np.bool_], size: tuple[int, ...]) -> torch.Tensor:
    """As the model's own processor makes it."""
    resized = functional.interpolate(torch.tensor(mask).float()[None, None], size, mode="bilinear", antialias=True)
    return (resized >= 0.5).float()
