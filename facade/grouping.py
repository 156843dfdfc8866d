"""Grouped inference: alike windows answer for each other, and those that then agree form a cluster."""

from collections import Counter, defaultdict
from collections.abc import Hashable, Iterator, Mapping, Sequence
from dataclasses import dataclass, replace

import numpy as np
from scipy.cluster.hierarchy import fcluster, linkage

from muntin.facade.sightings import Sightings, looks
from muntin.grammar.structure import Structure

KINSHIP = {"rows": (2.0, 12.0, 1.0, 0.3, 0.3), "cols": (14.0, 2.5, 0.4, 0.2, 1.2)}
"""How the log-odds that two windows share a count fall with their widths' and heights' log-ratios, and rise with
a shared row, a shared column and their look. They began as a logistic fit on CMP's training labels."""

USUAL = {
    "rows": (0.25, 0.5, 0.15, 0.05, 0.02, 0.01),
    "cols": (0.2, 0.6, 0.14, 0.05),
    "top_cols": (0.45, 0.4, 0.1, 0.04),
    "arch": (0.88, 0.12),
}
"""About how common each answer is among the windows that the reader learns from. Any further one gets `RARE`."""

RARE = 0.002

UNSEEN, ODD = 0.6, 0.02
"""The weight of the usual answers, where a twin weighs about 5; and the chance of differing from even many twins."""

SPREAD = 0.22
"""The largest log-ratio between two widths, or two heights, in a cluster."""

PIXELS_A_PANE, FEWEST_PIXELS = 3.5, 11
"""Below either, a window is too coarse to read."""

MOST = 2000
"""Windows are compared in sets of at most this many, by size."""


@dataclass
class Group:
    """The windows of one cluster, and how sure each is of its rows and columns."""

    members: np.ndarray
    structure: Structure
    legible: bool
    confidences: np.ndarray


@dataclass
class Spots:
    """Each window's wall by number, its box on that wall, and its width and height in the source's pixels."""

    walls: np.ndarray
    boxes: np.ndarray
    pixels: np.ndarray

    @property
    def log_sizes(self) -> np.ndarray:
        return np.log(np.maximum(self.boxes[:, 2:] - self.boxes[:, :2], 1e-3))


def alone(seen: Sightings, spots: Spots) -> list[Group]:
    """Each window as a cluster of its own."""
    clear, sure = _clear(seen, spots), seen.rows.max(1) * seen.cols.max(1)
    return [Group(np.array([i]), structure, bool(clear[i]), sure[[i]]) for i, structure in enumerate(structures(seen))]


def by_name(seen: Sightings, spots: Spots, names: Sequence[Hashable]) -> list[Group]:
    """The paper's rule on a user's clusters: the commonest type, and the mean parameters."""
    own, clear, groups = structures(seen), _clear(seen, spots), []
    for members in equal(names):
        some = [own[i] for i in members]
        kind, votes = Counter(structure.type for structure in some).most_common(1)[0]
        structure = Structure.from_parameters(kind, np.mean([one.parameters((0, 0, 1, 1)) for one in some], 0).tolist())
        top_cols = Counter(min(one.top_cols or 1, structure.cols) for one in some if one.type == kind).most_common(1)[
            0
        ][0]
        arch = 2 * sum(bool(one.arch) for one in some) > len(some)
        structure = replace(structure, top_cols=structure.cols if structure.rows == 1 else top_cols, arch=arch)
        groups.append(Group(members, structure, _legible(clear[members]), np.full(len(some), votes / len(some))))
    return groups


def by_likeness(seen: Sightings, spots: Spots) -> list[Group]:
    """Pool each window's evidence with that of alike ones. An unsure window follows them, and a sure one need not."""
    groups, sizes, clear = [], spots.log_sizes, _clear(seen, spots)
    for some in np.array_split(sizes.sum(1).argsort(kind="stable"), len(seen) // MOST + 1):
        pooled = _pooled(seen[some], spots.walls[some], spots.boxes[some], sizes[some])
        answers, sure = structures(pooled), pooled.rows.max(1) * pooled.cols.max(1)
        for alike in equal([replace(answer, transom=None) for answer in answers]):
            for places in (alike[part] for part in equal(within(sizes[some[alike]], SPREAD))):
                members, structure = some[places], answers[places[0]]
                if structure.rows == 2:
                    weights = seen.rows[members, 1] * seen.legible[members] + 1e-9
                    structure = replace(structure, transom=_transom(np.average(seen.transom[members], weights=weights)))
                groups.append(Group(members, structure, _legible(clear[members]), sure[places]))
    return sorted(groups, key=lambda group: group.members.min())


def structures(seen: Sightings) -> list[Structure]:
    """Each window's likeliest type, then its likeliest counts within that type."""
    found = []
    for rows, cols, top, arch, transom in zip(
        _counts(seen.rows), _counts(seen.cols), seen.top_cols, seen.arch, seen.transom, strict=True
    ):
        top_cols = cols if rows == 1 else int(top[:cols].argmax()) + 1
        found.append(Structure(rows, cols, _transom(transom) if rows == 2 else None, top_cols, bool(arch[1] > arch[0])))
    return found


def suggestions(seen: Sightings, count: int = 3) -> list[tuple[Structure, float]]:
    """The likeliest structures for windows that are all alike, each with its mean probability."""
    weights = (seen.legible + 0.02) / (seen.legible + 0.02).sum()
    size = seen.rows.shape[1]
    top = np.tril(np.ones((size, size))) * (seen.top_cols[:, None] + 1e-9)
    top /= top.sum(2, keepdims=True)
    chances = np.einsum("n,nr,nc,nct,na->rcta", weights, seen.rows, seen.cols, top, seen.arch, optimize=True)
    chances[0] = np.eye(size)[..., None] * chances[0].sum(1, keepdims=True)  # One row is its own top row.
    transom = _transom(np.average(seen.transom, weights=weights * seen.rows[:, 1] + 1e-12))
    best = np.column_stack(np.unravel_index(np.argsort(-chances, None)[:count], chances.shape)).tolist()
    return [
        (Structure(r + 1, c + 1, transom if r == 1 else None, t + 1, bool(a)), float(chances[r, c, t, a]))
        for r, c, t, a in best
    ]


def told(seen: Sightings, known: Mapping[int, Structure]) -> Sightings:
    """The sightings, with some as sure as a person's word makes them."""
    seen, size = seen[np.arange(len(seen))], seen.rows.shape[1]
    for place, one in known.items():
        counts = np.minimum([one.rows, one.cols, one.top_cols or one.cols], size) - 1
        seen.rows[place], seen.cols[place], seen.top_cols[place] = np.eye(size)[counts] + 1e-9
        seen.arch[place], seen.legible[place] = np.eye(2)[int(bool(one.arch))] + 1e-9, 1
        seen.transom[place] = one.transom or seen.transom[place]
    return seen


def within(values: np.ndarray, reach: float) -> list[int]:
    """A label for each row, such that rows with one label differ by at most `reach` in every column."""
    return fcluster(linkage(values, "complete", "chebyshev"), reach, "distance").tolist() if len(values) > 1 else [1]


def _pooled(seen: Sightings, walls: np.ndarray, boxes: np.ndarray, sizes: np.ndarray) -> Sightings:
    centres, look = (boxes[:, :2] + boxes[:, 2:]) / 2, looks(seen.patches)
    wider, taller = (np.abs(side[:, None] - side) for side in sizes.T)
    column, row = (
        (np.abs(at[:, None] - at) < 0.3 * np.exp(side)) & (walls[:, None] == walls)
        for at, side in zip(centres.T, sizes.T, strict=True)
    )
    signs = (-wider, -taller, row, column, look @ look.T)
    kin = {
        name: np.exp(sum(factor * sign for factor, sign in zip(factors, signs, strict=True)))
        for name, factors in KINSHIP.items()
    }
    kin["top_cols"] = np.sqrt(kin["rows"] * kin["cols"])
    kin["arch"] = kin["top_cols"] * np.where(row, 1, 0.05)  # Arches go by storey.
    # A window has its full say, on itself too, unless it is nearly surely illegible.
    heard, pooled = np.clip(5 * seen.legible, 0.02, 1)[:, None], {}
    for name, weights in kin.items():
        np.fill_diagonal(weights, 0)
        own = belief = getattr(seen, name)
        usual = np.array(USUAL[name] + (RARE,) * (own.shape[1] - len(USUAL[name])))
        for _ in range(2):
            votes = weights @ (belief * heard) + UNSEEN * usual
            expected = (1 - ODD) * votes / votes.sum(1, keepdims=True) + ODD * usual
            belief = (own / usual) ** heard * expected  # Bayes' rule, with the neighbours as the prior.
            belief /= belief.sum(1, keepdims=True)
        pooled[name] = belief
    return replace(seen, **pooled)


def _counts(shares: np.ndarray) -> list[int]:
    coarse = np.c_[shares[:, :2], shares[:, 2:].sum(1)].argmax(1)
    counts: list[int] = np.where(coarse < 2, coarse + 1, shares[:, 2:].argmax(1) + 3).tolist()
    return counts


def _transom(share: float) -> float:
    return round(float(np.clip(share, 0.1, 0.9)), 3)


def _clear(seen: Sightings, spots: Spots) -> np.ndarray:
    """Which windows can be read by themselves: 1 if plainly, 0 if not, and a little if barely."""
    needed = np.maximum(PIXELS_A_PANE * np.c_[_counts(seen.cols), _counts(seen.rows)], FEWEST_PIXELS)
    sure = (seen.rows.max(1) * seen.cols.max(1) > 0.5) & (spots.pixels >= needed).all(1)
    return np.asarray(sure * np.select([seen.legible > 0.9, seen.legible > 0.5], [1, 0.25]))


def _legible(clear: np.ndarray) -> bool:
    """A few clear windows speak for a cluster, but one in dozens is more likely a misreading."""
    return bool(clear.mean() >= 0.15 or (clear.sum() >= 3 and clear.mean() >= 0.08))


def equal(keys: Sequence[Hashable]) -> Iterator[np.ndarray]:
    """The places of each distinct key."""
    places = defaultdict(list)
    for place, key in enumerate(keys):
        places[key].append(place)
    return map(np.array, places.values())
