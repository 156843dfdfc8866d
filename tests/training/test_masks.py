import json
from pathlib import Path

import numpy as np
import torch
from PIL import Image

from muntin.files.checkpoints import read_checkpoint
from muntin.files.cvat.export import read_export

CVAT = ("-c", "cvat.yaml", "--data.root")


def test_the_shipped_weights_score_and_predict_by_name(muntin, samples, tmp_path):
    root = samples.cvat(tmp_path / "export", {"test": 2}, size=(400, 360))
    muntin("test", "--ckpt_path", "cubes", *CVAT, root, "--out", "tested")
    metrics = json.loads(Path("tested/metrics.json").read_text())
    assert metrics["miou"] > 0.7 and metrics["pq"] > 0.5 and "rendered" in metrics["trained_on"]

    photos = root / "JPEGImages"
    Image.open(photos / "test0_030.png").resize((2000, 1800)).save(photos / "test0_030.jpg")
    for out in ("first", "out"):  # The second run must not read the first one's pictures.
        muntin("predict", "--ckpt_path", "cubes", "--input", photos, "--out", photos / out)
    assert len(list(photos.glob("out/masks/**/*.png"))) == 5
    mask, objects = (np.asarray(Image.open(photos / f"out/{name}/test0_030.jpg.png")) for name in ("masks", "objects"))
    assert mask.shape == (1800, 2000) and ((mask > 0) == (objects > 0)).mean() > 0.995 and objects.max() > 8
    # What it wrote is an export again.
    export, _ = read_export(photos / "out")
    assert np.array_equal(export.frames[1].paint((2000, 1800)).classes, mask)


def test_predict_spares_peoples_masks_and_goes_past_a_bad_photo(refused, samples, tmp_path):
    root = samples.cvat(tmp_path / "export", {"test": 1})
    predict = ["predict", "--ckpt_path", "cubes", "--input", root / "JPEGImages", "--out"]
    assert "did not write" in refused(*predict, root)
    (root / "JPEGImages/empty.jpg").touch()
    assert "empty.jpg" in refused(*predict, "out") and len(list(Path("out/masks").iterdir())) == 2


def test_the_default_recipe_starts_from_the_shipped_weights_and_says_so(muntin, tiny_segmenter):
    fit = ["fit", "-c", "unet.yaml", *tiny_segmenter, "--data.side=128", "--trainer.max_steps=1"]
    muntin(*fit, "--model.pretrained=true", "--model.lr=1e-6", "--out", "run")
    best = json.loads(Path("run/best.json").read_text())
    assert best["iou/background"] > 0.9 and "before that" in best["trained_on"]
    muntin(*fit, "--model.architecture=smp.Unet", "--out", "smp")
    assert read_checkpoint("smp/best.ckpt")["muntin"]["network"]["architecture"] == "smp.Unet"


def test_penalties_shrink_the_weights(muntin, tiny_segmenter):
    sizes = []
    for option in ("--model.focal=2", "--model.l1=0.1", "--model.l2=0.1"):
        muntin("fit", "-c", "unet_paper.yaml", *tiny_segmenter, "--model.balance=0.5", option, "--out", option[8:])
        weights = read_checkpoint(f"{option[8:]}/last.ckpt")["state_dict"].values()
        sizes.append(sum(weight.abs().sum() for weight in weights))
    assert max(sizes[1:]) < 0.95 * sizes[0]


def test_a_run_that_stops_improving_stops_early_and_stays_stopped(muntin, tiny_segmenter):
    fit = ["fit", "-c", "unet_paper.yaml", *tiny_segmenter, "--model.lr=1e-12", "--trainer.max_epochs=9"]
    for _ in range(2):
        muntin(*fit, "--model.patience=2", "--out", "run")
        assert [read_checkpoint(f"run/{name}.ckpt")["global_step"] for name in ("best", "last")] == [3, 9]


def test_a_checkpoints_photos_are_forgotten_for_another_root(muntin, tiny_segmenter, samples, tmp_path):
    first, second = (samples.cvat(tmp_path / name, {"train": 1, "val": 1, name: 1}, [0]) for name in ("a", "test"))
    photos = (first / "JPEGImages").rename(tmp_path / "photos")
    muntin("fit", "-c", "unet.yaml", *CVAT, first, "--data.photos", photos, *tiny_segmenter, "--out", "run")
    Path("other.yaml").write_text(f"data: {{init_args: {{root: {second}}}}}")
    muntin("test", "--ckpt_path", "run/best.ckpt", "-c", "other.yaml", "--out", "tested")
    assert json.loads(Path("tested/metrics.json").read_text())["count"] == 1


def test_a_weights_file_is_a_checkpoint_that_cannot_be_resumed(muntin, refused, trained):
    muntin("export", "--ckpt_path", trained / "best.ckpt", "--out", "w.safetensors")
    weights, whole = read_checkpoint("w.safetensors"), read_checkpoint(trained / "best.ckpt")
    assert torch.equal(weights["muntin"].pop("seen"), whole["muntin"].pop("seen"))
    assert weights["muntin"]["trained_on"] == whole["muntin"]["trained_on"]
    for name, value in whole["state_dict"].items():
        assert torch.allclose(weights["state_dict"][name].float(), value.float(), 1e-3, 1e-4)
    assert "init_from" in refused("fit", "--ckpt_path", "w.safetensors")
    Path("w.safetensors").write_text("text")
    assert "damaged" in refused("predict", "--ckpt_path", "w.safetensors", "--input", "w.safetensors")


def test_bad_options_get_a_line(refused, tiny_segmenter, trained):
    fit = ["fit", "-c", "linknet.yaml", *tiny_segmenter]
    assert "res_unet" in refused(*fit, "--model.architecture=segnet")
    assert "nonesuch" in refused(*fit, "--model.architecture=smp.nonesuch").lower()
    assert "architecture is res_unet" in refused(*fit, "--model.init_from=cubes")
    assert "not for segmentation" in refused(*fit, f"--model.init_from={trained / 'best.ckpt'}")
    assert "multiple of 32" in refused(*fit, "--data.side=100")
    assert "--data.root" in refused(*fit, "-c", "cvat.yaml")
