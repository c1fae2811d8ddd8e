"""The array door: regressions as scikit-learn estimators."""

from abc import ABC, abstractmethod
from dataclasses import fields, replace
from functools import partial
from typing import Any, Literal, Self

import numpy as np
from numpy.typing import ArrayLike
from sklearn.base import BaseEstimator, RegressorMixin
from sklearn.utils.validation import check_is_fitted, validate_data

from trex._arrays import unmasked
from trex._checks import (
    ambiguous_order,
    as_floats,
    beside,
    require_choice,
    require_level,
    row_labels,
)
from trex._typing import Array, Column, Index
from trex.frames import with_text_labels
from trex.inference.options import Vcov, map_clusters
from trex.regression.design import build_design
from trex.regression.fit import build_model
from trex.regression.losses import Antitonic, Loss, LossOption, Target, resolve_loss
from trex.regression.post.result import fit_regression
from trex.rows import is_dask


class _Regression(RegressorMixin, BaseEstimator, ABC):
    fit_intercept: bool
    vcov: Vcov
    leverage: str | None
    # An unfitted estimator that an earlier release pickled has neither of these.
    spread: str | None = None
    target: Target = "auto"

    @abstractmethod
    def _loss(self) -> Loss:
        """The loss, with every option resolved."""

    def fit(self, X: ArrayLike, y: ArrayLike, sample_weight: ArrayLike | None = None) -> Self:
        """Fit to X of shape (n, p), without a column of ones, and y of shape (n,).

        NumPy arrays, memory maps and Dask arrays are read in blocks and never copied.
        `sample_weight` holds sampling weights: each multiplies its row's loss, and their overall
        scale does not matter. A redundant column gets the coefficient 0. If X is a frame with
        its own index, any Series is matched to it by label.
        """
        loss = self._loss()
        require_choice("fit_intercept", self.fit_intercept, (True, False))
        index = row_labels(X)
        x, y = self._checked(with_text_labels(X), beside(index, "y", y))
        weights: Column = beside(index, "sample_weight", sample_weight)
        if weights is not None and not is_dask(weights):
            weights = as_floats("sample_weight", weights)
        vcov = map_clusters(self.vcov, partial(beside, index, "cluster"))
        design = build_design(x, y, weights, bool(self.fit_intercept), self.leverage)
        names = getattr(self, "feature_names_in_", [f"x{j}" for j in range(x.shape[1])])
        fit = fit_regression(build_model(design, loss, self.spread), list(names), vcov)
        self.result_ = replace(fit, row_labels=index)

        solution, first = self.result_.solution, int(design.intercept)
        kept = self._kept
        self.beta_ = np.zeros(x.shape[1] + first)
        self.beta_[kept] = solution.beta
        self.covariance_ = np.zeros((len(self.beta_),) * 2)
        self.covariance_[kept[:, None], kept] = self.result_.covariance.matrix
        self.std_errors_ = np.sqrt(np.maximum(self.covariance_.diagonal(), 0))
        self.coef_, self.intercept_ = self.beta_[first:], float(self.beta_[0]) if first else 0.0
        self.score_, self.info_ = solution.psi, solution.information
        errors = solution.errors
        self.residuals_ = errors.copy() if errors is solution.resid else errors
        self.fitted_values_ = design.y - self.residuals_
        self.converged_, self.n_iter_ = solution.converged, max(solution.n_iter, 1)
        return self

    def predict(self, X: ArrayLike) -> Column:
        """`intercept_ + X @ coef_`. For intervals use `result_.predict`."""
        check_is_fitted(self)
        X = with_text_labels(X) if hasattr(self, "feature_names_in_") else X
        x = validate_data(self, unmasked("X", X), reset=False, skip_check_array=is_dask(X))
        return x @ self.coef_ + self.intercept_

    def score(self, X: ArrayLike, y: ArrayLike, sample_weight: ArrayLike | None = None) -> float:
        """The R² of `predict`. Any Series must have its rows in the order of X's."""
        # To reorder them would undo the shuffle of a permutation test.
        for name, values in ("y", y), ("sample_weight", sample_weight):
            if row_labels(values) is None:
                continue
            if not beside(row_labels(X), name, values).equals(values):
                raise ambiguous_order(name)
        return super().score(X, unmasked("y", y), sample_weight)

    def confidence_interval(self, level: float = 0.95) -> Array:
        """Wald intervals for `beta_`, one row of lower and upper bounds a coefficient."""
        check_is_fitted(self)
        require_level("level", level)
        interval = np.zeros((len(self.beta_), 2))
        interval[self._kept] = self.result_.conf_int(1 - level)
        return interval

    @property
    def _kept(self) -> Index:
        """The places in `beta_` of the columns that are not redundant."""
        design = self.result_.solution.design
        return np.append(np.arange(int(design.intercept)), design.kept + design.intercept)

    def _checked(self, X: Any, y: Any) -> tuple[Column, Column]:
        X, y = unmasked("X", X), unmasked("y", y)
        if is_dask(X):
            if X.ndim != 2:
                raise ValueError(f"X has shape {X.shape}; give a matrix, one row an observation.")
            # A Dask array can be assigned to, but copying one costs nothing.
            y = y.copy() if is_dask(y) else as_floats("y", y)
            return validate_data(self, X.copy(), y, skip_check_array=True)
        if getattr(y, "dtype", None) == np.object_:
            y = as_floats("y", y)
        # The design finds NaN and infinity in X, in a pass that it makes anyway.
        return validate_data(self, X, y, ensure_all_finite=False, y_numeric=True)


class AntitonicScoreMatchingRegression(_Regression):
    """Linear regression with the convex loss that suits the errors best, learned from residuals.

    Parameters
    ----------
    fit_intercept
        Whether to add an intercept.
    vcov
        As in `trex.regress`, with clusters given as arrays.
    leverage
        "bounded" lowers the weight of rows with outlying regressors.
    target, spread
        As in `trex.regress`, without a formula for the spread.
    pilot, alt_iter, k, kernel_grid_size, max_iter, tol, symmetric, bandwidth, intercept, cross_fit
        As in `trex.Antitonic`.

    Attributes
    ----------
    beta_, std_errors_, covariance_
        With the intercept first.
    coef_, intercept_, residuals_, fitted_values_, converged_, n_iter_
        As their names say.
    score_
        The learned ψ, with `derivative` and `loss`. `result_.psi` gives the equation
        that it solves.
    info_
        The antitonic information, mean ψ².
    result_
        The result that `trex.regress` would give. It refers to X and y, and does not copy them.

    Examples
    --------
    >>> import trex
    >>> data = trex.datasets.clean_example()
    >>> model = trex.AntitonicScoreMatchingRegression().fit(data[["x"]], data["y"])
    >>> model.beta_.round()
    array([1., 2.])
    """

    def __init__(
        self,
        *,
        fit_intercept: bool = True,
        pilot: Literal["lad", "ols"] | ArrayLike = "lad",
        alt_iter: int = Antitonic.alt_iter,
        k: int | None = None,
        kernel_grid_size: int | None = None,
        max_iter: int = Antitonic.max_iter,
        tol: float = Antitonic.tol,
        symmetric: bool | Literal["auto"] = "auto",
        bandwidth: float | Literal["auto", "nrd0"] = "auto",
        intercept: float | Literal["median", "mean"] | None = None,
        target: Target = "auto",
        cross_fit: bool = False,
        vcov: Vcov = "robust",
        leverage: str | None = None,
        spread: str | None = None,
    ) -> None:
        self.fit_intercept = fit_intercept
        self.pilot = pilot
        self.alt_iter = alt_iter
        self.k = k
        self.kernel_grid_size = kernel_grid_size
        self.max_iter = max_iter
        self.tol = tol
        self.symmetric = symmetric
        self.bandwidth = bandwidth
        self.intercept = intercept
        self.target = target
        self.cross_fit = cross_fit
        self.vcov = vcov
        self.leverage = leverage
        self.spread = spread

    def _loss(self) -> Loss:
        options = {field.name: getattr(self, field.name) for field in fields(Antitonic)}
        return resolve_loss(Antitonic(**options))


class MRegression(_Regression):
    """Linear regression with any loss: minimise Σ wᵢ ℓ(yᵢ − xᵢ′β).

    Its attributes are those of `AntitonicScoreMatchingRegression`.

    Parameters
    ----------
    loss
        "huber", "squared", "absolute", "antitonic", or any loss that `trex.regress` takes.
    fit_intercept, vcov, leverage, spread
        As in `AntitonicScoreMatchingRegression`.
    max_iter, tol
        The most steps, and the squared distance from the minimum, in standard errors, at which to
        stop. A `trex.Antitonic` loss has its own.

    Examples
    --------
    >>> import trex
    >>> data = trex.datasets.contaminated_example()
    >>> trex.MRegression(loss="huber").fit(data[["x"]], data["y"]).beta_.round(4)
    array([0.8793, 1.5439])
    """

    def __init__(
        self,
        loss: LossOption = "huber",
        *,
        fit_intercept: bool = True,
        vcov: Vcov = "robust",
        leverage: str | None = None,
        spread: str | None = None,
        max_iter: int = 200,
        tol: float = 1e-8,
    ) -> None:
        self.loss = loss
        self.fit_intercept = fit_intercept
        self.vcov = vcov
        self.leverage = leverage
        self.spread = spread
        self.max_iter = max_iter
        self.tol = tol

    def _loss(self) -> Loss:
        return resolve_loss(self.loss, "auto", self.max_iter, self.tol)
