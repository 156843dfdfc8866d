"""What every packaged recipe does. Its runs on several processes are in test_processes.py."""

import csv
import json
import os
import signal
from pathlib import Path

import numpy as np
import onnxruntime
import pytest
import torch
import yaml
from lightning import Callback

from muntin import configs
from muntin.files.checkpoints import read_checkpoint
from muntin.files.pictures import cut

RECIPES = [
    path.name for path in Path(configs.__file__).parent.glob("*.yaml") if "model" in yaml.safe_load(path.read_text())
]


def same_weights(a, b):
    a, b = (read_checkpoint(path)["state_dict"] for path in (a, b))
    return a.keys() == b.keys() and all(torch.equal(a[name], b[name]) for name in a)


def rows(path):
    return list(csv.DictReader(Path(path).read_text().splitlines()))


@pytest.fixture
def interrupt(monkeypatch):
    """Sends this process SIGTERM during the given step."""

    def at(step):
        def send(self, trainer, *_):
            if trainer.global_step + 1 == step:
                os.kill(os.getpid(), signal.SIGTERM)

        monkeypatch.setattr(Callback, "on_train_batch_start", send)

    return at


@pytest.mark.parametrize("recipe", sorted(RECIPES))
def test_contract(recipe, muntin, tiny, samples, interrupt, tmp_path):
    fit = ["fit", "--config", recipe, *tiny, "--out"]
    muntin(*fit, "whole")
    assert {"config.yaml", "best.ckpt", "last.ckpt", "metrics.csv", "pictures"} <= set(os.listdir("whole"))  # noqa: PTH208

    # Stopped inside an epoch and at its end, a run still ends with the very same weights. Its log lacks only
    # the steps that it stopped in.
    for step in (2, 3, 5):
        interrupt(step)
        with pytest.raises(SystemExit, match="143"):
            muntin(*fit, "broken")
        assert read_checkpoint("broken/last.ckpt")["global_step"] == step
    interrupt(None)
    muntin(*fit, "broken")
    assert same_weights("whole/last.ckpt", "broken/last.ckpt") and same_weights("whole/best.ckpt", "broken/best.ckpt")
    assert rows("broken/metrics.csv") == [row for row in rows("whole/metrics.csv") if row["step"] in "1346"]

    alone = (tmp_path / "whole/best.ckpt").rename(tmp_path / "alone.ckpt")
    muntin("test", "--ckpt_path", alone, "--out", "tested")
    metrics = json.loads(Path("tested/metrics.json").read_text())
    assert 0 <= metrics["top1"] <= metrics["top2"] <= metrics["top3"] <= 1 and metrics["mae"] > 0
    assert metrics["trained_on"].startswith("21 rendered windows") and metrics["scored_on"] == "21 rendered windows"
    assert Path("tested/report.html").read_text().count("data:image/jpeg") == 3 * 21

    picture = samples.picture(0)
    picture.save("window.png")
    muntin("predict", "--ckpt_path", alone, "--input", "window.png", "--out", "predicted")
    (row,) = rows("predicted/predictions.csv")
    muntin("export", "--ckpt_path", alone, "--out", "model.onnx")
    patch = cut(picture, (0, 0, *picture.size), 64).transpose(2, 0, 1)[None].astype(np.float32) / 255
    session = onnxruntime.InferenceSession("model.onnx")
    probabilities, parameters = session.run(["probabilities", "parameters"], {"image": patch})
    assert row["file"] == "window.png" and float(row["confidence"]) == pytest.approx(probabilities.max(), abs=1e-3)
    assert float(row["xmax"]) == pytest.approx(parameters[0, 2] * 3, abs=0.02)
