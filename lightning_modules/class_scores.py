"""What held-out answers tell: how to calibrate a classifier, and how well it does."""

import torch
from torch import Tensor
from torch.nn import functional
from torchmetrics.functional import classification

from muntin.lightning_modules.base import Evaluation
from muntin.networks import Tensors
from muntin.networks.calibration import fit_temperature
from muntin.networks.class_head import Head
from muntin.networks.screening import by_building, interval, pick_threshold


def calibrate_head(head: Head, validated: Tensors, cross_validated: Tensors, recall: float, unusable: float) -> None:
    """Set the temperature, the limit of novelty and the screening threshold.

    `cross_validated` holds held-out distances of the training pictures, and maybe their held-out logits too.
    """
    pooled = validated | {key: torch.cat([validated[key], value]) for key, value in cross_validated.items()}
    head.temperature.fill_(fit_temperature(pooled["logits"], pooled["label"]))
    head.set_limit(pooled["distances"], unusable)
    if head.positive is not None:
        # Cross-validation has many more positives. Validation alone still counts, since it may be another city.
        # The threshold is also used on single pictures, whose answers scatter more than a building's.
        has_folds = "logits" in cross_validated
        widest = pooled if has_folds else validated
        singly = widest | {"building": torch.arange(len(widest["building"]))}
        picked = []
        for view, extrapolate in [(widest, True), (singly, True)] + [(validated, False)] * has_folds:
            read, labels, _ = _combine(head, view)
            chances, wanted = _screened(read, labels, head.positive)
            if wanted.any():
                picked.append(pick_threshold(chances[wanted], recall, extrapolate))
        # A building whose best guess is the positive class is never cleared.
        head.threshold.fill_(min(1 / len(head.classes), *picked) if picked else 0)


def score_buildings(head: Head, observed: Tensors) -> Evaluation:
    """Score one answer for each building. Its `index` is that of its first picture."""
    read, labels, places = _combine(head, observed)
    metrics = score_classes(read, labels, head.positive)
    if head.positive is not None:
        metrics |= score_screening(*_screened(read, labels, head.positive), float(head.threshold))
    first = torch.zeros_like(labels).scatter_reduce(0, places, observed["index"], "amin", include_self=False)
    return Evaluation(metrics, read, {"index": first, "label": labels})


def _combine(head: Head, observed: Tensors) -> tuple[Tensors, Tensor, Tensor]:
    """Each building's answer and label, and each picture's place among them. Differing labels are scored apart."""
    read = head.decode(*(observed[key].to(head.bias.device) for key in ("logits", "distances")))
    keys = observed["building"] * len(head.classes) + observed["label"]
    probabilities, usable, places = by_building(read["probabilities"].cpu(), read["usable"].cpu(), keys)
    labels = torch.zeros(len(usable), dtype=torch.long).scatter(0, places, observed["label"])
    return {"probabilities": probabilities, "usable": usable}, labels, places


def _screened(read: Tensors, labels: Tensor, positive: int) -> tuple[Tensor, Tensor]:
    """Each usable building's chance of being positive, and whether it is."""
    return read["probabilities"][read["usable"], positive], labels[read["usable"]] == positive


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
    if positive is not None and not labelled[positive]:
        del scores["precision"], scores["recall"], scores["f1"]
    elif positive is not None:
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
