"""The cube paper's three networks on its two label sets."""

from functools import partial
from pathlib import Path

from muntin.experiments.lab import Experiment, Figures, Lab, Row

FIGURES = {"miou": "mean IoU", "f1": "macro F1"}
EPOCHS = 100
EPOCH_STEPS = {"parts": 108, "each": 44}
"""The paper trains on four fifths of 2,149 and of 870 augmented pictures, 16 at a time."""

NETWORKS = {
    "unet": ("U-Net (light)", {"parts": (0.7789, 0.8720), "each": (0.1652, 0.2508)}),
    "linknet": ("LinkNet", {"parts": (0.6118, 0.7478), "each": (0.0851, 0.1955)}),
    "pspnet": ("PSPNet", {"parts": (0.6116, 0.7480), "each": (0.1068, 0.1665)}),
}
"""Each one's name, and the paper's figures."""


def _score(network: str, labels: str, export: Path | None, lab: Lab) -> Figures:
    source = ["--config", "cvat.yaml", f"--data.root={export}"] if export else []
    length = [f"--data.epoch_steps={EPOCH_STEPS[labels]}", *lab.steps(EPOCHS * EPOCH_STEPS[labels])]
    return lab.train(f"{network}-{labels}", "--config", f"{network}_paper.yaml", *source, *length).test()


def _rows(lab: Lab) -> list[Row]:
    sets = [("parts", "parts" if lab.data else "parts of rendered houses", lab.data)]
    sets += [("each", "each cube", lab.other_data)] if lab.other_data else []
    return [
        Row(
            f"{network}-{labels}",
            f"{label}, {what}",
            partial(_score, network, labels, export),
            dict(zip(FIGURES, reported[labels], strict=True)),
        )
        for labels, what, export in sets
        for network, (label, reported) in NETWORKS.items()
    ]


NETWORKS_ON_SETS = Experiment("Segmentation of cube houses, on the test split", FIGURES, _rows)
