import json
from random import Random

import jsonschema
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from muntin.files.errors import InputError
from muntin.grammar.random_window import random_window
from muntin.grammar.render_window import render_window
from muntin.grammar.structure import TYPES, Structure
from muntin.grammar.window import Window


@st.composite
def structures(draw):
    rows, cols = draw(st.integers(1, 12)), draw(st.integers(1, 12))
    transom = draw(st.floats(0.1, 0.9)) if rows == 2 else None
    return Structure(rows, cols, transom, draw(st.integers(1, cols)) if rows > 1 else cols, draw(st.booleans()))


@given(structures(), st.floats(0.2, 5), st.floats(0.2, 5))
def test_a_structure_survives_the_tree(structure, width, height):
    window = Window.from_structure(structure, width, height)
    back = Window.model_validate_json(window.model_dump_json()).structure()
    assert vars(back) == pytest.approx(vars(structure))
    assert len(list(window.panes())) == structure.top_cols + (structure.rows - 1) * structure.cols


@given(structures())
def test_a_tree_survives_type_and_parameters(structure):
    kind, parameters = Window.from_structure(structure, 1, 2).to_parameters((4, 6, 58, 60))
    back = Window.from_parameters(kind, parameters, 1, 2).structure()
    assert (back.rows, back.cols, back.transom) == pytest.approx((structure.rows, structure.cols, structure.transom))


def test_parameters_by_hand():
    structure = Structure(2, 4, 0.25)
    assert TYPES[structure.type] == "2x3+"
    assert structure.parameters((2, 4, 62, 44)) == (2, 4, 62, 44, 15, 10)


def test_columns_may_hold_rows():
    rows = {"kind": "rows", "sizes": [1, 3], "bars": [0.02], "parts": [{}, {}]}
    layout = {"kind": "columns", "sizes": [1, 1], "bars": [0.05], "parts": [rows, {"kind": "cell"}]}
    window = Window.model_validate({"width": 1, "height": 2, "border": {"frame": {"layout": layout}}})
    assert window.structure() == Structure(2, 2, 0.25, 2, False)


def test_the_published_schema_is_current_and_fits_random_windows(checkout):
    schema = json.loads((checkout / "grammar" / "window.schema.json").read_text())
    assert schema == Window.model_json_schema()
    for seed in range(10):
        jsonschema.validate(random_window(Random(seed)).model_dump(), schema)


@pytest.mark.parametrize(
    ("change", "cause"),
    [
        ({"width": -1}, "width"),
        ({"colour": "red"}, "colour"),
        ({"format": 2}, "format"),
        ({"arch": 3}, "higher than"),
        ({"border": {"frame": {"width": 0.6}}}, "no glass"),
        ({"border": {"frame": {"layout": {"kind": "rows", "sizes": [1, 1], "bars": [], "parts": []}}}}, "parts need"),
    ],
)
def test_a_bad_file_is_named_with_its_cause(tmp_path, change, cause):
    (tmp_path / "w.json").write_text(json.dumps({"width": 1, "height": 2} | change))
    with pytest.raises(InputError, match=rf"w\.json.*{cause}"):
        Window.load(tmp_path / "w.json")


def test_a_saved_window_loads(tmp_path):
    (window := random_window(Random(1))).save(tmp_path / "w.json")
    assert Window.load(tmp_path / "w.json") == window


@given(structures(), st.integers(0, 10**6))
def test_any_window_renders_repeatably_with_its_own_counts(structure, seed):
    window = Window.from_structure(structure, 1.3, 1.9)
    (first, seen), (second, _) = render_window(window, Random(seed)), render_window(window, Random(seed))
    assert first.shape == (96, 96, 3) and first.std() > 1 and np.array_equal(first, second)
    assert (seen.rows, seen.cols, seen.top_cols) == (structure.rows, structure.cols, structure.top_cols)


def test_the_bar_is_drawn_where_the_label_says():
    window, profile = Window.from_structure(Structure(2, 1, 0.3), 1.2, 1.8), np.zeros(21)
    for seed in range(80):
        tile, seen = render_window(window, Random(seed))
        rows, at = tile[:, 36:60].mean((1, 2)), round(16 + 64 * seen.transom - 0.5)
        profile += abs(rows[at - 10 : at + 11] - (rows[at - 14 : at + 7] + rows[at - 6 : at + 15]) / 2)
    assert abs(profile.argmax() - 10) <= 1


def test_random_windows_cover_every_type():
    assert {random_window(Random(seed)).structure().type for seed in range(400)} == set(range(9))
