"""A plain vision transformer's blocks in 8-bit integers, for inference on an x86 processor.

Each layer's input is shifted and scaled to bytes channel by channel, and those steps are folded into the layer before.
"""

import platform
from typing import Any

import numpy as np
import torch
from timm.layers import Attention, Mlp
from timm.models.vision_transformer import Block, VisionTransformer
from torch import Tensor, nn
from torch.nn import functional

from muntin.networks.pooled_backbone import PooledBackbone

HEADROOM = 1.1
"""How far beyond the values in the sample pictures a byte reaches."""

LARGEST_WEIGHT = 63
"""Without VNNI, a processor adds two products in 16 bits, which larger weights would overflow."""


def has_eight_bits(backbone: PooledBackbone) -> bool:
    """Whether `use_eight_bits` can convert this backbone, where it is now."""
    model = backbone.backbone.model
    x86 = platform.machine().lower() in ("x86_64", "amd64") and torch.backends.mkldnn.is_available()
    return (
        x86 and backbone.backbone.mean.is_cpu and type(model) is VisionTransformer and all(map(_is_plain, model.blocks))
    )


@torch.no_grad()
def use_eight_bits(backbone: PooledBackbone, pictures: Tensor) -> None:
    """Convert a backbone in place, for pictures like these."""
    model = backbone.backbone.model
    ranges: dict[nn.Module, tuple[Tensor, Tensor]] = {}

    def measure(layer: nn.Module, inputs: tuple[Tensor, ...]) -> None:
        mean = inputs[0].mean((0, 1))
        ranges[layer] = mean, torch.maximum(inputs[0].amax((0, 1)) - mean, mean - inputs[0].amin((0, 1)))

    hooks = [layer.register_forward_pre_hook(measure) for layer in model.modules() if isinstance(layer, nn.Linear)]
    backbone(pictures)
    for hook in hooks:
        hook.remove()
    model.blocks = nn.Sequential(*(_Block(block, ranges) for block in model.blocks))


def _is_plain(block: Any) -> bool:
    if not (type(block) is Block and type(block.attn) is Attention and type(block.mlp) is Mlp):
        return False
    extras = (block.attn.q_norm, getattr(block.attn, "norm", None), getattr(block.attn, "gate", None), block.mlp.norm)
    return (
        all(extra is None or isinstance(extra, nn.Identity) for extra in extras)
        and isinstance(block.norm1, nn.LayerNorm)
        and block.norm1.bias is not None
        and type(block.mlp.act).__name__ == "GELU"
    )


class _Linear:
    """A linear layer that takes `input * gain + offset`, and gives `output * out_gain + out_offset`."""

    def __init__(
        self,
        layer: nn.Linear,
        seen: tuple[Tensor, Tensor],
        out_gain: Tensor | float = 1,
        out_offset: Tensor | float = 0,
    ) -> None:
        weight, mean, reach = layer.weight, seen[0], seen[1].clamp(min=1e-4)
        # A channel with large values takes a coarser step, halfway to where its weights would suffer instead.
        step = (reach / weight.abs().amax(0).clamp(min=1e-4)).sqrt()
        step = step * (reach / step).max() * HEADROOM / 127
        self.gain, self.offset = 1 / step, 128.5 - mean / step  # The half turns the cut to a byte into rounding.
        scaled = weight * step * (torch.ones(len(weight)) * out_gain)[:, None]
        self.scales = scaled.abs().amax(1).clamp(min=1e-20) / LARGEST_WEIGHT
        whole = (scaled / self.scales[:, None]).round()
        self.bias = layer(mean) * out_gain + out_offset - 128 * self.scales * whole.sum(1)
        self.packed = torch.ops.onednn.qlinear_prepack(whole.to(torch.int8), None)
        self.zeros = torch.zeros(len(weight), dtype=torch.long)

    def __call__(self, scaled: Tensor, then: str = "none") -> Tensor:
        whole = torch.from_numpy(scaled.clamp_(0, 255).numpy().astype(np.uint8))  # Torch's cast is six times slower.
        weights = self.packed, self.scales, self.zeros, self.bias
        result: Tensor = torch.ops.onednn.qlinear_pointwise(
            whole, 1.0, 0, *weights, 1.0, 0, torch.float32, then, [], "none"
        )
        return result


class _Block(nn.Module):
    def __init__(self, block: Any, ranges: dict[nn.Module, tuple[Tensor, Tensor]]) -> None:
        super().__init__()
        attention, mlp = block.attn, block.mlp
        self.heads, self.eps = attention.num_heads, block.norm1.eps
        self.out = _Linear(attention.proj, ranges[attention.proj], getattr(block.ls1, "gamma", 1))
        # Attention averages the values, so scaling them scales its result.
        untouched = (2 * len(self.out.gain), 0)
        values = functional.pad(self.out.gain, untouched, value=1), functional.pad(self.out.offset, untouched)
        self.qkv = _Linear(attention.qkv, ranges[attention.qkv], *values)
        self.up = _Linear(mlp.fc1, ranges[mlp.fc1])
        self.down = _Linear(mlp.fc2, ranges[mlp.fc2], getattr(block.ls2, "gamma", 1))
        self.norms = [
            (norm.weight * layer.gain, norm.bias * layer.gain + layer.offset)
            for norm, layer in ((block.norm1, self.qkv), (block.norm2, self.up))
        ]

    def forward(self, x: Tensor) -> Tensor:
        qkv = self.qkv(functional.layer_norm(x, x.shape[-1:], *self.norms[0], self.eps))
        mixed = functional.scaled_dot_product_attention(*qkv.unflatten(2, (3, self.heads, -1)).permute(2, 0, 3, 1, 4))
        x = self.out(mixed.transpose(1, 2).flatten(2)).add_(x)
        hidden = self.up(functional.layer_norm(x, x.shape[-1:], *self.norms[1], self.eps), "gelu")
        return self.down(torch.addcmul(self.down.offset, hidden, self.down.gain, out=hidden)).add_(x)
