"""What every fitted linear model offers, with or without instruments."""

import warnings
from abc import ABC, abstractmethod
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property, partial
from typing import Any, ClassVar, Protocol, Self

import numpy as np
import pandas as pd

from trex._checks import beside
from trex._linalg import weighted_sum
from trex._typing import Array, Column
from trex.inference.options import Groups, Vcov, map_clusters, resolve
from trex.regression.design import Design
from trex.regression.post.estimable import Estimable, effect_values
from trex.regression.post.predict import FormulaCoder, Predictor, SpreadCurve, error_tails
from trex.regression.solution import Solution
from trex.report.tables import list_names
from trex.results.estimates import Derived, Estimates
from trex.results.saved import SavedResult
from trex.rows import is_dask


class FormulaSource(FormulaCoder, Protocol):
    """What a result needs from the formula and frame that it came from."""

    @property
    def formula(self) -> str: ...
    @property
    def index(self) -> pd.Index: ...
    @property
    def n_dropped(self) -> int: ...
    def average_changes(self, variable: Any, by: Any, at: Any, /) -> dict[str, Array]: ...
    def resolve(self, vcov: Vcov) -> Vcov: ...
    def notes(self) -> list[str]: ...


@dataclass(frozen=True, kw_only=True, eq=False, repr=False)
class LinearResult(Estimates, ABC):
    """The estimates of y = x′β + ε, with residuals and predictions."""

    solution: Solution
    vcov: Vcov
    x: Column
    y: Column
    columns: tuple[str, ...]
    # The covariance of θ. With β's, a large offset in x would cancel x′Vx to nothing.
    whitened: Array | None
    source: FormulaSource | None = None
    # Without a formula: the index of X, by which later cluster ids are matched.
    row_labels: Any = None
    # The attributes of a subclass that a saved result keeps.
    _SAVED: ClassVar[tuple[str, ...]] = ()

    @property
    def resid(self) -> Column:
        """y − Xβ̂: a Series on the rows used, or an array if the fit was given arrays."""
        return self._labelled(self.solution.errors.copy(), "resid")

    @property
    def fittedvalues(self) -> Column:
        """Xβ̂, in the same form as `resid`."""
        self._require_unchanged()
        return self._labelled(self.y - self.solution.errors, "fit")

    @cached_property
    def rsquared(self) -> float:
        """1 − Σwr² / Σw(y − ȳ)², for r the residuals. Only least squares maximises it.

        With absorbed effects it is the within R², for which both r and y are first freed of their
        least-squares fit on the effects. Without any constant ȳ is zero.
        """
        self._require_unchanged()
        design, r, y = self.solution.design, self.solution.errors, self.y
        rows, weights = design.rows, design.weights
        if design.effects:
            r, y = design.effects.projector(weights).residuals(np.array([r, y - y.mean()]))
        elif design.has_constant and design.to_beta[:, 0].any():
            y = y - rows.sum(weighted_sum, y, weights) / rows.n
        left, total = (rows.sum(_sum_of_squares, each, weights) for each in (r, y))
        return float(1 - left / total) if total else np.nan

    @property
    def n_dropped(self) -> int:
        """The number of rows left out for missing values."""
        return self.source.n_dropped if self.source else 0

    @property
    def redundant(self) -> tuple[str, ...]:
        """The columns left out because those before them span them."""
        kept = set(self.solution.design.kept.tolist())
        return tuple(name for j, name in enumerate(self.columns) if j not in kept)

    @property
    def fixed_effects(self) -> dict[str, pd.Series]:
        """Each absorbed effect's values by level. All but the first effect start at zero."""
        levels = self.source.effect_levels if self.source else {}
        pairs = zip(levels.items(), self._effect_values, strict=True)
        return {
            name: pd.Series(values, index, name=name, copy=True) for (name, index), values in pairs
        }

    def with_vcov(self, vcov: Vcov) -> Self:
        """The same fit under another covariance, such as ``trex.Cluster("firm")``."""
        self._require_unchanged()
        if self.source:
            return self._with_resolved(self.source.resolve(vcov))
        vcov = map_clusters(vcov, partial(beside, self.row_labels, "cluster"))
        return self._with_resolved(resolve(vcov, self.solution.design.rows.n))

    def predict(
        self, newdata: Any = None, interval: str | None = None, alpha: float = 0.05
    ) -> pd.Series | pd.DataFrame:
        """x′β̂ for each row, on the scale of the response as the formula writes it.

        Parameters
        ----------
        newdata
            A frame with the formula's variables, or a matrix if the fit was given arrays. A row
            gives NaN if it has a missing value, or if the data cannot determine it, like a cell of
            an interaction that had no rows. None takes the rows of the fit.
        interval
            "confidence" covers x′β. "prediction" covers a new response: it follows the quantiles
            of the residuals, skewed or heavy-tailed, and widens with any fitted spread.
        alpha
            One minus the intervals' level.

        Returns
        -------
        Series or DataFrame
            On the index of `newdata`. With an interval, the columns are fit, lower and upper.
        """
        if newdata is not None:
            return self._predictor(self, newdata, interval, alpha)
        self._require_unchanged()
        x, codes = np.asarray(self.x, dtype=float), [group.codes for group in self._groups]
        scale = np.asarray(self.solution.design.scale) if self.solution.spread else None
        return self._predictor.on_rows(self, x, codes, self._index, scale, interval, alpha)

    def margins(
        self,
        variable: str | Sequence[str],
        by: str | Sequence[str] | None = None,
        at: Mapping[str, Any] | None = None,
    ) -> Derived:
        """The average effect of a column on the fitted response, through every term that has it.

        The average is over the rows of the fit, with their weights. The standard errors treat
        those rows as fixed.

        Parameters
        ----------
        variable
            One or more columns of the frame. A number gets its average slope. A factor or a 0/1
            dummy gets the average difference between each level and the baseline.
        by
            One or more columns, within whose groups to average.
        at
            Values to give some columns in every row, such as ``{"age": [30, 50]}``. Each
            combination gets its own margin.
        """
        if self.source is None:
            raise ValueError("margins needs a formula. In a fit to arrays, params are the slopes.")
        found = self.source.average_changes(variable, by, at)
        changes, design = np.array(list(found.values())), self.solution.design
        jacobian = np.pad(changes[:, design.kept], [(0, 0), (int(design.intercept), 0)])
        remarks, estimable = [], self._predictor.estimable
        if estimable and (unknown := ~estimable.determines(changes)).any():
            jacobian[unknown] = np.nan
            names = list_names(np.array(list(found))[unknown])
            remarks.append(f"The data do not determine {names}: it needs a redundant column.")
        heading = f"Average effects on {self.response}"
        return self._derived(list(found), jacobian @ self.estimates, jacobian, heading, *remarks)

    def facts(self) -> dict[str, str]:
        absorbed = ", ".join(f"{group.name} ({group.count:,})" for group in self._groups)
        return ({"Absorbed effects": absorbed} if absorbed else {}) | super().facts()

    def notes(self) -> list[str]:
        notes = super().notes() + (self.source.notes() if self.source else [])
        if self.redundant:
            cause = "redundant, or spanned by the effects" if self._groups else "redundant"
            notes.append(f"Dropped as {cause}: {', '.join(self.redundant)}.")
        if self.solution.exact:
            notes.append("The fit is exact in all or most rows, so the standard errors are zero.")
        return notes

    @abstractmethod
    def _with_resolved(self, vcov: Vcov) -> Self: ...

    def _model_rows(self) -> dict[str, str]:
        return {f"Effects: {group.name}": "yes" for group in self._groups}

    def _detached(self) -> SavedResult:
        predictor: Predictor | str
        try:
            predictor = self._predictor.portable()
        except ValueError as reason:
            predictor = str(reason)
            warnings.warn(f"The saved result will not predict: {reason}.", stacklevel=3)
        names = (*self._SAVED, "rsquared", "n_dropped", "redundant", "fixed_effects")
        return SavedResult.of(self, names, predictor=predictor)

    def _require_unchanged(self) -> None:
        """A fit on arrays does not copy them, so check that they still give its residuals."""
        if self.source or is_dask(self.x):
            return
        solution, design = self.solution, self.solution.design
        beta = np.zeros(self.x.shape[1] + 1)
        beta[np.append(0, design.kept + 1)[1 - design.intercept :]] = self.estimates
        if design.rows.sum(partial(_count_changed, beta), self.x, self.y, solution.errors):
            raise ValueError(
                "X or y was edited after the fit, and the result does not keep a copy. "
                "Fit again, or pass copies of arrays that you will edit."
            )

    @property
    def _groups(self) -> tuple[Groups, ...]:
        return self.solution.design.groups

    @cached_property
    def _effect_values(self) -> list[Array]:
        if not self._groups:
            return []
        design = self.solution.design
        total = self.y - self.solution.errors - self.x[:, design.kept] @ self.estimates
        return effect_values(design, total)

    @cached_property
    def _predictor(self) -> Predictor:
        solution, design = self.solution, self.solution.design
        if self.redundant:
            self._require_unchanged()
        return Predictor(
            columns=self.columns,
            coder=self.source,
            intercept=design.intercept,
            has_constant=design.has_constant,
            kept=design.kept,
            means=design.means[design.kept],
            to_beta=design.to_beta,
            whitened=self.whitened,
            effects=self._effect_values,
            estimable=Estimable.of(design, self.x),
            spread=SpreadCurve.of(solution.spread) if solution.spread else None,
            median=float(solution.distribution.quantile(0.5)),
            shift=solution.shift,
            tails=partial(error_tails, solution),
        )

    @property
    def _index(self) -> pd.Index:
        return self.source.index if self.source else pd.RangeIndex(self.solution.design.rows.n)

    def _labelled(self, values: Column, name: str) -> Column:
        design = self.solution.design
        unweighted = design.nobs < design.rows.n and not is_dask(values)
        if unweighted and (estimable := self._predictor.estimable):
            # The fit says nothing of a row of weight 0 that is, say, alone in its cell.
            values[~estimable(self.x, [group.codes for group in self._groups])] = np.nan
        return pd.Series(values, self._index, name=name, copy=False) if self.source else values


def _sum_of_squares(values: Array, weights: Array | None) -> float:
    return weighted_sum(values**2, weights)


def _count_changed(beta: Array, x: Array, y: Array, errors: Array) -> np.intp:
    size = np.abs(x) @ np.abs(beta[1:]) + abs(beta[0]) + np.abs(y)
    return np.count_nonzero(
        ~(np.abs(y - beta[0] - x @ beta[1:] - errors) <= 1e-11 * (size + size.mean()))
    )


def coefficient_names(design: Design, columns: Sequence[str]) -> tuple[str, ...]:
    return ("Intercept",) * design.intercept + tuple(columns[j] for j in design.kept)
