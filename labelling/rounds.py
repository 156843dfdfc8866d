"""One round of labelling: learn from people's labels, answer for every picture, and choose what to ask next."""

import math
from dataclasses import dataclass, field

import numpy as np
import torch

from muntin.datamodules.album import Album
from muntin.files.progress import progress
from muntin.networks import Tensors
from muntin.networks.classifier import Classifier
from muntin.networks.frozen_features import FrozenFeatures
from muntin.networks.head_solver import BASIS_ROWS, doubtful

UNLABELLED, NOT_A_CLASS = -2, -1
SAMPLE_SHARE, LARGEST_SAMPLE = 0.2, 0.3
"""The share of people's labels that is asked for at random, and the most that is held out."""


@dataclass
class Round:
    """What a round found. Rows are the album's.

    Attributes:
        sample: The rows of the random sample that people have labelled.
        right: For those with a class, whether a model that saw none of the sample has them right.
        probabilities: (pictures, classes); NaN for a picture that cannot be read, and while there is no model.
        usable: Whether each picture is like the labelled ones.
        picks: The rows to ask about, each with the reason: `random`, `doubtful`, `uncertain` or `varied`.
    """

    sample: np.ndarray
    probabilities: np.ndarray
    usable: np.ndarray
    right: np.ndarray = field(default_factory=lambda: np.zeros(0, bool))
    picks: dict[int, str] = field(default_factory=dict)

    @property
    def tested(self) -> np.ndarray:
        """The third of the sample that is kept for `test`. Even the model that labels the rest has not seen it."""
        return self.sample[2::3]


class Rounds:
    """Rounds on one album, with a frozen backbone whose head is solved again each time."""

    def __init__(self, album: Album, network: Classifier) -> None:
        self.album, self.network, self.frozen = album, network, FrozenFeatures(network.features)
        self.good = np.flatnonzero(album.problems == 0)
        # Digests are as good as random, and do not change as pictures are added, moved or labelled.
        self.order = self.good[np.unique(album.digests[self.good], return_index=True)[1]]

    def features(self, rows: np.ndarray) -> np.ndarray:
        return self.frozen.get(self.album.digests[rows], lambda place: self.album.read(rows[place], self.network.side))

    def run(self, labels: np.ndarray, count: int, checked: np.ndarray, held_out: np.ndarray) -> Round:
        """Learn from `labels`, which are classes, `NOT_A_CLASS` or `UNLABELLED`, and pick up to `count` pictures.

        Args:
            labels: People's, for each row.
            count: How many pictures to ask about.
            checked: A mask of the labels that are not to be doubted.
            held_out: A mask of the rows that the user keeps for validation or testing.
        """
        album, head = self.album, self.network.head
        labelled = self.good[labels[self.good] != UNLABELLED]
        copies = dict(zip(album.digests[labelled].tolist(), labelled.tolist(), strict=True))
        answered = np.isin(album.digests[self.order], album.digests[labelled])
        # The sample is a whole start of the fixed order. With gaps, whoever chose what to answer would bias it.
        size = min(int(np.r_[answered, False].argmin()), int(LARGEST_SAMPLE * len(copies)))
        sample = np.array([copies[digest] for digest in album.digests[self.order[:size]].tolist()], np.int64)
        groups = album.groups(labelled)

        def apart_from(some: np.ndarray) -> tuple[np.ndarray, np.ndarray, np.ndarray] | None:
            learnt = ~np.isin(groups, groups[np.isin(labelled, some) | held_out[labelled]])
            known = labelled[learnt], labels[labelled[learnt]], groups[learnt]
            return known if len(set(known[1].tolist()) - {NOT_A_CLASS}) >= 2 else None

        found = Round(sample, np.full((len(album), len(head.classes)), np.nan, np.float32), np.zeros(len(album), bool))
        if len(scored := sample[labels[sample] >= 0]) and (known := apart_from(sample)):
            self._learn(*known)
            found.right = self._read(self.features(scored))["probabilities"].argmax(1).numpy() == labels[scored]
        known = apart_from(found.tested)
        trained, doubts = known is not None, self._learn(*known) if known else []
        subjects = self._answer(found, trained)

        wanted = math.ceil(SAMPLE_SHARE * (len(copies) + count)) - size
        unanswered = self.order[~answered]
        found.picks = dict.fromkeys(unanswered[: np.clip(wanted, 0, math.ceil(count / 2))].tolist(), "random")
        found.picks |= dict.fromkeys([row for row in doubts if not checked[row]][: count // 4], "doubtful")
        left, rest = count - len(found.picks), unanswered[~np.isin(unanswered, list(found.picks))]
        if trained:
            two = np.sort(found.probabilities[rest], 1)[:, -2:]
            rest = rest[(two[:, 1] - two[:, 0] + ~found.usable[rest]).argsort(stable=True)[: 2 * left]]
        found.picks |= dict.fromkeys(_varied(rest, subjects, left), "uncertain" if trained else "varied")
        return found

    def _learn(self, rows: np.ndarray, labels: np.ndarray, groups: np.ndarray) -> list[int]:
        """Set the head, and return the rows whose labels are more likely wrong than right."""
        head, features, classed = self.network.head, self.features(rows), labels >= 0
        others = self.features(np.setdiff1d(self.order[:BASIS_ROWS], rows))
        solution = head.solve(features[classed], labels[classed], groups[classed], others)
        head.take(solution)
        head.set_limit(head.set_centres(*map(torch.from_numpy, (features, labels, groups)))[torch.from_numpy(classed)])
        doubts = doubtful(solution, solution.held_out, labels[classed])
        return [int(rows[classed][place]) for place, _, doubt in doubts if doubt > 0.5]

    @torch.no_grad()
    def _read(self, features: np.ndarray) -> Tensors:
        head = self.network.head
        return {name: value.cpu() for name, value in head(torch.from_numpy(features).to(head.bias.device)).items()}

    def _answer(self, found: Round, trained: bool) -> np.ndarray:
        """Fill in the answers, and return the features of each picture's subject."""
        head = self.network.head
        subjects = np.zeros((len(self.album), head.centres.shape[1]), np.float16)
        with progress(None, "Labelling", len(self.good)) as bar:
            for rows in np.array_split(self.good, math.ceil(len(self.good) / 1024)):
                features = self.features(rows)
                subjects[rows] = features[:, head.subject]
                if trained:
                    read = self._read(features)
                    found.probabilities[rows], found.usable[rows] = read["probabilities"], read["usable"]
                bar.update(len(rows))
        self.frozen.memo.save()
        return subjects


def _varied(rows: np.ndarray, subjects: np.ndarray, count: int) -> list[int]:
    """`count` of `rows`, in their order: the first, and then each time the one least like those taken."""
    rows = rows[: 4 * count]
    vectors = subjects[rows].astype(np.float32)
    vectors /= np.linalg.norm(vectors, axis=1, keepdims=True) + 1e-9
    likeness, taken = np.full(len(rows), -np.inf), []
    for _ in range(min(count, len(rows))):
        taken.append(int(likeness.argmin()))
        likeness = np.maximum(likeness, vectors @ vectors[taken[-1]])
        likeness[taken] = np.inf
    return [int(rows[place]) for place in sorted(taken)]
