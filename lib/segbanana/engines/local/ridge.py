"""Kernel ridge regression from hypercolumns to labels. It is solved in closed form, in about a second."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass

import torch
from torch import Tensor

from segbanana.agent.task import SupportSlice
from segbanana.engines.local.filters import blur, resize

SMOOTHNESS, JITTER = 1.0, 0.01
FAR_WEIGHT = 0.12
"""How likely a pixel far from every edge is to be sampled, against one on an edge."""
EDGE_WIDTHS, USUAL_EDGE_SHARE = 19, 0.05
"""How many edge bands span a slice; and the share of edge pixels under which far ones are sampled less."""


@dataclass(frozen=True)
class Ridge:
    centres: Tensor
    """[centre, channel]: the sampled pixels that span the solution (Nyström's method)."""
    weights: Tensor
    """[centre, label]."""

    @classmethod
    def fit(cls, rows: Tensor, targets: Tensor, centres: int) -> "Ridge":
        """`targets` is [row, label], and NaN where the label is unknown: such a row teaches nothing about it."""
        chosen = rows[:centres].clone()
        kernel, between = _kernel(rows, chosen), _kernel(chosen, chosen).double()
        penalty = SMOOTHNESS * between + JITTER * torch.eye(len(chosen))
        # Without its mean the kernel's square keeps its small eigenvalues in single precision.
        mean = kernel.mean(0)
        kernel = torch.cat([kernel - mean, torch.ones(len(rows), 1)], dim=1)
        restore = torch.cat([torch.eye(len(chosen)), mean[None]]).double()
        weights = torch.zeros(len(chosen), targets.shape[1])
        patterns, pattern_of = torch.unique(~targets.isnan(), dim=1, return_inverse=True)
        for n, known in enumerate(patterns.T):
            part, labels = kernel if known.all() else kernel[known], pattern_of == n
            square = restore.T @ (part.T @ part).double() @ restore
            moment = restore.T @ (part.T @ targets[known][:, labels]).double()
            weights[:, labels] = torch.linalg.solve(square + penalty, moment).float()
        return cls(chosen, weights)

    def predict(self, columns: Tensor) -> Tensor:
        """[label, row, column] from [channel, row, column]."""
        return (_kernel(columns.flatten(1).T, self.centres) @ self.weights).T.unflatten(1, columns.shape[1:])


def _kernel(rows: Tensor, centres: Tensor) -> Tensor:
    distances = torch.addmm(rows.square().sum(1, keepdim=True) + centres.square().sum(1), rows, centres.T, alpha=-2)
    return distances.clamp_(max=40).neg_().exp_()


def targets_of(example: SupportSlice, labels: Sequence[str], size: int) -> Tensor:
    unknown = torch.full((size, size), torch.nan)
    return torch.stack(
        [
            resize(torch.from_numpy(example.masks[label]), size) if label in example.masks else unknown
            for label in labels
        ]
    )


def sample_pixels(
    targets: Sequence[Tensor], read: Callable[[int], tuple[Tensor, Tensor]], count: int
) -> tuple[Tensor, Tensor]:
    """Shuffled rows of pixels, most of them near an edge, and as many for a small label as for a large one.

    `read(n)` gives the nth slice's hypercolumns and the values to fit on it.
    """
    edges = torch.stack(
        [(soft := blur(each.nan_to_num(), each.shape[-1] / EDGE_WIDTHS)) * (1 - soft) * 4 for each in targets]
    )
    mass = edges.sum((0, 2, 3), keepdim=True).clamp(min=1)
    chances = (edges * (mass.max() / mass).sqrt()).amax(1).clamp(min=0).flatten(1)
    chances += FAR_WEIGHT * min(float(chances.mean()) / USUAL_EDGE_SHARE, 1) + 1e-6
    seeded = torch.Generator().manual_seed(0)
    picked = torch.multinomial(chances.flatten(), min(count, chances.numel()), generator=seeded)
    slices, pixels = picked // chances.shape[1], picked % chances.shape[1]
    parts = [[each.flatten(1).T[pixels[slices == n]] for each in read(n)] for n in slices.unique().tolist()]
    shuffle = slices.argsort(stable=True).argsort()
    return torch.cat([rows for rows, _ in parts])[shuffle], torch.cat([values for _, values in parts])[shuffle]
