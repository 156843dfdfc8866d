"""Winograd's fast convolution for wide layers on small maps, which is most of the work on 64-pixel patches.

It computes the same function with 2.5 to 4 times fewer multiplications. PyTorch has no CPU version with a backward
pass, and a GPU or a bf16 processor is faster without it, so it is used for float32 on a CPU only.
"""

from collections.abc import Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from functools import cache
from typing import Any

import numpy as np
import torch
from torch import Tensor, nn
from torch.nn import functional

SIDES = (2, 4, 8, 16)

WIDE = 96
"""From this many channels, a frozen layer gains on maps of any size."""

_shared: ContextVar[dict[tuple[nn.Module, int], Tensor]] = ContextVar("transformed filters")


def use_winograd(network: nn.Module) -> None:
    """Switch over the layers that gain by it. Their weights and the state dict stay as they are."""
    for layer in network.modules():
        if type(layer) is nn.Conv2d and _is_plain(layer, 3, 1):
            layer.__class__ = WinogradConv
        elif type(layer) is nn.ConvTranspose2d and _is_plain(layer, 4, 2):
            layer.__class__ = _ConvTranspose


@contextmanager
def filters_shared() -> Iterator[None]:
    """Transform each layer's weights once for all the passes in this block, which must lead to one backward."""
    token = _shared.set({})
    try:
        yield
    finally:
        _shared.reset(token)


def _is_plain(layer: nn.Conv2d | nn.ConvTranspose2d, kernel: int, stride: int) -> bool:
    shape = (layer.kernel_size, layer.stride, layer.padding, layer.dilation, layer.output_padding)
    wide = min(layer.in_channels, layer.out_channels) >= 64 and layer.groups == 1 and layer.padding_mode == "zeros"
    return wide and shape == ((kernel, kernel), (stride, stride), (1, 1), (1, 1), (0, 0))


def _suits(x: Tensor) -> bool:
    eager = not (torch.compiler.is_compiling() or torch.is_autocast_enabled("cpu"))
    return eager and x.device.type == "cpu" and x.dtype == torch.float32


def _gains(x: Tensor) -> bool:
    n, _, h, w = x.shape
    # The weights' transform has a fixed cost, which a small batch does not repay.
    return _suits(x) and h == w and h in SIDES and n * max(1, h // 4) ** 2 >= 24


class WinogradConv(nn.Conv2d):
    """Once its weights are final, give it `filters` in which to keep their transforms."""

    filters: dict[tuple[nn.Module, int], Tensor] | None = None

    def forward(self, input: Tensor) -> Tensor:
        if _gains(input):
            return _convolve(self, input)
        large = self.filters is not None and self.in_channels >= WIDE and min(input.shape[2:]) >= 16
        return _convolve_tiles(self, input) if large and _suits(input) else super().forward(input)


class _ConvTranspose(nn.ConvTranspose2d):
    def forward(self, input: Tensor, output_size: list[int] | None = None) -> Tensor:
        return _convolve(self, input) if _gains(input) and not output_size else super().forward(input, output_size)


def _filters(layer: WinogradConv | _ConvTranspose, side: int) -> Tensor:
    """The (points², inputs, outputs) transformed weights."""
    own, key = getattr(layer, "filters", None), (layer, min(side, 4))
    kept = _shared.get({}) if own is None else own
    if key not in kept:
        taps = _matrices(side, layer.kernel_size[0])[1]
        weight = layer.weight if layer.transposed else layer.weight.transpose(0, 1)
        filters = _each(taps, weight.permute(0, 2, 3, 1).flatten(1, 2).contiguous()).transpose(0, 1)
        kept[key] = filters if own is None else filters.contiguous()
    return kept[key]


def _convolve(layer: WinogradConv | _ConvTranspose, x: Tensor) -> Tensor:
    into, _, back = _matrices(x.shape[2], layer.kernel_size[0])
    products = torch.bmm(_Transform.apply(x.permute(0, 2, 3, 1), into, True), _filters(layer, x.shape[2]))
    y: Tensor = _Transform.apply(products, back, False).permute(0, 3, 1, 2)
    return y if layer.bias is None else y + layer.bias[:, None, None]


def _convolve_tiles(layer: WinogradConv, x: Tensor) -> Tensor:
    """For a map of any size, cut into overlapping tiles of 6×6 that each give 4×4 outputs."""
    n, channels, h, w = x.shape
    padded = functional.pad(x.permute(0, 2, 3, 1), (0, 0, 1, 1 + -w % 4, 1, 1 + -h % 4))
    tiles = padded.unfold(1, 6, 4).unfold(2, 6, 4).permute(0, 1, 2, 4, 5, 3)
    into, back = _tile_matrices()
    products = torch.bmm(_each(into, tiles.reshape(-1, 36, channels)).transpose(0, 1), _filters(layer, 4))
    y = _each(back, products.transpose(0, 1))
    y = (y if layer.bias is None else y.add_(layer.bias)).view(*tiles.shape[:3], 4, 4, -1).transpose(2, 3)
    return y.reshape(n, h + -h % 4, w + -w % 4, -1)[:, :h, :w].contiguous().permute(0, 3, 1, 2)


@cache
def _tile_matrices() -> tuple[Tensor, Tensor]:
    b, _, a = _toom_cook(4, 3)
    return torch.tensor(np.kron(b, b)).float(), torch.tensor(np.kron(a, a).T).float().contiguous()


def _toom_cook(outputs: int, taps: int) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """B, G and A such that A.T @ ((B @ signal) * (G @ filter)) is their correlation."""
    size = outputs + taps - 1
    points = np.array([0, 1, -1, 2, -0.5][: size - 1], float)

    def evaluate(terms: int) -> np.ndarray:
        return np.vstack([np.vander(points, terms, increasing=True), np.eye(terms)[-1]])

    return np.linalg.inv(evaluate(size)).T, evaluate(taps), evaluate(outputs)


@cache
@torch.inference_mode(False)
def _matrices(side: int, kernel: int) -> tuple[Tensor, Tensor, Tensor]:
    """The (points, tiles, pixels) transforms of an input and an output row, and the (points², kernel²) of a filter."""
    step = min(side, 4)
    if kernel == 3 and side == 2:  # The padding leaves a 2×2 Toeplitz matrix, which takes three products.
        b, a = np.array([[0, 1, 1, 0], [0, 0, 1, 0], [0, 1, 0, 0]]), np.array([[1, 1], [1, 0], [0, 1]])
        g = np.array([[0, 1, 0], [0, -1, 1], [1, -1, 0]])
    elif kernel == 3:
        b, g, a = _toom_cook(step, 3)
    else:  # Even and odd outputs are two filters of two taps each, one pixel apart.
        b2, g2, a2 = _toom_cook(step, 2)
        b, g, a = (np.zeros((2, len(b2), columns)) for columns in (step + 2, 4, 2 * step))
        for phase in (0, 1):
            b[phase][:, phase : phase + step + 1] = b2
            g[phase][:, [3 - phase, 1 - phase]] = g2
            a[phase][:, phase::2] = a2
        b, g, a = np.vstack(list(b)), np.vstack(list(g)), np.vstack(list(a))
    tiles = side // step
    into = np.stack([np.pad(b, ((0, 0), (i * step, side - (i + 1) * step))) for i in range(tiles)], 1)[..., 1:-1]
    back = np.einsum("pk,ts->ptsk", a, np.eye(tiles)).reshape(len(a), tiles, -1)
    return torch.tensor(into).float().contiguous(), torch.tensor(np.kron(g, g)).float(), torch.tensor(back).float()


def _each(matrix: Tensor, stack: Tensor) -> Tensor:
    """`matrix` times each of a stack. Many small products run three times as fast as one long, thin one."""
    return torch.bmm(matrix.expand(len(stack), -1, -1), stack)


def _spread(x: Tensor, matrix: Tensor) -> Tensor:
    """(n, side, side, channels) pixels to (points², tiles² × n, channels) transformed tiles."""
    points, tiles, side = matrix.shape
    flat = matrix.flatten(0, 1)
    if tiles == 1:
        return _each(torch.kron(flat, flat), x.flatten(1, 2)).transpose(0, 1)
    down = _each(flat, x.permute(2, 1, 0, 3).reshape(side, side, -1))
    return _each(flat, down.view(side, points, -1).transpose(0, 1)).view(points * points, -1, x.shape[-1])


def _gather(y: Tensor, matrix: Tensor) -> Tensor:
    """The transpose of `_spread`."""
    points, tiles, side = matrix.shape
    flat = matrix.flatten(0, 1).T.contiguous()
    if tiles == 1:
        return _each(torch.kron(flat, flat), y.transpose(0, 1)).unflatten(1, (side, side))
    across = _each(flat, y.reshape(points, points * tiles, -1)).transpose(0, 1)
    x = _each(flat, across.reshape(side, points * tiles, -1))
    return x.view(side, side, -1, y.shape[-1]).permute(2, 1, 0, 3).contiguous()


class _Transform(torch.autograd.Function):
    """`_spread` or `_gather`, each of which is the other's gradient."""

    @staticmethod
    def forward(ctx: Any, x: Tensor, matrix: Tensor, spread: bool) -> Tensor:
        ctx.matrix, ctx.spread = matrix, spread
        # Detached, because autograd refuses in-place layers after a view that a Function made.
        return (_spread if spread else _gather)(x, matrix).detach()

    @staticmethod
    def backward(ctx: Any, gradient: Tensor) -> tuple[Tensor, None, None]:
        return (_gather if ctx.spread else _spread)(gradient, ctx.matrix), None, None
