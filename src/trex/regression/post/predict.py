"""Predictions and their intervals, from what a fit knows apart from its rows."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import Any, Protocol

import narwhals as nw
import numpy as np
import pandas as pd
from scipy.special import stdtrit

from trex._checks import as_floats, column_labels, require_choice, require_level, row_labels
from trex._typing import Array, Index
from trex.frames import with_text_labels
from trex.regression.post.estimable import Estimable
from trex.regression.solution import Solution, Spread
from trex.results import Estimates

# A saved fit keeps the errors' tails at these values of alpha.
_SAVED_ALPHAS = np.union1d(10 ** (-np.arange(17, 97) / 8), np.arange(1, 400) / 400)


class FormulaCoder(Protocol):
    """What turns a new frame into regressors, as the fit's formula did."""

    @property
    def effect_levels(self) -> dict[str, pd.Index]: ...
    def encode(self, newdata: Any, /) -> tuple[Array, pd.Index]: ...
    def encode_spread(self, newdata: Any, /) -> Array | None: ...
    def encode_effects(self, newdata: Any, /) -> list[Index]: ...
    def portable(self) -> "FormulaCoder": ...


@dataclass(frozen=True, eq=False)
class SpreadCurve:
    """σ(x) = exp(γ₀ + features(x)′γ)."""

    features: Any
    gamma: Array

    @classmethod
    def of(cls, spread: Spread) -> "SpreadCurve":
        return cls(spread.design.affine.features, spread.coefficients)

    def __call__(self, x: Array) -> Array:
        return np.exp(self.gamma[0] + self.features(x) @ self.gamma[1:])


@dataclass(frozen=True, eq=False)
class TailTable:
    """`error_tails` at some values of alpha, and by interpolation between them."""

    alphas: Array
    tails: Array

    def __call__(self, alpha: float) -> Array:
        if alpha < self.alphas[0]:
            raise ValueError(f"alpha={alpha!r} is below {self.alphas[0]:g}, the least saved.")
        return np.array([np.interp(np.log(alpha), np.log(self.alphas), end) for end in self.tails])


@dataclass(frozen=True, kw_only=True, eq=False)
class Predictor:
    """All that a prediction needs besides the estimates.

    Attributes
    ----------
    intercept, has_constant, kept, to_beta
        As in the fit's design. `means` are those of its kept columns.
    whitened
        The covariance of θ, if it is known.
    effects
        The values of each absorbed effect, by level.
    median, shift, tails
        The median of the errors over σ, the intercept's own move, and `error_tails`.
    """

    columns: tuple[str, ...]
    coder: FormulaCoder | None
    intercept: bool
    has_constant: bool
    kept: Index
    means: Array
    to_beta: Array
    whitened: Array | None
    effects: list[Array]
    estimable: Estimable | None
    spread: SpreadCurve | None
    median: float
    shift: float
    tails: Callable[[Any], Array]

    def __call__(self, fit: Estimates, newdata: Any, interval: str | None, alpha: float) -> Any:
        if self.coder is None:
            (x, index), codes = read_array(newdata, self.columns), []
        else:
            x, index = self.coder.encode(newdata)
            codes = self.coder.encode_effects(newdata) if self.effects else []
        scale: Any = None
        if self.spread and interval == "prediction":
            own = self.coder.encode_spread(newdata) if self.coder else None
            scale = self.spread(x if own is None else own)
        return self.on_rows(fit, x, codes, index, scale, interval, alpha)

    def on_rows(
        self,
        fit: Estimates,
        whole: Array,
        codes: list[Index],
        index: pd.Index,
        scale: Array | None,
        interval: str | None,
        alpha: float,
    ) -> Any:
        """For rows with the regressors `whole`, the effects' `codes` and the spread `scale`."""
        require_choice("interval", interval, (None, "confidence", "prediction"))
        require_level("alpha", alpha)
        if interval and self.effects:
            raise ValueError(
                f"interval={interval!r} needs the standard errors of the effects, which absorbing "
                "leaves out. Put them in the formula as factors, as in C(unit)."
            )
        x = np.hstack([np.ones((len(whole), int(self.intercept))), whole[:, self.kept]])
        values = x @ fit.estimates
        for effect, code in zip(self.effects, codes, strict=True):
            values += np.where(code < 0, np.nan, effect[code])
        if self.estimable:
            values[~self.estimable(whole, codes)] = np.nan
        line = pd.Series(values, index=index, name="fit")
        if interval is None:
            return line
        if interval == "prediction" and self.intercept:
            # The residuals' quantiles absorb any error in the line's height at the mean of x.
            x = x - np.append(1, self.means)
        if fit.covariance.two_way is not None:
            error = np.sqrt(fit.covariance.two_way_variances(x))
            error[np.isnan(fit.covariance.shown(x))] = np.nan
        elif self.whitened is None:
            error = standard_error(x, fit.covariance.matrix)
        else:
            z = x @ self.to_beta
            z[:, 0] *= interval == "confidence" or not self.has_constant
            error = standard_error(z, self.whitened) / fit.covariance.shown(x)
        below = above = fit.critical_value(alpha, x) * error
        centre = line
        if interval == "prediction":
            # A new error is independent of the line's, so their margins add in quadrature.
            sigma = 1.0 if scale is None else scale
            below, above = (np.hypot(sigma * tail, above) for tail in self.tails(alpha))
            centre = line + (sigma * self.median - self.shift)
        return pd.DataFrame({"fit": line, "lower": centre - below, "upper": centre + above})

    def portable(self) -> "Predictor":
        """The same without the frame or the residuals. A ValueError says why that cannot be."""
        tails = TailTable(_SAVED_ALPHAS, self.tails(_SAVED_ALPHAS))
        return replace(self, coder=self.coder and self.coder.portable(), tails=tails)


def read_array(newdata: Any, names: tuple[str, ...]) -> tuple[Array, pd.Index]:
    """New rows for a fit that was given arrays. A frame's columns are matched by name."""
    labels, index = column_labels(newdata), row_labels(newdata)
    unnamed = names == tuple(f"x{j}" for j in range(len(names)))
    if labels and (set(names) <= set(labels) or not unnamed):
        if absent := [name for name in names if name not in labels]:
            raise ValueError(f"newdata has no column {absent[0]!r}; the fit has {list(names)}.")
        newdata = (
            nw.from_native(with_text_labels(newdata), eager_only=True).select(*names).to_numpy()
        )
    x = as_floats("newdata", newdata)
    if x.ndim != 2 or x.shape[1] != len(names):
        raise ValueError(f"newdata has shape {x.shape}; give a matrix of {len(names)} columns.")
    if np.isinf(x).any():
        raise ValueError(f"newdata is infinite in {names[np.isinf(x).any(axis=0).argmax()]!r}.")
    return x, pd.RangeIndex(len(x)) if index is None else index


def standard_error(rows: Array, matrix: Array) -> Array:
    """√(x′Vx) for each row x."""
    return np.sqrt(np.maximum(np.einsum("ij,ij->i", rows @ matrix, rows), 0))


def error_tails(solution: Solution, alpha: Any) -> Array:
    """How far below and above their median the errors reach, with probability 1 − alpha.

    The ends are the residuals of rank (n + 1)·alpha/2 from either side, between which a new error
    falls with probability 1 − alpha whatever its law. Their distances from the median are
    multiplied by √(n / (n − p)), since fitted residuals are too small.

    A sample too small to have those ranks extends its extremes as Student's t would.
    """
    residuals, design = solution.distribution, solution.design
    n, df = max(residuals.size, 2), design.df
    tail = np.maximum(alpha / 2, 1 / (n + 1))
    level = ((n + 1) * tail - 1) / (n - 1)
    stretch = np.sqrt(design.nobs / df) * stdtrit(df, alpha / 2) / stdtrit(df, tail)
    return stretch * (residuals.quantile(np.array([level, 1 - level])) - residuals.quantile(0.5))
