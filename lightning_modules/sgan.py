"""The semi-supervised GAN that recognises window structure."""

import math
from functools import partial
from pathlib import Path
from typing import Any, Literal

import torch
from lightning.pytorch.utilities.types import OptimizerLRScheduler
from torch import Tensor
from torchvision.transforms.functional import pil_to_tensor, to_pil_image
from torchvision.utils import make_grid

from muntin.files.checkpoints import Checkpoint, load_weights, read_checkpoint
from muntin.files.errors import require
from muntin.grammar.sketch import sketch
from muntin.lightning_modules.base import EARLIER, Evaluation
from muntin.lightning_modules.scheduled import ScheduledTask
from muntin.lightning_modules.window_scores import score_windows
from muntin.networks import Tensors
from muntin.networks.calibration import fit_temperature
from muntin.networks.consistency import agreed_answers, consistency_loss
from muntin.networks.gan import LATENT, Generator, discriminator_loss, feature_matching_loss, statistics_kept
from muntin.networks.muon import optimizers_for
from muntin.networks.window_net import Head, Learns, WindowNet, WindowReader
from muntin.networks.winograd import filters_shared, use_winograd

FEW_TO_CHOOSE_ON = 100
"""Fewer validation windows than this favour an early checkpoint mostly by chance."""


class SGANTask(ScheduledTask):
    """The SGAN of "Semi-Supervised Adversarial Recognition of Refined Window Structures", and its two stages.

    Args:
        backbone: Any timm model.
        stages: Stop the backbone at this entry of its feature list (3 is a ResNet's third stage); null keeps it all.
        pretrained: Start the backbone from ImageNet weights.
        head: `paper` reads nine types and six parameters. `structure` adds counts, transom, top row and arch.
        learns: Stage 1 learns `both`; stage 2, the `classifier` or the `regressor` alone.
        init_from: A checkpoint to start from, as stage 2 does.
        regression_weight: The weight of the MAE of one window in the loss.
        consistency_weight: The weight of agreement between views, and alike windows, of unlabelled photographs.
        agreement: Whether alike windows of one façade pool their answers for that. Without it, this is FixMatch.
        teacher: A checkpoint that gives those answers, in place of the network itself.
        legibility_weight: The weight of telling legible windows from illegible ones. It needs `--data.hardship`.
        adversarial_weight: The weight of the real and fake terms. At 0 there is no GAN.
        discriminator: `logsumexp` of the class logits, with no weights, or a linear `layer`, as a regressor always has.
        generator_width: Channels of the generator's 4×4 map.
        fakes: Generated patches in each device's step.
        optimizer: `muon` steps the backbone's inner layers with Muon, and only the rest with AdamW.
        lr: The learning rate.
        weight_decay: Decoupled weight decay.
        schedule: `cosine` warms up over 5% of the run, and then falls to 0.
        cuda_graph: On one GPU, replay the step as a CUDA graph.
    """

    kind = "windows"
    shown = ("top1", "mae")

    def __init__(
        self,
        backbone: str = "resnet18.tv_in1k",
        stages: int | None = 3,
        pretrained: bool = True,
        head: Head = "structure",
        learns: Learns = "both",
        init_from: str | None = None,
        regression_weight: float = 0.1,
        consistency_weight: float = 1.0,
        agreement: bool = True,
        teacher: str | None = None,
        legibility_weight: float = 0.0,
        adversarial_weight: float = 0.05,
        discriminator: Literal["logsumexp", "layer"] = "layer",
        generator_width: int = 128,
        fakes: int = 4,
        optimizer: Literal["adam", "muon"] = "muon",
        lr: float = 1e-3,
        weight_decay: float = 0.05,
        schedule: Literal["cosine", "constant"] = "cosine",
        cuda_graph: bool = True,
    ) -> None:
        super().__init__()
        require(lr > 0, "--model.lr must be above 0")
        require(
            min(regression_weight, consistency_weight, legibility_weight, adversarial_weight, weight_decay) >= 0,
            "the --model weights cannot be negative",
        )
        require(generator_width >= 8 and fakes >= 2, "--model.generator_width must be 8 or more, and fakes 2 or more")
        self.save_hyperparameters(logger=False)
        for name, path in (("init_from", init_from), ("teacher", teacher)):
            self.hparams[name] = path and str(path)
        self.settings = self.hparams
        self.network = WindowNet(backbone, stages, head, learns, bool(legibility_weight))
        self.generator = Generator(generator_width) if adversarial_weight else None
        has_layer = self.generator and (discriminator == "layer" or learns == "regressor")
        self.real_or_fake = torch.nn.Linear(self.network.backbone.channels, 1) if has_layer else None
        use_winograd(self)
        self.to(memory_format=torch.channels_last)
        self._reader = [WindowReader(self.network)]  # In a list, so that its weights are not saved twice.
        self._answering = [self.network]  # Or the teacher, whose weights are not saved at all.

    def start(self, data: Any) -> None:
        require(not data.settings.crop, "--data.crop is for the detector; a window reader takes patches")
        require(
            data.settings.hardship or not self.network.legibility, "--model.legibility_weight needs --data.hardship"
        )
        if path := self.settings.init_from:
            checkpoint = read_checkpoint(path)
            # Either run may lack the layer for legibility.
            own = {name: value for name, value in self.state_dict().items() if ".legibility." in name}
            taken = {
                name: value for name, value in checkpoint["state_dict"].items() if own or ".legibility." not in name
            }
            load_weights(self.network, checkpoint | {"state_dict": own | taken}, path, "network.")
            if self.generator and "generator.project.weight" in checkpoint["state_dict"]:
                load_weights(self.generator, checkpoint, path, "generator.")
            self.started_from = self.inherit(checkpoint)
        elif self.settings.pretrained:
            self.network.backbone.load_pretrained()
        if path := self.settings.teacher:
            require(
                self.settings.consistency_weight and data.feed.unlabelled,
                "--model.teacher needs unlabelled photographs, and a --model.consistency_weight above 0",
            )
            checkpoint = read_checkpoint(path)
            require(WindowNet.from_checkpoint(checkpoint, path).classifies, f"{path}: a regressor cannot teach types")
            self.started_from = EARLIER.join(filter(None, [self.started_from, self.inherit(checkpoint)]))
        super().start(data)

    def restore(self, checkpoint: Checkpoint, path: Path) -> int:
        learnt = checkpoint["muntin"]["network"].get("learns")
        require(learnt == self.settings.learns, f"{path}: it learnt {learnt}; start stage 2 with --model.init_from")
        return super().restore(checkpoint, path)

    def use_regressor(self, path: Path) -> None:
        if (other := self.inherit(self._reader[0].add_regressor(path))) != self.trained_on:
            self.trained_on += f"; the regressor, on {other}"
        self.regressor = self._reader[0].regressor

    def describe(self) -> dict[str, Any]:
        return self.network.settings

    def configure_optimizers(self) -> OptimizerLRScheduler:
        recogniser = [weight for name, weight in self.named_parameters() if not name.startswith("generator.")]
        lr, decay = self.settings.lr, self.settings.weight_decay
        adam = partial(torch.optim.AdamW, lr=lr, weight_decay=decay, fused=True)
        own: list[torch.optim.Optimizer] = [adam(recogniser)]
        if self.settings.optimizer == "muon":
            own = optimizers_for(recogniser, self.network.backbone.parameters(), lr, decay)
        return [*own, adam(self.generator.parameters())] if self.generator else own

    def on_train_start(self) -> None:
        super().on_train_start()
        self._noise = torch.Generator(self.device)
        if path := self.settings.teacher:
            teacher = WindowNet.from_checkpoint(read_checkpoint(path), path)
            self._answering = [teacher.to(self.device).to(memory_format=torch.channels_last)]

    def training_step(self, batch: Tensors, batch_idx: int) -> None:
        batch = batch | {"done": torch.full((), self.done, device=self.device)}
        if self.generator:
            self._noise.manual_seed(hash((self._seed, self.global_rank, self.global_step, 1)))
            batch["noise"] = torch.randn(self.settings.fakes, LATENT, generator=self._noise, device=self.device)
        super().training_step(batch, batch_idx)

    def losses(self, batch: Tensors) -> tuple[Tensors, Tensor]:
        """The named losses, and a sum whose gradient is the right one for every weight.

        The paper's five backbone passes become two, since both updates use the same features of the same patches.
        The recogniser's loss never reaches the generator, and feature matching never reaches the recogniser.
        """
        network, settings, n = self.network, self.settings, len(batch["image"])
        agrees = "unlabelled" in batch and settings.consistency_weight and network.classifies
        answers = self.agreed_answers(batch) if agrees else None
        both = "unlabelled" in batch and (agrees or self.generator)
        with filters_shared():
            parts = ["image", *["unlabelled"] * bool(both), *["illegible"] * bool(network.legibility)]
            features, classes, geometry = network(torch.cat([batch[part] for part in parts]))
            end = n + (len(batch["unlabelled"]) if both else 0)
            if self.generator:
                fakes = self.generator(batch["noise"])
                shown = fakes.detach().requires_grad_()
                with statistics_kept(network):
                    fake_features, fake_classes, _ = network(shown)
        losses: Tensors = {}
        total: Any = 0
        if network.classifies:
            losses["classes"] = network.head.class_loss(classes[:n], batch)
            total += losses["classes"]
        if network.regresses:
            losses["geometry"] = network.head.geometry_loss(geometry[:n], batch)
            total += settings.regression_weight * losses["geometry"]
        if answers is not None:
            losses["consistency"] = consistency_loss(network.head.type_logits(classes[n:end]), answers)
            total += settings.consistency_weight * (batch["done"] / 0.3).clamp(max=1) * losses["consistency"]
        if network.legibility:  # The loss that tells real from fake tells these apart as well.
            legible = network.legibility(features)[:, 0].float()
            losses["legibility"] = discriminator_loss(legible[:n], legible[end:])
            total += settings.legibility_weight * losses["legibility"]
        if self.generator:
            real = slice(n if both else 0, end)  # With no photographs, the labelled windows stand in.
            losses["discriminator"] = discriminator_loss(
                self.realness(features[real], classes[real]), self.realness(fake_features, fake_classes)
            )
            losses["generator"] = feature_matching_loss(features[real], fake_features)
            (toward_real,) = torch.autograd.grad(losses["generator"], shown, retain_graph=True)
            total += settings.adversarial_weight * losses["discriminator"] + (fakes * toward_real).sum()
        return losses, total

    def agreed_answers(self, batch: Tensors) -> Tensor:
        """What the network, or its teacher, now says of the unlabelled windows' plain views."""
        (network,) = self._answering
        training = network.training
        # The cache would hand the training pass weights that were cast without a gradient.
        autocast = torch.is_autocast_enabled(self.device.type)
        with torch.no_grad(), torch.autocast(self.device.type, torch.bfloat16, autocast, cache_enabled=False):
            features, classes, _ = network.eval()(batch["plain"])
        network.train(training)
        answers = network.head.type_logits(classes).softmax(1)
        if not self.settings.agreement:
            return answers
        return agreed_answers(answers, features, batch["facade"], batch["log_size"])

    def realness(self, features: Tensor, classes: Tensor) -> Tensor:
        """The discriminator's logit. With no layer, D = Z / (Z + 1) for Z the sum of the exponentials of the logits."""
        if self.real_or_fake:
            return torch.as_tensor(self.real_or_fake(features))[:, 0].float()
        return self.network.head.type_logits(classes).logsumexp(1)

    def forward(self, patches: Tensor) -> Tensors:
        """Read (n, 3, 64, 64) patches from 0 to 1, as `WindowReader` does."""
        return self._reader[0].forward(patches)

    def observe(self, batch: Tensors) -> Tensors:
        classes, geometry = self._reader[0].look(batch["image"])
        return {"classes": classes, "geometry": geometry} | {key: batch[key] for key in batch if key != "image"}

    def evaluate(self, observed: Tensors, calibrate: bool) -> Evaluation:
        classes, geometry = observed.pop("classes").to(self.device), observed.pop("geometry").to(self.device)
        if not (classes.isfinite().all() and geometry.isfinite().all()):
            return Evaluation({"loss": math.nan}, {}, observed)
        if calibrate and self.network.classifies:
            logits = self.network.head.type_logits(classes).cpu()
            self.network.temperature.fill_(fit_temperature(logits, observed["label"]))
        read = {name: value.cpu() for name, value in self._reader[0].decode(classes, geometry).items()}
        return Evaluation(score_windows(read, observed), read, observed)

    def shortfall(self, metrics: dict[str, float]) -> float:
        """While the learning rate is still falling, a few windows must show a gain beyond their own noise."""
        count = len(self.evaluation.truth["index"]) if self.evaluation else FEW_TO_CHOOSE_ON
        doubted = count < FEW_TO_CHOOSE_ON and self.settings.schedule == "cosine"
        return float(metrics["loss"] + doubted * 2 / math.sqrt(count) * (1 - metrics["step"] / self._steps))

    def pictures(self, batch: Tensors) -> dict[str, Tensor]:
        patches = batch["image"][:: max(1, len(batch["image"]) // 24)][:24]
        read = {name: value.nan_to_num(math.nan, 0, 0).tolist() for name, value in self(patches).items()}
        drawn = [
            pil_to_tensor(sketch(to_pil_image(patch.cpu()), {name: read[name][i] for name in read}, "#ffd400"))
            for i, patch in enumerate(patches)
        ]
        pictures = {"predictions": make_grid(drawn)}
        if self.generator:
            noise = torch.randn(32, LATENT, generator=torch.Generator().manual_seed(0))
            pictures["generated"] = make_grid(self.generator(noise.to(self.device)))
        return pictures
