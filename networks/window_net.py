"""The window recogniser, and reading patches with one or with a stage-2 pair."""

from pathlib import Path
from typing import Literal

import torch
from torch import Tensor, nn

from muntin.files.checkpoints import Checkpoint, load_weights, read_checkpoint
from muntin.files.errors import require
from muntin.networks import Tensors
from muntin.networks.backbone import Backbone
from muntin.networks.window_heads import SIDE, PaperHead, StructureHead
from muntin.networks.winograd import use_winograd

Head = Literal["structure", "paper"]
Learns = Literal["both", "classifier", "regressor"]


class WindowNet(nn.Module):
    """A backbone and a head. The arguments are `SGANTask`'s.

    Attributes:
        temperature: What the type's logits are divided by, so that their probabilities are calibrated.
    """

    temperature: Tensor

    def __init__(self, backbone: str, stages: int | None, head: Head, learns: Learns, legibility: bool = False) -> None:
        super().__init__()
        self.settings = {
            "backbone": backbone,
            "stages": stages,
            "head": head,
            "learns": learns,
            "legibility": legibility,
        }
        self.classifies, self.regresses = learns != "regressor", learns != "classifier"
        self.backbone = Backbone(backbone, SIDE, stages, standardise=head == "structure")
        self.head = (StructureHead if head == "structure" else PaperHead)(self.backbone.channels, self.backbone.places)
        self.legibility = nn.Linear(self.backbone.channels, 1) if legibility else None
        self.register_buffer("temperature", torch.ones(()))
        use_winograd(self)

    def forward(self, patches: Tensor) -> tuple[Tensor, Tensor, Tensor]:
        """The pooled features, `classes` and `geometry` of (n, 3, 64, 64) patches from 0 to 1."""
        features = self.backbone(patches).float()
        with torch.autocast(features.device.type, enabled=False):  # bf16 would round a corner to a quarter pixel.
            classes, geometry = self.head(features)
        return features.mean(2), classes, geometry

    def look(self, patches: Tensor) -> tuple[Tensor, Tensor]:
        """`classes` and `geometry` for an answer. The structure head averages a patch and its mirror image."""
        if isinstance(self.head, PaperHead):
            return self(patches)[1:]
        return self.study(patches)[1:]

    def study(self, patches: Tensor) -> tuple[Tensor, Tensor, Tensor]:
        """`forward`, averaged over each patch and its mirror image."""
        features, classes, geometry = self(torch.cat([patches, patches.flip(3)]))
        plain, mirrored = geometry.unflatten(0, (2, -1))
        x0, y0, x1, rest = mirrored.split([1, 1, 1, 4], 1)
        geometry = (plain + torch.cat([SIDE - x1, y0, SIDE - x0, rest], 1)) / 2
        return features.unflatten(0, (2, -1)).mean(0), classes.unflatten(0, (2, -1)).mean(0), geometry

    @classmethod
    def from_checkpoint(cls, checkpoint: Checkpoint, path: Path | str) -> WindowNet:
        require(checkpoint["muntin"]["kind"] == "windows", f"{path}: not a window model")
        network = cls(**checkpoint["muntin"]["network"])
        load_weights(network, checkpoint, path, "network.")
        return network.eval()


class WindowReader(nn.Module):
    """Reads (n, 3, 64, 64) patches from 0 to 1. After `add_regressor`, the geometry is that network's.

    The answer holds what the networks can tell of: `probabilities` (n, 9), `parameters` (n, 6), and `rows`, `cols`,
    `grid_confidence`, `transom`, `top_cols` and `arch` (n; NaN where it does not apply).
    """

    picture_shape = (3, SIDE, SIDE)

    def __init__(self, network: WindowNet) -> None:
        super().__init__()
        self.network = network
        self.regressor: WindowNet | None = None

    def forward(self, patches: Tensor) -> Tensors:
        return self.decode(*self.look(patches))

    def look(self, patches: Tensor) -> tuple[Tensor, Tensor]:
        classes, geometry = self.network.look(patches)
        return classes, self.regressor.look(patches)[1] if self.regressor else geometry

    def decode(self, classes: Tensor, geometry: Tensor) -> Tensors:
        network = self.network
        if not network.classifies:
            return {"parameters": geometry[:, :6]}
        probabilities = (network.head.type_logits(classes) / network.temperature).softmax(1)
        trained = network.regresses or self.regressor is not None
        read = network.head.decode(classes, geometry if trained else None, network.temperature)
        return {"probabilities": probabilities, **read}

    def add_regressor(self, path: Path | str) -> Checkpoint:
        """Take the geometry from the checkpoint at `path`, and return that checkpoint."""
        checkpoint = read_checkpoint(path)
        regressor = WindowNet.from_checkpoint(checkpoint, path)
        require(regressor.regresses, f"{path}: a classifier alone; pass it as --ckpt_path, and the regressor here")
        require(self.network.classifies, "--ckpt_path is a regressor alone; pass the classifier there")
        require(type(regressor.head) is type(self.network.head), f"{path}: its head differs from the classifier's")
        self.regressor = regressor
        return checkpoint

    @classmethod
    def load(cls, path: Path | str, regressor_path: Path | str | None = None) -> WindowReader:
        """The reader in a checkpoint, or in a stage-2 pair of them."""
        return cls.from_checkpoint(read_checkpoint(path), path, regressor_path)

    @classmethod
    def from_checkpoint(
        cls, checkpoint: Checkpoint, path: Path | str, regressor_path: Path | str | None = None
    ) -> WindowReader:
        reader = cls(WindowNet.from_checkpoint(checkpoint, path))
        if regressor_path:
            reader.add_regressor(regressor_path)
        require(
            reader.network.classifies, f"{path}: a regressor alone; pass it as --regressor_path beside a classifier"
        )
        return reader.eval().to(memory_format=torch.channels_last)
