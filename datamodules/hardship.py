"""What makes a street's windows harder to read than a rectified façade's, applied to a batch on its device."""

from collections.abc import Callable
from random import Random

import numpy as np
import torch
from torch import Tensor
from torch.nn import functional

from muntin.datamodules.augment import random_patches, recolour
from muntin.grammar.obstacles import render_obstacles, render_shutters
from muntin.grammar.structure import PATCH

COARSEST_LEGIBLE, FINEST_ILLEGIBLE = 15, 9
"""In pixels across a patch."""


class Hardship:
    """Railings and trees, slanted views, covers and coarse pixels, each on some of a `share` of the windows."""

    def __init__(self, share: float, layers: int, generator: torch.Generator) -> None:
        self.share, self.generator, self.device = share, generator, generator.device
        self.obstacles, self.shutters = (
            self._bank(render_obstacles, layers),
            self._bank(render_shutters, layers // 4 + 1),
        )
        # The matrix at each size takes a row of pixels down to that many, and back.
        eye = torch.eye(PATCH)[None, None]
        small = (
            functional.interpolate(eye, (max(n, 1), PATCH), mode="bilinear", antialias=True) for n in range(PATCH + 1)
        )
        back = [functional.interpolate(matrix, (PATCH, PATCH), mode="bicubic")[0] for matrix in small]
        self.resampling = torch.stack(back).to(self.device)

    def patches(self, tiles: Tensor) -> tuple[Tensor, Tensor]:
        """`random_patches` of windows that can still be read, recoloured."""
        hard = self._draw(len(tiles)) < self.share
        blocked, slanted, covered, coarse = (hard & (self._draw(len(tiles)) < p) for p in (0.5, 0.45, 0.3, 0.35))
        tiles = self._behind(tiles, self.obstacles, blocked)
        pictures, boxes = random_patches(tiles, self.generator, True, slanted)
        pictures = self._cover(pictures, boxes, covered & ~blocked)
        across = torch.where(coarse, COARSEST_LEGIBLE + 20 * self._draw(len(tiles)), PATCH)
        return recolour(self._coarsen(pictures, across), self.generator), boxes

    def illegible(self, tiles: Tensor) -> Tensor:
        """Patches of these windows behind shutters, or too coarse or too dark to read."""
        n, kind = len(tiles), self._draw(len(tiles))
        tiles = self._behind(tiles, self.shutters, kind < 0.6)
        pictures, _ = random_patches(tiles, self.generator, True, self._draw(n) < 0.2)
        readable = COARSEST_LEGIBLE + (PATCH - COARSEST_LEGIBLE) * self._draw(n)
        across = torch.where(kind > 0.78, 3 + (FINEST_ILLEGIBLE - 3) * self._draw(n), readable)
        gain = torch.where((kind > 0.6) & (kind <= 0.78), 0.03 * self._draw(n), 1)[:, None, None, None]
        grain = torch.randn(pictures.shape, generator=self.generator, device=self.device)[:, :1] * 0.02 + 0.04
        pictures = pictures * gain + (gain < 1) * grain * (0.3 + self._draw(n, 1, 1, 1))
        return recolour(self._coarsen(pictures, across), self.generator)

    def _bank(self, render: Callable[[Random], np.ndarray], count: int) -> Tensor:
        return torch.from_numpy(np.stack([render(Random(seed)) for seed in range(count)])).to(self.device)

    def _draw(self, *shape: int) -> Tensor:
        return torch.rand(shape, generator=self.generator, device=self.device)

    def _behind(self, tiles: Tensor, bank: Tensor, chosen: Tensor) -> Tensor:
        layers = (
            bank[(self._draw(len(tiles)) * len(bank)).long().clamp_(max=len(bank) - 1)] * chosen[:, None, None, None]
        )
        return torch.addcmul(layers[..., :3].float(), tiles.float(), 1 - layers[..., 3:] / 255)

    def _cover(self, pictures: Tensor, boxes: Tensor, chosen: Tensor) -> Tensor:
        """A plain or mottled rectangle, or part of another patch, over a sixth to two fifths of each chosen window."""
        n = len(pictures)
        area, shape = 0.16 + 0.26 * self._draw(n, 1), (self._draw(n, 1) * 2 - 0.5).clamp(0, 1)
        size = area ** torch.cat([shape, 1 - shape], 1)
        start = (1 - size) * (self._draw(n, 2) * 2 - 0.5).clamp(0, 1)
        beyond = self._draw(n, 1) * 0.6 - 0.2  # At an edge of the window, it may go on over the wall.
        low, high = start - (start == 0) * beyond.relu(), start + size + (start + size > 0.999) * beyond.relu()
        shares = (torch.arange(PATCH, device=self.device) + 0.5 - boxes[:, :2, None]) / (boxes[:, 2:] - boxes[:, :2])[
            ..., None
        ]
        across, down = ((shares > low[..., None]) & (shares < high[..., None])).unbind(1)
        inside = (down[:, :, None] & across[:, None] & chosen[:, None, None])[:, None]
        colour = torch.lerp(self._draw(n, 1, 1, 1), self._draw(n, 3, 1, 1), self._draw(n, 1, 1, 1))
        for cells in (4, 20):
            blotches = functional.interpolate(self._draw(n, 1, cells, cells) - 0.5, (PATCH, PATCH), mode="bilinear")
            colour = colour + blotches * (self._draw(n, 1, 1, 1) * 1.2 - 0.5).relu()
        other = pictures.roll((n // 3, PATCH // 2, PATCH // 2), (0, 2, 3))  # Its middle now shows wall.
        return torch.where(inside, torch.where(self._draw(n, 1, 1, 1) < 0.4, other, colour), pictures)

    def _coarsen(self, pictures: Tensor, across: Tensor) -> Tensor:
        down = (across * (1 + 0.7 * self._draw(len(across)))).clamp(max=PATCH)
        return (self.resampling[down.long()] @ pictures @ self.resampling[across.long()].mT).clamp_(0, 1)
