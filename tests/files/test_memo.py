import uuid

import numpy as np
from hypothesis import given
from hypothesis import strategies as st

from muntin.files.memo import Memo


@given(st.lists(st.tuples(st.booleans(), st.lists(st.integers(-9, 9), max_size=8)), max_size=6))
def test_two_users_of_a_memo_make_each_value_once(requests):
    name, made = f"test/{uuid.uuid4().hex}", []
    memos = [Memo(name, ("f4", (2,))) for _ in range(2)]
    for which, wanted in requests:
        keys = np.array(wanted, np.int64)

        def make(missing, keys=keys):
            made.extend(keys[missing].tolist())
            return [np.array([key, -key]) for key in keys[missing]]

        assert memos[which].get(keys, make).tolist() == [[key, -key] for key in wanted]
        memos[which].save()
    assert sorted(made) == sorted({key for _, wanted in requests for key in wanted})
