"""Any timm model as a feature extractor."""

from collections.abc import Sequence
from typing import Any

import timm
import torch
from huggingface_hub import try_to_load_from_cache
from torch import Tensor, nn
from torch.overrides import TorchFunctionMode

from muntin.files.errors import InputError, require


class Backbone(nn.Module):
    """Turns (n, 3, side, side) pictures from 0 to 1 into (n, channels, places) features.

    Args:
        name: A timm model name.
        side: The pictures' side in pixels.
        stages: Stop at this entry of timm's feature list (3 is a ResNet's third stage). None keeps the whole model.
        standardise: Scale each picture to its own mean and contrast, in place of the model's fixed ones.
    """

    mean: Tensor
    std: Tensor

    def __init__(self, name: str, side: int, stages: int | None, standardise: bool) -> None:
        super().__init__()
        self.name, self.side, self.stages, self.standardise = (
            name,
            side,
            () if stages is None else (stages,),
            standardise,
        )
        self.model: Any = create_model(name, side, self.stages, False)
        for statistic in ("mean", "std"):
            values = torch.tensor(self.model.pretrained_cfg.get(statistic, (0.5,) * 3)).view(1, 3, 1, 1)
            self.register_buffer(statistic, values)
        try:
            with torch.no_grad():
                _, self.channels, self.places = self.eval()(torch.zeros(1, 3, side, side)).shape
        except (RuntimeError, AssertionError) as error:
            raise InputError(f"--model.backbone {name} cannot read pictures of {side} pixels ({error})") from None
        self.train()

    def prepare(self, pictures: Tensor) -> Tensor:
        """Pictures from 0 to 1, as the model expects them."""
        if self.standardise:
            return standardised(pictures)
        return ((pictures - self.mean) / self.std).contiguous(memory_format=torch.channels_last)

    def forward(self, pictures: Tensor) -> Tensor:
        pictures = self.prepare(pictures)
        features: Tensor = self.model(pictures)[0] if self.stages else self.model.forward_features(pictures)
        if features.ndim == 3 or getattr(self.model, "output_fmt", None) == "NHWC":
            return features.flatten(1, -2).transpose(1, 2)
        return features.flatten(2)

    def load_pretrained(self) -> None:
        """Fetch the pretrained weights. Only a new run needs them, so a checkpoint opens with no network."""
        with NoRandomWeights():
            self.model.load_state_dict(create_model(self.name, self.side, self.stages, True).state_dict())


def standardised(pictures: Tensor) -> Tensor:
    """Each picture scaled to its own mean and contrast."""
    pictures = pictures - pictures.mean((2, 3), keepdim=True)
    pictures = pictures / ((pictures.square().mean((1, 2, 3), keepdim=True) + 1e-6).sqrt() + 0.02)
    return pictures.contiguous(memory_format=torch.channels_last)


class NoRandomWeights(TorchFunctionMode):
    """Layers that are built in this block start as zeros. Drawing weights that will be replaced takes seconds."""

    def __torch_function__(self, func: Any, types: Any, args: tuple[Any, ...] = (), kwargs: Any = None) -> Any:
        if func.__name__ in ("uniform_", "normal_", "kaiming_uniform_", "kaiming_normal_", "erfinv_"):
            return (args[0] if args else kwargs["tensor"]).detach().zero_()
        return func(*args, **kwargs or {})


def cached_weights(name: str) -> dict[str, Any]:
    """Options for timm that take a model's weights from Hugging Face's cache, if there, without asking the hub."""
    source = getattr(timm.get_pretrained_cfg(name), "hf_hub_id", None)
    file = source and try_to_load_from_cache(source, "model.safetensors")
    return {"pretrained_cfg_overlay": {"file": file, "custom_load": False}} if isinstance(file, str) else {}


def create_model(name: str, side: int, stages: Sequence[int], pretrained: bool) -> Any:
    """A timm model that gives these entries of its feature list, or with none, the whole model without its head."""
    require(
        timm.is_model(name),
        f"timm has no model named {name!r}. For your own, import its module first",
    )
    options: dict[str, Any] = {"features_only": True, "out_indices": list(stages)} if stages else {"num_classes": 0}
    try:
        options |= cached_weights(name) if pretrained else {}
        try:
            model: nn.Module = timm.create_model(name, pretrained, img_size=side, **options)
        except TypeError:  # Only models with a fixed input size take one.
            model = timm.create_model(name, pretrained, **options)
    except Exception as error:  # The hub's client and each timm model raise their own kinds.
        cause = f"{type(error).__name__}: {str(error).strip().partition(chr(10))[0][:120]}"
        if pretrained:
            raise InputError(
                f"the pretrained weights of {name} could not be fetched ({cause}). "
                "Fetch them beforehand (see `fetch`), or start from random weights with --model.pretrained false"
            ) from None
        raise InputError(f"--model.backbone {name} cannot be built with stages {list(stages)} ({cause})") from None
    if not stages:
        for unused in ("pre_logits", "head"):  # VGG keeps 120 million weights here.
            if hasattr(model, unused):
                setattr(model, unused, nn.Identity())
    return model
