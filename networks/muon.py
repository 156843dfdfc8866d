"""Muon, an optimizer that evens out the singular values of each layer's momentum (Jordan et al., 2024)."""

from collections import defaultdict
from collections.abc import Iterable
from typing import Any

import torch
from torch import Tensor


class Muon(torch.optim.Optimizer):
    """Steps have the size of AdamW's, so both take one learning rate.

    torch's own takes no convolutions, works layer by layer, and always computes in bf16, which most CPUs emulate.
    """

    def __init__(self, weights: Iterable[Tensor], lr: float, weight_decay: float, momentum: float = 0.9) -> None:
        super().__init__(weights, {"lr": lr, "weight_decay": weight_decay, "momentum": momentum})

    @torch.no_grad()
    def step(self, closure: Any = None) -> None:  # type: ignore[override]
        if closure:
            closure()
        for group in self.param_groups:
            alike = defaultdict(list)
            for weight in group["params"]:
                if weight.grad is not None:
                    alike[weight.shape].append(weight)
            for weights in alike.values():
                gradients, state = torch.stack([weight.grad for weight in weights]), self.state[weights[0]]
                momenta = state["momenta"] = state.get("momenta", gradients).lerp(gradients, 1 - group["momentum"])
                steps = _orthogonal(gradients.lerp(momenta, group["momentum"]).flatten(2))
                steps = (steps * (0.2 * max(steps.shape[1:]) ** 0.5)).reshape(gradients.shape)
                torch._foreach_mul_(weights, 1 - group["lr"] * group["weight_decay"])
                torch._foreach_add_(weights, steps.unbind(), alpha=-group["lr"])


def optimizers_for(
    weights: Iterable[Tensor], muon: Iterable[Tensor], lr: float, decay: float
) -> list[torch.optim.Optimizer]:
    """AdamW, and then Muon if any of the weights in `muon` are inner layers'. Biases and gains do not decay."""
    inner = {weight for weight in muon if weight.ndim > 1 and min(weight.shape[:2]) > 3}
    groups: dict[str, list[Tensor]] = {"muon": [], "decayed": [], "plain": []}
    for weight in weights:
        groups["muon" if weight in inner else "decayed" if weight.ndim > 1 else "plain"].append(weight)
    others: list[dict[str, Any]] = [{"params": groups["decayed"]}, {"params": groups["plain"], "weight_decay": 0.0}]
    adam = torch.optim.AdamW(others, lr, weight_decay=decay, fused=True)
    return [adam, Muon(groups["muon"], lr, decay)] if inner else [adam]


def _orthogonal(matrices: Tensor) -> Tensor:
    """Each of a stack, with its singular values moved near 1 by five Newton-Schulz steps.

    The steps run on the small Gram matrix, which halves their cost and needs float32.
    """
    tall = matrices.shape[1] > matrices.shape[2]
    x = matrices.mT if tall else matrices
    x = x / (x.norm(dim=(1, 2), keepdim=True) + 1e-12)
    with torch.autocast(x.device.type, enabled=False):
        gram = x @ x.mT
        gram.diagonal(0, 1, 2).add_(1e-6)  # Rounding could leave an eigenvalue below 0, which would grow.
        whole = None
        for left in range(4, -1, -1):
            factor = torch.baddbmm(gram, gram, gram, beta=-4.775, alpha=2.0315)
            factor.diagonal(0, 1, 2).add_(3.4445)
            whole = factor if whole is None else factor @ whole
            gram = factor @ gram @ factor if left else gram
        x = whole @ x
    return x.mT if tall else x
