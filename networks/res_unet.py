"""A U-Net of residual blocks, with attention at its narrowest, so that each answer rests on the whole house."""

from itertools import pairwise

from torch import Tensor, nn
from torch.nn import functional

from muntin.networks.paper_segmenters import normed

WIDTHS = (48, 64, 96, 160, 192)
"""At strides 2 to 32."""

BLOCKS = (1, 2, 2, 2)
ATTENTION_BLOCKS = 4


class ResUNet(nn.Module):
    """It works at half the picture's resolution, and its `head` answers for 2×2 pixels at each place."""

    def __init__(self, inputs: int, outputs: int) -> None:
        super().__init__()
        halve = [normed(nn.Conv2d(inputs, WIDTHS[0], 4, 2, 1))]
        halve += [normed(nn.Conv2d(a, b, 3, 2, 1)) for a, b in pairwise(WIDTHS)]
        levels: list[list[nn.Module]] = [[_Residual(w) for _ in range(n)] for w, n in zip(WIDTHS, BLOCKS, strict=False)]
        levels.append([*(_Attention(WIDTHS[-1]) for _ in range(ATTENTION_BLOCKS)), nn.BatchNorm2d(WIDTHS[-1])])
        self.down = nn.ModuleList(nn.Sequential(first, *level) for first, level in zip(halve, levels, strict=True))
        self.lift = nn.ModuleList(nn.Conv2d(a, 4 * b, 1) for a, b in pairwise(WIDTHS[::-1]))
        self.up = nn.ModuleList(_Residual(width) for width in WIDTHS[-2::-1])
        self.head = nn.Conv2d(WIDTHS[0], 4 * outputs, 1)

    def forward(self, x: Tensor) -> Tensor:
        skips = []
        for level in self.down:
            skips.append(x := level(x))
        for lift, level, skip in zip(self.lift, self.up, skips[-2::-1], strict=True):
            x = level(_unfold(lift(x)) + skip)
        # This is `pixel_shuffle`, whose gradient would leave channels-last and slow the layers before it.
        n, _, h, w = x.shape
        places: Tensor = self.head(x).permute(0, 2, 3, 1).view(n, h, w, -1, 2, 2)
        return places.permute(0, 3, 1, 4, 2, 5).reshape(n, -1, 2 * h, 2 * w)


def _unfold(x: Tensor) -> Tensor:
    """Each place's channels as 2×2 places, by moving whole runs of a channels-last tensor."""
    n, channels, h, w = x.shape
    places = x.permute(0, 2, 3, 1).reshape(n, h, w, 2, 2, channels // 4).transpose(2, 3)
    return places.reshape(n, 2 * h, 2 * w, channels // 4).permute(0, 3, 1, 2)


class _Residual(nn.Module):
    def __init__(self, width: int) -> None:
        super().__init__()
        last = nn.Conv2d(width, width, 3, padding=1, bias=False)
        self.layers = nn.Sequential(*normed(nn.Conv2d(width, width, 3, padding=1)), last, nn.BatchNorm2d(width))

    def forward(self, x: Tensor) -> Tensor:
        y: Tensor = self.layers(x)
        return y.add_(x).relu_()


class _Attention(nn.Module):
    """A transformer block, in which a convolution tells the places apart."""

    def __init__(self, width: int) -> None:
        super().__init__()
        self.place = nn.Conv2d(width, width, 3, padding=1, groups=width)
        self.ask = nn.Sequential(nn.LayerNorm(width), nn.Linear(width, 3 * width))
        self.answer = nn.Linear(width, width)
        self.think = nn.Sequential(
            nn.LayerNorm(width), nn.Linear(width, 3 * width), nn.GELU(), nn.Linear(3 * width, width)
        )

    def forward(self, x: Tensor) -> Tensor:
        tokens = (x + self.place(x)).flatten(2).transpose(1, 2)
        query, key, value = self.ask(tokens).unflatten(2, (3, -1, 32)).permute(2, 0, 3, 1, 4)
        tokens = tokens + self.answer(
            functional.scaled_dot_product_attention(query, key, value).transpose(1, 2).flatten(2)
        )
        tokens = tokens + self.think(tokens)
        return tokens.unflatten(1, x.shape[2:]).permute(0, 3, 1, 2)
