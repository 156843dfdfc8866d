"""Random views of pictures with their masks."""

import math
import os
import warnings
from functools import cache
from typing import Any

import cv2
import numpy as np
import torch
from torch import Tensor
from torch.nn import functional

from muntin.datamodules.base import Batch
from muntin.datamodules.mask_store import Example
from muntin.files.masks import IGNORE


def random_views(
    batch: Batch, side: int, shift: float, zoom: float, turn: float, mirror: bool, generator: torch.Generator
) -> Batch:
    """Shift, zoom, turn and mirror a whole batch of stored examples on its device, to pictures of `side` from 0 to 1.

    The shift is by whole pixels, so with no zoom or turn the labels stay exact.
    """
    n, stored = batch["mask"].shape[:2]
    draw = torch.rand(5, n, generator=generator, device=generator.device) * 2 - 1
    move = (draw[:2].T * shift * stored).round() * (2 / stored)
    scale, angle = (draw[2] * zoom).exp(), draw[3] * math.radians(turn)
    flip = torch.where((draw[4] < 0) & mirror, -1.0, 1.0)
    c, s = angle.cos(), angle.sin()
    spin = torch.stack([c * flip, -s, s * flip, c], 1).view(n, 2, 2)  # From the view to the stored picture.
    steps = (torch.arange(side, device=draw.device) + 0.5) * (2 / side) - 1
    across, down = ((spin[..., axis] * scale[:, None])[:, None, None] for axis in (0, 1))
    grid = (move[:, None, None] + down * steps[:, None, None]) + across * steps[:, None]

    image = functional.grid_sample(batch["image"].permute(0, 3, 1, 2).float(), grid, "bilinear", "border", False)
    # Nothing in the stack is 0, which so marks what lies outside.
    stack = torch.stack([batch["mask"], batch["objects"]], 1).float() - IGNORE
    mask, objects = (functional.grid_sample(stack, grid, "nearest", "zeros", False) + IGNORE).long().unbind(1)

    x, y, log_size, level, elevation, azimuth, lean = batch["sightings"].unbind(-1)
    centres = (torch.stack([x, y], -1) + 0.5) * (2 / stored) - 1 - move[:, None]
    centres = ((centres[..., None] * spin[:, None]).sum(2) / scale[:, None, None] + 1) * (side / 2) - 0.5
    log_size = log_size + (side / stored / scale[:, None]).log()
    angles = elevation, azimuth * flip[:, None], (lean - angle[:, None]) * flip[:, None]
    sightings = torch.stack([*centres.unbind(-1), log_size, level, *angles], -1)
    return {"image": image.div_(255), "mask": mask, "objects": objects, "sightings": sightings}


def paper_views(examples: Example, side: int, seed: int) -> Example:
    """The paper's eight albumentations transforms, each at the library's defaults, on stored examples."""
    transforms = paper_transforms()
    transforms.set_random_seed(seed)
    views = []
    for image, *labels in zip(examples["image"], examples["mask"], examples["objects"], strict=True):
        small = cv2.resize(np.dstack(labels), (side, side), interpolation=cv2.INTER_NEAREST_EXACT)
        views.append(transforms(image=cv2.resize(image, (side, side), interpolation=cv2.INTER_AREA), mask=small))
    images, masks = (np.stack([view[key] for view in views]) for key in ("image", "mask"))
    return {
        "image": images,
        "mask": masks[..., 0],
        "objects": masks[..., 1],
        "sightings": examples["sightings"] * np.nan,
    }


@cache
def paper_transforms() -> Any:
    os.environ["NO_ALBUMENTATIONS_UPDATE"] = "1"  # Otherwise the import goes online.
    import albumentations as a

    with warnings.catch_warnings(action="ignore"):  # It recommends Affine over the paper's ShiftScaleRotate.
        kinds = (a.CLAHE, a.RandomRotate90, a.Transpose, a.ShiftScaleRotate, a.Blur, a.OpticalDistortion)
        return a.Compose([kind() for kind in (*kinds, a.GridDistortion, a.HueSaturationValue)])


def as_image(pixels: Tensor) -> Tensor:
    """(n, h, w, 3) bytes as (n, 3, h, w) pictures from 0 to 1."""
    return pixels.permute(0, 3, 1, 2) / 255
