"""Arrays that share a buffer with their extensions."""

import numpy as np
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_array_equal

from gramian import _appendable

N = _appendable._FEWEST_ROWS
STEPS = st.tuples(
    st.integers(0, 9), st.sampled_from([0, 1, 2, N // 10]), st.booleans(), st.booleans()
)


@given(st.lists(STEPS, max_size=20))
def test_no_array_or_view_of_one_ever_changes(steps):
    first = np.arange(2.0 * N).reshape(N, 2)
    arrays, views = [(_appendable.copy(first), first)], []
    for which, count, value, is_kept in steps:
        head, expected = arrays[which % len(arrays)]
        later = np.full((count, 2), float(value))
        both, expected = _appendable.appended(head, later), np.r_[expected, later]
        assert _appendable.begins_with(both, head)
        if is_kept:
            arrays.append((both, expected))
        elif which % 2:
            views.append((both[-3:, 1], expected[-3:, 1]))
        del both
    for found, expected in arrays + views:
        assert_array_equal(found, expected)
    for one, expected in arrays:
        for another, head in arrays:
            wanted = np.array_equal(expected[: len(head)], head)
            assert _appendable.begins_with(one, another) == wanted


def test_rows_are_copied_only_while_others_are_in_their_place():
    head, ones = _appendable.copy(np.zeros(N)), np.ones(1)
    both = _appendable.appended(head, ones)
    assert np.shares_memory(both, head)
    assert np.shares_memory(_appendable.appended(head, ones), head)
    assert not np.shares_memory(_appendable.appended(head, 2 * ones), head)
    del both
    assert np.shares_memory(_appendable.appended(head, 2 * ones), head)
