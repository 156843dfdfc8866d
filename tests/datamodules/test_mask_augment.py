import numpy as np
import pytest
import torch

from muntin.datamodules.mask_augment import paper_transforms, random_views
from muntin.grammar.camera import Camera, intrinsics
from muntin.grammar.render_house import look


def example(camera, cells, side):
    objects = torch.tensor(look(cells, camera, (side, side))[0]).byte()[None]
    sightings = torch.tensor(camera.sightings(np.vstack([cells[:1], cells]) + 0.5)).float()[None]
    image = (objects[..., None] * 60).expand(-1, -1, -1, 3)
    return {"image": image, "mask": objects, "objects": objects, "sightings": sightings}


@pytest.mark.parametrize("seed", range(6))
def test_sightings_follow_their_cubes(seed):
    cells = np.array([[0, 0, 0], [0, 0, 2], [2, 0, 0]])
    camera = Camera.aimed(np.array([4.0, -9, 5]), 0.3, 0.4, 0.1, intrinsics(300, 256, 256))
    stored = example(camera, cells, 256)
    view = random_views(stored, 192, 0.05, 0.2, 20, True, torch.Generator().manual_seed(seed))
    before, after = stored["sightings"][0, 1:].numpy(), view["sightings"][0, 1:].numpy()
    for number, (old, new) in enumerate(zip(before, after, strict=True), 1):
        y, x = np.nonzero(view["objects"][0].numpy() == number)
        assert np.hypot(x.mean() - new[0], y.mean() - new[1]) < 1
        assert len(x) / (stored["objects"] == number).sum() == pytest.approx(np.exp(2 * (new[2] - old[2])), rel=0.05)
        assert view["image"][0, 0, round(new[1]), round(new[0])] == pytest.approx(number * 60 / 255)
    (x, y), (right, _) = after[1, :2] - after[0, :2], after[2, :2] - after[0, :2]
    assert after[0, 6] == pytest.approx(np.arctan2(x, -y), abs=1e-3)
    assert after[:, 5] == pytest.approx(np.sign(right) * before[:, 5])


def test_a_shift_alone_keeps_labels_exact_and_marks_what_is_outside():
    objects = torch.arange(64, dtype=torch.uint8).view(1, 8, 8).repeat(1, 4, 4)
    stored = {"image": objects[..., None].expand(-1, -1, -1, 3), "mask": objects, "objects": objects}
    stored["sightings"] = torch.zeros(1, 1, 7)
    view = random_views(stored, 32, 0.3, 0, 0, True, torch.Generator().manual_seed(0))
    inside = view["mask"] != 255
    assert 0.4 < inside.float().mean() < 1
    assert torch.allclose(view["image"][:, 0][inside] * 255, view["mask"][inside].float(), atol=1e-3)


def test_the_paper_has_its_eight_transforms():
    names = "CLAHE RandomRotate90 Transpose ShiftScaleRotate Blur OpticalDistortion GridDistortion HueSaturationValue"
    assert [type(transform).__name__ for transform in paper_transforms().transforms] == names.split()
