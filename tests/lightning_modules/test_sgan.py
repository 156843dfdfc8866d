import copy
import json
from pathlib import Path

import numpy as np
import pytest
import torch
from lightning import Trainer
from torch.nn import functional

from muntin.datamodules.windows import WindowDataModule
from muntin.files.checkpoints import read_checkpoint
from muntin.lightning_modules.sgan import SGANTask
from muntin.lightning_modules.window_scores import score_windows
from muntin.networks.window_net import WindowReader

SMALL = {"backbone": "resnet10t", "stages": 2, "pretrained": False, "generator_width": 16}
PAPER = {
    "head": "paper",
    "consistency_weight": 0,
    "discriminator": "logsumexp",
    "adversarial_weight": 1.0,
    "regression_weight": 2e-3,
}


@pytest.fixture
def batch(samples, tmp_path):
    torch.manual_seed(0)
    photographs = [f"labelimg:{samples.labelimg(tmp_path, ['a'])}"]
    data = WindowDataModule(unlabelled=photographs, rendered_count=21, batch_size=4, unlabelled_batch_size=3)
    data.load("fit")
    return next(iter(data.train_dataloader())) | {"noise": torch.randn(4, 100), "done": torch.tensor(0.5)}


def test_one_backward_gives_the_gradients_of_the_papers_two_updates(batch):
    task = SGANTask(**SMALL, **PAPER).eval()
    plain = copy.deepcopy(task)
    task.losses(batch)[1].backward()

    def realness(pictures):
        z = plain.network(pictures)[1].exp().sum(1)
        return z / (z + 1)

    _, logits, parameters = plain.network(batch["image"])
    fakes = plain.generator(batch["noise"])
    first = functional.cross_entropy(logits, batch["label"]) + 2e-3 * (parameters - batch["params"]).abs().sum() / 4
    first = first - realness(batch["unlabelled"]).log().mean() - (1 - realness(fakes.detach())).log().mean()
    second = (plain.network(batch["unlabelled"])[0].mean(0) - plain.network(fakes)[0].mean(0)).square().mean()
    for loss, part in ((first, "network"), (second, "generator")):
        expected = torch.autograd.grad(loss, list(getattr(plain, part).parameters()))
        expected = torch.cat([gradient.flatten() for gradient in expected])
        found = torch.cat([weight.grad.flatten() for weight in getattr(task, part).parameters()])
        assert (found - expected).norm() < 1e-3 * expected.norm()


def test_generated_patches_do_not_move_batch_norm(batch):
    task = SGANTask(**SMALL)
    other = copy.deepcopy(task)
    task.losses(batch)
    other.losses(batch | {"noise": batch["noise"] + 1})
    assert all(map(torch.equal, task.network.buffers(), other.network.buffers(), strict=True))


def test_every_weight_learns_under_bf16(batch):
    task = SGANTask(**SMALL)
    with torch.autocast("cpu", torch.bfloat16):
        losses, total = task.losses(batch)
    total.backward()
    assert set(losses) == {"classes", "geometry", "consistency", "discriminator", "generator"}
    assert [name for name, weight in task.named_parameters() if weight.grad is None] == []


@pytest.mark.parametrize(("backbone", "channels"), [("vgg19_bn", 512), ("resnet34", 512), ("efficientnet_b0", 1280)])
def test_the_papers_backbones_train(batch, backbone, channels):
    task = SGANTask(**SMALL | PAPER | {"backbone": backbone, "stages": None})
    task.losses(batch)[1].backward()
    assert task.network.backbone.channels == channels
    assert all(weight.grad.isfinite().all() for weight in task.parameters())


def test_it_learns_under_a_plain_trainer_and_its_checkpoint_opens(tmp_path):
    torch.manual_seed(0)
    task = SGANTask(**SMALL, fakes=2)
    data = WindowDataModule(
        rendered_count=21, batch_size=16, unlabelled_batch_size=2, augment=False, epoch_steps=(60, 60)
    )
    trainer = Trainer(accelerator="cpu", max_epochs=1, logger=False, enable_checkpointing=False)
    trainer.fit(task, data)
    trainer.save_checkpoint(tmp_path / "a.ckpt")
    data.feed.scored["train"] = data.feed.rendered[0]
    seen = data.feed.examples("train", np.arange(21))
    assert (
        score_windows(WindowReader.load(tmp_path / "a.ckpt").requires_grad_(False)(seen["image"]), seen)["top1"] > 0.8
    )


@pytest.mark.parametrize(("recipe", "adversarial"), [("sgan_paper.yaml", 1), ("sgan_paper.yaml", 0), ("sgan.yaml", 1)])
def test_stage_two(muntin, refused, tiny, samples, tmp_path, recipe, adversarial):
    muntin("fit", "-c", recipe, *tiny, "--out", "one")
    for learns in ("classifier", "regressor"):
        stage = [f"--model.learns={learns}", f"--model.adversarial_weight={adversarial}", "--model.lr=1e-4"]
        muntin("fit", "-c", recipe, *tiny, *stage, "--model.init_from=one/best.ckpt", "--out", learns)
    one, classifier, regressor = (
        read_checkpoint(f"{n}/best.ckpt")["state_dict"] for n in ("one", "classifier", "regressor")
    )
    for weights, idle, learnt in ((classifier, "regressor", "classifier"), (regressor, "classifier", "regressor")):
        assert torch.equal(weights[key := f"network.head.{idle}.weight"], one[key])
        assert 0 < (weights[key := f"network.head.{learnt}.weight"] - one[key]).abs().max() < 0.01
    assert ("real_or_fake.weight" in regressor) == bool(adversarial)

    (tmp_path / "one" / "best.ckpt").unlink()
    pair = ["--ckpt_path", "classifier/best.ckpt", "--regressor_path", "regressor/best.ckpt"]
    for name, args in {"c": pair[:2], "r": ["--ckpt_path", pair[3]], "both": pair}.items():
        muntin("test", *args, "--out", name)
    c, r, both = (json.loads((tmp_path / name / "metrics.json").read_text()) for name in ("c", "r", "both"))
    assert "mae" not in c and "top1" not in r and both["top1"] == c["top1"] and "mae" in both
    assert recipe == "sgan.yaml" or both["mae"] == r["mae"]
    samples.picture(0).save("a.png")
    muntin("predict", *pair, "--input", "a.png", "--out", "p")
    assert not (tmp_path / "p" / "predictions.csv").read_text().strip().endswith(",")
    assert "regressor alone" in refused("predict", "--ckpt_path", pair[3], "--input", "a.png")


def test_scores_by_hand():
    probabilities = torch.tensor([[0.6, 0.3, 0.1], [0.6, 0.3, 0.1], [0.1, 0.7, 0.2], [0.2, 0.7, 0.1]])
    ones = torch.ones(4)
    read = {"probabilities": functional.pad(probabilities, (0, 6)), "rows": ones, "cols": torch.tensor([1.0, 1, 2, 2])}
    truth = {"label": torch.tensor([0, 1, 1, 2]), "rows": ones, "cols": torch.tensor([1.0, 2, 2, 3])}
    scores = score_windows(read | {"parameters": torch.zeros(4, 6)}, truth | {"params": torch.full((4, 6), 2.0)})
    expected = {"top1": 0.5, "top2": 0.75, "top3": 1, "macro_accuracy": 0.5, "common_accuracy": 0.75, "mae": 12}
    assert {name: scores[name] for name in expected} == pytest.approx(expected)


@pytest.mark.parametrize("recipe", ["sgan.yaml", "reader.yaml"])
def test_a_run_can_start_from_the_shipped_reader(muntin, tiny, recipe):
    shape = ["--model.backbone=resnet18", "--model.stages=3", "--model.init_from=reader", "--model.lr=1e-5"]
    muntin("fit", "-c", recipe, *tiny, *shape, "--out=run")
    best = json.loads(Path("run/best.json").read_text())
    assert best["top1"] > 0.7 and "CMP photographs" in best["trained_on"]
