"""The geometry alone, on views in which the network makes no mistake."""

import numpy as np
import pytest
from PIL import Image

from muntin.assembly.rays import Block
from muntin.assembly.recover import recover, settling_views
from muntin.assembly.views import Photo, View
from muntin.grammar.camera import Camera, framing, intrinsics
from muntin.grammar.house import PARTS
from muntin.grammar.random_house import random_arrangement
from muntin.grammar.render_house import look
from muntin.networks.separate import Cubes

SIDE = 160


def perfect_view(house, camera, name="a.jpg", calibrated=True):
    numbers = look(house.cells, camera, (SIDE, SIDE))[0]
    sightings = camera.sightings(house.cells + 0.5)
    sightings[:, 5] = (sightings[:, 5] + np.pi / 4) % (np.pi / 2) - np.pi / 4
    parts = np.eye(3, dtype=np.float32)[[0, *map(PARTS.index, house.cubes.values())]][numbers]
    cubes = Cubes(numbers, sightings, np.bincount(numbers.ravel(), minlength=len(sightings) + 1)[1:])
    known = camera if calibrated else Camera(intrinsics(SIDE, SIDE, SIDE), np.eye(3), np.zeros(3))
    photo = Photo(name, Image.new("RGB", (SIDE, SIDE)), known, calibrated)
    return View(photo, (numbers > 0).astype(np.float32), parts, sightings[numbers - 1, :4].astype(np.float32), cubes)


@pytest.fixture
def views(samples):
    def of(house, calibrated=True, **rig):
        return [
            perfect_view(house, one, name, calibrated) for name, one in samples.rig(house, side=SIDE, **rig).items()
        ]

    return of


def shown(house, seen):
    return {cell for cell, area in zip(house.cubes, sum(view.areas for view in seen), strict=True) if area > 0.3}


@pytest.mark.parametrize("seed", range(8))
def test_with_cameras_every_shown_cube_is_found_and_none_invented(views, seed):
    house = random_arrangement(np.random.default_rng(seed))
    found = recover(seen := views(house))
    assert shown(house, seen) <= set(found.house.cubes) and found.house.cubes.items() <= house.cubes.items()
    assert not found.doubts and not found.inferred & shown(house, seen)


@pytest.mark.parametrize("seed", range(8))
def test_without_cameras_the_house_is_the_same_up_to_a_shift_in_any_order(views, seed):
    house = random_arrangement(rng := np.random.default_rng(seed))
    expected = recover(views(house)).house
    found = recover(views(house, False, angles=rng.permutation([0, 30, 60, 90])))
    assert found.house == expected.shifted(*(-expected.cells.min(0)[:2]).tolist()) and not found.doubts


@pytest.mark.parametrize("sign", [1, -1])
def test_angles_place_photos_that_share_little_whichever_way_they_are_counted(views, samples, sign):
    house = samples.house("343", "202", "110")
    found = recover(views(house, False, angles=(20, 140, 260)), [sign * angle for angle in (20, 140, 260)])
    assert found.house == house


def test_a_support_is_inferred_and_a_hidden_cube_is_left_out_until_the_named_view_shows_it(views, samples):
    house = samples.house("1400", "3333")
    found = recover(seen := views(house, angles=(0, 10)))
    assert set(house.cubes) - set(found.house.cubes) == {(0, 1, 0)} and (0, 1, 0) in found.hidden
    assert {(1, 1, 0), (1, 1, 1)} <= found.inferred and (1, 1, 3) not in found.inferred
    further = settling_views(found.house, found.hidden)
    assert sorted(cell for *_, cells in further for cell in cells) == sorted(found.hidden)
    seen += [perfect_view(house, framing(house.cells, *np.radians(view[:2]), SIDE)) for view in further]
    assert recover(seen).house == house


@pytest.mark.parametrize("calibrated", [True, False])
@pytest.mark.parametrize("other", [("343", "202", "011"), ("444", "111", "111")])
def test_photos_of_different_houses_disagree(views, samples, calibrated, other):
    house = samples.house("343", "202", "111")
    cameras = list(samples.rig(house, side=SIDE).values())
    seen = [*views(house, calibrated)[1:], perfect_view(samples.house(*other), cameras[0], "odd.jpg", calibrated)]
    (doubt,) = recover(seen).doubts
    assert "disagree" in doubt


def test_rays_cross_the_cells_that_the_renderer_shows(samples):
    house = samples.house("343", "202", "111")
    camera, block = samples.rig(house, (37,), 64)["037.jpg"], Block.around(house.cells, 1)
    meets, cells, _ = block.cross(camera.position, camera.rays(np.indices((64, 64))[::-1].reshape(2, -1).T))
    numbers = np.array(
        [list(house.cubes).index(c) + 1 if c in house.cubes else 0 for c in map(tuple, block.cells)] + [0]
    )
    picture = np.zeros(64 * 64, int)
    picture[meets] = numbers[cells][np.arange(len(cells)), (numbers[cells] > 0).argmax(1)]
    assert (picture != look(house.cells, camera, (64, 64))[0].ravel()).sum() <= 1 and picture.any()


def test_two_houses_are_never_joined_into_a_confident_one(views, samples):
    house = samples.house("343", "202", "111")
    assert recover(views(house, False)[:2] + views(samples.house("210", "100", "110"), False)[2:]).doubts
    found = recover(views(house, False), [0, 120, 240, 300])
    assert found.doubts or len(found.house.cubes) == len(house.cubes)
