"""The first three stages of a ResNet-18, and a light U-Net decoder. Each label has a sigmoid, so labels may overlap."""

from collections.abc import Mapping
from typing import cast

import torch
from monai.networks.blocks import Convolution
from monai.networks.nets import ResNet
from torch import Tensor, nn
from torch.nn import functional
from torch.nn.utils import fuse_conv_bn_eval

ENCODER_WIDTHS = (64, 64, 128, 256)
DECODER_WIDTHS = (16, 32, 48, 96)
"""At strides 1, 2, 4 and 8."""
COARSE_STAGE = 2
"""Labels are also read from this stage's features. The finest are too few to tell a dozen organs apart."""
LABEL_WEIGHTS = ("head.weight", "head.bias", "coarse_head.weight")
"""Those that have a row for each label."""
RARE = -4.0
"""The logit that every label starts from: most pixels are background."""


class Network(nn.Module):
    def __init__(self, inputs: int, labels: int) -> None:
        super().__init__()
        self.encoder = ResNet(
            "basic", [2, 2, 2, 1], [*ENCODER_WIDTHS[1:], 1], spatial_dims=2, n_input_channels=inputs,
            conv1_t_stride=2, feed_forward=False, bias_downsample=False,
        )  # fmt: skip
        del self.encoder.layer4
        self.fine = _block(inputs, DECODER_WIDTHS[0])
        skips, below = (DECODER_WIDTHS[0], *ENCODER_WIDTHS[:3]), (*DECODER_WIDTHS[1:], ENCODER_WIDTHS[3])
        self.skips = nn.ModuleList(_block(a, b, 1) for a, b in zip(skips, DECODER_WIDTHS, strict=True))
        self.ups = nn.ModuleList(_block(a, b, 1) for a, b in zip(below, DECODER_WIDTHS, strict=True))
        self.mixes = nn.ModuleList(_block(width, width) for width in DECODER_WIDTHS)
        self.skips[0] = nn.Identity()
        self.coarse_head = nn.Conv2d(DECODER_WIDTHS[COARSE_STAGE], labels, 1, bias=False)
        self.head = nn.Conv2d(DECODER_WIDTHS[0], labels, 1)
        self.head.bias = nn.Parameter(torch.full((labels,), RARE))

    def forward(self, images: Tensor) -> tuple[Tensor, Tensor]:
        """Logits at the input's size, and the coarsest features."""
        encoder, images = self.encoder, images.contiguous(memory_format=torch.channels_last)
        stages = [self.fine(images), encoder.act(encoder.bn1(encoder.conv1(images)))]
        stages.append(encoder.layer1(encoder.maxpool(stages[-1])))
        stages.append(encoder.layer2(stages[-1]))
        features = deepest = encoder.layer3(stages[-1])
        for n in reversed(range(len(stages))):
            # Nearest neighbours: bilinear's gradient is slow on a CPU, and does not repeat on a GPU.
            up = functional.interpolate(self.ups[n](features), scale_factor=2)
            features = self.mixes[n](up + self.skips[n](stages[n]))
            if n == COARSE_STAGE:
                coarse = self.coarse_head(features).float()
        return self.head(features).float() + functional.interpolate(coarse, images.shape[2:], mode="bilinear"), deepest

    def start_from(self, pretrained: Mapping[str, Tensor]) -> None:
        """A ResNet-18's weights. Its three colours are spread over however many inputs there are."""
        weights = {name: pretrained[name] for name in self.encoder.state_dict()}
        first, inputs = weights["conv1.weight"], self.encoder.conv1.in_channels
        tiled = first if inputs % 3 == 0 else first.sum(1, keepdim=True)
        copies = inputs // tiled.shape[1]
        self.encoder.load_state_dict(weights | {"conv1.weight": tiled.repeat(1, copies, 1, 1) / copies})

    def fold_norms(self) -> "Network":
        """For prediction alone: each batch norm becomes part of the convolution before it, which saves a pass."""
        convolution = ""
        for name, module in list(self.named_modules()):
            if isinstance(module, nn.Conv2d):
                convolution = name
            elif isinstance(module, nn.BatchNorm2d):
                self.set_submodule(
                    convolution, fuse_conv_bn_eval(cast(nn.Conv2d, self.get_submodule(convolution)), module)
                )
                self.set_submodule(name, nn.Identity())
        return self

    def on(self, device: torch.device) -> "Network":
        return self.to(device, memory_format=torch.channels_last)  # type: ignore[call-overload, unused-ignore]


def _block(inputs: int, outputs: int, kernel: int = 3) -> nn.Module:
    return Convolution(
        2, inputs, outputs, kernel_size=kernel, act=("relu", {"inplace": True}), norm="batch", bias=False
    )
