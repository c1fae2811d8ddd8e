"""Each shortcut that saves time gives the fit that the long way gives."""

import tracemalloc

import numpy as np
import pytest
from numpy.testing import assert_allclose
from threadpoolctl import threadpool_limits

import trex
from trex import tuning
from trex.regression import plain_spread
from trex.regression.post.predict import SpreadCurve

ASM = trex.AntitonicScoreMatchingRegression


def simulate(kind, n):
    rng = np.random.default_rng(n)
    x = rng.normal(size=(n, 4))
    errors = rng.lognormal(size=n) if kind == "skewed" else rng.standard_t(4, n)
    if kind == "rare dummy":
        x[:, 3] = np.arange(n) % (n // 30) == 1
    sigma = {
        "constant": 1,
        "weak": np.exp(x[:, 0] / 8),
        "U shape": 0.5 + abs(x[:, 0]),
        "rare dummy": np.exp(x[:, 0] / 2 + x[:, 3]),
    }.get(kind, np.exp(x[:, 0] / 2))
    return x, x.sum(axis=1) + sigma * errors + (kind == "wrong line") * x[:, 1] ** 2


@pytest.mark.parametrize(
    "kind", ["constant", "weak", "varying", "U shape", "skewed", "wrong line", "rare dummy"]
)
def test_a_large_fit_is_the_same_without_its_shortcuts_and_in_any_row_order(kind, monkeypatch):
    x, y = simulate(kind, 80_000)
    quick = ASM().fit(x, y)
    order = np.random.default_rng(0).permutation(len(y))
    shuffled = ASM().fit(x[order], y[order])
    monkeypatch.setattr(tuning, "SETTLED_ERRORS", 0)
    monkeypatch.setattr(tuning, "IDLE_SPREAD", 0)
    monkeypatch.setattr(plain_spread, "_PLAIN", 0)
    monkeypatch.setattr(tuning, "ROUGH_MOVE", 0)
    for other in ASM().fit(x, y), shuffled:
        assert (abs(other.beta_ - quick.beta_) < 0.1 * quick.std_errors_).all()
        assert_allclose(other.std_errors_, quick.std_errors_, rtol=0.02)


@pytest.mark.parametrize("weighted", [False, True])
def test_a_large_fits_spread_has_geometric_mean_one_and_is_the_one_it_predicts_with(weighted):
    x, y = simulate("U shape", 80_000)
    weights = np.exp(x[:, 1] / 2) if weighted else None
    fit = ASM().fit(x, y, weights).result_
    assert np.average(np.log(fit.spread), weights=weights) == pytest.approx(0, abs=1e-9)
    bounds = fit.predict(x[:50], "prediction")
    ratio = np.asarray(bounds["upper"] - bounds["lower"]) / np.asarray(fit.spread)[:50]
    assert_allclose(ratio, ratio.mean(), rtol=1e-3)
    assert_allclose(SpreadCurve.of(fit.solution.spread)(x), fit.spread, rtol=1e-9)


@pytest.mark.parametrize("offset", [1e5, 1e8])
def test_a_large_offset_changes_no_slope_of_a_large_fit(offset):
    x, y = simulate("varying", 80_000)
    plain, moved = ASM().fit(x, y), ASM().fit(x + np.array([offset, 0, -offset, 0]), y)
    assert (abs(moved.coef_ - plain.coef_) < 0.01 * plain.std_errors_[1:]).all()
    assert_allclose(moved.std_errors_[1:], plain.std_errors_[1:], rtol=1e-3)


@pytest.mark.parametrize("kind", ["varying", "skewed"])
def test_a_fit_takes_less_than_a_third_of_the_memory_of_x(kind):
    x, y = simulate(kind, 1_000_000)
    x = np.column_stack([x, np.random.default_rng(0).random((len(y), 16))])
    tracemalloc.start()
    # Each thread has a block's temporaries of its own.
    with threadpool_limits(2, "blas"):
        ASM().fit(x, y)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < x.nbytes / 3


def test_the_pilot_is_not_rough_where_a_coefficient_rests_on_few_rows(monkeypatch):
    rng = np.random.default_rng(0)
    x = np.exp(2 * rng.normal(size=(60_000, 1)))
    x = np.column_stack([x, rng.normal(size=len(x)), np.arange(len(x)) % 2_000 == 1])
    y = np.sqrt(x[:, 0]) + np.exp(x[:, 1]) * rng.lognormal(size=len(x))
    quick = ASM().fit(x, y)
    monkeypatch.setattr(tuning, "ROUGH_MOVE", 0)
    assert_allclose(ASM().fit(x, y).beta_, quick.beta_, rtol=1e-9)


def test_the_rounds_stop_when_the_pilot_was_good_and_go_on_when_it_was_not():
    rng = np.random.default_rng(0)
    x = rng.normal(size=(2_000, 2))
    for errors, stops in (rng.standard_t(3, 2_000), True), (rng.uniform(size=2_000), False):
        one, five = (ASM(alt_iter=rounds, spread="constant").fit(x, errors) for rounds in (1, 5))
        assert np.array_equal(one.beta_, five.beta_) == stops


def test_leverage_weights_of_many_rows_are_those_of_the_true_distance():
    rng = np.random.default_rng(0)
    z = rng.normal(size=(60_000, 3))
    x = z @ [[1, 0.5, 0], [0, 1, -3], [0, 0, 10]] + [0, 50, 2_000]
    fit = trex.MRegression("squared", leverage="bounded").fit(x, z[:, 0] ** 2)
    weights = np.minimum(1, 9.348 / (z**2).sum(axis=1)) ** 2  # the 97.5% point of χ²(3)
    exact = trex.MRegression("squared").fit(x, z[:, 0] ** 2, weights)
    assert (abs(fit.beta_ - exact.beta_) < 0.5 * exact.std_errors_).all()


def test_bounded_leverage_hardly_depends_on_which_rows_its_sample_holds():
    rng = np.random.default_rng(0)
    x = rng.lognormal(size=(60_000, 3)) @ [[1, 0.5, 0], [0, 1, 2], [0, 0, 1]]
    y = np.sqrt(x).sum(axis=1) + rng.normal(size=len(x))
    one, other = (
        trex.MRegression("huber", leverage="bounded").fit(x[order], y[order])
        for order in (np.argsort(x[:, 0], kind="stable"), rng.permutation(len(y)))
    )
    assert (abs(one.beta_ - other.beta_) < 0.1 * one.std_errors_).all()
