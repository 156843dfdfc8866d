"""A classifier for one attribute of buildings, such as a soft story or the shape of the roof."""

import math
from collections.abc import Sequence
from contextlib import nullcontext
from typing import Any, Literal

import numpy as np
import torch
from lightning.pytorch.utilities.types import OptimizerLRScheduler
from torch import Tensor
from torch.nn import functional
from torchvision.transforms.functional import pil_to_tensor
from torchvision.utils import make_grid

from muntin.files.checkpoints import Checkpoint
from muntin.files.errors import require
from muntin.files.heat import show_heat
from muntin.files.picture_labels import UNUSABLE
from muntin.files.tables import path_cell
from muntin.lightning_modules.base import BaseTask, Evaluation
from muntin.lightning_modules.class_scores import calibrate_head, score_buildings
from muntin.networks import Tensors
from muntin.networks.backbone import NoRandomWeights
from muntin.networks.class_head import UNUSABLE_SHARE
from muntin.networks.classifier import BACKBONE, SIDE, Classifier, Pooling
from muntin.networks.frozen_features import FrozenFeatures
from muntin.networks.head_solver import doubtful
from muntin.networks.inference import as_pictures


class ClassificationTask(BaseTask):
    """The soft-story classifier of "Building Information Modeling and Classification by Visual Learning At A City
    Scale", for any classes: the head alone for `head_epochs`, and then all layers.

    Args:
        backbone: Any timm model.
        side: Pictures are stretched to this many pixels a side; null takes the backbone's own size.
        pretrained: Start the backbone from its pretrained weights.
        depths: How many of the backbone's depths the head reads, from halfway to the end.
        pooling: The head reads `all` of mean, maximum and class token, or the `mean` alone.
        head: It is `solved` in closed form, robustly to wrong labels, or `trained` by Adam.
        refit: Solve the head again with the validation pictures. Validation always scores the one without them.
        head_epochs: Epochs with the backbone frozen. A solved head needs one.
        head_lr: Adam's learning rate for a trained head.
        lr: Adam's learning rate for all layers.
        balance: Each class counts equally in Adam's loss. The probabilities still follow how common each is.
        recall: The share of the positive class that the screening threshold is to find.
        unusable_share: The share of good pictures that may be marked unusable. At 0, none is for its novelty.
    """

    kind = "classes"
    shown = ("accuracy",)
    tuned: Tensor

    def __init__(
        self,
        backbone: str = BACKBONE,
        side: int | None = SIDE,
        pretrained: bool = True,
        depths: int = 4,
        pooling: Pooling = "all",
        head: Literal["solved", "trained"] = "solved",
        refit: bool = True,
        head_epochs: int = 1,
        head_lr: float = 1e-3,
        lr: float = 3e-6,
        balance: bool = True,
        recall: float = 0.95,
        unusable_share: float = UNUSABLE_SHARE,
    ) -> None:
        super().__init__()
        require(lr > 0 and head_lr > 0, "--model.lr and head_lr must be above 0")
        require(min(depths, head_epochs) >= 1, "--model.depths and head_epochs must be at least 1")
        require(side is None or 16 <= side <= 2048, "--model.side must be from 16 to 2048")
        require(0 < recall <= 1 and 0 <= unusable_share < 1, "--model.recall and unusable_share are shares, below 1")
        self.save_hyperparameters(logger=False)
        self.settings: Any = self.hparams
        self.automatic_optimization = False
        with NoRandomWeights() if pretrained else nullcontext():
            self.network = Classifier(backbone, side, depths, pooling).to(memory_format=torch.channels_last)
        self.register_buffer("tuned", torch.tensor(False))
        self._frozen: FrozenFeatures | None = None
        self._tuning = False
        self._cross_validated: Tensors = {}
        self._doubts: list[list[object]] | None = None

    @property
    def data(self) -> Any:
        return self.trainer.datamodule  # type: ignore[attr-defined]

    def start(self, data: Any) -> None:
        self._use_classes(data.classes, data.positive)
        if self.settings.pretrained:
            self.network.features.backbone.load_pretrained()
        super().start(data)

    def on_load_checkpoint(self, checkpoint: Checkpoint) -> None:
        super().on_load_checkpoint(checkpoint)
        self._use_classes(*(checkpoint["muntin"]["network"][key] for key in ("classes", "positive")))
        self._tuning = bool(checkpoint["state_dict"]["tuned"])

    def _use_classes(self, classes: list[str], positive: int | None) -> None:
        self.classes, self._frozen = classes, None
        self.network.set_classes(classes, positive)

    def describe(self) -> dict[str, Any]:
        return dict(self.network.settings)

    def configure_optimizers(self) -> OptimizerLRScheduler:
        # Every weight is trainable here. DDP would never synchronise one that was frozen when it wrapped the model.
        return torch.optim.Adam(self.parameters(), self.settings.head_lr, fused=True)

    def on_train_start(self) -> None:
        counts = np.bincount(self.data.labels[self.data.rows["train"]], minlength=len(self.classes))
        self._shares = torch.tensor(counts / counts.sum(), dtype=torch.float32, device=self.device)

    def training_step(self, batch: Tensors, batch_idx: int) -> None:
        settings, head, labels = self.settings, self.network.head, batch["label"]
        optimizer: Any = self.optimizers()
        epoch, place = divmod(self.global_step, int(self.trainer.num_training_batches))
        if epoch >= settings.head_epochs and not self._tuning:
            self._tuning = True
            self.tuned.fill_(True)
            head.refit.zero_()
            optimizer.state.clear()
        optimizer.param_groups[0]["lr"] = settings.lr if self._tuning else settings.head_lr
        self.zero_grad()
        # A frozen backbone runs outside the graph, so it gets no gradient, and its batch norm stays as it is.
        if self._tuning:
            torch.manual_seed(hash((self.data.seed, self.global_rank, self.global_step)))  # For dropout.
            self.network.train()
        descends = self._tuning or settings.head == "trained"
        features = self._features(batch["index"], batch["mirrored"] if descends else None)
        if descends:
            loss = self._loss(head.logits(features), labels)
            self.manual_backward(loss)
            if (self.global_step + 1) % self.trainer.log_every_n_steps == 0:  # type: ignore[attr-defined]
                self.log("train/loss", loss.detach())
        optimizer.step()  # With no gradients, this only counts the step.
        if self._tuning:
            head.follow_centres(features, labels)
        elif place + 1 == self.trainer.num_training_batches or self.global_step == self.trainer.max_steps:
            self._study(first=epoch == 0)

    def _loss(self, logits: Tensor, labels: Tensor) -> Tensor:
        if not self.settings.balance:
            return functional.cross_entropy(logits, labels)
        losses = functional.cross_entropy(logits - self._shares.log(), labels, reduction="none")
        return (losses / self._shares[labels]).mean() / len(self._shares)

    def _features(self, rows: Tensor, mirrored: Tensor | None = None) -> Tensor:
        places, flips = rows.cpu().numpy(), False if mirrored is None else mirrored.cpu().numpy()
        if not self._tuning:
            return torch.from_numpy(self._frozen_features(places, flips)).to(self.device).float()
        pixels = self.data.album.pixels(places, self.network.side)
        pixels[flips] = pixels[flips, :, ::-1]
        features: Tensor = self.network.features(as_pictures(pixels, self.network))
        return features

    def _frozen_features(self, rows: np.ndarray, mirrored: np.ndarray | bool = False) -> np.ndarray:
        album, self._frozen = self.data.album, self._frozen or FrozenFeatures(self.network.features)
        return self._frozen.get(album.digests[rows], lambda place: album.read(rows[place], self.network.side), mirrored)

    def _shared_features(self, rows: np.ndarray) -> np.ndarray:
        """Frozen features, of which each rank makes its share."""
        world = self.trainer.world_size
        features = np.empty((len(rows), self.network.features.width), np.float16)
        for rank, share in enumerate(self.from_all_ranks(self._frozen_features(rows[self.global_rank :: world]))):
            features[rank::world] = share
        return features

    def _study(self, first: bool) -> None:
        """Learn all that the frozen features of the training pictures tell at once."""
        data, head, solves = self.data, self.network.head, self.settings.head == "solved"
        rows = np.concatenate([data.rows[name] for name in (UNUSABLE, "train", "val", "test")])
        start, end, last = np.cumsum([len(data.rows[name]) for name in (UNUSABLE, "train", "val")])
        features, labels, groups = self._shared_features(rows), data.labels[rows], data.groups[rows]
        distances = head.set_centres(*(torch.from_numpy(values[:end]) for values in (features, labels, groups)))
        people = start + np.flatnonzero([not data.album.entries[row].by_model for row in rows[start:end]])
        self._cross_validated = {"distances": distances[people]}
        if not (solves or first):
            return

        def solve(stop: int) -> Any:
            known = (values[start:stop] for values in (features, labels, groups))
            return self.trainer.strategy.broadcast(self.trainer.is_global_zero and head.solve(*known))

        final = solve(last)
        # A test label is only compared with the answer. Nothing is learnt from it.
        logits = np.vstack([final.held_out, features[last:] @ final.weight.T + final.bias])
        sides = [name for name in ("train", "val", "test") for _ in data.rows[name]]
        self._doubts = []
        for place, guess, doubt in doubtful(final, logits, labels[start:]):
            entry = data.album.entries[rows[start + place]]
            self._doubts.append(
                [path_cell(entry.name), entry.label, self.classes[guess], round(doubt, 4), sides[place]]
            )
        if solves:
            solution = solve(end)
            head.take(solution, final if self.settings.refit else None)
            self._cross_validated |= {
                "logits": torch.from_numpy(solution.held_out[people - start]).float(),
                "label": torch.from_numpy(labels[people]),
                "building": torch.from_numpy(data.album.buildings[rows[people]]),
            }

    def tables(self) -> dict[str, tuple[Sequence[str], Sequence[Sequence[object]]]]:
        doubts, self._doubts = self._doubts, None
        return {} if doubts is None else {"doubtful_labels.csv": (("file", "label", "guess", "doubt", "split"), doubts)}

    def on_save_checkpoint(self, checkpoint: Checkpoint) -> None:
        super().on_save_checkpoint(checkpoint)
        if self.network.head.refit.any():
            checkpoint["muntin"]["trained_on"] += "; once validated, the head was solved again with those pictures too"
        self.teardown("fit")

    def teardown(self, stage: str) -> None:
        if self._frozen:
            self._frozen.memo.save()

    def forward(self, pictures: Tensor) -> Tensors:
        """Read (n, 3, side, side) pictures from 0 to 1, as `Classifier` does."""
        return self.network.forward(pictures)

    def observe(self, batch: Tensors) -> Tensors:
        features, head = self._features(batch["index"]), self.network.head
        return batch | {"logits": head.logits(features, self.trainer.testing), "distances": head.distances(features)}

    def evaluate(self, observed: Tensors, calibrate: bool) -> Evaluation:
        if not (observed["logits"].isfinite().all() and observed["distances"].isfinite().all()):
            return Evaluation({"loss": math.nan}, {}, observed)
        if calibrate:
            extra = {} if self._tuning else self._cross_validated
            calibrate_head(self.network.head, observed, extra, self.settings.recall, self.settings.unusable_share)
        return score_buildings(self.network.head, observed)

    def pictures(self, batch: Tensors) -> dict[str, Tensor]:
        rows = batch["index"][:: max(1, len(batch["index"]) // 8)][:8].tolist()
        pixels = np.stack([self.data.album.read(row, self.network.side) for row in rows])
        read, heat = self.network.explain(as_pictures(pixels, self.network))
        confidences, guesses = (column.tolist() for column in read["probabilities"].max(1))
        shown = [
            pil_to_tensor(show_heat(picture, values, f"{self.classes[guess]} {confidence:.0%}"))
            for picture, values, guess, confidence in zip(pixels, heat.cpu().numpy(), guesses, confidences, strict=True)
        ]
        return {"predictions": make_grid(shown, 4)}
