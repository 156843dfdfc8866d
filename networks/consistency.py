"""Learning from unlabelled windows: a varied view must get the answer that plain views of alike windows agree on."""

import torch
from torch import Tensor
from torch.nn import functional

SURE = 0.8
"""An agreed row or column count teaches only above this probability."""


def agreed_answers(probabilities: Tensor, features: Tensor, facades: Tensor) -> Tensor:
    """Average each window's (n, 9) type probabilities with those of its façade's windows that look like it.

    A façade repeats its windows, so a clear one can answer for a neighbour behind a curtain or a tree.
    """
    features = functional.normalize(features - features.mean(0), dim=1)
    likeness = (features @ features.T).clamp(max=0.7)  # Near twins weigh as much as the window itself.
    return (likeness / 0.1).masked_fill(facades[:, None] != facades, -torch.inf).softmax(1) @ probabilities


def consistency_loss(logits: Tensor, answers: Tensor) -> Tensor:
    """Cross-entropy of (n, 9) type logits against the sure `answers`, for rows and for columns (as in FixMatch)."""
    guesses, answers = logits.log_softmax(1).view(-1, 3, 3), answers.view(-1, 3, 3)
    loss = logits.new_zeros(())
    for summed_out in (2, 1):
        sureness, count = answers.sum(summed_out).max(1)
        errors = functional.nll_loss(guesses.logsumexp(summed_out), count, reduction="none")
        loss = loss + (errors * (sureness > SURE)).mean()
    return loss
