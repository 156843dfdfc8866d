"""How well windows were read."""

import torch
from torch import Tensor
from torch.nn import functional
from torchmetrics.functional import classification, mean_absolute_error

from muntin.grammar.structure import COMMON_TYPES, TYPES
from muntin.networks import Tensors
from muntin.networks.window_heads import parameter_error

MAE_WEIGHT = 0.03
"""In `loss`, a pixel of MAE counts as this much log-likelihood."""


def confusion(read: Tensors, truth: Tensors) -> Tensor:
    """Counts, with a row for each true type and a column for each predicted one."""
    return classification.multiclass_confusion_matrix(read["probabilities"], truth["label"], len(TYPES))


def score_windows(read: Tensors, truth: Tensors) -> dict[str, float]:
    """Each figure for which there are both answers and labels. Shares run from 0 to 1."""
    scores: Tensors = {}
    loss = torch.zeros(())
    if "probabilities" in read:
        probabilities, labels = read["probabilities"], truth["label"]
        for k in (1, 2, 3):
            scores[f"top{k}"] = classification.multiclass_accuracy(probabilities, labels, len(TYPES), "micro", k)
        counts = confusion(read, truth)
        recall = counts.diag() / counts.sum(1)
        scores["macro_accuracy"] = recall.nanmean()
        scores["common_accuracy"] = recall[[TYPES.index(name) for name in COMMON_TYPES]].nanmean()
        scores["grid_accuracy"] = ((read["rows"] == truth["rows"]) & (read["cols"] == truth["cols"])).float().mean()
        scores["calibration_error"] = classification.multiclass_calibration_error(probabilities, labels, len(TYPES), 10)
        loss += functional.nll_loss(probabilities.clamp(min=1e-9).log(), labels)
    for name in ("top_cols", "arch", "transom"):
        if name in read:
            both = read[name].isfinite() & truth[name].isfinite()
            if name == "transom":
                scores["transom_error"] = mean_absolute_error(read[name][both], truth[name][both])
            else:
                scores[f"{name}_accuracy"] = (read[name][both] == truth[name][both]).float().mean()
    if "parameters" in read:
        # Averaged one parameter at a time, since a label may lack the cell's height.
        scores["mae"] = (read["parameters"] - truth["params"]).abs().nanmean(0).sum()
        loss += MAE_WEIGHT * parameter_error(read["parameters"], truth["params"])
    return {name: float(value) for name, value in scores.items() if value.isfinite()} | {"loss": float(loss)}
