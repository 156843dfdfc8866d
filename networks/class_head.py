"""From pooled features to a class, and to whether the picture is fit to answer from."""

from collections.abc import Sequence

import numpy as np
import torch
from torch import Tensor, nn
from torch.nn import functional

from muntin.networks import Tensors
from muntin.networks.head_solver import Solution, solve_head

UNUSABLE_SHARE = 0.04
ABSENT = 2.0
"""The distance to a class with no pictures: the largest that a cosine distance can be."""
NOVEL = "unlike the training pictures"


class Head(nn.Module):
    """Reads pooled features.

    A picture's `novelty` is the cosine distance from its subject's features to the nearest class's mean, moved halfway
    to what all classes have in common. If some pictures were labelled unusable, half the distance to their mean is
    taken off. It is usable if that is within `limit`.

    Args:
        width: The number of features.
        reads: The columns that tell the class.
        subject: The columns that tell what the picture is of.
        classes: The classes' names.
        positive: The place among them of the class to screen for.

    Attributes:
        refit: What solving again with the validation pictures added to the weights and, in the last column, the biases.
    """

    read: Tensor
    refit: Tensor
    temperature: Tensor
    threshold: Tensor
    centres: Tensor
    limit: Tensor

    def __init__(
        self, width: int, reads: Sequence[slice], subject: slice, classes: Sequence[str], positive: int | None
    ) -> None:
        super().__init__()
        self.reads, self.subject, self.classes, self.positive = reads, subject, list(classes), positive
        self.register_buffer("read", torch.cat([torch.arange(width)[part] for part in reads]), persistent=False)
        self.weight = nn.Parameter(torch.zeros(len(classes), len(self.read)))
        self.bias = nn.Parameter(torch.zeros(len(classes)))
        self.register_buffer("refit", torch.zeros(len(classes), len(self.read) + 1))
        self.register_buffer("temperature", torch.ones(()))
        self.register_buffer("threshold", torch.zeros(()))
        self.register_buffer("centres", torch.zeros(len(classes) + 1, subject.stop - subject.start))
        self.register_buffer("limit", torch.full((), ABSENT))

    def forward(self, features: Tensor) -> Tensors:
        return self.decode(self.logits(features), self.distances(features))

    def final_weights(self) -> tuple[Tensor, Tensor]:
        """The weights and biases that answer outside validation."""
        return self.weight + self.refit[:, :-1], self.bias + self.refit[:, -1]

    def logits(self, features: Tensor, final: bool = True) -> Tensor:
        """Those of the `final` head, or of the one that has not seen the validation pictures."""
        weight, bias = self.final_weights() if final else (self.weight, self.bias)
        with torch.autocast(features.device.type, enabled=False):
            return functional.linear(features[:, self.read].float(), weight, bias)

    def distances(self, features: Tensor) -> Tensor:
        """To each class's centre, and last to that of the unusable pictures."""
        with torch.autocast(features.device.type, enabled=False):
            distances = 1 - self._subjects(features) @ functional.normalize(self.centres + self._common()).T
        return torch.where(self.centres.abs().sum(1) > 0, distances, ABSENT)

    def decode(self, logits: Tensor, distances: Tensor) -> Tensors:
        novelty = _novelty(distances)
        return {
            "probabilities": (logits / self.temperature).softmax(1),
            "novelty": novelty,
            "usable": novelty <= self.limit,
        }

    def solve(
        self, features: np.ndarray, labels: np.ndarray, groups: np.ndarray, unlabelled: np.ndarray | None = None
    ) -> Solution:
        """The best weights for these features, which `take` sets."""
        return solve_head(features, labels, groups, len(self.classes), self.reads, unlabelled)

    @torch.no_grad()
    def take(self, solution: Solution, final: Solution | None = None) -> None:
        """Use these weights, and outside validation those of `final`."""
        own, last = (
            torch.from_numpy(np.c_[s.weight[:, self.read.cpu()], s.bias]) for s in (solution, final or solution)
        )
        self.weight.copy_(own[:, :-1])
        self.bias.copy_(own[:, -1])
        self.refit.copy_(last - own)

    @torch.no_grad()
    def set_centres(self, features: Tensor, labels: Tensor, groups: Tensor) -> Tensor:
        """Learn what each class looks like; a label of -1 is unusable.

        Returns:
            Each picture's distances, as they would be had its group not been among these.
        """
        subjects, labels = self._subjects(features), labels % len(self.centres)
        sums = torch.zeros_like(self.centres, device="cpu").index_add(0, labels, subjects)
        counts = labels.bincount(minlength=len(sums))
        self.centres.copy_(sums / counts.clamp(min=1)[:, None])
        distances = self.distances(features[:, : self.subject.stop].to(self.centres.device)).cpu()
        _, shared, sizes = (groups * len(sums) + labels).unique(return_inverse=True, return_counts=True)
        others = (counts[labels] - sizes[shared])[:, None]
        without = (sums[labels] - torch.zeros_like(subjects).index_add(0, shared, subjects)[shared]) / others.clamp(
            min=1
        )
        common = self._common().cpu() + (without - self.centres.cpu()[labels]) / len(self.classes)
        own = 1 - functional.cosine_similarity(subjects, without + common)[:, None]
        return distances.scatter(1, labels[:, None], torch.where(others > 0, own, ABSENT))

    @torch.no_grad()
    def follow_centres(self, features: Tensor, labels: Tensor) -> None:
        """Move the centres toward a training batch, as the backbone changes. That of the unusable ones is dropped."""
        members = functional.one_hot(labels, len(self.centres)).T.float()
        counts = members.sum(1, keepdim=True)
        self.centres.lerp_((members @ self._subjects(features)).float() / counts.clamp(min=1), counts / (counts + 48))
        self.centres[-1] = 0

    def set_limit(self, distances: Tensor, share: float = UNUSABLE_SHARE) -> None:
        """Mark this share of good pictures as unusable, given the distances of some that set no centre."""
        novelty = _novelty(distances).sort(descending=True).values
        beyond = int(share * (len(novelty) + 1))
        # Too few pictures do not show the tail, so the limit lies a standard deviation beyond the furthest.
        limit = novelty[beyond - 1] if beyond else novelty[0] + novelty.std(correction=0)
        self.limit.fill_(float(limit) + 1e-5 if share else ABSENT)

    def _common(self) -> Tensor:
        return self.centres[:-1].mean(0)

    def _subjects(self, features: Tensor) -> Tensor:
        return functional.normalize(features[:, self.subject].float())


def _novelty(distances: Tensor) -> Tensor:
    return distances[:, :-1].amin(1) - torch.where(distances[:, -1] < ABSENT, distances[:, -1] / 2, 0)
