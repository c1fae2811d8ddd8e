"""GMM and SMM give the fit of plain arrays in every container, and match names by name."""

from itertools import cycle

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest
from numpy.testing import assert_allclose

import trex

RNG = np.random.default_rng(0)
Y, X = RNG.normal(1, 2, 300), RNG.normal(size=300)
Z = pd.DataFrame({"one": 1.0, "x": X, "square": X**2})
NAMES, TURNED = ["mean", "square", "size"], ["size", "mean", "square"]
WEIGHT = pd.DataFrame(np.cov(RNG.normal(size=(3, 9))), NAMES, NAMES)
IDS = pd.Series(np.arange(300) // 5)
START = {"mu": 0.5, "sd": 1.5}
TABLES = pytest.mark.parametrize("table", [pd.DataFrame, pl.DataFrame, pa.table])


def rows(y):
    return {"mean": y, "square": y**2, "size": np.abs(y)}


def conditions(theta):
    u = Y - theta[0]
    return {"mean": u, "square": u**2 - theta[1] ** 2, "size": np.abs(u) - 0.8 * theta[1]}


def frame(theta):
    return pd.DataFrame(conditions(theta))


def array(theta):
    return np.column_stack(list(conditions(theta).values()))


def simulate(theta, rng):
    return pd.DataFrame(rows(theta[0] + X + theta[1] * rng.normal(size=300)))


def shuffled(values):
    return values.sample(frac=1, random_state=0)


def assert_same(fit, reference):
    assert_allclose(fit.params, reference.params, rtol=1e-6)
    assert_allclose(fit.bse, reference.bse, rtol=1e-6)


@TABLES
def test_moments_and_weights_are_matched_by_name(table):
    orders = cycle([NAMES, TURNED])

    def moments(theta):
        return table({name: conditions(theta)[name] for name in next(orders)})

    fit = trex.gmm(moments, START, WEIGHT.loc[NAMES[::-1], TURNED])
    assert fit.moment_names == tuple(NAMES)
    assert_same(fit, trex.gmm(array, START, WEIGHT.to_numpy()))


def test_weights_may_use_the_default_names_of_moments():
    names = ["moment0", "moment1", "moment2"]
    weight = pd.DataFrame(WEIGHT.to_numpy(), names, names).iloc[::-1, ::-1]
    assert_same(trex.gmm(array, START, weight), trex.gmm(array, START, WEIGHT.to_numpy()))


def test_instruments_and_clusters_are_matched_by_index():
    def fit(box, z, ids):
        return trex.gmm(
            lambda t: box(Y - t[0] - t[1] * X), [0, 0], vcov=trex.Cluster(ids), instruments=z
        )

    reference = fit(np.array, Z.to_numpy(), IDS.to_numpy())
    assert_same(fit(pd.Series, shuffled(Z), IDS[::-1]), reference)
    assert_same(fit(np.array, Z, IDS[::-1]), reference)
    with pytest.raises(ValueError, match="instruments has the labels"):
        fit(pd.Series, Z.set_axis(Z.index + 1), IDS)


@pytest.mark.parametrize(
    "bounds",
    [
        pd.Series({"sd": (0, 1.6), "mu": (None, None)}),
        pd.DataFrame({"low": [0, -9], "high": [1.6, 9]}, ["sd", "mu"]),
    ],
)
def test_labelled_bounds_are_matched_by_name(bounds):
    fit = trex.gmm(array, pd.Series(START), bounds=bounds)
    assert fit.at_bounds == ("sd",)
    assert fit.params["sd"] == pytest.approx(1.6)


@TABLES
@pytest.mark.parametrize("conditional", [False, True])
def test_simulated_columns_are_matched_with_the_observed(table, conditional):
    options = {"n_sim": 1, "conditional": conditional, "progress": False}
    fit = trex.smm(
        lambda t, rng: table(simulate(t, rng)[TURNED].to_dict("list")),
        table(rows(Y)),
        START,
        weighting=WEIGHT.loc[TURNED, TURNED],
        **options,
    )
    reference = trex.smm(
        lambda t, rng: simulate(t, rng).to_numpy(),
        pd.DataFrame(rows(Y)).to_numpy(),
        START,
        weighting=WEIGHT.to_numpy(),
        **options,
    )
    assert_same(fit, reference)


def test_conditional_rows_are_matched_by_index():
    observed, options = pd.DataFrame(rows(Y)), {"n_sim": 1, "conditional": True}
    fit = trex.smm(lambda t, rng: shuffled(simulate(t, rng)), observed, START, **options)
    assert_same(fit, trex.smm(simulate, observed, START, **options))


@TABLES
def test_a_null_is_reported_as_missing(table):
    with pytest.raises(ValueError, match=r"has NaN.*row 299, column 1"):
        trex.gmm(lambda t: table({"a": Y - t, "b": [*X[1:].tolist(), None]}), [0])


@pytest.mark.parametrize(
    ("start", "options", "message"),
    [
        (pd.Series([1, 1], ["a", "a"]), {}, "repeats a name"),
        ({"mu": pd.NA, "sd": 1}, {}, "finite numbers"),
        (START, {"weighting": WEIGHT.rename(columns=str.upper)}, "weighting has the labels"),
    ],
)
def test_bad_labels_are_refused(start, options, message):
    with pytest.raises(ValueError, match=message):
        trex.gmm(frame, start, **options)


def test_a_reused_buffer_and_later_edits_change_nothing():
    buffer, start = np.empty((300, 3)), np.array([0.5, 1.5])

    def moments(theta):
        buffer[:] = array(theta)
        return buffer

    fit = trex.gmm(moments, start)
    buffer[:], start[:] = 0, 0
    assert_same(fit, trex.gmm(array, START))


def test_two_parameters_take_few_calls():
    calls = []

    def moments(theta):
        calls.append(theta)
        u = Y - theta[0]
        return np.column_stack([u, u**2 - theta[1], u**3])

    assert trex.gmm(moments, [0.5, 2]).converged
    assert len(calls) <= 50


def test_two_steps_end_in_one_place_from_any_start_even_if_one_moment_is_large():
    rng = np.random.default_rng(8)
    x, other = rng.standard_normal((2, 1_000))
    counts, z = rng.poisson(np.exp(0.2 + 0.5 * x)), np.column_stack([x**0, x, other, 100 * x**2])
    far, near = (
        trex.gmm(lambda b: z * (counts - np.exp(b[0] + b[1] * x))[:, None], start)
        for start in ([0, 0], [0.2, 0.5])
    )
    assert (abs(far.params - near.params) < 0.01 * near.bse).all()
