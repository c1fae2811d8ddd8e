"""The whole of a fit, from a model to its coefficients and the equations that they solve."""

from dataclasses import dataclass, replace

import numpy as np

from trex._checks import require_choice, warn_unconverged
from trex._typing import Array
from trex.regression.design import Design, build_design
from trex.regression.losses import Loss
from trex.regression.losses.joint import with_profile
from trex.regression.solution import Solution
from trex.regression.spread import standardise, with_spread_equation
from trex.rows.threads import serial_blas


@dataclass(frozen=True, eq=False)
class Model:
    """All that decides a fit. `spread` holds the regressors of σ(x), unless that is constant."""

    design: Design
    loss: Loss
    spread: Design | None = None

    def reweighted(self, by: Array) -> "Model":
        """The same model, with each row's weight multiplied by a positive number."""
        design, spread, rows = self.design, self.spread, self.design.rows
        weights = rows.align(by)
        if design.weights is not None:
            weights = rows.map(np.multiply, weights, design.weights)
        other = build_design(design.x, design.y, weights, design.intercept, effects=design.groups)
        if spread is not None:
            spread = other if spread.x is design.x else build_design(spread.x, design.y, weights)
        return Model(other, self.loss, spread)


@serial_blas
def build_model(design: Design, loss: Loss, spread: str | Array | None) -> Model:
    """Settle the options that depend on the data. `spread` is an option, or σ's regressors."""
    loss = loss.suited_to(design)
    if isinstance(spread, np.ndarray):
        return Model(design, loss, build_design(spread, design.y, design.weights))
    formula = "in trex.regress, a formula such as '~ x + g'"
    require_choice("spread", spread, ("fitted", "constant", None), formula)
    if spread == "constant" or not (spread or loss.fits_spread):
        return Model(design, loss)
    return Model(design, loss, design)


@serial_blas
def solve(model: Model) -> Solution:
    """Fit, with a warning unless it converges."""
    loss, fit, steps = model.loss, model.loss.start(model.design), []
    if model.spread is not None and not fit.exact:
        fit = standardise(fit, model.spread)
    first = fit.theta
    if fit.spread and not fit.exact:
        fit = replace(loss.restart(fit), spread=fit.spread)
    for remaining in reversed(range(loss.rounds(fit.spread is not None))):
        if fit.exact or loss.has_settled(first, fit):
            break
        if model.spread is not None and fit.spread and not remaining:
            fit = replace(fit, spread=fit.spread.without_sizes())
            fit = standardise(fit, model.spread)
        fit = replace(loss.refit(fit, final=not remaining), spread=fit.spread)
        steps.append((fit.converged, fit.n_iter))
    if steps:
        converged, n_iter = zip(*steps, strict=True)
        fit = replace(fit, converged=all(converged), n_iter=sum(n_iter))
    if not fit.exact:
        fit = with_profile(with_spread_equation(loss.conclude(fit)))
    if not fit.converged:
        warn_unconverged(f"The fit did not converge in {fit.n_iter} steps; raise max_iter.")
    return fit
