"""Real processes that talk over loopback."""

import json
import signal
import socket
import time
from pathlib import Path

import pytest
import torch

from muntin.files.checkpoints import read_checkpoint

pytestmark = pytest.mark.slow

SPY = """
import torch
from lightning import Callback

class Spy(Callback):
    def on_train_batch_end(self, trainer, task, outputs, batch, index):
        noise = getattr(task, "_noise", torch).initial_seed()
        self.seen = {"batch": batch.get("image", batch.get("index")), "noise": noise}

    def on_train_end(self, trainer, task):
        torch.save(self.seen | {"weights": task.state_dict()}, f"rank{trainer.global_rank}.pt")
"""


@pytest.fixture
def spied(tmp_path, monkeypatch):
    (tmp_path / "spy.py").write_text(SPY)
    monkeypatch.setenv("PYTHONPATH", str(tmp_path))
    return "--trainer.callbacks+=spy.Spy"


def finish(process, status=0):
    output = process.communicate(timeout=240)[0]
    assert process.returncode == status, output
    return output


def check_ranks(noisy=True):
    a, b = (torch.load(f"rank{rank}.pt") for rank in (0, 1))
    assert all(torch.equal(a["weights"][name], b["weights"][name]) for name in a["weights"])
    assert not torch.equal(a["batch"], b["batch"]) and (a["noise"] != b["noise"] or not noisy)


def test_two_devices_stop_resume_and_score_like_one(spawn, muntin, tiny, spied):
    fit = ["fit", "-c", "sgan.yaml", *tiny, spied, "--trainer.devices=2", "--trainer.max_epochs=12", "--out", "run"]
    process = spawn(*fit)
    while not Path("run/last.ckpt").exists() and process.poll() is None:
        time.sleep(0.02)
    process.send_signal(signal.SIGTERM)
    assert "Global batch size 8" in finish(process, 143)
    assert 3 <= read_checkpoint("run/last.ckpt")["global_step"] < 36
    assert "Resuming" in finish(spawn(*fit))
    assert read_checkpoint("run/last.ckpt")["global_step"] == 36
    check_ranks()

    test = ["test", "--ckpt_path", "run/best.ckpt", "--trainer.accelerator=cpu", "--out"]
    muntin(*test, "one")
    finish(spawn(*test, "two", "--trainer.devices=2"))
    one, two = (json.loads(Path(name, "metrics.json").read_text()) for name in ("one", "two"))
    assert two["count"] == 21 and two == pytest.approx(one, abs=1e-4)


@pytest.mark.parametrize(
    "recipe", [pytest.param("soft_story.yaml", marks=pytest.mark.thorough), "soft_story_paper.yaml"]
)
def test_a_classifiers_ranks_agree_after_the_unfreeze(recipe, spawn, muntin, tiny_classifier, spied, tmp_path):
    fit = ["fit", "-c", recipe, *tiny_classifier, "--model.lr=1e-3"]
    finish(spawn(*fit, spied, "--trainer.devices=2", "--out", "run", MUNTIN_CACHE=str(tmp_path / "cold")))
    check_ranks()
    muntin(*fit, "--trainer.max_epochs=1", "--out", "frozen")
    tuned, frozen = (read_checkpoint(f"{name}/last.ckpt")["state_dict"] for name in ("run", "frozen"))
    first = "network.features.backbone.model.conv1.0.weight"
    assert tuned["tuned"] and not frozen["tuned"] and not torch.equal(tuned[first], frozen[first])
    assert Path("run/doubtful_labels.csv").read_text() == Path("frozen/doubtful_labels.csv").read_text()

    if recipe == "soft_story.yaml":
        test = ["test", "--ckpt_path", "run/last.ckpt", "--trainer.accelerator=cpu", "--out"]
        muntin(*test, "one")
        finish(spawn(*test, "two", "--trainer.devices=2"))
        one, two = (json.loads(Path(name, "metrics.json").read_text()) for name in ("one", "two"))
        assert two["count"] == 8 and two == pytest.approx(one, abs=1e-4)


@pytest.mark.thorough
def test_two_torchrun_nodes_share_a_cold_cache_and_one_new_folder(spawn, tiny, spied, samples, tmp_path):
    """With one validation window, the second rank has none."""
    samples.labelimg(tmp_path / "own", ["a", "b", "c"])
    with socket.create_server(("127.0.0.1", 0)) as free:
        port = free.getsockname()[1]
    fit = [
        "fit",
        "-c",
        "sgan_paper.yaml",
        "-c",
        "labelimg.yaml",
        "--data.root=own",
        *tiny,
        spied,
        "--trainer.num_nodes=2",
    ]
    torchrun = ["-m", "torch.distributed.run", "--nnodes=2", "--master-addr=127.0.0.1", f"--master-port={port}"]
    nodes = [spawn(*fit, launcher=[*torchrun, f"--node-rank={i}"], MUNTIN_CACHE=str(tmp_path / "cold")) for i in (0, 1)]
    for node in nodes:
        finish(node)
    check_ranks()
    (folder,) = Path("runs").iterdir()
    assert read_checkpoint(folder / "last.ckpt")["global_step"] == 6


@pytest.mark.parametrize(
    "recipe",
    [
        ["cubes.yaml"],
        pytest.param(
            ["pspnet.yaml", "--model.architecture=smp.PSPNet", "--model.encoder=resnet18"], marks=pytest.mark.thorough
        ),
    ],
)
def test_a_segmenters_ranks_agree_and_score_like_one(recipe, spawn, muntin, tiny_segmenter, spied, samples, tmp_path):
    """smp's PSPNet leaves weights unused. With one validation photo, the second rank has none."""
    data = ["-c", "cvat.yaml", "--data.root", samples.cvat(tmp_path / "export", {"train": 2, "val": 1, "test": 3}, [0])]
    finish(
        spawn("fit", "-c", recipe[0], *data, *tiny_segmenter, *recipe[1:], spied, "--trainer.devices=2", "--out=run")
    )
    check_ranks()
    if recipe == ["cubes.yaml"]:
        test = ["test", "--ckpt_path", "run/best.ckpt", "--trainer.accelerator=cpu", "--out"]
        muntin(*test, "one")
        finish(spawn(*test, "two", "--trainer.devices=2"))
        one, two = (json.loads(Path(name, "metrics.json").read_text()) for name in ("one", "two"))
        assert two["count"] == 3 and two == pytest.approx(one, abs=1e-3)


@pytest.mark.thorough
def test_a_detectors_ranks_agree_and_score_like_one(spawn, muntin, tiny_detector, spied):
    """With three façades, the second rank has an empty batch."""
    options = [*tiny_detector, "--data.rendered_count=3", "--model.backbone=resnet18", "--model.init_from=detector"]
    finish(spawn("fit", "-c", "detector.yaml", *options, "--model.lr=1e-5", spied, "--trainer.devices=2", "--out=run"))
    check_ranks(noisy=False)
    test = ["test", "--ckpt_path", "run/best.ckpt", "--trainer.accelerator=cpu", "--out"]
    muntin(*test, "one")
    finish(spawn(*test, "two", "--trainer.devices=2"))
    one, two = (json.loads(Path(name, "metrics.json").read_text()) for name in ("one", "two"))
    assert two["count"] == 3 and two["f1"] > 0.5 and two == pytest.approx(one, abs=1e-3)
