"""Scores for masks and for separate objects."""

import numpy as np

from muntin.files.masks import IGNORE


def pair_counts(truth: np.ndarray, answer: np.ndarray, rows: int, columns: int) -> np.ndarray:
    """How many labelled pixels have each pair of values."""
    pairs = truth.astype(np.int32) * columns + answer
    return np.bincount(pairs.ravel(), minlength=(IGNORE + 1) * columns).reshape(-1, columns)[:rows]


def class_scores(confusion: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Each class's IoU and F1 from one confusion matrix; NaN for a class that is neither labelled nor answered."""
    hits, both = confusion.diagonal(), confusion.sum(0) + confusion.sum(1)
    with np.errstate(invalid="ignore"):
        return hits / (both - hits), 2 * hits / both


def panoptic_counts(truth: np.ndarray, answer: np.ndarray) -> np.ndarray:
    """The summed IoU of the matched objects, and the numbers of matched, labelled and found ones.

    Two objects match if their IoU is over a half. Every labelled object counts, even one of a single pixel.
    """
    shared = pair_counts(truth, answer, IGNORE, int(answer.max()) + 1)
    labelled, found = shared.sum(1)[1:], shared.sum(0)[1:]
    iou = shared[1:, 1:] / np.maximum(labelled[:, None] + found - shared[1:, 1:], 1)
    return np.array([iou[iou > 0.5].sum(), (iou > 0.5).sum(), np.count_nonzero(labelled), np.count_nonzero(found)])


def panoptic_scores(counts: np.ndarray) -> dict[str, float]:
    """Panoptic quality and its two factors, from `panoptic_counts` summed over all pictures."""
    overlap, matched, labelled, found = counts.tolist()
    recognition, segmentation = 2 * matched / (labelled + found), overlap / max(matched, 1)
    return {"pq": recognition * segmentation, "pq_recognition": recognition, "pq_segmentation": segmentation}
