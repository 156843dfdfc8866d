"""What the commands need of a building classifier."""

import json
from typing import TYPE_CHECKING, Any

import numpy as np
import torch
from PIL import Image

from muntin.files.checkpoints import Checkpoint
from muntin.files.errors import require
from muntin.files.heat import show_heat
from muntin.networks.class_head import NOVEL
from muntin.networks.classifier import Classifier
from muntin.networks.inference import as_pictures
from muntin.training.class_predictions import predict, preview, said

if TYPE_CHECKING:
    from muntin.datamodules.gsv import GSVDataModule
    from muntin.lightning_modules.classification import ClassificationTask

__all__ = ["OPTIONS", "load", "metadata", "predict", "report"]

OPTIONS = ("maps", "buildings")
WORST, BEST = 18, 6


def load(checkpoint: Checkpoint, path: str, regressor_path: str | None) -> Classifier:
    require(not regressor_path, "--regressor_path is for window models")
    return Classifier.from_checkpoint(checkpoint, path)


def metadata(reader: Classifier) -> dict[str, str]:
    head, about = reader.head, {"classes": json.dumps(reader.head.classes)}
    if head.positive is not None:
        about |= {"positive": head.classes[head.positive], "threshold": f"{float(head.threshold):.6g}"}
    return about


def report(task: ClassificationTask, data: GSVDataModule, metrics: dict[str, Any]) -> str:
    """The page for one validation or test pass."""
    from muntin.lightning_modules.class_scores import confusion
    from muntin.training.report import Case, render_report

    assert task.evaluation
    network, read, truth = task.network.eval(), task.evaluation.predicted, task.evaluation.truth
    classes = network.head.classes
    order = read["probabilities"].gather(1, truth["label"][:, None])[:, 0].argsort(stable=True).tolist()
    worst = order[: min(WORST, (len(order) + 1) // 2)]
    surest = [
        [i for i in order[len(worst) :][::-1] if truth["label"][i] == c][: -(-BEST // len(classes))]
        for c in range(len(classes))
    ]

    def case(place: int) -> Case:
        row = int(truth["index"][place])
        with torch.no_grad():
            own, heat = network.explain(as_pictures(np.array([data.album.read(row, network.side)]), network))
        entry = data.album.entries[row]
        pixels = preview(data.album.root / entry.name, 224)
        caption = said(network.head, read["probabilities"][place].tolist(), "" if read["usable"][place] else NOVEL)
        guess = classes[int(own["probabilities"].argmax())]
        label = int(truth["label"][place])
        is_right = read["probabilities"][place].argmax() == label
        verdict = "right" if is_right else f"wrong, since its label is {classes[label]}"
        views = {
            f"{verdict}: {caption}": Image.fromarray(pixels),
            f"where it sees {guess}": show_heat(pixels, heat[0].cpu().numpy()),
        }
        return Case(entry.name + f" ({entry.building})" * bool(entry.building), views)

    sections = {"The worst cases": worst, "The surest cases": [place for places in surest for place in places]}
    cases = {title: [case(place) for place in places] for title, places in sections.items()}
    positive = None if network.head.positive is None else classes[network.head.positive]
    return render_report("Buildings", metrics, classes, confusion(read, truth["label"]).tolist(), cases, positive)
