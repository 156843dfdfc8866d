"""Temperature scaling."""

import torch
from torch import Tensor
from torch.nn import functional


def fit_temperature(logits: Tensor, labels: Tensor) -> float:
    """The divisor, from 1/4 to 4, under which the logits explain these labels best.

    A weak pull toward 1 keeps a handful of right answers from making the model certain.
    """
    candidates = torch.logspace(-2, 2, 81, base=2).tolist()
    losses = torch.stack([functional.cross_entropy(logits / t, labels, reduction="sum") for t in candidates]).cpu()
    return float(candidates[int((losses + 4 * torch.tensor(candidates).log().square()).argmin())])
