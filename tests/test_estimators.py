import tracemalloc

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest
from scipy import stats
from sklearn.model_selection import GridSearchCV, cross_val_score
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler
from sklearn.utils.estimator_checks import check_estimator

import trex
from trex import AntitonicScoreMatchingRegression, MRegression

rng = np.random.default_rng(0)
X = rng.normal(size=(300, 3))
Y = 1 + X @ [1, 2, 3] + rng.standard_t(3, 300)
ESTIMATORS = [AntitonicScoreMatchingRegression, MRegression]


@pytest.mark.parametrize("estimator", ESTIMATORS)
def test_scikit_learns_checks(estimator):
    reason = (
        "Weights are sampling weights, not counts of repeated rows, and the check's data has "
        "more columns than rows, which leaves no residuals to learn a scale or a score from."
    )
    declared = {"check_sample_weight_equivalence_on_dense_data": reason}
    results = check_estimator(estimator(), expected_failed_checks=declared, on_skip=None)
    assert sum(result["status"] == "passed" for result in results) > 45


@pytest.mark.parametrize("estimator", ESTIMATORS)
def test_pipelines_searches_and_cross_validation(estimator):
    pipeline = make_pipeline(StandardScaler(), estimator())
    np.testing.assert_allclose(
        pipeline.fit(X, Y).predict(X), estimator().fit(X, Y).fitted_values_, atol=1e-4
    )
    assert cross_val_score(pipeline, X, Y).mean() > 0.7
    search = GridSearchCV(estimator(), {"fit_intercept": [False, True]}).fit(X, Y + 5)
    assert search.best_params_ == {"fit_intercept": True}


def test_the_call_that_the_book_opens_with():
    data = trex.datasets.clean_example()
    x, y, u = data["x"].to_numpy(), data["y"].to_numpy(), np.linspace(-1, 1, 5)
    model = AntitonicScoreMatchingRegression(
        pilot="lad", alt_iter=2, k=1200, kernel_grid_size=2048, max_iter=200, tol=1e-6
    ).fit(x[:, None], y)
    np.testing.assert_allclose(model.beta_, [1, 2], atol=0.15)
    np.testing.assert_allclose(model.score_(u), -u, atol=0.25)
    assert (model.score_.derivative(u) < 0).all()


def test_both_doors_give_one_fit():
    frame = pd.DataFrame(X, columns=list("abc"))
    model = AntitonicScoreMatchingRegression().fit(frame, Y)
    fit = trex.regress("y ~ a + b + c", frame.assign(y=Y))
    pd.testing.assert_frame_equal(model.result_.tidy(), fit.tidy())
    margin = stats.t.ppf(0.95, 296) * fit.bse
    np.testing.assert_allclose(model.confidence_interval(0.9)[:, 1], fit.params + margin)


def test_a_redundant_column_gets_zero():
    model, plain = MRegression().fit(X[:, [0, 0, 1]] * [1, 3, 1], Y), MRegression().fit(X[:, :2], Y)
    np.testing.assert_allclose(model.beta_, np.insert(plain.beta_, 2, 0))
    np.testing.assert_allclose(model.std_errors_, np.insert(plain.std_errors_, 2, 0))


def test_x_is_not_copied():
    x = np.random.default_rng(0).normal(size=(400_000, 40))
    y = x[:, 0] + np.random.default_rng(1).standard_t(3, len(x))
    tracemalloc.start()
    AntitonicScoreMatchingRegression().fit(x, y)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < 0.9 * x.nbytes


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"pilot": "median"}, "'lad', 'ols'"),
        ({"pilot": [np.nan] * 4}, "finite coefficients"),
        ({"intercept": "mode"}, "'median', 'mean'"),
        ({"intercept": 1}, "between 0 and 1"),
        ({"alt_iter": 0}, "alt_iter=0"),
        ({"leverage": True}, "None, 'bounded'"),
        ({"fit_intercept": "no"}, "fit_intercept='no'"),
    ],
)
def test_bad_options_are_named(options, message):
    with pytest.raises(ValueError, match=message):
        AntitonicScoreMatchingRegression(**options).fit(X, Y)


def test_limits_are_named():
    with pytest.raises(ValueError, match="the limit is 2,000"):
        MRegression().fit(np.zeros((3, 2001)), np.zeros(3))
    with pytest.raises(ValueError, match="needs at least 18 rows"):
        AntitonicScoreMatchingRegression(cross_fit=True).fit(X[:17], Y[:17])
    with pytest.raises(ValueError, match="rescale it"):
        MRegression().fit(X, Y * 1e100)
    with pytest.raises(ValueError, match="nothing to fit"):
        MRegression(fit_intercept=False).fit(0 * X, Y)


@pytest.mark.parametrize("n", [300, 20_000])
@pytest.mark.parametrize("edit", [lambda x, y: x.__imul__(2), lambda x, y: y.__setitem__(7, 99)])
def test_editing_the_arrays_after_the_fit_is_noticed(n, edit):
    rng = np.random.default_rng(0)
    x = rng.normal(size=(n, 2))
    y = x.sum(axis=1) + rng.normal(size=n)
    result = MRegression().fit(x, y).result_
    edit(x, y)
    for use in (
        lambda: result.ols,
        lambda: result.fittedvalues,
        result.predict,
        result.summary,
        lambda: result.with_vcov("iid"),
    ):
        with pytest.raises(ValueError, match="edited after the fit"):
            use()


def test_numpy_booleans_are_booleans():
    for option in "fit_intercept", "symmetric", "cross_fit":
        for value in True, False:
            plain, numpy = (
                AntitonicScoreMatchingRegression(**{option: v}).fit(X, Y)
                for v in (value, np.bool_(value))
            )
            np.testing.assert_array_equal(plain.beta_, numpy.beta_)


def test_a_column_of_dates_is_named():
    frame = pd.DataFrame({"x": X[:, 0], "day": pd.date_range("2020-01-01", periods=len(X))})
    with pytest.raises(ValueError, match="'day'"):
        MRegression().fit(frame, Y)


def test_labelled_rows_and_columns_are_matched_by_name():
    frame = pd.DataFrame(X[:, :2], np.arange(len(X)) + 100, ["a", "b"])
    y, weights = pd.Series(Y, frame.index), pd.Series(np.exp(X[:, 0]), frame.index)
    ids = pd.Series(np.arange(len(X)) % 7, frame.index)
    plain = MRegression(vcov=trex.Cluster(ids)).fit(frame, y, weights)
    turned = MRegression(vcov=trex.Cluster(ids[::-1])).fit(frame, y[::-1], weights[::-1])
    np.testing.assert_array_equal(plain.covariance_, turned.covariance_)
    expected = plain.predict(frame)
    for new in frame[["b", "a"]], pl.from_pandas(frame[["b", "a"]]), pa.table(frame[["b", "a"]]):
        np.testing.assert_allclose(plain.result_.predict(new), expected)
    with pytest.raises(ValueError, match="no column 'b'"):
        plain.result_.predict(frame.rename(columns={"b": "c"}))


@pytest.fixture
def labelled():
    rng = np.random.default_rng(0)
    x = pd.DataFrame(rng.normal(size=(200, 2)), columns=[2019, 2020])
    return x, x @ [1, 3] + rng.normal(size=200), pd.Series(np.arange(200) // 10)


def test_masked_entries_and_durations_are_not_fitted_as_numbers(labelled):
    x, y, _ = (each.to_numpy() for each in labelled)
    model = trex.MRegression("squared")
    for arrays in (np.ma.masked_greater(x, 2), y), (x, np.ma.masked_greater(y, 2)):
        with pytest.raises(ValueError, match="NaN"):
            model.fit(*arrays)
    with pytest.raises(ValueError, match="NaN"):
        model.fit(x, pd.Series(y, dtype=object).mask(y > 2, pd.NA))
    for arrays in (x.astype("m8[s]"), y), (x, pd.Series(pd.to_timedelta(y, "s"))):
        with pytest.raises(ValueError, match="dates or durations"):
            model.fit(*arrays)
    with pytest.raises(ValueError, match="NaN"):
        model.fit(x, y).predict(np.ma.masked_greater(x, 2))


def test_series_are_matched_by_label_after_the_fit_too(labelled):
    x, y, firms = labelled
    shuffled = x.sample(frac=1, random_state=0)
    model, plain = (trex.MRegression("squared").fit(each, y) for each in (shuffled, x))
    assert model.score(shuffled, y[shuffled.index]) == pytest.approx(plain.score(x, y))
    with pytest.raises(ValueError, match="labels of X's rows in another order"):
        model.score(shuffled, y)
    one, other = (each.result_.with_vcov(trex.Cluster(firms)).bse for each in (model, plain))
    np.testing.assert_allclose(one, other)
    with pytest.raises(ValueError, match="labels of X's rows in another order"):
        model.fit(x, y[shuffled.index])
    with pytest.raises(ValueError, match="labels of X's rows in another order"):
        plain.result_.with_vcov(trex.Cluster(firms[shuffled.index]))


def test_columns_with_integer_labels_are_matched_by_them(labelled):
    x, y, _ = labelled
    model = trex.MRegression("squared").fit(x, y)
    np.testing.assert_allclose(model.result_.predict(x[[2020, 2019]]), model.predict(x))
    with pytest.raises(ValueError, match="same order"):
        model.predict(x[[2020, 2019]])


def test_a_group_with_no_variance_has_a_standard_error_of_zero_and_not_nan():
    for seed in range(20):
        rng = np.random.default_rng(seed)
        group = 1.0 * (rng.random((200, 1)) < 0.3)
        model = trex.MRegression("squared").fit(group, group[:, 0] * rng.normal(size=200))
        assert 0 <= model.std_errors_[0] < 1e-7 < model.std_errors_[1]
