"""A threshold that finds nearly all of one class, and how sure its recall is."""

import math

import torch
from scipy.special import betaincinv
from torch import Tensor


def pick_threshold(scores: Tensor, recall: float, extrapolate: bool = True) -> float:
    """The highest of these positives' scores that a new positive reaches with a chance of at least `recall`.

    Of n scores, the k-th lowest is reached with a chance of 1 − k / (n + 1). With too few for k to be 1, it is the
    lowest, or with `extrapolate` that share of the lowest.
    """
    k = (1 - recall) * (len(scores) + 1) + 1e-9
    lowest = float(scores.kthvalue(min(max(math.floor(k), 1), len(scores))).values)
    # A hair lower, so that rounding on another device does not drop the very picture that set it.
    return lowest * min(k if extrapolate else 1, 0.999)


def interval(found: int, total: int) -> tuple[float, float]:
    """Clopper and Pearson's 95% interval for a share."""
    low = betaincinv(found, total - found + 1, 0.025) if found else 0
    high = betaincinv(found + 1, total - found, 0.975) if found < total else 1
    return float(low), float(high)


def by_building(probabilities: Tensor, usable: Tensor, buildings: Tensor) -> tuple[Tensor, Tensor, Tensor]:
    """One answer from each building's pictures: the mean over the usable ones, or over all if none is.

    Returns:
        The buildings' probabilities, whether each has a usable picture, and each picture's place among them.
    """
    _, places = buildings.unique(return_inverse=True)
    count = int(places.max()) + 1
    any_usable = torch.zeros(count).index_add(0, places, usable.float()) > 0
    counted = (usable | ~any_usable[places])[:, None]
    sums = torch.zeros(count, probabilities.shape[1]).index_add(0, places, probabilities * counted)
    return sums / sums.sum(1, keepdim=True), any_usable, places
