"""Losses for segmentation, with three ways to help rare classes."""

import torch
from torch import Tensor

from muntin.files.masks import IGNORE
from muntin.networks import Tensors


def mask_losses(logits: Tensor, mask: Tensor, weights: Tensor | None, focal: float, dice: bool) -> Tensors:
    """Cross-entropy, with class `weights` and a `focal` exponent, and if asked the Dice loss of the classes present."""
    count, known = logits.shape[1], mask != IGNORE
    labels, log_shares = mask * known, logits.log_softmax(1)
    right = log_shares.gather(1, labels[:, None])[:, 0]
    counts = known if weights is None else known * weights[labels]
    wrong = -right * (1 - right.exp()).clamp(min=1e-6) ** focal if focal else -right
    losses = {"cross_entropy": (wrong * counts).sum() / counts.sum().clamp(min=1e-6)}
    if dice:
        # Summing each row first keeps a GPU's threads from all adding to the same few numbers.
        rows = torch.zeros(*labels.shape[:2], count, device=labels.device)
        hits, labelled = (
            rows.scatter_add(2, labels, values).sum((0, 1)) for values in (right.exp() * known, known.float())
        )
        said, present = (log_shares.exp() * known[:, None]).sum((0, 2, 3)), labelled > 0
        losses["dice"] = ((1 - 2 * hits / (said + labelled + 1)) * present).sum() / present.sum().clamp(min=1)
    return losses


def penalties(weights: list[Tensor], l1: float, l2: float) -> Tensors:
    """The sums of the weights' absolute values and of their squares, times these factors."""
    terms = {"l1": (l1, torch.abs), "l2": (l2, torch.square)}
    return {
        name: factor * torch.stack([of(w).sum() for w in weights]).sum()
        for name, (factor, of) in terms.items()
        if factor
    }
