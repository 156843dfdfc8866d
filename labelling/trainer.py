"""Rounds and activation maps in another process, so that whoever asks for them starts at once and never waits."""

import logging
import multiprocessing
import os
import signal
import threading
from concurrent.futures import Future, ProcessPoolExecutor
from functools import lru_cache
from multiprocessing.connection import Connection, wait
from pathlib import Path
from typing import TYPE_CHECKING, Any

from PIL import Image

from muntin.files.cache import files_state
from muntin.labelling.history import HEAD, History

if TYPE_CHECKING:
    from muntin.networks.classifier import Classifier

QUESTIONS = 100


class Trainer:
    """For the pictures below `root` and the labels in `folder`. `options` are those of `label`."""

    def __init__(self, root: Path, folder: Path, options: dict[str, Any]) -> None:
        self.root, self.folder, self.options = root, folder, options
        watched, self._alive = multiprocessing.Pipe(duplex=False)
        self._pool = ProcessPoolExecutor(1, multiprocessing.get_context("spawn"), _begin, (watched,))

    def retrain(self) -> Future[None]:
        return self._pool.submit(_round, self.root, self.folder, self.options)

    def map_of(self, name: str) -> Future[Image.Image]:
        """A picture with its activation map, under the last round's model."""
        return self._pool.submit(_map, self.root / name, self.folder, self.options.get("device"))

    def close(self) -> None:
        self._alive.close()
        self._pool.shutdown(cancel_futures=True)


def _begin(watched: Connection) -> None:
    def follow() -> None:
        """End with the trainer, even in the middle of a round, and even if its process was killed."""
        wait([watched])
        os._exit(0)

    threading.Thread(target=follow, daemon=True).start()
    signal.signal(signal.SIGINT, signal.SIG_IGN)
    logging.getLogger("muntin").setLevel(logging.WARNING)
    if hasattr(os, "nice"):
        os.nice(10)


def _round(root: Path, folder: Path, options: dict[str, Any]) -> None:
    from muntin.labelling.label import label

    known = History.load(folder).settings if (folder / HEAD).exists() else {}
    label(str(root), str(folder), QUESTIONS, **known | options)


@lru_cache(1)
def _network(backbone: str, side: int, pretrained: bool, device: str | None) -> Classifier:
    from muntin.labelling.label import frozen_network
    from muntin.networks.hardware import find_devices

    return frozen_network(backbone, side, pretrained, []).to(find_devices(device)[0])


@lru_cache(1)
def _trained(folder: Path, device: str | None, state: str) -> Classifier:
    import torch

    history = History.load(folder)
    network = _network(*(history.settings[key] for key in ("backbone", "side", "pretrained")), device)
    place = network.head.bias.device
    network.set_classes(history.classes, None)
    network.head.load_state_dict(torch.load(folder / HEAD, "cpu", weights_only=True))
    return network.to(place)


def _map(path: Path, folder: Path, device: str | None) -> Image.Image:
    import numpy as np
    import torch

    from muntin.files.heat import show_heat
    from muntin.files.pictures import read_picture, whole
    from muntin.networks.inference import as_pictures
    from muntin.training.class_predictions import preview

    network = _trained(folder, device, files_state([folder / HEAD]))
    with torch.no_grad():
        _, heat = network.explain(
            as_pictures(np.array([whole(read_picture(path, network.side), network.side)]), network)
        )
    return show_heat(preview(path, 448), heat[0].cpu().numpy())
