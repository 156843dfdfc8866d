"""How well windows were found."""

import numpy as np
import torch
from torchvision.ops import box_iou

LEAST_IOU = 0.5


def matched(found: np.ndarray, truth: np.ndarray) -> np.ndarray:
    """For each found box, surest first, the place of the true box that it takes, or -1. None is taken twice."""
    overlaps, places = box_iou(torch.tensor(found), torch.tensor(truth)).numpy(), np.full(len(found), -1)
    for place, row in enumerate(overlaps):
        if len(row) and row.max() >= LEAST_IOU:
            places[place] = row.argmax()
            overlaps[:, places[place]] = 0
    return places


def best_threshold(scores: np.ndarray, right: np.ndarray, labelled: int) -> float:
    """The middle of the thresholds whose F1 is near the best, which varies less between samples than the best."""
    thresholds = np.linspace(0.1, 0.95, 86)
    f1 = np.array([box_scores(scores, right, labelled, threshold)["f1"] for threshold in thresholds])
    return float(thresholds[f1 >= f1.max() - 0.004].mean())


def box_scores(scores: np.ndarray, right: np.ndarray, labelled: int, threshold: float) -> dict[str, float]:
    """Precision, recall and F1 at a threshold, and the average precision over all thresholds."""
    said, hits = (scores >= threshold).sum(), right[scores >= threshold].sum()
    ranked = right[np.argsort(-scores, kind="stable")]
    precisions = np.maximum.accumulate((ranked.cumsum() / np.arange(1, len(ranked) + 1))[::-1])[::-1]
    return {
        "precision": float(hits / max(said, 1)),
        "recall": float(hits / labelled),
        "f1": float(2 * hits / (said + labelled)),
        "average_precision": float(precisions[ranked].sum() / labelled),
    }
