"""A segmentation network by name, with what it needs to read a photo of any size."""

from collections.abc import Callable
from pathlib import Path
from typing import Any

import cv2
import numpy as np
import torch
from scipy.special import softmax
from torch import Tensor, nn

from muntin.files.checkpoints import Checkpoint, load_weights
from muntin.files.errors import InputError, require
from muntin.files.masks import IGNORE, background_of, content_box
from muntin.networks import Tensors
from muntin.networks.cube_fields import FIELDS
from muntin.networks.paper_segmenters import Dropout, LightUNet, LinkNet, PSPNet
from muntin.networks.res_unet import ResUNet
from muntin.networks.separate import separate

OWN = ("res_unet", "light_unet", "linknet", "pspnet")
SMP = "smp."


class Segmenter(nn.Module):
    """Turns (n, 3, side, side) pictures from 0 to 1 into a logit for each class and, if `cubes`, the `FIELDS`.

    The arguments are those of `SegmentationTask` and `CubeDataModule`, and `settings` builds the network again.
    """

    mean: Tensor
    scale: Tensor

    def __init__(
        self,
        classes: list[str],
        side: int,
        stretch: bool,
        architecture: str,
        encoder: str,
        stride: int,
        dropout: Dropout,
        grey: bool,
        cubes: bool,
        pretrained: bool = False,
    ) -> None:
        self.settings = {
            name: value for name, value in locals().items() if name not in ("self", "pretrained", "__class__")
        }
        super().__init__()
        self.classes, self.grey, self.cubes = classes, grey, cubes
        self.use_square(side, stretch)
        self.outputs = [*classes, *(f" {field}" for field in FIELDS if cubes)]
        self.body = _build(architecture, encoder, stride, dropout, 1 if grey else 3, len(self.outputs), pretrained)
        self.register_buffer("mean", torch.tensor([0.485, 0.456, 0.406]).view(3, 1, 1))
        self.register_buffer("scale", torch.tensor([0.299, 0.587, 0.114] if grey else [4.37, 4.46, 4.44]).view(3, 1, 1))
        self.to(memory_format=torch.channels_last)

    @classmethod
    def from_checkpoint(cls, checkpoint: Checkpoint, path: Path | str) -> Segmenter:
        kind = checkpoint["muntin"]["kind"]
        require(kind == "masks", f"{path}: a checkpoint for {kind}, not for segmentation")
        network = cls(**checkpoint["muntin"]["network"])
        load_weights(network, checkpoint, path, "network.")
        return network.eval()

    @property
    def head(self) -> nn.Conv2d | nn.ConvTranspose2d:
        """The layer that gives the outputs."""
        holder = getattr(self.body, "segmentation_head", None) or self.body.head
        return [layer for layer in holder.modules() if isinstance(layer, nn.Conv2d | nn.ConvTranspose2d)][-1]

    def use_square(self, side: int, stretch: bool) -> None:
        """Set how a photo is brought to the network."""
        self.side, self.stretch, self.picture_shape = side, stretch, (3, side, side)
        self.settings |= {"side": side, "stretch": stretch}

    def logits(self, pictures: Tensor) -> Tensor:
        prepared = (pictures * self.scale).sum(1, keepdim=True) if self.grey else (pictures - self.mean) * self.scale
        logits: Tensor = self.body(prepared.contiguous(memory_format=torch.channels_last))
        return logits

    def forward(self, pictures: Tensor) -> Tensors:
        logits, count = self.logits(pictures).float(), len(self.classes)
        return {"probabilities": logits[:, :count].softmax(1)} | ({"fields": logits[:, count:]} if self.cubes else {})

    def content(self, outputs: Tensor, size: tuple[int, int]) -> tuple[np.ndarray, np.ndarray]:
        """Of one picture's outputs, the logits and the fields where a photo of this width and height lies."""
        rows, columns = content_box(size, self.side, self.stretch)
        values = outputs[:, rows, columns].float().contiguous().cpu().numpy()
        return values[: len(self.classes)], values[len(self.classes) :]

    def read(self, outputs: Tensor, size: tuple[int, int]) -> tuple[np.ndarray, np.ndarray, np.ndarray | None]:
        """From one picture's outputs: its logits, and at the photo's size its mask and, if `cubes`, its objects."""
        logits, fields = self.content(outputs, size)
        mask = full_size_mask(logits, size)
        if not self.cubes:
            return logits, mask, None
        numbers: np.ndarray = (
            separate(fields, self.foreground(logits) > 0.5).numbers.clip(max=IGNORE - 1).astype(np.uint8)
        )
        if numbers.shape != mask.shape:  # The enlarged outline is finer, so cubes reach out to meet it.
            numbers = np.where(numbers, numbers, cv2.dilate(numbers, np.ones((3, 3), np.uint8)))
            numbers = cv2.resize(numbers, size, interpolation=cv2.INTER_NEAREST_EXACT)
            numbers[mask == background_of(self.classes)] = 0
        return logits, mask, numbers

    def foreground(self, logits: np.ndarray) -> np.ndarray:
        """The probability that each pixel is not background."""
        return np.asarray(1 - softmax(logits, 0)[background_of(self.classes)])

    def take_weights(self, other: Segmenter, path: Path | str) -> None:
        """Start from another network of this shape. Outputs of the same name keep their weights; others are new."""
        for key in ("architecture", "grey", *("encoder", "stride") * (self.settings["architecture"] not in OWN[:2])):
            require(
                other.settings[key] == self.settings[key],
                f"{path}: its {key} is {other.settings[key]}, unlike this run's",
            )
        own, theirs = self.head, other.head
        names = [name.lower() for name in other.outputs]
        for key, weights in own.named_parameters():
            axis = int(own.transposed and key == "weight")
            rows, known = (
                values.data.transpose(0, axis).unflatten(0, (len(network.outputs), -1))
                for values, network in ((weights, self), (getattr(theirs, key), other))
            )
            for place, name in enumerate(self.outputs):
                if name.lower() in names:
                    rows[place] = known[names.index(name.lower())]
        head = next(name for name, layer in self.named_modules() if layer is own)
        self.load_state_dict(other.state_dict() | own.state_dict(prefix=f"{head}."))


def full_size_mask(logits: np.ndarray, size: tuple[int, int]) -> np.ndarray:
    """The best class at each pixel of a photo of this width and height, from smaller (classes, h, w) logits."""
    first, *others = np.unique(logits.argmax(0))
    best, mask = cv2.resize(logits[first], size), np.full(size[::-1], first, np.uint8)
    for kind in others:
        score = cv2.resize(logits[kind], size)
        mask[score > best] = kind
        np.maximum(best, score, out=best)
    return mask


def _build(name: str, encoder: str, stride: int, dropout: Dropout, inputs: int, outputs: int, pretrained: bool) -> Any:
    if name == "res_unet":
        return ResUNet(inputs, outputs)
    if name == "light_unet":
        return LightUNet(inputs, outputs, dropout)
    if name.startswith(SMP):
        import segmentation_models_pytorch as smp

        weights = "imagenet" if pretrained else None
        encoder = encoder if encoder in smp.encoders.get_encoder_names() else f"tu-{encoder.removeprefix('tu-')}"
        return _from_library(
            encoder, pretrained, lambda: smp.create_model(name.removeprefix(SMP), encoder, weights, inputs, outputs)
        )
    import timm

    from muntin.networks.backbone import cached_weights

    options: dict[str, Any] = {"features_only": True, "in_chans": inputs, "out_indices": (1, 2, 3, 4)}
    if name == "pspnet":
        options |= {"out_indices": (-1,)} | ({"output_stride": stride} if stride < 32 else {})
    features = _from_library(
        encoder,
        pretrained,
        lambda: timm.create_model(encoder, pretrained, **options, **cached_weights(encoder) if pretrained else {}),
    )
    widths = features.feature_info.channels()
    if name == "pspnet":
        return PSPNet(features, widths[0], outputs, 1 if stride == 8 else stride // 4)
    return LinkNet(features, widths, outputs, dropout)


def _from_library(encoder: str, pretrained: bool, create: Callable[[], Any]) -> Any:
    try:
        return create()
    except Exception as error:  # The hub's client and each model raise their own kinds.
        cause = f"{type(error).__name__}: {str(error).strip().partition(chr(10))[0][:200]}"
        advice = ". If its weights cannot be fetched, see `fetch`, or set --model.pretrained false" * pretrained
        raise InputError(f"cannot build this --model.architecture on the encoder {encoder} ({cause}){advice}") from None
