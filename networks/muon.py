"""Muon, an optimizer that evens out the singular values of each layer's momentum (Jordan et al., 2024)."""

from collections import defaultdict
from collections.abc import Iterable
from typing import Any

import torch
from torch import Tensor

from muntin.networks.cuda_graph import Graphed, graphed_for_each


class Muon(torch.optim.Optimizer):
    """Steps have the size of AdamW's, so both take one learning rate.

    torch's own takes no convolutions, works layer by layer, and always computes in bf16, which most CPUs emulate.

    Attributes:
        graphed: Replay the costly part as a CUDA graph. The same weights must then have gradients at every step.
    """

    def __init__(self, weights: Iterable[Tensor], lr: float, weight_decay: float, momentum: float = 0.9) -> None:
        super().__init__(weights, {"lr": lr, "weight_decay": weight_decay, "momentum": momentum})
        self.graphed = False
        self._graph: Graphed | None = None

    @torch.no_grad()
    def step(self, closure: Any = None) -> None:  # type: ignore[override]
        if closure:
            closure()
        (group,), alike, ahead = self.param_groups, defaultdict(list), {}
        for weight in group["params"]:
            if weight.grad is not None:
                alike[str(weight.shape)].append(weight)
        for shape, weights in alike.items():
            gradients, state = torch.stack([weight.grad for weight in weights]), self.state[weights[0]]
            momenta = state["momenta"] = state.get("momenta", gradients).lerp(gradients, 1 - group["momentum"])
            ahead[shape] = gradients.lerp(momenta, group["momentum"])
        if self.graphed:
            self._graph = self._graph or graphed_for_each(_steps, ahead)
        steps = self._graph(ahead) if self._graph else {shape: _steps(stack) for shape, stack in ahead.items()}
        if weights := [weight for some in alike.values() for weight in some]:
            torch._foreach_mul_(weights, 1 - group["lr"] * group["weight_decay"])
            torch._foreach_add_(weights, [step for shape in alike for step in steps[shape]], alpha=-group["lr"])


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


def _steps(momenta: Tensor) -> Tensor:
    """For a stack of layers. Each step is laid out like its momentum, so that one kernel can add them all."""
    steps = _orthogonal(momenta.flatten(2))
    return torch.mul(steps.reshape(momenta.shape), 0.2 * max(steps.shape[1:]) ** 0.5, out=torch.empty_like(momenta))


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
