"""The classifier task, run for an inventory. Importing this imports torch."""

import json
import logging
from collections.abc import Sequence
from pathlib import Path

import numpy as np
import pandas as pd
import torch

from muntin.datamodules.album import Album
from muntin.files.checkpoints import read_checkpoint
from muntin.files.errors import require
from muntin.files.picture_labels import Entry
from muntin.networks.classifier import Classifier
from muntin.networks.frozen_features import FrozenFeatures
from muntin.networks.hardware import find_devices
from muntin.networks.screening import by_building


def train(root: Path, labels: Path, options: Sequence[str], out: Path) -> tuple[Path, float]:
    """Fit the classifier recipe, or resume it. Returns the checkpoint, and its accuracy on the `val` rows."""
    from muntin.training.commands import fit

    chatter = [logging.getLogger(name) for name in ("muntin.training", "lightning.pytorch", "lightning.fabric")]
    levels = [logger.level for logger in chatter]
    for logger in chatter:
        logger.setLevel(logging.WARNING)
    try:
        data = f"--data.root={root}", f"--data.labels={labels}", "--data.test_share=0"
        run = fit("--config=soft_story.yaml", "--trainer.enable_progress_bar=false", *options, *data, f"--out={out}")
    finally:
        for logger, level in zip(chatter, levels, strict=True):
            logger.setLevel(level)
    return run / "best.ckpt", json.loads((run / "best.json").read_text())["accuracy"]


@torch.no_grad()
def ask(path: Path, root: Path, pictures: pd.DataFrame) -> tuple[pd.DataFrame, str]:
    """One answer for each `building`, from its picture `file`s, and what the checkpoint was trained on.

    Features come from the cache, so attributes that share a frozen backbone look at each picture once.
    """
    checkpoint = read_checkpoint(path)
    require(checkpoint["muntin"]["kind"] == "classes", f"{path}: not a classifier's checkpoint")
    device = find_devices(None)[0]
    network = Classifier.from_checkpoint(checkpoint, path).to(device)
    album = Album(root, [Entry(name) for name in pictures["file"]])
    frozen, head, good = FrozenFeatures(network.features), network.head, np.flatnonzero(album.problems == 0)
    answers = pd.DataFrame(columns=["building", "label", "confidence", "usable", "probability", "flagged"])
    if len(good):
        parts = []
        for rows in np.array_split(good, len(good) // 1024 + 1):
            features = frozen.get(album.digests[rows], lambda place, rows=rows: album.read(rows[place], network.side))  # type: ignore[misc]
            parts.append(head(torch.from_numpy(features).to(device)))
            frozen.memo.save()
        numbers, ids = pd.factorize(pictures["building"].iloc[good])
        read = (torch.cat([part[key] for part in parts]).cpu() for key in ("probabilities", "usable"))
        chances, usable, _ = (part.numpy() for part in by_building(next(read), next(read), torch.from_numpy(numbers)))
        labels, confidence = np.array(head.classes)[chances.argmax(1)], chances.max(1).astype(float).round(3)
        answers = pd.DataFrame({"building": ids, "label": labels, "confidence": confidence, "usable": usable})
        if head.positive is not None:
            answers["probability"] = chances[:, head.positive].astype(float).round(4)
            answers["flagged"] = chances[:, head.positive] >= float(head.threshold)
    return answers, checkpoint["muntin"]["trained_on"]
