import json
from pathlib import Path

import pytest
import torch
from lightning import Callback

from muntin.files.checkpoints import read_checkpoint

pytestmark = pytest.mark.gpu


@pytest.fixture
def on_gpu(tiny):
    return [*tiny, "--trainer.accelerator=cuda"]


@pytest.mark.parametrize("precision", ["32-true", "bf16-mixed"])
@pytest.mark.parametrize("recipe", ["sgan.yaml", "reader.yaml", "sgan_paper.yaml", "supervised_paper.yaml"])
def test_the_cuda_graph_trains_like_the_eager_step(muntin, on_gpu, recipe, precision):
    options = [*on_gpu, f"--trainer.precision={precision}"]
    for name, option in {"graph": "cuda_graph=true", "eager": "cuda_graph=false", "still": "lr=1e-12"}.items():
        muntin("fit", "-c", recipe, *options, f"--model.{option}", "--out", name)
    graph, eager, still = (read_checkpoint(f"{name}/last.ckpt")["state_dict"] for name in ("graph", "eager", "still"))
    for part in {name.partition(".")[0] for name in eager}:
        names = [name for name in eager if name.startswith(part) and name.endswith("weight")]
        gap, moved = (sum((other[name] - eager[name]).abs().sum() for name in names) for other in (graph, still))
        assert gap < 0.25 * moved


def test_a_step_never_waits_for_the_gpu(muntin, on_gpu, monkeypatch):
    watched = []

    def watch(self, trainer, *_):
        watched.append(trainer.global_step)
        torch.cuda.set_sync_debug_mode("error" if 3 <= trainer.global_step < 8 else "default")

    monkeypatch.setattr(Callback, "on_train_batch_start", watch)
    try:
        muntin("fit", "-c", "sgan.yaml", *on_gpu, "--data.epoch_steps=[10,10]", "--trainer.log_every_n_steps=25")
    finally:
        torch.cuda.set_sync_debug_mode("default")
    assert set(range(20)) == set(watched)


def test_a_gpu_checkpoint_scores_the_same_on_a_cpu_and_predicts(muntin, on_gpu, samples):
    muntin("fit", "-c", "sgan.yaml", *on_gpu, "--trainer.precision=null", "--out", "run")
    for device in ("cuda", "cpu"):
        muntin("test", "--ckpt_path", "run/best.ckpt", f"--trainer.accelerator={device}", "--out", device)
    gpu, cpu = (json.loads(Path(device, "metrics.json").read_text()) for device in ("cuda", "cpu"))
    assert gpu["loss"] == pytest.approx(cpu["loss"], rel=1e-2)
    samples.picture(0).save("a.png")
    muntin("predict", "--ckpt_path", "run/best.ckpt", "--input", "a.png", "--out", "p")
    assert len(Path("p/predictions.csv").read_text().splitlines()) == 2


@pytest.mark.parametrize("recipe", ["soft_story.yaml", "soft_story_paper.yaml"])
def test_a_classifier_from_a_gpu_answers_the_same_on_a_cpu(muntin, tiny_classifier, samples, rows, recipe, tmp_path):
    muntin(
        "fit", "-c", recipe, *tiny_classifier, "--trainer.accelerator=cuda", "--trainer.precision=null", "--out", "run"
    )
    root = samples.streets(tmp_path / "new", (4, 4), seed=1)
    muntin("test", "--ckpt_path", "run/last.ckpt", "--trainer.accelerator=cuda", "--data.root", root)
    for device in ("all", "cpu"):
        muntin(
            "predict", "--ckpt_path=run/last.ckpt", "--input", root, "--maps=true", "--device", device, "--out", device
        )
    gpu, cpu = ([float(row["p_soft_story"]) for row in rows(f"{name}/predictions.csv")] for name in ("all", "cpu"))
    assert gpu == pytest.approx(cpu, abs=0.1)


@pytest.mark.parametrize("recipe", ["cubes.yaml", "pspnet.yaml", "unet_paper.yaml"])
def test_a_segmenters_cuda_graph_trains_like_the_eager_step_and_scores_alike_on_a_cpu(muntin, tiny_segmenter, recipe):
    options = [*tiny_segmenter, "--trainer.accelerator=cuda", "--model.dropout=[0,0,0]", "--data.batch_size=4"]
    for name, option in {"graph": "cuda_graph=true", "eager": "cuda_graph=false", "still": "lr=1e-12"}.items():
        muntin("fit", "-c", recipe, *options, f"--model.{option}", "--out", name)
    graph, eager, still = (read_checkpoint(f"{name}/last.ckpt")["state_dict"] for name in ("graph", "eager", "still"))
    names = [name for name in eager if name.endswith("weight")]
    gap, moved = (sum((other[name] - eager[name]).abs().sum() for name in names) for other in (graph, still))
    assert gap < 0.4 * moved
    for device in ("cuda", "cpu"):
        muntin("test", "--ckpt_path", "graph/last.ckpt", f"--trainer.accelerator={device}", "--out", device)
    gpu, cpu = (json.loads(Path(device, "metrics.json").read_text()) for device in ("cuda", "cpu"))
    assert gpu["loss"] == pytest.approx(cpu["loss"], rel=2e-2)


@pytest.mark.parametrize("recipe", ["detector.yaml", "detector_paper.yaml"])
def test_a_detector_learns_on_a_gpu_and_scores_alike_on_a_cpu(muntin, tiny_detector, recipe):
    longer = ["--data.epoch_steps=[150,150]", "--data.crop=128", "--data.rendered_count=12", "--model.lr=0.002"]
    muntin(
        "fit", "-c", recipe, *tiny_detector, *longer, "--trainer.accelerator=cuda", "--data.batch_size=8", "--out=run"
    )
    for device in ("cuda", "cpu"):
        muntin("test", "--ckpt_path", "run/best.ckpt", f"--trainer.accelerator={device}", "--out", device)
    gpu, cpu = (json.loads(Path(device, "metrics.json").read_text()) for device in ("cuda", "cpu"))
    assert gpu["f1"] > 0.3 and gpu["f1"] == pytest.approx(cpu["f1"], abs=0.05)
