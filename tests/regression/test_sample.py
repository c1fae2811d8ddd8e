"""The rows that stand in for a large design."""

import dask.array as da
import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from numpy.testing import assert_allclose, assert_array_equal

from trex.regression.design import build_design

N = 150_000


def with_dummy(rows, seed=0):
    rng = np.random.default_rng(seed)
    x = rng.normal(size=(N, 3))
    x[:, 2] = np.isin(np.arange(N), rng.choice(N, rows, replace=False))
    return x


def sample_of(x, weights=None):
    return build_design(x, np.ones(len(x)), weights).sampler.sample


def test_ordinary_regressors_get_an_even_sample():
    positions, _, counts = sample_of(with_dummy(N // 3))
    assert len(positions) == 12_000
    assert_allclose(counts, N / 12_000)


@pytest.mark.parametrize("rows", [1, 7, 300])
def test_every_row_of_a_rare_dummy_is_held_and_stands_for_itself(rows):
    x = with_dummy(rows)
    positions, held, counts = sample_of(x)
    assert_array_equal(held, x[positions])
    assert_allclose(counts[held[:, 2] == 1], np.ones(rows))


def test_a_rare_base_level_is_held_too():
    level = np.where(np.arange(N) % 5_000 == 17, 0, 1 + np.arange(N) % 2)
    positions = sample_of(np.eye(3)[level, 1:]).positions
    assert (level[positions] == 0).sum() == 30


@settings(max_examples=15, deadline=None, derandomize=True)
@given(rows=st.integers(1, 3_000), seed=st.integers(0, 99), weighted=st.booleans())
def test_the_sample_is_nearly_orthonormal_in_the_whole_designs_coordinates(rows, seed, weighted):
    x = with_dummy(rows, seed)
    x[:, 0] = np.exp(1.5 * x[:, 0])
    weights = np.random.default_rng(seed).uniform(0.2, 3, N) if weighted else None
    sizes = np.linalg.eigvalsh(build_design(x, np.ones(N), weights).sample().gram())
    assert 0.7 < sizes[0] <= sizes[-1] < 1.4


def test_the_sample_is_the_same_in_other_units_and_in_dask():
    x = with_dummy(900)
    here = sample_of(x)
    for other in sample_of(x * [1e-6, -3, 1e5] + 7), sample_of(da.from_array(x, (41_000, 3))):
        assert_array_equal(other.positions, here.positions)
        assert_allclose(other.counts, here.counts, rtol=1e-6)
