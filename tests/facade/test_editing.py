"""Editing a scene, without a browser."""

from pathlib import Path

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from muntin.datamodules.labelimg import _read_windows
from muntin.facade.desk import Desk
from muntin.facade.editing import Edit, least_certain, rescaled
from muntin.facade.eyes import Eyes
from muntin.facade.inputs import Input
from muntin.facade.preview import Preview
from muntin.facade.scene import Scene
from muntin.facade.settings import Settings
from muntin.files.errors import InputError


@pytest.fixture(scope="module")
def made(street, tmp_path_factory):
    folder = tmp_path_factory.mktemp("desk")
    return Desk(Input(street.photo(folder / "wall.jpg"), "photo", "wall"), Settings(folder / "out"), Eyes())


@pytest.fixture
def desk(made, street):
    return Desk(Input(street.photo(), "photo", "wall"), Settings(Path("out")), made.eyes)


def test_a_confirmed_window_teaches_a_covered_one_and_is_left_alone(made):
    edit = made.edit("wall")
    edit.ungroup(edit.windows)
    edit.set_structure([0, 1, 2, 4, 5, 6], rows=3, cols=3)
    edit.set_style([3], glass="red")
    seen = edit.sheet.read([edit.box(7)])
    edit.sheet._seen[edit.box(7)].legible[:] = 0
    edit.regroup()
    edit.sheet._seen[edit.box(7)] = seen
    assert [edit.cluster(one).structure.rows for one in edit.windows] == [3, 3, 3, 2, 3, 3, 3, 3]
    assert edit.cluster(3).materials.glass == "#ff0000" and set(least_certain(edit.result)) == {
        edit.cluster(3).id,
        edit.cluster(7).id,
    }


def test_suggestions_are_distinct_and_the_first_is_the_reading(made):
    edit = made.edit("wall")
    (best, chance), *others = edit.suggestions(edit.windows)
    assert (best.rows, best.cols, best.top_cols) == (2, 2, 1) and len({best, *dict(others)}) == 3
    assert chance > 0.5 and chance + sum(dict(others).values()) <= 1.001


def test_labels_read_back_as_they_were_set(desk):
    with pytest.raises(InputError, match="confirmed"):
        desk.save_labels()
    edit = desk.edit("wall")
    edit.group([0, 1])
    edit.set_structure([0], cols=3, top_cols=2, transom=0.4, arch=True)
    desk.commit(edit.result)
    folder, count = desk.save_labels()
    _, windows = _read_windows(folder / "wall.jpg", folder / "wall.xml", "wall", [])
    read = [window.structure for window in windows]
    assert count == 2 and read[2:] == [None] * 6
    assert read[0].transom == pytest.approx(0.4, abs=0.02)
    assert (read[0].rows, read[0].cols, read[0].top_cols, read[0].arch) == (2, 3, 2, True)


def test_a_rescaled_wall_keeps_its_windows_and_facade_keeps_the_edit(desk, refused):
    width = desk.scene.clusters[0].grammar.width
    desk.commit(rescaled(desk.scene, 2 * desk.scene.walls[0].size[0]))
    assert desk.scene.clusters[0].grammar.width == pytest.approx(2 * width, rel=0.01)
    assert not Preview(desk.sheet("wall")).pieces(desk.edit("wall"))[1]
    assert "it has edits" in refused("facade", "wall.jpg", "--out=out")


def test_a_file_that_is_half_edited_elsewhere_is_never_written_over(desk):
    desk.path.write_text("{")
    for width in (10, 20):
        with pytest.raises(InputError, match="JSON"):
            desk.commit(rescaled(desk.scene, width))
    assert desk.path.read_text() == "{"


CHANGES = st.one_of(
    st.tuples(st.sampled_from(["group", "ungroup", "delete", "regroup", "confirm"]), st.just({})),
    st.tuples(
        st.just("set_structure"),
        st.fixed_dictionaries(
            {},
            optional={
                "rows": st.integers(1, 9),
                "cols": st.integers(1, 9),
                "top_cols": st.integers(1, 9),
                "arch": st.booleans(),
            },
        ),
    ),
    st.tuples(st.just("set_style"), st.fixed_dictionaries({"bar": st.floats(0, 0.5), "depth": st.floats(0, 0.5)})),
    st.tuples(st.sampled_from(["add", "move"]), st.tuples(*[st.floats(-50, 600)] * 4)),
)


@settings(max_examples=25)
@given(st.lists(st.tuples(CHANGES, st.sets(st.integers(0, 20), min_size=1, max_size=4)), max_size=6))
def test_any_edits_leave_a_scene_that_loads_and_builds(made, steps):
    scene, sheet, untouched = made.scene, made.sheet("wall"), made.scene.text()
    for (name, options), picks in steps:
        edit = Edit(scene, sheet)
        windows = sorted({edit.windows[pick % len(edit.windows)] for pick in picks if edit.windows})
        try:
            if name == "add":
                edit.add(options)
            elif windows:
                edit.move({windows[0]: options}) if name == "move" else getattr(edit, name)(windows, **options)
        except InputError:
            continue
        scene = edit.result
    assert Scene.model_validate_json(scene.text()).text() == scene.text() and made.scene.text() == untouched
    assert {one.cluster for one in scene.instances} == {cluster.id for cluster in scene.clusters}
    assert all(np.isfinite(piece.corners).all() for piece in Preview(sheet).pieces(Edit(scene, sheet))[0])
