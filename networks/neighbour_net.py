"""A network that reads a building's neighbours, and says how much each one's value counts."""

import torch
from torch import Tensor, nn


class NeighbourNet(nn.Module):
    """Attention over a set of donors, whose order does not matter.

    Args:
        features: How many describe each pair of a building and a donor.
        width: Of the hidden layers.
    """

    def __init__(self, features: int, width: int = 32) -> None:
        super().__init__()
        self.pair = nn.Sequential(nn.Linear(features, width), nn.SiLU())
        self.context = nn.Linear(width, width)
        self.score = nn.Sequential(nn.SiLU(), nn.Linear(width, 1, bias=False))
        self.mix = nn.Linear(width, width)
        nn.init.zeros_(self.score[1].weight)  # type: ignore[arg-type]

    def forward(self, pairs: Tensor, prior: Tensor) -> Tensor:
        """From (n, donors, features) and the (n, donors) logarithms of first weights: weights that sum to one."""
        hidden = self.pair(pairs)
        context = self.context((prior.softmax(1)[..., None] * hidden).sum(1, keepdim=True))
        return torch.softmax(prior + self.score(self.mix(hidden) + context)[..., 0], 1)
