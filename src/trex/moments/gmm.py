"""The generalised method of moments."""

from collections.abc import Callable
from dataclasses import replace
from functools import partial

import numpy as np
from numpy.typing import ArrayLike

from trex._checks import aligned, column_labels, require_choice, row_labels
from trex._linalg import column_means, standard_errors
from trex._typing import Array
from trex.inference.options import Vcov, resolve
from trex.moments.antitonic import ResidualModel, learned_step
from trex.moments.criterion import Criterion, Minimum, mean_covariance, remembered
from trex.moments.inputs import (
    Bounds,
    RowFunction,
    Start,
    aligned_clusters,
    as_rows,
    column_names,
    read_parameters,
)
from trex.moments.result import GMMResult, MomentResult
from trex.moments.search import jacobian
from trex.moments.weighting import check_order, efficient_root, given_root

_WEIGHTINGS = ("two-step", "iterated", "identity")
_MAX_REWEIGHTINGS = 200
_SETTLED = 1e-7  # in widths, which are about standard errors
_FIRST_TOLERANCE = 1e-4  # the first step's error reaches the second only through W


def gmm(
    moments: Callable[[Array], ArrayLike],
    start: Start,
    weighting: str | ArrayLike = "two-step",
    vcov: Vcov = "robust",
    *,
    bounds: Bounds = None,
    instruments: ArrayLike | None = None,
    loss: str = "squared",
) -> GMMResult | MomentResult:
    """Estimate θ from the moment conditions E gᵢ(θ) = 0.

    θ̂ minimises ḡ′Wḡ, where ḡ is the mean of the rows gᵢ(θ). Its covariance is ΛSΛ′, where
    Λ = −(G′WG)⁻¹G′W, G = ∂ḡ/∂θ′, and S is the covariance of ḡ, from uncentred rows (Hansen, 1982).

    Parameters
    ----------
    moments
        ``moments(theta)`` returns the rows gᵢ(θ), of shape (n, q); a data frame names them.
        With `instruments` it returns the n residuals uᵢ(θ) instead, and gᵢ = zᵢuᵢ.
    start
        k starting values; a dict names the parameters. `moments` gets them as an array.
    weighting
        ``"two-step"`` starts from W = I, or from 2SLS if there are `instruments`, and solves again
        with W = S⁻¹. ``"iterated"`` repeats that until θ̂ settles. ``"identity"`` or a (q, q)
        matrix fixes W. A data frame is matched with the moments by name.
    vcov
        ``"robust"``, ``"HC0"``, ``trex.Cluster(ids)`` or ``trex.HAC(lags)``, for both S and W.
    bounds
        A pair (low, high) for each parameter, in a list or a dict. None leaves a side open.
    instruments
        The rows zᵢ, of shape (n, q). No constant is added. If they and the residuals are pandas
        objects, rows are matched by index.
    loss
        With `instruments`, ``"antitonic"`` makes the second step replace u by a cross-fitted score
        ψ(u). This needs u independent of z; the summary tests that against nonlinear 2SLS.

    Returns
    -------
    GMMResult
        With the learned score, a `MomentResult` that has `baseline`, `contrast` and `psi`.

    Examples
    --------
    A Poisson law has one parameter for its mean and its variance.

    >>> y = np.random.default_rng(0).poisson(3.0, 5000)
    >>> def moments(theta):
    ...     return np.column_stack([y - theta[0], (y - theta[0]) ** 2 - theta[0]])
    >>> fit = gmm(moments, {"rate": 1.0})
    >>> fit.params.round(1).to_dict(), fit.j_test.df
    ({'rate': 3.0}, 1)
    """
    require_choice("loss", loss, ("squared", "antitonic"))
    name = weighting if isinstance(weighting, str) and weighting in _WEIGHTINGS else "given"
    if loss == "antitonic" and (instruments is None or name != "two-step"):
        raise ValueError(
            "loss='antitonic' needs instruments, with moments returning the residuals, and sets "
            "its own weights: leave weighting at 'two-step'."
        )
    parameters = read_parameters(start, bounds)
    function = RowFunction(moments, "moments", parameters)
    # Each weight matrix and covariance asks again for the rows at the latest estimate.
    output = remembered(function, most=1)
    nobs, count = output(parameters.start).shape
    labels, index = function.columns, function.index
    means: Callable[[Array], Array] = column_means
    if instruments is not None:
        z = _read_instruments(aligned("instruments", instruments, index), function.shape)
        labels, count, means = column_labels(instruments), z.shape[1], partial(np.dot, z.T / nobs)
        index = row_labels(instruments) if index is None else index
    names, root = labels or column_names(None, count), np.eye(count)
    if instruments is not None and name != "identity":
        root = efficient_root(z.T @ z, names, "any θ")
    check_order(count, parameters.names)
    if name == "given":
        root = given_root(weighting, count, labels, _WEIGHTINGS)
    vcov = resolve(aligned_clusters(vcov, index), nobs)

    def rows(theta: Array) -> Array:
        return output(theta) if instruments is None else z * output(theta)

    def mean(theta: Array) -> Array:
        at_start = np.array_equal(theta, parameters.start)
        return (means(output(theta)) if at_start else function.summary(means, theta)).ravel()

    criterion = Criterion(
        remembered(mean),
        remembered(lambda theta: mean_covariance(rows(theta), vcov, 0)),
        parameters,
        names,
        nobs,
    )

    method, tested = f"GMM, {name} weights", None
    if loss == "antitonic":
        method, minimum = "Nonlinear 2SLS", criterion.minimise(root, criterion.start())
    elif count == len(parameters.names):
        method, (minimum, root) = "GMM, exactly identified", _solve(criterion)
    elif name in ("two-step", "iterated"):
        first = replace(criterion, tolerance=_FIRST_TOLERANCE).minimise(root, criterion.start())
        minimum, root, tested = _reweight(criterion, first, iterate=name == "iterated")
    else:
        minimum = criterion.minimise(root, criterion.start())
    sampling = mean_covariance(rows(minimum.theta), vcov, len(parameters.names))
    tested = criterion.covariance(minimum.theta).matrix if tested is None else tested
    fit = GMMResult(method=method, **criterion.conclude(minimum, root, sampling, tested))
    if loss == "squared":
        return fit

    def residuals(theta: Array) -> Array:
        return function(theta)[:, 0]

    def regressors(theta: Array) -> Array:
        return -jacobian(residuals, theta, minimum.steps, parameters)

    model = ResidualModel(
        residuals, regressors, z @ root.T, residuals(parameters.start), parameters, np.ones(nobs)
    )
    step = learned_step(model, fit.estimates)
    return MomentResult(method="GMM, learned score", **step.fields(fit, vcov))


def _read_instruments(instruments: ArrayLike, residual_shape: tuple[int, ...]) -> Array:
    z = as_rows(instruments, "instruments")
    if residual_shape != (len(z), 1):
        raise ValueError(
            f"With instruments of shape {z.shape}, moments must return {len(z)} residuals; "
            f"its output has shape {residual_shape}."
        )
    return z


def _solve(criterion: Criterion) -> tuple[Minimum, Array]:
    """With q = k every W gives the same θ̂, so take one that is well scaled and never singular."""
    root = np.diag(1 / standard_errors(criterion.covariance(criterion.parameters.start).matrix))
    return criterion.minimise(root, criterion.start()), root


def _reweight(
    criterion: Criterion, minimum: Minimum, iterate: bool
) -> tuple[Minimum, Array, Array]:
    """Solve again with W = S⁻¹. Returns the minimum, the root of the last W, and its S."""
    if iterate:
        # A search that stopped short would look like one that had settled.
        criterion = replace(criterion, tolerance=_SETTLED / 1_000)
    for _ in range(_MAX_REWEIGHTINGS):
        previous, root = minimum.theta, criterion.efficient_root(minimum.theta)
        minimum = criterion.minimise(root, minimum)
        settled = np.all(np.abs(minimum.theta - previous) <= _SETTLED * minimum.steps.widths)
        if settled or not iterate:
            break
    else:
        minimum = minimum._replace(converged=False)
    return minimum, root, criterion.covariance(previous).matrix
