import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from muntin.grammar.camera import Camera, intrinsics
from muntin.grammar.house import CLASSES, House
from muntin.grammar.random_house import MOST_CUBES, random_arrangement, random_house
from muntin.grammar.render_house import look, random_camera, render_house

seeds = st.integers(0, 10_000).map(np.random.default_rng)


def test_a_floating_cube_is_refused():
    with pytest.raises(ValueError, match="nothing under it"):
        House({(0, 0, 0): "foundation", (1, 0, 1): "walls"})


@given(seeds)
def test_stages_split_a_house_and_stand_on_the_table(rng):
    house = random_house(rng)
    foundation, walls, both = (house.stage(stage) for stage in ("foundation", "walls", "foundation+walls"))
    assert len(foundation.cubes) + len(walls.cubes) == len(both.cubes) <= len(house.cubes)
    assert set(walls.cubes.values()) == {"walls"} and walls.cells[:, 2].min() == 0
    assert house.turned(1).turned(3) == house and 0 < len(random_arrangement(rng).cubes) <= MOST_CUBES


def test_the_mesh_has_a_closed_box_for_each_cube_in_metres(samples):
    scene = samples.house("21", "01").mesh(0.04)
    assert len(scene.graph.nodes_geometry) == 4 and len(scene.geometry) == 2
    assert np.allclose(scene.bounds, [(0, 0, 0), (0.08, 0.08, 0.08)], atol=1e-3)
    assert scene.volume == pytest.approx(4 * (0.98 * 0.04) ** 3)


def test_a_face_covers_the_pixels_that_the_camera_model_says():
    camera = Camera.aimed(np.array([0.5, -10, 0.5]), 0, 0, 0, intrinsics(200, 64, 64))
    cubes, faces, depths = look(np.array([[0, 0, 0], [0, 1, 0]]), camera, (64, 64))
    assert (cubes[22:42, 22:42] == 1).all() and cubes.sum() == 400
    assert faces[30, 30] == 2 and depths[30, 30] == pytest.approx(10)


@given(st.integers(0, 10_000))
def test_renders_repeat_and_their_labels_agree(seed):
    house = random_arrangement(rng := np.random.default_rng(seed))
    camera = random_camera(rng, house, 48)
    render, again = (render_house(house, camera, 48, np.random.default_rng(seed)) for _ in range(2))
    assert np.array_equal(render.picture, again.picture) and render.picture.std() > 1
    parts = np.array([0, *map(CLASSES.index, house.cubes.values())])
    assert np.array_equal(render.classes, parts[render.cubes])
    assert (render.cubes == look(house.cells, camera, (48, 48))[0]).mean() > 0.85
    y, x = np.nonzero(render.cubes)
    own = render.sightings[render.cubes[y, x] - 1]
    assert (np.hypot(own[:, 0] - x, own[:, 1] - y) < 1.2 * np.exp(own[:, 2])).all()


def test_the_picture_shows_cubes_where_the_labels_say(samples):
    house = samples.house("343", "202", "111")
    camera = samples.rig(house, (30,), 96)["030.jpg"]
    renders = [render_house(house, camera, 96, np.random.default_rng(seed), busy=False) for seed in range(12)]
    warmth = np.mean([render.picture[..., 0].astype(float) - render.picture[..., 2] for render in renders], 0)
    wood = warmth > (np.median(warmth[renders[0].cubes > 0]) + np.median(warmth[renders[0].cubes == 0])) / 2
    assert (wood == (renders[0].cubes > 0)).mean() > 0.95
