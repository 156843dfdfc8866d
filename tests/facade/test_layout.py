import numpy as np
import shapely
from hypothesis import given
from hypothesis import strategies as st

from muntin.facade.build import CLEAR
from muntin.facade.layout import aligned, fitted, room

GABLE = shapely.Polygon([(0, 0), (12, 0), (12, 7), (6, 11), (0, 7)])


@given(st.integers(0, 2**32 - 1), st.integers(1, 40))
def test_fitted_boxes_lie_on_the_wall_and_apart(seed, count):
    rng = np.random.default_rng(seed)
    low = rng.uniform(-1, 11, (count, 2))
    wanted = np.c_[low, low + rng.uniform(0.3, 2.5, (count, 2))]
    boxes = fitted(wanted.copy(), GABLE)
    kept = ~np.isnan(boxes).any(1)
    shapes, borders = shapely.box(*boxes[kept].T), room(boxes, 0.08)[kept]
    assert shapely.contains(GABLE.buffer(-CLEAR), shapes).all()
    assert shapely.covers(shapely.box(*wanted[kept].T), shapes).all()
    gaps = shapely.distance(shapes[:, None], shapes) + 9 * np.eye(len(shapes))
    assert (gaps > CLEAR).all() and (gaps >= borders[:, None] + borders - 1e-9).all()


@given(st.integers(0, 2**32 - 1))
def test_a_shaky_grid_is_made_straight_and_a_stray_stays(seed):
    centres = np.array([(x, y) for y in (2, 5.3, 8.6) for x in (2, 4.5, 7, 9.5)] + [(3.3, 3.7)])
    boxes = np.c_[centres - (0.6, 0.9), centres + (0.6, 0.9)] + np.random.default_rng(seed).uniform(
        -0.03, 0.03, (13, 4)
    )
    lined = aligned(boxes, np.zeros(13, int), np.tile((1.2, 1.8), (13, 1))).round(9)
    assert [len(set(side)) for side in lined.T] == [5, 4, 5, 4] and np.abs(lined - boxes).max() < 0.08
