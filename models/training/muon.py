"""The optimizer: Muon (Jordan et al. 2024) for the hidden convolutions, and Adam for the rest."""

import math
from collections import defaultdict

import torch
from torch import Tensor, nn

MAX_FILTER_NORM = 1.0  # The network has no normalization, so each filter's norm is bounded instead.


def orthogonalize(matrices: Tensor) -> Tensor:
    """Five Newton-Schulz iterations. They run on the Gram matrix, which is much smaller."""
    x = matrices / (matrices.norm(dim=(1, 2), keepdim=True) + 1e-12)
    gram = x @ x.mT
    identity = torch.eye(x.shape[1])
    product = identity
    for _ in range(5):
        factor = torch.baddbmm(3.4445 * identity - 4.775 * gram, gram, gram, alpha=2.0315)
        gram, product = factor @ gram @ factor, factor @ product
    return product @ x


class Muon:
    """A step has no host synchronization, so a CUDA graph can capture it."""

    def __init__(self, model: nn.Module, max_gradient_norm: float) -> None:
        self.max_gradient_norm = max_gradient_norm
        self.parameters = list(model.parameters())
        self.learning_rate = torch.zeros(())
        self.groups: dict[torch.Size, list[Tensor]] = defaultdict(list)
        others: list[Tensor] = []
        for parameter in self.parameters:
            is_hidden_conv = parameter.ndim == 4 and min(parameter.shape[:2]) > 16
            (self.groups[parameter.shape] if is_hidden_conv else others).append(parameter)
        self.momenta = {
            shape: torch.zeros(len(group), shape[0], 9 * shape[1])
            for shape, group in self.groups.items()
        }
        self.adam = torch.optim.Adam(
            others, self.learning_rate, (0.9, 0.99), fused=True, capturable=others[0].is_cuda
        )

    @torch.no_grad()
    def update_parameters(self) -> None:
        for parameter in self.parameters:
            parameter.grad.nan_to_num_(0, 0, 0)
        nn.utils.clip_grad_norm_(self.parameters, self.max_gradient_norm)
        self.adam.step()
        for shape, group in self.groups.items():
            gradients = torch.stack([p.grad.permute(0, 2, 3, 1) for p in group]).flatten(2)
            momentum = self.momenta[shape].lerp_(gradients, 0.05)
            update = orthogonalize(gradients.lerp(momentum, 0.95))
            update *= 0.2 * math.sqrt(9 * shape[1]) * self.learning_rate
            filters = torch.stack([p.permute(0, 2, 3, 1) for p in group]).flatten(2) - update
            filters *= (MAX_FILTER_NORM / filters.norm(dim=2, keepdim=True)).clamp_max(1)
            torch._foreach_copy_(
                group, list(filters.unflatten(2, (3, 3, -1)).permute(0, 1, 4, 2, 3).unbind())
            )
