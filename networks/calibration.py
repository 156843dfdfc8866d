"""Temperature scaling."""

import torch
from torch import Tensor
from torch.nn import functional


def fit_temperature(logits: Tensor, labels: Tensor) -> float:
    """The divisor, from 1/4 to 4, under which the logits explain these labels best.

    As in Platt scaling, the labels are softened by one item's worth: n right answers in a row show a chance of error
    near 1/n, not 0. With a weak pull toward 1, that keeps a small validation set from making the model certain.
    """
    candidates, doubt = torch.logspace(-2, 2, 81, base=2), 1 / (len(labels) + 1)
    losses = [functional.cross_entropy(logits / t, labels, reduction="sum", label_smoothing=doubt) for t in candidates]
    return float(candidates[(torch.stack(losses) + 4 * candidates.log().square()).argmin()])
