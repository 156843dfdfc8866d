"""Random patches from tiles, a whole batch at a time and on the tiles' device."""

import torch
from torch import Tensor
from torch.nn import functional

from muntin.datamodules.store import MAX_MARGIN
from muntin.grammar.render_window import MARGIN
from muntin.grammar.structure import PATCH


def random_patches(
    tiles: Tensor, generator: torch.Generator | None, vary: bool, slanted: Tensor | None = None
) -> tuple[Tensor, Tensor]:
    """Move each side of each window's box out at random, and stretch the result to a patch.

    Args:
        tiles: (n, TILE, TILE, 3) bytes.
        generator: The source of randomness, on the tiles' device.
        vary: Also mirror, and slant a little.
        slanted: Which windows are seen from along the street. Their box is the one around all four corners.

    Returns:
        (n, 3, PATCH, PATCH) pictures from 0 to 1, and the (n, 4) boxes of the windows in them.
    """
    draw = torch.rand(len(tiles), 7, generator=generator, device=tiles.device)
    before, after = draw[:, 0:2] * MAX_MARGIN, draw[:, 2:4] * MAX_MARGIN
    if slanted is not None:  # Such boxes are drawn less exactly.
        before, after = (margin + slanted[:, None] * (0.4 * margin - 0.06) for margin in (before, after))
    span = 1 + before + after
    boxes = torch.cat([before, 1 + before], 1) * (PATCH / span).repeat(1, 2)

    # Patch pixels as shares of the box, measured from its centre.
    steps = (torch.arange(PATCH, device=tiles.device) + 0.5) / PATCH
    along = steps * span[..., None] - before[..., None] - 0.5
    x, y = along[:, 0, None, :], along[:, 1, :, None]
    if slanted is not None:
        view = (torch.rand(3, len(tiles), 1, 1, generator=generator, device=tiles.device) * 2 - 1) * slanted[
            :, None, None
        ]
        lean, rise, taper = 0.25 * view[0] * view[0].abs(), 0.3 * view[1] * view[1].abs().sqrt(), 0.12 * view[2]
        x, y = x * (1 + lean.abs()), y * (1 + rise.abs())
        x, y = x + lean * y, (y + rise * x) * (1 + taper * x)
    if vary:
        mirror = (draw[:, 4, None, None] - 0.5).sign()
        slant = (draw[:, 5:7, None, None] * 2 - 1) ** 3 * 0.05
        x, y = mirror * (x + slant[:, 0] * y), y + slant[:, 1] * x
    grid = torch.stack(torch.broadcast_tensors(x, y), -1) / (0.5 + MARGIN)
    pictures = functional.grid_sample(tiles.permute(0, 3, 1, 2).float(), grid, "bicubic", "border", False)
    return pictures.div_(255).clamp_(0, 1), boxes


def recolour(pictures: Tensor, generator: torch.Generator | None) -> Tensor:
    """Vary the colour, tone curve, light, sharpness and noise of (n, 3, h, w) pictures from 0 to 1."""
    n, _, h, w = pictures.shape
    draw = torch.rand(10, n, 1, 1, 1, generator=generator, device=pictures.device) * 2 - 1
    grey = pictures.mean(1, keepdim=True)
    pictures = torch.lerp(grey, pictures, (1 + 1.2 * draw[0]).clamp(min=0))
    pictures = torch.where(draw[1] > 0.7, pictures.flip(1), pictures)
    pictures = pictures.clamp(1e-3, 1) ** (0.5 * draw[2]).exp()
    soft = functional.avg_pool2d(pictures, 3, 1, 1, count_include_pad=False)
    pictures = torch.lerp(pictures, soft, draw[3] ** 3 * 0.8)
    light = torch.randn(n, 1, 4, 4, generator=generator, device=pictures.device) * 0.12 * draw[4]
    gain = (0.08 * torch.cat([*draw[5:8]], 1) + 0.25 * draw[8] - 0.05).exp()
    pictures = pictures * gain * (1 + functional.interpolate(light, (h, w), mode="bilinear"))
    grain = torch.randn(n, 1, h, w, generator=generator, device=pictures.device) * 0.015 * draw[9].clamp(min=0)
    return (pictures + grain).clamp_(0, 1)
