"""The classifier and regressor on top of a backbone: the paper's, and one that reads the whole structure.

A head turns (n, channels, places) features into `classes` and `geometry`, which stage 2 may take from two networks.
The first six numbers of `geometry` are the paper's parameters, in pixels of the 64-pixel patch.
"""

import torch
from torch import Tensor, nn
from torch.nn import functional

from muntin.networks import Tensors

SIDE = 64
MAX_COUNT = 12
"""The structure head counts rows and columns up to this."""


def known_mean(losses: Tensor, truth: Tensor) -> Tensor:
    """The mean over the items whose label is not NaN; 0 if there are none."""
    known = ~truth.isnan()
    return (losses * known).sum() / known.sum().clamp(min=1)


def parameter_error(predicted: Tensor, truth: Tensor) -> Tensor:
    """The paper's MAE: each window's absolute errors summed, then averaged over windows. NaN truths count as 0."""
    return ((predicted - truth.nan_to_num()).abs() * ~truth.isnan()).sum(1).mean()


class PaperHead(nn.Module):
    """Two linear layers on pooled features: nine types, and six parameters."""

    def __init__(self, channels: int, places: int) -> None:
        super().__init__()
        self.classifier, self.regressor = nn.Linear(channels, 9), nn.Linear(channels, 6)

    def forward(self, features: Tensor) -> tuple[Tensor, Tensor]:
        pooled = features.mean(2)
        return self.classifier(pooled), self.regressor(pooled)

    def type_logits(self, classes: Tensor) -> Tensor:
        return classes

    def class_loss(self, classes: Tensor, batch: Tensors) -> Tensor:
        return functional.cross_entropy(classes, batch["label"])

    def geometry_loss(self, geometry: Tensor, batch: Tensors) -> Tensor:
        return parameter_error(geometry, batch["params"])

    def decode(self, classes: Tensor, geometry: Tensor | None, temperature: Tensor) -> Tensors:
        """A count of "3+" is the window's size over the cell's, and unknown (NaN) with no regressor."""
        label = classes.argmax(1)
        counts = torch.stack([label % 3, label // 3], 1).float() + 1
        if geometry is None:
            counts = counts.masked_fill(counts == 3, torch.nan)
            return {"rows": counts[:, 1], "cols": counts[:, 0]}
        shares = geometry[:, 4:] / (geometry[:, 2:4] - geometry[:, :2]).clamp(min=1)
        counts = torch.where(counts == 3, (1 / shares.clamp(1 / MAX_COUNT, 1 / 3)).round(), counts)
        cols, rows = counts.unbind(1)
        return {"rows": rows, "cols": cols, "transom": _transom(shares[:, 1], rows), "parameters": geometry}


class StructureHead(nn.Module):
    """Counts rows, columns and the top row's panes, finds arches, and places the window and its transom.

    It reads the flattened map, since where a bar lies is the answer, and pooling would discard that.
    """

    taught: Tensor
    typical: Tensor

    def __init__(self, channels: int, places: int) -> None:
        super().__init__()
        self.classifier, self.regressor = (
            nn.Linear(channels * places, 3 * MAX_COUNT + 1),
            nn.Linear(channels * places, 7),
        )
        for weight in self.parameters():
            nn.init.zeros_(weight)
        self.register_buffer("typical", torch.tensor([5.3, 5.3, 58.7, 58.7, 26.7, 21.0, 0.4 * SIDE / 2]))
        # Whether any label has taught the top row's panes, and arches. An untaught output is NaN, not a guess.
        self.register_buffer("taught", torch.zeros(2))

    def forward(self, features: Tensor) -> tuple[Tensor, Tensor]:
        flat = features.transpose(1, 2).flatten(1) * 0.3  # Thousands of inputs need smaller steps than the backbone.
        return self.classifier(flat), self.regressor(flat) + self.typical

    def type_logits(self, classes: Tensor) -> Tensor:
        rows, cols, _, _ = classes.split(MAX_COUNT, 1)
        return (_up_to_three(rows)[:, :, None] + _up_to_three(cols)[:, None]).flatten(1)

    def class_loss(self, classes: Tensor, batch: Tensors) -> Tensor:
        *counts, arch = classes.split(MAX_COUNT, 1)
        rows, cols, top_cols = (
            known_mean(functional.cross_entropy(logits, _index(truth), reduction="none", label_smoothing=0.02), truth)
            for logits, truth in zip(counts, (batch["rows"], batch["cols"], batch["top_cols"]), strict=True)
        )
        arches = functional.binary_cross_entropy_with_logits(arch[:, 0], batch["arch"].nan_to_num(), reduction="none")
        if self.training:
            self.taught.clamp_(min=torch.stack([batch["top_cols"], batch["arch"]]).isfinite().any(1).float())
        return rows + cols + 0.3 * (top_cols + known_mean(arches, batch["arch"]))

    def geometry_loss(self, geometry: Tensor, batch: Tensors) -> Tensor:
        truth = torch.cat([batch["params"], batch["transom"][:, None] * SIDE / 2], 1)
        # The cell's size matters only to a regressor used alone; otherwise the counts give it.
        return parameter_error(geometry, truth) - 0.9 * parameter_error(geometry[:, 4:6], truth[:, 4:6])

    def decode(self, classes: Tensor, geometry: Tensor | None, temperature: Tensor) -> Tensors:
        """The answers agree with each other: the counts with the type, and the top row with the columns."""
        row_logits, col_logits, top_logits, arch = classes.split(MAX_COUNT, 1)
        (rows, sure_rows), (cols, sure_cols) = _count(row_logits, temperature), _count(col_logits, temperature)
        too_many = torch.arange(MAX_COUNT, device=classes.device) >= cols[:, None]
        top_cols = torch.where(rows == 1, cols, top_logits.masked_fill(too_many, -torch.inf).argmax(1) + 1)
        read = {
            "rows": rows,
            "cols": cols,
            "grid_confidence": sure_rows * sure_cols,
            "top_cols": top_cols.masked_fill(self.taught[0] == 0, torch.nan),
            "arch": (arch[:, 0] > 0).float().masked_fill(self.taught[1] == 0, torch.nan),
        }
        if geometry is None:
            return read
        transom, box = _transom(geometry[:, 6] / (SIDE / 2), rows), geometry[:, :4]
        shares = torch.stack([1 / cols, torch.where(rows == 2, transom, 1 / rows)], 1)
        return read | {"transom": transom, "parameters": torch.cat([box, (box[:, 2:] - box[:, :2]) * shares], 1)}


def _index(count: Tensor) -> Tensor:
    return count.nan_to_num(1).clamp(max=MAX_COUNT).long() - 1


def _up_to_three(logits: Tensor) -> Tensor:
    return torch.cat([logits[:, :2], logits[:, 2:].logsumexp(1, keepdim=True)], 1)


def _count(logits: Tensor, temperature: Tensor) -> tuple[Tensor, Tensor]:
    """The likeliest of 1, 2 and "3+", then the likeliest count within "3+"; and its probability."""
    sure, coarse = (_up_to_three(logits) / temperature).softmax(1).max(1)
    sure_within, within = (logits[:, 2:] / temperature).softmax(1).max(1)
    return torch.where(coarse < 2, coarse + 1, within + 3).float(), torch.where(coarse < 2, sure, sure * sure_within)


def _transom(share: Tensor, rows: Tensor) -> Tensor:
    return share.clamp(0.05, 0.95).masked_fill(rows != 2, torch.nan)
