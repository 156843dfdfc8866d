import numpy as np
import pytest
import shapely
import trimesh
from hypothesis import given
from hypothesis import strategies as st

from muntin.grammar.mesh import Mesh, area_vector, flat
from muntin.grammar.random_window import random_window
from muntin.grammar.structure import Structure
from muntin.grammar.window import Window
from muntin.grammar.window_mesh import opening, window_depth, window_solids


def solids(window):
    return {name: trimesh.Trimesh(mesh.points, mesh.triangles) for name, mesh in window_solids(window).items()}


@given(st.randoms(use_true_random=True), st.booleans())
def test_every_solid_is_watertight_faces_outward_and_fits_its_opening(rng, bare):
    window = random_window(rng, True)
    if bare:
        window.border.frame.width = window.border.frame.depth = window.border.depth = 0
        for cell, _ in window.cells():
            cell.ring = cell.depth = 0
    made = solids(window)
    assert all(mesh.is_volume for mesh in made.values())
    assert made["frame"].extents[:2] == pytest.approx((window.width, window.height))
    assert made["frame"].bounds[0, 2] == pytest.approx(-window_depth(window)) and made["frame"].bounds[1, 2] < 0
    front = sum(mesh.area_faces[mesh.face_normals[:, 2] > 0.9].sum() for name, mesh in made.items() if name != "border")
    assert front == pytest.approx(opening(window).area)
    assert window.arch or made["glass"].body_count == len(list(window.panes()))


def test_an_arched_t_window():
    glass = solids(Window.from_structure(Structure(2, 2, 0.4, 1, True), 1.2, 2))["glass"]
    *lower, top = sorted(glass.split(), key=lambda pane: pane.centroid[1])
    assert len(lower) == 2 and top.extents[0] > 2 * lower[0].extents[0]
    assert top.volume < 0.88 * top.bounding_box.volume and top.bounds[0, 1] == pytest.approx(0.2, abs=0.05)


@given(st.integers(0, 2**32 - 1))
def test_triangles_cover_a_polygon_with_holes_in_line_and_face_its_way(seed):
    holes = [shapely.box(x, y, x + 1, y + 2).exterior for x in (1, 3, 5) for y in (1, 4)]
    mesh, turn = (
        flat(shapely.Polygon(shapely.box(0, 0, 7, 7).exterior, holes)),
        trimesh.transformations.random_rotation_matrix(np.random.default_rng(seed).random(3)),
    )
    turned = Mesh(mesh.points @ turn[:3, :3].T, mesh.faces)
    sides = np.array([area_vector(corners) for corners in turned.points[turned.triangles]])
    assert len(sides) == 28 + 2 * 6 - 2 and (sides @ turn[:3, 2] > -1e-6).all()
    assert sides.sum(0) == pytest.approx(turn[:3, 2] * (49 - 12))
