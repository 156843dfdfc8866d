import json
from pathlib import Path

import numpy as np
import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st
from PIL import Image

from muntin.datamodules.crops import random_crop
from muntin.lightning_modules.box_scores import box_scores, matched
from muntin.networks.detector import Detector


def test_scores_by_hand():
    truth = np.array([(0, 0, 10, 10), (20, 0, 30, 10), (40, 0, 50, 10)], np.float32)
    found = np.array([(0, 0, 10, 9), (0, 0, 10, 10), (24, 0, 34, 10), (43, 0, 53, 10)], np.float32)
    places = matched(found, truth)
    assert places.tolist() == [0, -1, -1, 2]
    scores = box_scores(np.array([0.9, 0.8, 0.7, 0.3]), places >= 0, 3, 0.75)
    assert scores == pytest.approx({"precision": 1 / 2, "recall": 1 / 3, "f1": 2 / 5, "average_precision": 1.5 / 3})


@given(st.integers(0, 2**32 - 1))
def test_a_crops_boxes_follow_its_pixels(seed):
    pixels = np.zeros((300, 400, 3), np.uint8)
    pixels[120:180, 170:210, 0], pixels[..., 1] = 255, 255
    crop, boxes = random_crop(
        pixels, np.array([(170, 120, 210, 180)], np.float32), 384, True, np.random.default_rng(seed)
    )
    if 0 < boxes[0].min() < boxes[0].max() < 384:
        ys, xs = np.nonzero((crop[..., 0] > 127) & (crop[..., 1] > 250) & (crop[..., 2] < 2))
        assert (xs.min(), ys.min(), xs.max() + 1, ys.max() + 1) == pytest.approx(boxes[0], abs=1 + 0.06 * np.ptp(ys))
    assert not boxes[1:].any()


class Bright(torch.nn.Module):
    """Stands in for a network: it answers with the bright patches, if they are of a size that a real one would see."""

    def forward(self, pictures):
        from scipy import ndimage

        spans = ndimage.find_objects(ndimage.label(pictures[0, 0] > pictures[0, 0].max() / 2)[0])
        boxes = torch.tensor([(x.start, y.start, x.stop, y.stop) for y, x in spans]).float().view(-1, 4)
        sizes = (boxes[:, 2:] - boxes[:, :2]).amin(1)
        return boxes[None], 0.9 * ((sizes > 8) & (sizes < 150))[None]


@pytest.mark.parametrize(("side", "width"), [(12, 300), (12, 2600), (60, 2600), (500, 2600)])
def test_the_search_finds_each_window_once_at_any_size(side, width):
    detector, pixels = Detector("dense", "test_resnet").eval(), np.zeros((4 * side + 300, width, 3), np.uint8)
    detector.body = Bright()
    truth = np.array(
        [(x, y, x + side, y + side) for x in range(9, width - side, side + 37 + side // 2) for y in (40, 40 + 2 * side)]
    )
    for x0, y0, x1, y1 in truth:
        pixels[y0:y1, x0:x1] = 255
    assert sorted(matched(detector.find(pixels)[0], truth.astype(np.float32))) == list(range(len(truth)))


def test_it_learns_from_boxes_named_window_and_tests_on_other_pictures(muntin, samples, tiny_detector):
    rng = np.random.default_rng(0)
    for number in range(8):
        pixels = rng.integers(150, 200, (160, 160, 3), np.uint8)
        boxes = [(x, y, x + 24, y + 36) for x, y in rng.integers(5, 35, (4, 2)) + [(0, 0), (80, 0), (0, 80), (80, 80)]]
        for x0, y0, x1, y1 in boxes:
            pixels[y0:y1, x0:x1] //= 5
        samples.voc(Path(f"own/{number}.xml"), [("window", box) for box in boxes], (160, 160))
        Image.fromarray(pixels).save(f"own/{number}.png")
    more = [
        "--data.rendered_share=0",
        "--data.augment=false",
        "--data.epoch_steps=[60,60]",
        "--data.crop=96",
        "--data.batch_size=4",
    ]
    muntin("fit", "-c", "detector.yaml", "-c", "labelimg.yaml", "--data.root=own", *tiny_detector, *more, "--out=run")
    muntin("test", "--ckpt_path=run/best.ckpt", "--out=run")
    metrics = json.loads(Path("run/metrics.json").read_text())
    assert metrics["trained_on"] == "24 boxed windows from 6 LabelImg photographs"
    assert (metrics["count"], metrics["left_out"]) == (1, 28) and metrics["f1"] > 0.8
