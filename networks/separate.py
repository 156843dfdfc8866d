"""From a network's answers at each pixel to separate cubes."""

from dataclasses import dataclass

import numpy as np
from scipy.sparse import coo_array
from scipy.sparse.csgraph import connected_components

from muntin.networks.cube_fields import as_sightings, votes

SURE = 3.3
"""The logit from which two neighbouring pixels are taken to show one cube."""

SAME_CUBE = 0.35
"""Pieces whose votes lie this close, in cubes, are one cube."""

LEAST_PIXELS = 20
"""A smaller piece starts no cube of its own. Most are seams between two others."""


@dataclass(frozen=True)
class Cubes:
    """Each pixel's cube, counted from 1, and for each cube its sighting and how many pixels show it."""

    numbers: np.ndarray
    sightings: np.ndarray
    pixels: np.ndarray


def apart(some: np.ndarray, others: np.ndarray) -> np.ndarray:
    """Roughly how far two sightings' cubes lie from each other, in cubes."""
    gap = some[..., :4] - others[..., :4]
    across = (gap[..., 0] ** 2 + gap[..., 1] ** 2) * np.exp(-some[..., 2] - others[..., 2])
    return np.asarray(np.sqrt(across + (3 * gap[..., 2]) ** 2 + (0.5 * gap[..., 3]) ** 2))


def separate(fields: np.ndarray, foreground: np.ndarray) -> Cubes:
    """Join neighbours that surely show one cube into pieces, and pieces that vote for one centre into cubes."""
    voted, places = votes(fields), np.cumsum(foreground).reshape(foreground.shape) - 1
    said, numbers = voted[foreground], np.zeros(foreground.shape, np.int32)
    pairs = []
    for logits, here, there in ((fields[0], np.s_[:, :-1], np.s_[:, 1:]), (fields[1], np.s_[:-1], np.s_[1:])):
        both = foreground[here] & foreground[there]
        pairs.append((places[here][both], places[there][both], logits[here][both]))
    first, second, logits = map(np.concatenate, zip(*pairs, strict=True))
    sure = (logits > SURE) & (apart(said[first], said[second]) < 0.1)
    links = coo_array((np.ones(sure.sum(), bool), (first[sure], second[sure])), (len(said),) * 2)
    count, piece = connected_components(links, directed=False)
    sizes = np.bincount(piece, minlength=count)
    means = _means(said, piece, count)

    seeds: list[int] = []
    for n in np.argsort(-sizes, stable=True)[: min((sizes >= LEAST_PIXELS).sum(), 1000)]:
        if not seeds or apart(means[seeds], means[n]).min() > SAME_CUBE:
            seeds.append(n)
    if not seeds:
        return Cubes(numbers, np.zeros((0, 7)), np.zeros(0, int))
    cube = np.concatenate(
        [apart(some[:, None], means[seeds]).argmin(1) for some in np.array_split(means, count // 4096 + 1)]
    )
    numbers[foreground] = cube[piece] + 1
    core = (sizes >= LEAST_PIXELS)[piece] & (apart(means, means[seeds][cube]) <= SAME_CUBE)[piece]
    return Cubes(numbers, as_sightings(_means(said[core], cube[piece[core]], len(seeds))), np.bincount(cube[piece]))


def _means(values: np.ndarray, groups: np.ndarray, count: int) -> np.ndarray:
    sums = np.column_stack([np.bincount(groups, column, count) for column in values.T])
    return np.asarray(sums / np.bincount(groups, minlength=count).clip(1)[:, None], np.float32)
