"""One network's optimisation, a step at a time."""

import copy
import math
from collections.abc import Sequence

import numpy as np
import torch
from torch import Tensor
from torch.nn import functional

from segbanana.errors import SegBananaError
from segbanana.models.device import fastest_precision
from segbanana.models.fitted.network import Network
from segbanana.models.fitted.plan import Plan
from segbanana.training.augmentation import Augmenter
from segbanana.training.cases import TrainingCase
from segbanana.training.loss import segmentation_loss
from segbanana.training.sampling import Sampler, windows

BATCH, PSEUDO_PATCHES = 8, 3
"""Patches in a step, and how many of them come from unlabelled scans where there are any."""
LEARNING_RATE, ENCODER_SHARE, WEIGHT_DECAY = 3e-3, 0.5, 0.05
WARM_UP, LAST_RATE = 0.04, 0.01
"""As shares of the run, and of the highest rate."""
AVERAGED_OVER = 0.08
"""About the share of the steps so far that the averaged weights remember."""
EDGE_BAND = 2
"""Pixels to either side of a model-made edge."""
FOOLED_ABOVE = 0.002
"""The share of a patch that is wrongly taken for a label which is nowhere in it."""


class Fitting:
    def __init__(self, network: Network, plan: Plan, device: torch.device, seed: int) -> None:
        self._network, self.steps = network.on(device), 0
        self.average = copy.deepcopy(self._network).eval().requires_grad_(False)
        """Of the recent weights. While the learning rate is high, it is far steadier than the latest are."""
        self._plan, self._device, self._random = plan, device, np.random.default_rng(seed)
        self._augment = Augmenter(plan, seed)
        encoder = list(network.encoder.parameters())
        rest = [each for name, each in network.named_parameters() if not name.startswith("encoder.")]
        groups = [{"params": encoder, "share": ENCODER_SHARE}, {"params": rest, "share": 1.0}]
        self._optimiser = torch.optim.AdamW(groups, weight_decay=WEIGHT_DECAY, fused=device.type != "mps")
        self._labelled: Sampler | None = None
        self._pseudo: Sampler | None = None

    def learn_from(self, labelled: Sequence[TrainingCase], pseudo: Sequence[TrainingCase] = ()) -> None:
        self._labelled = Sampler(labelled, self._plan.patch, self._random)
        self._pseudo = Sampler(pseudo, self._plan.patch, self._random) if pseudo else None

    def step(self, done: float) -> float:
        """Returns the loss. `done` is the share of the run that is over, which sets the learning rate."""
        assert self._labelled
        pseudo = PSEUDO_PATCHES if self._pseudo else 0
        spots = [self._labelled.spot() for _ in range(BATCH - pseudo)]
        spots += [self._pseudo.spot() for _ in range(pseudo)] if self._pseudo else []
        images, targets, trust = windows(spots, self._augment.window)
        images, targets = self._augment(images, targets, torch.tensor([spot.case.scan.mirror for spot in spots]))
        weights = trust[:, :, None, None].expand_as(targets).clone()
        for n in range(BATCH - pseudo, BATCH):
            weights[n] *= ~_near_edges(targets[n])
            self._cut_and_mix(n, images, targets, weights)
        images, targets, weights = (each.to(self._device) for each in (images, targets, weights))
        self._network.train()
        with fastest_precision(self._device):
            logits = self._network(images)[0].contiguous()
        loss = segmentation_loss(logits, targets, weights)
        if not loss.isfinite():
            raise SegBananaError("Training diverged. Try another --seed. The last checkpoint was kept.")
        rate = min(done / WARM_UP + LAST_RATE, LAST_RATE + (1 - LAST_RATE) * (1 + math.cos(math.pi * done)) / 2)
        for group in self._optimiser.param_groups:
            group["lr"] = LEARNING_RATE * group["share"] * rate
        self._optimiser.zero_grad()
        loss.backward()
        self._optimiser.step()
        self.steps += 1
        self._update_average()
        invented = ((logits > 0) * weights).mean((2, 3)) * (targets.amax((2, 3)) == 0)
        for spot, fooled in zip(spots[: BATCH - pseudo], (invented.amax(1) > FOOLED_ABOVE).tolist(), strict=False):
            if fooled:
                self._labelled.was_fooled(spot)
        return loss.item()

    def _update_average(self) -> None:
        share = 1 / (1 + AVERAGED_OVER * self.steps)
        for mean, latest in zip(self.average.state_dict().values(), self._network.state_dict().values(), strict=True):
            if mean.is_floating_point():
                mean.lerp_(latest, share)

    def _cut_and_mix(self, n: int, *batches: Tensor) -> None:
        """CutMix: part of the nth patch is replaced by that of a labelled one."""
        side, other = self._plan.patch, int(self._random.integers(BATCH - PSEUDO_PATCHES))
        sizes = self._random.integers(side // 4, 2 * side // 3, 2)
        rows, columns = map(slice, starts := self._random.integers(side - sizes), starts + sizes)
        if self._random.random() < 0.5:
            for batch in batches:
                batch[n, :, rows, columns] = batch[other, :, rows, columns]


def _near_edges(targets: Tensor) -> Tensor:
    """Where a label ends is learnt from people alone: a model's own edges would only confirm its bias."""
    inside = (targets > 0.5).float()
    grown, rest = (functional.max_pool2d(each, 2 * EDGE_BAND + 1, 1, EDGE_BAND) for each in (inside, 1 - inside))
    return (grown * rest).bool()
