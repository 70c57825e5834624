"""A small 2D MONAI U-Net, trained from scratch on the supports."""

import functools
import math
from dataclasses import dataclass

import numpy as np
import torch
from monai.losses import DiceCELoss
from monai.networks.nets import UNet
from numpy.typing import NDArray
from scipy import ndimage
from torch import Tensor, nn
from torch.nn import functional

from segbanana.datasets.case import SupportCase
from segbanana.datasets.support_set import SupportSet
from segbanana.imaging.labels import Label
from segbanana.imaging.segmentation import Mask, Segmentation
from segbanana.imaging.slicing import Plane, Slicing
from segbanana.imaging.volume import Volume
from segbanana.imaging.windowing import Window, ct_window, is_hounsfield, own_window
from segbanana.session.scene import choose_plane

from .augmentation import Patches

STEPS, BATCH, PATCH = 1500, 8, 128
CHANNELS = (16, 32, 64, 128, 128)
STRIDE = 2 ** (len(CHANNELS) - 1)
SMALLEST_SIDE, USUAL_SIDE, THINNEST_PIXELS = 64, 192, 3.5


@dataclass(frozen=True)
class Preprocessing:
    plane: Plane
    pixel: float
    """The size of the network's pixels: in millimetres, or for pictures as a share of their longer side."""
    ct_window: Window | None
    colour: bool

    def image(self, volume: Volume) -> Tensor:
        slicing = Slicing.of(volume.grid, self.plane)
        grey = (self.ct_window or own_window(volume)).apply(slicing.to_stack(volume.voxels))
        image = torch.from_numpy(np.ascontiguousarray(grey)).reshape(*slicing.shape, -1).permute(0, 3, 1, 2) / 255
        image = image.expand(-1, 3, -1, -1) if self.colour else image.mean(dim=1, keepdim=True)
        return functional.interpolate(image, self._size(slicing), mode="bilinear", antialias=True)

    def classes(self, case: SupportCase, labels: tuple[Label, ...]) -> Tensor:
        slicing = Slicing.of(case.volume.grid, self.plane)
        table = np.zeros(max(label.value for label in labels) + 1, dtype=np.float32)
        table[[label.value for label in labels]] = range(1, len(labels) + 1)
        classes = torch.from_numpy(np.ascontiguousarray(table[slicing.to_stack(case.segmentation.flatten())]))
        return functional.interpolate(classes[:, None], self._size(slicing), mode="nearest-exact")[:, 0].short()

    def _size(self, slicing: Slicing) -> list[int]:
        return [max(1, round(side)) for side in _spacing(slicing) * slicing.shape[1:] / self.pixel]


@dataclass(frozen=True)
class Trained:
    network: nn.Module
    preprocessing: Preprocessing
    labels: tuple[Label, ...]
    in_one_piece: frozenset[str]

    @torch.inference_mode()
    def segment(self, volume: Volume) -> Segmentation:
        slicing, image = Slicing.of(volume.grid, self.preprocessing.plane), self.preprocessing.image(volume)
        rows, columns = image.shape[2:]
        top, left = -rows % STRIDE // 2, -columns % STRIDE // 2
        padded = functional.pad(image, (left, -columns % STRIDE - left, top, -rows % STRIDE - top))
        planes = []
        for batch in padded.split(4):
            logits = self.network(batch.to(next(self.network.parameters()).device))
            logits = logits[..., top : top + rows, left : left + columns]
            planes.append(functional.interpolate(logits, slicing.shape[1:], mode="bilinear").argmax(1).short().cpu())
        classes = slicing.to_file(torch.cat(planes).numpy())
        masks = {label.name: classes == number for number, label in enumerate(self.labels, 1)}
        masks |= {name: _largest_component(masks[name]) for name in self.in_one_piece}
        return Segmentation(volume.grid, self.labels, {name: Mask.crop(mask) for name, mask in masks.items()})


def segment(supports: SupportSet, volume: Volume, steps: int = STEPS, device: str = "cpu") -> Segmentation:
    """Trains once for the same supports."""
    return train(supports, steps, device).segment(volume)


@functools.lru_cache(maxsize=1)
def train(supports: SupportSet, steps: int = STEPS, device: str = "cpu", seed: int = 0) -> Trained:
    """The supports must be labelled on every slice."""
    torch.manual_seed(seed)
    cases, labels, preprocessing = supports.cases, supports.labels, _preprocessing(supports)
    images = [preprocessing.image(case.volume) for case in cases]
    size = min(PATCH, STRIDE * math.ceil(max(max(image.shape[2:]) for image in images) / STRIDE))
    patches = Patches(images, [preprocessing.classes(case, labels) for case in cases], size, seed)
    network = _network(images[0].shape[1], len(labels) + 1).to(device).to(memory_format=torch.channels_last)  # type: ignore[call-overload, unused-ignore]
    loss = DiceCELoss(include_background=False, to_onehot_y=True, softmax=True, batch=True)
    optimiser = torch.optim.AdamW(network.parameters(), weight_decay=0.01, fused=True)
    schedule = torch.optim.lr_scheduler.OneCycleLR(optimiser, max_lr=5e-3, total_steps=steps, pct_start=0.15)
    for _ in range(steps):
        image, classes = patches.batch(BATCH)
        optimiser.zero_grad()
        loss(network(image.to(device, memory_format=torch.channels_last)).contiguous(), classes.to(device)).backward()
        optimiser.step()
        schedule.step()
    return Trained(network.eval(), preprocessing, labels, _in_one_piece(supports))


def _network(inputs: int, classes: int) -> nn.Module:
    # MONAI's top layer is only as wide as its output, and with so few channels a label may never be learnt.
    width, strides = max(16, classes), (2,) * (len(CHANNELS) - 1)
    # Batch norm, as instance norm would see other statistics on a whole slice than on a patch.
    body = UNet(2, inputs, width, CHANNELS, strides, num_res_units=2, norm="batch", act="leakyrelu")
    return nn.Sequential(body, nn.Conv2d(width, classes, 1))


def _preprocessing(supports: SupportSet) -> Preprocessing:
    """Slices shrink to the usual side for speed, unless that would leave a label too thin to see."""
    cases = supports.cases
    plane = choose_plane("auto", cases[0].volume, None, cases)
    slicings = [Slicing.of(case.volume.grid, plane) for case in cases]
    native = np.median([_spacing(slicing).min() for slicing in slicings])
    side = np.median([(_spacing(slicing) * slicing.shape[1:]).max() for slicing in slicings])
    widths: dict[str, list[float]] = {}
    for case, slicing in zip(cases, slicings, strict=True):
        for name, mask in case.segmentation.masks.items():
            if mask.count:
                stack = slicing.to_stack(mask.inside)
                outline = stack & ~ndimage.binary_erosion(stack, np.ones((1, 3, 3)))
                widths.setdefault(name, []).append(2 * stack.sum() / outline.sum() * _spacing(slicing).min())
    thinnest = min(np.median(each) for each in widths.values())
    pixel = min(max(native, min(side / USUAL_SIDE, thinnest / THINNEST_PIXELS)), side / SMALLEST_SIDE)
    window = None
    if all(is_hounsfield(case.volume) for case in cases):
        window = ct_window(c.volume.voxels[m.box][m.inside] for c in cases for m in c.segmentation.masks.values())
    return Preprocessing(plane, float(pixel), window, any(case.volume.is_colour for case in cases))


def _spacing(slicing: Slicing) -> NDArray[np.float64]:
    return np.array(slicing.spacing[1:]) / (1 if slicing.grid.physical else max(slicing.shape))


def _in_one_piece(supports: SupportSet) -> frozenset[str]:
    """Keeping the largest component would be unfair to vessels or paired organs, so the supports decide."""
    masks = [(name, mask) for case in supports.cases for name, mask in case.segmentation.masks.items() if mask.count]
    scattered = {name for name, mask in masks if _largest_component(mask.inside).sum() < 0.9 * mask.count}
    return frozenset(name for name, _ in masks) - scattered


def _largest_component(mask: NDArray[np.bool_]) -> NDArray[np.bool_]:
    components, count = ndimage.label(mask, np.ones((3, 3, 3)))
    return components == np.bincount(components[mask]).argmax() if count else mask
