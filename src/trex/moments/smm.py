"""The simulated method of moments."""

from collections.abc import Callable
from dataclasses import replace
from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike
from tqdm import tqdm

from trex._checks import column_labels, matching, require_count, row_labels
from trex._linalg import column_means, standard_errors
from trex._typing import Array
from trex.inference.options import Vcov, resolve
from trex.inference.sandwich import Covariance
from trex.moments.criterion import Criterion, mean_covariance, remembered
from trex.moments.inputs import (
    Bounds,
    RowFunction,
    Start,
    aligned_clusters,
    as_rows,
    column_names,
    read_parameters,
)
from trex.moments.result import SMMResult
from trex.moments.weighting import check_order, given_root

Simulator = Callable[[Array, np.random.Generator], Any]

_WEIGHTINGS = ("optimal", "diagonal", "identity")
_SECONDS_BEFORE_PROGRESS = 5
_TOLERANCE = 3e-4  # simulation is dear, and this finds θ̂ to a thousandth of a standard error


def smm(
    simulate: Simulator,
    observed: ArrayLike,
    start: Start,
    *,
    n_sim: int = 10,
    bounds: Bounds = None,
    weighting: str | ArrayLike = "optimal",
    vcov: Vcov = "robust",
    conditional: bool = False,
    seed: int | np.random.Generator = 0,
    progress: bool = True,
) -> SMMResult:
    """Choose θ so that the moments of simulated data match those observed.

    With m̄ the observed moments, m̃(θ) their mean over S simulated data sets and g = m̄ − m̃(θ),
    θ̂ minimises g′Wg. Its covariance is (1 + 1/S) Λ Var(m̄) Λ′, where Λ = −(G′WG)⁻¹G′W and
    G = ∂g/∂θ′ (McFadden, 1989). Every θ is simulated with the same shocks.

    Parameters
    ----------
    simulate
        ``simulate(theta, rng)`` draws one data set and returns its moment rows, of shape (m, q).
        It must take all its randomness from the generator `rng`. If m differs from n, the factor
        is 1 + n/(mS).
    observed
        The same rows for the data, of shape (n, q). A data frame names the moments, and named
        columns of `simulate` and `weighting` are matched with them.
    start
        k starting values; a dict names the parameters. `simulate` gets them as an array.
    n_sim
        The number S of simulated data sets, at most 100,000.
    bounds
        A pair (low, high) for each parameter, in a list or a dict. None leaves a side open.
    weighting
        ``"optimal"`` for W = Var(m̄)⁻¹, ``"diagonal"``, ``"identity"`` or a (q, q) matrix.
    vcov
        ``"robust"``, ``"HC0"``, ``trex.Cluster(ids)``, or ``trex.HAC()`` for a time series.
    conditional
        True if each simulated row reuses the covariates of the same observed row. Their variation
        then cancels, and the covariance comes from the row-by-row gaps, in two steps.
    seed
        Fixes the shocks. Vary it between the replications of a Monte Carlo study.
    progress
        Whether to count the evaluations on screen once a run has lasted five seconds.

    Examples
    --------
    >>> def rows(y):
    ...     return np.column_stack([y, y**2, np.abs(y - 1)])
    >>> def simulate(theta, rng):
    ...     return rows(theta[0] + theta[1] * rng.standard_normal(5000))
    >>> y = np.random.default_rng(1).normal(1.0, 2.0, 5000)
    >>> fit = smm(simulate, rows(y), {"mean": 0, "sd": 1}, bounds={"sd": (0, None)})
    >>> fit.params.round(1).to_dict(), fit.j_test.df
    ({'mean': 1.0, 'sd': 2.0}, 1)
    """
    parameters = read_parameters(start, bounds)
    rows = as_rows(observed, "observed")
    nobs, count = rows.shape
    check_order(count, parameters.names)
    labels, index = column_labels(observed), row_labels(observed)
    kind = resolve(aligned_clusters(vcov, index), nobs)
    require_count("n_sim", n_sim, most=100_000)
    name = weighting if isinstance(weighting, str) and weighting in _WEIGHTINGS else "given"

    simulator = RowFunction(simulate, "simulate", parameters)
    entropy = int(np.random.default_rng(seed).integers(2**63))

    def draw(theta: Array, number: int) -> Array:
        return simulator(theta, np.random.default_rng([entropy, number]))

    where = f"The output of simulate at {parameters.describe(parameters.start)}"
    _check_draws(draw(parameters.start, 0), draw(parameters.start, 0), rows, conditional, where)
    columns = matching(where, simulator.columns, labels)
    # A frame made afresh has the default index, which says nothing of the observed rows.
    fresh = simulator.index is None or simulator.index.equals(pd.RangeIndex(nobs))
    pairs = matching(where, simulator.index if conditional and not fresh else None, index)
    labels = labels or simulator.columns
    names = labels or column_names(None, count)
    root = given_root(weighting, count, labels, _WEIGHTINGS) if name == "given" else np.eye(count)
    inflation = 1 + nobs / (simulator.shape[0] * n_sim)
    target = rows.mean(axis=0)
    sampling = _sampling_covariance(rows, kind)
    total = replace(sampling, matrix=inflation * sampling.matrix)

    def gap(theta: Array) -> Array:
        counter.update()
        generators = (np.random.default_rng([entropy, number]) for number in range(n_sim))
        means = [simulator.summary(column_means, theta, g) for g in generators]
        return target - np.mean(means, axis=0)[columns]

    @remembered
    def covariance(theta: Array) -> Covariance:
        if not conditional:
            return total
        counter.update()
        simulated = sum((draw(theta, number) for number in range(1, n_sim)), draw(theta, 0)) / n_sim
        # The row-by-row gaps carry the simulation noise already.
        return _sampling_covariance(rows - simulated[pairs][:, columns], kind)

    criterion = Criterion(remembered(gap), covariance, parameters, names, nobs, _TOLERANCE)
    options = {"desc": "SMM", "unit": " evaluations", "delay": _SECONDS_BEFORE_PROGRESS}
    with tqdm(disable=not progress, leave=False, **options) as counter:
        minimum = criterion.start()
        for _ in range(2 if conditional and name in ("optimal", "diagonal") else 1):
            if name == "optimal":
                root = criterion.efficient_root(minimum.theta)
            elif name == "diagonal":
                root = np.diag(1 / standard_errors(covariance(minimum.theta).matrix))
            minimum = criterion.minimise(root, minimum)
        fields = criterion.conclude(minimum, root, covariance(minimum.theta))
    return SMMResult(
        method=f"Simulated method of moments, {name} weights",
        observed=target,
        n_sim=int(n_sim),
        inflation=inflation,
        **fields,
    )


def _sampling_covariance(rows: Array, vcov: Vcov) -> Covariance:
    shifted = rows - rows[0]  # so that a constant column has no variance at all, despite rounding
    return mean_covariance(shifted - shifted.mean(axis=0), vcov, 1)


def _check_draws(first: Array, again: Array, rows: Array, conditional: bool, where: str) -> None:
    if first.shape[1] != rows.shape[1] or (conditional and len(first) != len(rows)):
        raise ValueError(
            f"{where} has shape {first.shape}, but observed has shape {rows.shape}. They need "
            "the same columns, and with conditional=True the same rows."
        )
    if np.any(np.abs(first - again) > 1e-9 * np.abs(first).max(axis=0)):
        raise ValueError(
            f"{where} changed between two calls with the same seed. Draw every random number "
            "from its argument rng, so that the shocks stay fixed while the parameters move."
        )
