"""Any timm model as a few pooled vectors for each picture."""

import inspect
import logging
import math
from itertools import accumulate, pairwise
from typing import Any

import timm
import torch
from torch import Tensor, nn
from torch.nn import functional

from muntin.files.errors import InputError, require
from muntin.networks.backbone import Backbone

log = logging.getLogger(__name__)

VERSION = 1
"""Raise it when the same weights would give other features, so that cached ones are made again."""

Maps = list[tuple[Tensor, Tensor | None]]
"""For each depth: its (n, channels, h, w) map, and a transformer's (n, channels) class token."""


class PooledBackbone(nn.Module):
    """Turns (n, 3, side, side) pictures from 0 to 1 into (n, width) features.

    Each depth gives its map's `mean` and `max`, and a transformer's class `token`. Late depths tell what a thing is,
    and middle ones its lines and texture. The last also gives the picture's `subject`: its mean weighted toward the
    centre, beside the class token of the depth before.

    Args:
        name: A timm model name.
        side: The pictures' side in pixels; by default, or where the model cannot take that, its own.
        depths: How many depths are pooled, from halfway to the end. A model that shows no inner maps has one.

    Attributes:
        columns: Where each (depth, pool) lies among the features.
    """

    def __init__(self, name: str, side: int | None, depths: int) -> None:
        super().__init__()
        require(timm.is_model(name), f"--model.backbone: timm has no model named {name!r}")
        self.side = side or _own_side(name)
        try:
            self.backbone = Backbone(name, self.side, None, standardise=False).eval()
        except InputError:
            self.side = _own_side(name)
            self.backbone = Backbone(name, self.side, None, standardise=False).eval()
            log.info("%s cannot read pictures of %s pixels, so it gets its own size, %d", name, side, self.side)
        blank, self.taps = torch.zeros(1, 3, self.side, self.side), []
        with torch.no_grad():
            if depths > 1 and hasattr(self.backbone.model, "forward_intermediates"):
                count = len(self._inner(blank, None))
                self.taps = sorted(
                    {max(round(count * share) - 1, 0) for share in torch.linspace(0.5, 1, depths).tolist()}
                )
            maps = self.maps(blank)
        self.train()
        widths = {key: value.shape[1] for key, value in _pools(maps).items()}
        edges = pairwise([0, *accumulate(widths.values())])
        self.columns = {key: slice(*edge) for key, edge in zip(widths, edges, strict=True)}
        self.width, self.last = sum(widths.values()), len(maps) - 1

    def forward(self, pictures: Tensor) -> Tensor:
        return self.pool(self.maps(pictures))

    def maps(self, pictures: Tensor) -> Maps:
        pictures, model = self.backbone.prepare(pictures), self.backbone.model
        if self.taps:
            return self._inner(pictures, self.taps)
        last: Tensor = model.forward_features(pictures)
        if last.ndim == 4:
            return [(last.permute(0, 3, 1, 2) if getattr(model, "output_fmt", None) == "NHWC" else last, None)]
        side = math.isqrt(last.shape[1])
        token = last[:, 0] if side**2 < last.shape[1] else None
        return [(last[:, -(side**2) :].transpose(1, 2).unflatten(2, (side, side)), token)]

    def pool(self, maps: Maps) -> Tensor:
        return torch.cat(list(_pools(maps).values()), 1)

    def _inner(self, pictures: Tensor, taps: list[int] | None) -> Maps:
        look, options = self.backbone.model.forward_intermediates, {}
        if "return_prefix_tokens" in inspect.signature(look).parameters:
            options["return_prefix_tokens"] = True
        found: list[Any] = look(pictures, indices=taps, norm=True, intermediates_only=True, **options)
        return [(tap, None) if isinstance(tap, Tensor) else (tap[0], tap[1][:, 0]) for tap in found]


def _pools(maps: Maps) -> dict[tuple[int, str], Tensor]:
    pools = {}
    for depth, (grid, token) in enumerate(maps):
        pools[depth, "mean"], pools[depth, "max"] = grid.float().mean((2, 3)), grid.float().amax((2, 3))
        if token is not None:
            pools[depth, "token"] = token.float()
    down, across = (
        (torch.arange(1, n + 1, device=grid.device) * math.pi / (n + 1)).sin().square() for n in grid.shape[-2:]
    )
    bell = down[:, None] * across
    subject = [(grid.float() * bell).sum((2, 3)), pools.get((depth - 1, "token"))]
    return pools | {(depth, "subject"): torch.cat([functional.normalize(v) for v in subject if v is not None], 1)}


def _own_side(name: str) -> int:
    try:
        config = timm.models.get_pretrained_cfg(name)
    except RuntimeError:  # An unknown tag, which building the model reports.
        config = None
    return int(config.input_size[-1]) if config else 224
