"""The city paper's four soft-story backbones, by five-fold cross-validation."""

import json
from functools import partial

import numpy as np
from pydantic import RootModel

from muntin.experiments.lab import Experiment, Figures, Lab, Row
from muntin.files.documents import read_json
from muntin.files.errors import require

FOLDS, HEAD_EPOCHS, LATER_EPOCHS = 5, 5, 15
FIGURES = {"accuracy": "accuracy", "precision": "precision", "recall": "recall", "f1": "F1"}
NETWORKS = {
    "resnet50": ("ResNet-50", "resnet50.tv_in1k", (0.8594, 0.8416, 0.8280, 0.8347)),
    "resnet152": ("ResNet-152", "resnet152.tv_in1k", (0.8503, 0.8232, 0.8312, 0.8271)),
    "inception3": ("Inception-v3", "inception_v3.tv_in1k", (0.8438, 0.8139, 0.8377, 0.8256)),
    "inception4": ("Inception-v4", "inception_v4.tf_in1k", (0.8320, 0.8052, 0.8052, 0.8052)),
}
"""Each one's name, its timm model, and the paper's figures for Santa Monica."""


def _fold(network: str, fold: int, lab: Lab) -> Figures:
    """Street pictures seldom allow weights to be kept, so only the figures are."""
    head, later = lab.share_of(HEAD_EPOCHS), lab.share_of(LATER_EPOCHS)
    data = {"root": str(lab.data), "test_share": 1 / FOLDS, "fold": fold, "split_seed": lab.seed}
    run = lab.train(
        f"{network}-fold{fold}",
        *("--config", "soft_story_paper.yaml", "--config", json.dumps({"data": data})),
        *(f"--model.backbone={NETWORKS[network][1]}", f"--model.head_epochs={head}"),
        f"--trainer.max_epochs={head + later}",
    )
    if run.best.is_file():
        run.test()
        run.best.unlink()
    return read_json(run.folder / "test" / "metrics.json", RootModel[Figures]).root | run.cost


def _cross_validated(network: str, lab: Lab) -> Figures:
    folds = [_fold(network, fold, lab) for fold in range(FOLDS)]
    counts = [fold["count"] for fold in folds]
    means = {key: np.average([fold[key] for fold in folds], weights=counts) for key in (*FIGURES, "steps", "minutes")}
    about = {key: f"in the first of {FOLDS} folds, {folds[0][key]}" for key in ("trained_on", "scored_on")}
    return means | about | {"count": sum(counts)}


def _rows(lab: Lab) -> list[Row]:
    require(lab.data, "this experiment needs labelled street pictures: pass --data DIR")
    return [
        Row(network, label, partial(_cross_validated, network), dict(zip(FIGURES, reported, strict=True)))
        for network, (label, _, reported) in NETWORKS.items()
    ]


BACKBONES = Experiment("Soft-story backbones, by five-fold cross-validation", FIGURES, _rows)
