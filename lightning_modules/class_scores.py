"""How well buildings were classified."""

import torch
from torch import Tensor
from torch.nn import functional
from torchmetrics.functional import classification

from muntin.networks import Tensors
from muntin.networks.screening import by_building, interval


def combine(read: Tensors, labels: Tensor, buildings: Tensor) -> tuple[Tensors, Tensor, Tensor]:
    """Each building's answer and label, and each picture's place among them.

    Pictures of one building that carry different labels are scored apart.
    """
    keys = buildings * read["probabilities"].shape[1] + labels
    probabilities, usable, places = by_building(read["probabilities"], read["usable"], keys)
    truth = torch.zeros(len(usable), dtype=torch.long).scatter(0, places, labels)
    return {"probabilities": probabilities, "usable": usable}, truth, places


def confusion(read: Tensors, labels: Tensor) -> Tensor:
    """Counts, with a row for each true class and a column for each answer."""
    probabilities = read["probabilities"]
    return classification.multiclass_confusion_matrix(probabilities.argmax(1), labels, probabilities.shape[1])


def score_classes(read: Tensors, labels: Tensor, positive: int | None) -> dict[str, float]:
    """Figures for the best guesses, of unusable pictures too. Shares run from 0 to 1.

    Precision, recall and F1 are those of the positive class, or else the mean over the classes that occur.
    """
    probabilities, counts = read["probabilities"], confusion(read, labels)
    right, labelled, answered = counts.diag(), counts.sum(1), counts.sum(0)
    counted = labelled + answered > 0 if positive is None else torch.arange(len(counts)) == positive
    scores = {
        "accuracy": right.sum() / counts.sum(),
        "precision": (right / answered.clamp(min=1))[counted].mean(),
        "recall": (right / labelled.clamp(min=1))[counted].mean(),
        "f1": (2 * right / (labelled + answered).clamp(min=1))[counted].mean(),
        "balanced_accuracy": (right / labelled).nanmean(),
        "calibration_error": classification.multiclass_calibration_error(probabilities, labels, len(counts), 10),
        "unusable": 1 - read["usable"].float().mean(),
        "loss": functional.nll_loss(probabilities.clamp(min=1e-9).log(), labels),
    }
    if positive is not None and labelled[positive]:
        chances = probabilities[:, positive]
        scores["average_precision"] = classification.binary_average_precision(chances, (labels == positive).long())
    return {name: float(value) for name, value in scores.items()}


def score_screening(chances: Tensor, wanted: Tensor, threshold: float) -> dict[str, float]:
    """Figures at the threshold, given each usable building's chance of being positive, and whether it is."""
    flagged = chances >= threshold
    found, total = int((flagged & wanted).sum()), int(wanted.sum())
    scores = {"threshold": threshold}
    if total:
        low, high = interval(found, total)
        scores |= {"screening_recall": found / total, "screening_recall_low": low, "screening_recall_high": high}
        scores["screening_precision"] = found / max(int(flagged.sum()), 1)
    return scores | ({"flagged": float(flagged.float().mean())} if len(flagged) else {})
