"""Learning from unlabelled windows: a varied view must get the answer that plain views of alike windows agree on."""

from torch import Tensor
from torch.nn import functional

SURE = 0.9
"""An agreed row or column count teaches only above this probability."""

ALONG, ACROSS = 13.0, 2.0
"""How fast two windows stop sharing a count with the log-ratio of their sizes along that count, and across it."""

UNSEEN, ODD = 0.2, 0.03
"""The votes that every count starts with, where a twin has about 2; and the chance of differing from many twins."""


def agreed_answers(probabilities: Tensor, features: Tensor, facades: Tensor, log_sizes: Tensor) -> Tensor:
    """Each window's (n, 9) type probabilities, with its façade's windows of the same size as the prior.

    A façade repeats its windows, so clear ones can answer for a neighbour behind a curtain or a tree. Size is evidence
    that the network has not used, whereas alike features alone would mostly repeat its mistakes.
    """
    features = functional.normalize(features - features.mean(0), dim=1)
    related = (features @ features.T).exp() * (facades[:, None] == facades)
    related = related - related.diag().diag()
    wider, taller = (log_sizes[:, None] - log_sizes).abs().unbind(2)
    grid, beliefs = probabilities.view(-1, 3, 3), []
    for own, along, across in ((grid.sum(2), taller, wider), (grid.sum(1), wider, taller)):
        votes = (related * (-ALONG * along - ACROSS * across).exp()) @ own + UNSEEN
        belief = own * ((1 - ODD) * votes / votes.sum(1, keepdim=True) + ODD / 3)
        beliefs.append(belief / belief.sum(1, keepdim=True))
    return (beliefs[0][:, :, None] * beliefs[1][:, None]).flatten(1)


def consistency_loss(logits: Tensor, answers: Tensor) -> Tensor:
    """Cross-entropy of (n, 9) type logits against the sure `answers`, for rows and for columns (as in FixMatch)."""
    guesses, answers = logits.log_softmax(1).view(-1, 3, 3), answers.view(-1, 3, 3)
    loss = logits.new_zeros(())
    for summed_out in (2, 1):
        sureness, count = answers.sum(summed_out).max(1)
        errors = functional.nll_loss(guesses.logsumexp(summed_out), count, reduction="none")
        loss = loss + (errors * (sureness > SURE)).mean()
    return loss
