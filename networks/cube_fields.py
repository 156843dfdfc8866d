"""What a network says at each pixel about the cube that the pixel shows, and the loss that teaches it.

All pixels of one cube give the same answer, its sighting: the pixel of its centre, the log of its size, its layer, the
elevation and azimuth of the line of sight, and the lean of its upright edges. That holds for any house, where a class
for each cube does not.
"""

import math

import numpy as np
import torch
from torch import Tensor
from torch.nn import functional

from muntin.files.masks import IGNORE
from muntin.networks import Tensors

FIELDS = ("joins_right", "joins_below", "to_x", "to_y", "size", "level", "elevation", "cos", "sin", "lean")
"""Two logits, that the next pixel shows the same cube; the step to its centre, in cubes; and the rest of its sighting.
The azimuth repeats with each quarter turn, so it is given by the cosine and sine of four times the angle."""

USUAL_SIZE = math.log(32)
STEP, SIZE, LEVEL, ANGLE = 2.0, 4.0, 0.6, 2.0
"""Factors on the fields, which set their weights in the loss."""


def cube_losses(fields: Tensor, objects: Tensor, sightings: Tensor) -> Tensors:
    """For (n, FIELDS, h, w) outputs. Photos, whose sightings are NaN, teach only which pixels join."""
    n, _, h, w = fields.shape
    flat = objects.flatten(1)
    # Small pieces count for more, since each cube matters however little of it shows.
    areas = torch.zeros(n, IGNORE + 1, device=flat.device).scatter_add_(
        1, flat, torch.ones_like(flat, dtype=torch.float32)
    )
    worth = (300 * h * w / 256**2 / areas.clamp(min=1)).sqrt().clamp(0.7, 3)
    worth[:, 0] = worth[:, IGNORE] = 0
    weights = worth.gather(1, flat).view(n, h, w)

    joins: Tensor = fields.new_zeros(())
    for logits, here, there in (
        (fields[:, 0], np.s_[..., :-1], np.s_[..., 1:]),
        (fields[:, 1], np.s_[:, :-1], np.s_[:, 1:]),
    ):
        same = objects[here] == objects[there]
        counts = torch.maximum(weights[here], weights[there]) * ((objects[here] != IGNORE) & (objects[there] != IGNORE))
        wrong = functional.binary_cross_entropy_with_logits(logits[here], same.float(), reduction="none")
        joins = joins + (wrong * counts * torch.where(same, 1, 2)).sum() / counts.sum().clamp(min=1)

    x, y, log_size, level, elevation, azimuth, lean = sightings.unbind(-1)
    per_pixel = STEP * (-log_size).exp()
    columns = [per_pixel, x * per_pixel, y * per_pixel, SIZE * (log_size - USUAL_SIZE), LEVEL * (level - 1)]
    columns += [ANGLE * (elevation - 0.5), (4 * azimuth).cos() / 2, (4 * azimuth).sin() / 2, ANGLE * lean]
    table = functional.pad(torch.stack(columns, 1).nan_to_num(), (0, IGNORE + 1 - x.shape[1]))
    wanted = table.gather(2, flat[:, None].expand(-1, len(columns), -1)).view(n, -1, h, w)
    per_pixel, wanted = wanted[:, 0], wanted[:, 1:]
    wanted[:, 0] -= per_pixel * torch.arange(w, device=flat.device)
    wanted[:, 1] -= per_pixel * torch.arange(h, device=flat.device)[:, None]
    weights = weights * (per_pixel > 0)
    return {
        "joins": joins,
        "sightings": ((fields[:, 2:] - wanted).abs().sum(1) * weights).sum() / weights.sum().clamp(min=1),
    }


def votes(fields: np.ndarray) -> np.ndarray:
    """(h, w, 8) sightings from (FIELDS, h, w) outputs, with the azimuth still as a cosine and a sine."""
    to_x, to_y, size, level, elevation, cos, sin, lean = fields[2:]
    log_size = (size / SIZE + USUAL_SIZE).clip(0, 8)
    y, x = np.indices(size.shape, np.float32)
    centre = x + to_x * np.exp(log_size) / STEP, y + to_y * np.exp(log_size) / STEP
    return np.stack([*centre, log_size, level / LEVEL + 1, elevation / ANGLE + 0.5, cos, sin, lean / ANGLE], -1)


def as_sightings(means: np.ndarray) -> np.ndarray:
    """Averaged votes as sightings, whose azimuth then lies within an eighth of a turn."""
    return np.concatenate([means[..., :5], np.arctan2(means[..., 6:7], means[..., 5:6]) / 4, means[..., 7:]], -1)
