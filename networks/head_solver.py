"""A linear head on fixed features, solved in closed form and robust to wrong labels.

It is ridge regression on the classes, with three additions that matter at a few hundred labels:

- Each group of features is weighted by the evidence for it, so one recipe serves façades and roofs.
- Directions in which the pictures vary most are penalised least. Unlabelled pictures help to find them.
- Each label is compared with the answer of a head that never saw its building. Those answers set the scale of the
  logits, tell how many labels are wrong and which, and soften those labels for the next solve.
"""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
from scipy import linalg, optimize, special

FOLDS = 20
EVIDENCE_ROWS, BASIS_ROWS, RANK = 500, 1200, 400
"""The most rows that weigh the groups and that span the directions, and the most directions. Beyond them, the cost is
linear in the number of pictures."""

INTERCEPT = 0.3
SHARPNESS = 0.4
"""A direction's prior variance is its share of the features' variance to this power. Plain ridge has 0."""


@dataclass(frozen=True)
class Solution:
    """A head, and what was learnt of its labels.

    Attributes:
        weight: (classes, features).
        bias: (classes,).
        held_out: For each row, the logits of a head that never saw its group.
        noise: The share of labels that seem drawn at random. Some of those are right by chance.
        shares: How common each label is.
    """

    weight: np.ndarray
    bias: np.ndarray
    held_out: np.ndarray
    noise: float
    shares: np.ndarray


def solve_head(
    features: np.ndarray,
    labels: np.ndarray,
    groups: np.ndarray,
    classes: int,
    columns: Sequence[slice],
    unlabelled: np.ndarray | None = None,
) -> Solution:
    """Fit a head that reads `columns` of (n, width) features. Rows of one group are held out together."""
    rng = np.random.default_rng(0)
    sample = _balanced(labels, groups, rng)
    spanning = features[np.union1d(sample[: BASIS_ROWS // 4], rng.permutation(len(features))[: BASIS_ROWS * 3 // 4])]
    if unlabelled is not None:
        spanning = np.vstack([spanning, unlabelled[rng.permutation(len(unlabelled))[: BASIS_ROWS - len(spanning)]]])
    spanning = spanning.astype(np.float32)
    mean, spread = spanning.mean(0), spanning.std(0)
    standard = 1 / (spread + 0.01 * spread.mean() + 1e-12)
    targets, folds = np.eye(classes)[labels], _folds(labels, groups)
    shares = (np.bincount(labels, minlength=classes) + 0.5) / (len(labels) + classes / 2)
    for _ in range(2):  # Wrong labels also mislead the groups' weights, so those are found again from softened ones.
        scale = standard * _group_weights((features[sample] - mean) * standard, targets[sample], columns)
        basis = _directions((spanning - mean) * scale) * scale[:, None]
        design = np.vstack([(part - mean) @ basis for part in np.array_split(features, 1 + len(features) // 2048)])
        ridge = _Ridge(np.pad(design.astype(np.float64), ((0, 0), (0, 1)), constant_values=INTERCEPT), folds)
        for _ in range(2):
            coefficients, scores = ridge.solve(targets)
            gain, bias, noise = _calibrate(scores, labels, shares)
            targets = _posterior(gain * scores + bias, labels, noise, shares)
    weight = gain * (basis @ coefficients[:-1]).T
    return Solution(
        weight, gain * INTERCEPT * coefficients[-1] + bias - weight @ mean, gain * scores + bias, noise, shares
    )


def doubtful(solution: Solution, logits: np.ndarray, labels: np.ndarray) -> list[tuple[int, int, float]]:
    """The labels that logits from a head that never saw them contradict, the likeliest to be wrong first.

    Returns:
        Each one's row, the likeliest other class, and the chance that the label is wrong.
    """
    chances, rows = _posterior(logits, labels, solution.noise, solution.shares), np.arange(len(labels))
    doubts, chances[rows, labels] = 1 - chances[rows, labels], -1
    listed = rows[(logits.argmax(1) != labels) | (doubts > 0.2)]
    return [(row, chances[row].argmax(), float(doubts[row])) for row in listed[(-doubts[listed]).argsort(stable=True)]]


def _balanced(labels: np.ndarray, groups: np.ndarray, rng: np.random.Generator) -> np.ndarray:
    """One row of each group, up to `EVIDENCE_ROWS`, taken from the classes in turn."""
    rows = rng.permutation(len(labels))
    rows = rng.permutation(rows[np.unique(groups[rows] * (labels.max() + 1) + labels[rows], return_index=True)[1]])
    turn = np.zeros(len(rows))
    for label in np.unique(labels):
        turn[labels[rows] == label] = np.arange((labels[rows] == label).sum())
    return rows[turn.argsort(stable=True)[:EVIDENCE_ROWS]]


def _group_weights(features: np.ndarray, targets: np.ndarray, columns: Sequence[slice]) -> np.ndarray:
    """A factor for each feature, from a few of MacKay's steps toward the most evidence. More steps would overfit."""
    kernels = [features[:, part] @ features[:, part].T / (part.stop - part.start) for part in columns]
    stack = np.stack([*kernels, np.eye(len(features))], dtype=np.float64)
    weights, centred = np.r_[np.full(len(columns), 0.2 / len(columns)), 0.1], targets - targets.mean(0)
    for _ in range(10 * (len(columns) > 1)):
        inverse = np.linalg.inv(np.tensordot(weights, stack, 1) + 1)
        dual = inverse @ centred
        explained = np.tensordot(stack, dual @ dual.T) / (targets.shape[1] - 1)
        weights = (weights * np.sqrt(explained.clip(0) / np.tensordot(stack, inverse).clip(1e-12))).clip(1e-5)
    factors = np.zeros(features.shape[1], np.float32)
    for part, weight in zip(columns, weights, strict=False):
        factors[part] = np.sqrt(weight / (part.stop - part.start))
    return factors


def _directions(features: np.ndarray) -> np.ndarray:
    """(width, rank) principal directions, each as long as its prior, so that a row's expected square is 1."""
    variances, vectors = np.linalg.eigh((features @ features.T).astype(np.float64))
    kept = np.flatnonzero(variances > max(1e-5 * variances[-1], 1e-12))[-RANK:]
    prior = variances[kept] ** SHARPNESS
    lengths = np.sqrt(prior / (prior @ variances[kept] / len(features)) / variances[kept])
    directions: np.ndarray = features.T @ (vectors[:, kept] * lengths).astype(np.float32)
    return directions


def _folds(labels: np.ndarray, groups: np.ndarray) -> np.ndarray:
    """Each row's fold. Groups are dealt out class by class."""
    _, first, group = np.unique(groups, return_index=True, return_inverse=True)
    folds: np.ndarray = (labels[first].argsort(stable=True).argsort() % FOLDS)[group]
    return folds


class _Ridge:
    """Ridge regression with the penalty that has the most evidence, and with held-out scores."""

    PENALTIES = np.logspace(-2.5, 1.5, 33)

    def __init__(self, design: np.ndarray, folds: np.ndarray) -> None:
        self.design, self.folds, self.gram = design, folds, design.T @ design
        self.spectrum, self.vectors = np.linalg.eigh(self.gram)

    def solve(self, targets: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        moments = self.design.T @ targets
        centred = targets - targets.mean(0)
        along = np.square(self.vectors.T @ (self.design.T @ centred)).sum(1)
        shrunk = self.spectrum.clip(0) + self.PENALTIES[:, None]
        misfit = (np.square(centred).sum() - (along / shrunk).sum(1)).clip(1e-12)
        cost = len(targets) * np.log(misfit) + np.log(shrunk / self.PENALTIES[:, None]).sum(1)
        cost += np.log(self.PENALTIES / 0.3) ** 2  # A handful of labels is too little evidence alone.
        system = self.gram + self.PENALTIES[cost.argmin()] * np.eye(len(self.gram))
        scores = np.zeros_like(targets)
        for fold in np.unique(self.folds):
            out = self.folds == fold
            rows = self.design[out]
            factor = linalg.cho_factor(system - rows.T @ rows, check_finite=False)
            scores[out] = rows @ linalg.cho_solve(factor, moments - rows.T @ targets[out])
        return np.linalg.solve(system, moments), scores


def _calibrate(scores: np.ndarray, labels: np.ndarray, shares: np.ndarray) -> tuple[float, np.ndarray, float]:
    """The gain and biases that make logits of held-out scores, and the share of random labels, under weak priors.

    The priors follow linear discriminant analysis: the rarer a class, the smaller its scores and the larger the gain,
    and a class is as likely as it is common at a score midway between its own and the others'.
    """
    members = np.eye(len(shares))[labels]
    centred = (
        scores - sum(((scores * side).sum(0) + 3 * shares) / (side.sum(0) + 3) for side in (members, 1 - members)) / 2
    )
    usual_gain = 4 / (1 - shares @ shares)
    spreads = np.r_[0.7, 1.5, np.full(len(shares), 0.4)]
    usual = np.r_[np.log(usual_gain), -2.5, np.log(shares)]

    def cost(guess: np.ndarray) -> tuple[float, np.ndarray]:
        gain, noise = np.exp(guess[0]), special.expit(guess[1])
        chances = special.softmax(gain * centred + guess[2:], 1)
        right = (chances * members).sum(1)
        likelihood = (1 - noise) * right + noise * shares[labels]
        pull = ((1 - noise) * right / likelihood)[:, None] * (members - chances)
        toward_noise = noise * (1 - noise) * ((shares[labels] - right) / likelihood).sum()
        slope, off = np.r_[gain * (pull * centred).sum(), toward_noise, pull.sum(0)], (guess - usual) / spreads
        return off @ off / 2 - np.log(likelihood).sum(), off / spreads - slope

    bounds = list(zip(usual - 8, usual + 5, strict=True))
    best = optimize.minimize(cost, usual, jac=True, method="L-BFGS-B", bounds=bounds).x
    gain = float(np.exp(best[0]))
    return gain, best[2:] + gain * (centred - scores)[0], float(special.expit(best[1]))


def _posterior(logits: np.ndarray, labels: np.ndarray, noise: float, shares: np.ndarray) -> np.ndarray:
    # A random label follows the classes' shares. With equal chances, a rare class would pass for noise as a whole.
    given = (1 - noise) * np.eye(len(shares))[labels] + noise * shares[labels, None]
    chances: np.ndarray = special.softmax(logits + np.log(given), 1)
    return chances
