"""Finding the windows on one wall's picture, and reading each."""

import numpy as np
import torch
from PIL import Image
from torch import nn

from muntin.facade.sightings import Sightings
from muntin.files.checkpoints import read_checkpoint
from muntin.files.errors import require
from muntin.files.pictures import cut
from muntin.grammar.structure import PATCH
from muntin.networks.detector import Detector
from muntin.networks.frozen import frozen
from muntin.networks.hardware import fast_precision
from muntin.networks.inference import as_pictures, device_of
from muntin.networks.window_heads import MAX_COUNT, StructureHead
from muntin.networks.window_net import WindowNet

MARGIN = 0.1
"""A patch shows this share of a box's size beyond each side, the middle of what the reader learnt from."""

BATCH = 32


class Eyes(nn.Module):
    """A detector and a reader, from checkpoints or the names of shipped weights."""

    def __init__(self, detector: str = "detector", reader: str = "reader") -> None:
        super().__init__()
        self.detector = Detector.from_checkpoint(read_checkpoint(detector), detector)
        self.reader = WindowNet.from_checkpoint(read_checkpoint(reader), reader).to(memory_format=torch.channels_last)
        whole = isinstance(self.reader.head, StructureHead) and self.reader.classifies and self.reader.regresses
        require(whole, f"{reader}: facade needs a reader with --model.head structure that learnt both, as sgan.yaml's")
        frozen(self)

    def find(self, pixels: np.ndarray, scale: float | None = None) -> np.ndarray:
        """The windows' boxes in whole pixels, row by row. `scale` is one that is known to suit them."""
        with self._fast():
            boxes = self.detector.find(pixels, scale=scale)[0].round().astype(float)
        order = boxes[:, 1].argsort(kind="stable")
        boxes = boxes[order]
        rows = np.cumsum(np.diff(boxes[:, 1], prepend=0) > (boxes[:, 3] - boxes[:, 1]) / 2)
        return np.asarray(boxes[np.lexsort((boxes[:, 0], rows))])

    def read(self, picture: Image.Image, boxes: np.ndarray) -> Sightings:
        """Read each box alone. One with no area is read as a pixel."""
        low = np.clip(boxes[:, :2], 0, np.subtract(picture.size, 1))
        size = np.maximum(boxes[:, 2:] - low, 1)
        regions = np.c_[low - MARGIN * size, low + (1 + MARGIN) * size]
        patches = np.array([cut(picture, tuple(region), PATCH) for region in regions], np.uint8).reshape(
            -1, PATCH, PATCH, 3
        )
        answers = [self._answers(patches[start : start + BATCH]) for start in range(0, len(patches), BATCH)]
        table = np.concatenate([np.zeros((0, 3 * MAX_COUNT + 8)), *answers])
        rows, cols, top_cols, rest = np.split(table, [MAX_COUNT, 2 * MAX_COUNT, 3 * MAX_COUNT], 1)
        return Sightings(boxes, patches, rows, cols, top_cols, rest[:, :2], rest[:, 2], rest[:, 3], rest[:, 4:])

    @torch.no_grad()
    def _answers(self, patches: np.ndarray) -> np.ndarray:
        # oneDNN compiles each new batch size, so only a few are used.
        count = -len(patches) // 4 * -4 if len(patches) > 1 else 1
        padded, reader = np.resize(patches, (count, *patches.shape[1:])), self.reader
        with self._fast():
            features, classes, geometry = reader.study(as_pictures(padded, reader))
        *counts, arch = (classes / reader.temperature).split(MAX_COUNT, 1)
        # An output that no label has taught says the plainest thing: a square top, and a top row like the others.
        taught_top, taught_arch = reader.get_buffer("head.taught").tolist()
        arch = arch.sigmoid() * taught_arch
        shares = [logits.softmax(1) for logits in (*counts[:2], counts[2 if taught_top else 1])]
        legible = reader.legibility(features).sigmoid() if reader.legibility else torch.ones_like(arch)
        columns = [*shares, 1 - arch, arch, geometry[:, 6:] / (PATCH / 2), legible, geometry[:, :4]]
        return torch.cat(columns, 1)[: len(patches)].cpu().numpy()

    def _fast(self) -> torch.autocast:
        kind = device_of(self).type
        return torch.autocast(kind, torch.bfloat16, fast_precision(kind) == "bf16-mixed")
