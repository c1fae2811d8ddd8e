"""The checks that say when a regression's smaller standard errors should not be believed."""

from dataclasses import dataclass
from functools import partial
from typing import NamedTuple

import numpy as np
import pandas as pd
from scipy.special import chdtri

from trex._typing import Array
from trex.inference.hypothesis import HypothesisTest
from trex.inference.options import Vcov
from trex.regression.design import Block, Design
from trex.regression.fit import Model
from trex.regression.post.specification import contrast_test, draw_sample, heterogeneity_test
from trex.regression.solution import Solution
from trex.report.tables import Table, format_pvalue
from trex.rows.distribution import sampled_distribution

_LEVEL = 0.05
_LIGHTEST_POINT_MASS, _FEWEST_TIES = 0.1, 5
# The share of rows that would count as high-leverage if the regressors were Gaussian.
_LEVERAGE_TAIL = 0.001
# Tukey's fence for far-out values, in IQRs beyond the quartiles.
_FENCE = 3.0
# Outlying rows are worth a warning once their leverages add up to this share of one coefficient.
_NOTABLE_LEVERAGE = 0.1
_NOTABLE_GAIN = 2.0


class PointMass(NamedTuple):
    """A value that many responses share, and their weighted share of the rows."""

    value: float
    share: float


@dataclass(frozen=True, eq=False, repr=False)
class Diagnostics:
    """Evidence on whether a regression's assumptions hold.

    Attributes
    ----------
    heterogeneity
        The test that the errors' spread and shape do not depend on X. None if the fit is exact
        or has no slopes.
    contrast
        The test that the slopes are those that OLS estimates. None also for OLS itself.
    point_mass
        The commonest response, if a tenth or more of the rows have it.
    high_leverage
        The rows with outlying regressors, highest first: their ``leverage`` (hat value),
        ``resid``, and whether that residual is an ``outlier`` too.
    shift_gain
        The factor by which ``target="shift"`` would divide the slopes' variance. None unless the
        loss was learned for another target, and the errors look independent of X.

    Examples
    --------
    >>> import trex
    >>> checks = trex.regress("y ~ x", trex.datasets.contaminated_example()).diagnostics()
    >>> checks.estimands_differ
    True
    """

    heterogeneity: HypothesisTest | None
    contrast: HypothesisTest | None
    point_mass: PointMass | None
    high_leverage: pd.DataFrame
    shift_gain: float | None = None
    follows_spread: bool = False
    is_ols: bool = False

    @property
    def estimands_differ(self) -> bool:
        """Whether the contrast rejects at 5%."""
        return _rejects(self.contrast)

    def notes(self) -> list[str]:
        """The findings, in words."""
        notes = []
        if self.estimands_differ:
            notes.append(
                "This fit and OLS estimate different things: their contrast rejects at 5%. X "
                "changes the errors' spread or shape, or the line is wrong. Choose by the "
                "question, not by the standard errors."
            )
        elif _rejects(self.heterogeneity) and not self.follows_spread:
            notes.append(
                "The errors' spread or shape depends on X, which prediction intervals and 'iid' "
                "or 'plugin' standard errors ignore."
            )
        if self.shift_gain and self.shift_gain > _NOTABLE_GAIN:
            notes.append(
                f"target='shift' would divide the variances by about {self.shift_gain:.0f}. It "
                "assumes that X only shifts the response. The data do not object, but a change of "
                "spread that is too weak to detect can still bias it."
            )
        if self.point_mass and not self.is_ols:
            value, share = self.point_mass
            notes.append(
                f"The response has a point mass: {share:.0%} of it equals {value:g}. A robust loss "
                "is drawn to that value, and its slopes need not be effects on the mean."
            )
        pulling = self.high_leverage[self.high_leverage["outlier"]]
        if pulling["leverage"].sum() > _NOTABLE_LEVERAGE:
            notes.append(
                f"{len(pulling):,} row(s) have both high leverage and an outlying residual. A "
                "loss cannot bound their pull: see diagnostics().high_leverage, and try "
                "leverage='bounded'."
            )
        return notes

    def summary(self) -> Table:
        """The checks and their findings, as a table."""
        tests = {"Errors independent of X": self.heterogeneity, "Same slopes as OLS": self.contrast}
        rows = [
            [name, f"{test.distribution} = {test.statistic:.2f}", format_pvalue(test.pvalue)]
            for name, test in tests.items()
            if test is not None
        ]
        mass = self.point_mass
        rows.append(["Point mass", f"{mass.share:.0%} at {mass.value:g}" if mass else "none", ""])
        rows.append(["High-leverage rows", f"{len(self.high_leverage):,}", ""])
        return Table(title="Diagnostics", header=["", "Result", "p"], rows=rows, notes=self.notes())

    def __repr__(self) -> str:
        return self.summary().as_text()

    def _repr_html_(self) -> str:
        return self.summary().as_html()

    def _repr_markdown_(self) -> str:
        return self.summary().as_markdown()


def diagnose(solution: Solution, model: Model, vcov: Vcov, index: pd.Index) -> Diagnostics:
    """Run every check. `vcov` is resolved and analytic, and `index` labels the rows."""
    design, loss = model.design, model.loss
    heterogeneity = contrast = gain = None
    if design.rank > design.has_constant and not solution.exact:
        sample = draw_sample(design if solution.spread else solution.design, solution.errors, vcov)
        heterogeneity = heterogeneity_test(sample)
        if not loss.is_ols:
            contrast = contrast_test(solution, sample, homogeneous=not _rejects(heterogeneity))
        if not (solution.spread or _rejects(heterogeneity) or _rejects(contrast)):
            gain = loss.shift_gain(solution)
    return Diagnostics(
        heterogeneity=heterogeneity,
        contrast=contrast,
        point_mass=_point_mass(design),
        high_leverage=_high_leverage(design, solution, index),
        shift_gain=gain,
        follows_spread=solution.spread is not None,
        is_ols=loss.is_ols,
    )


def _rejects(test: HypothesisTest | None) -> bool:
    return test is not None and test.pvalue < _LEVEL


def _point_mass(design: Design) -> PointMass | None:
    sample = sampled_distribution(design.rows, design.y, design.weights)
    values, counts = np.unique(sample.values, return_counts=True)
    value = float(values[counts.argmax()])
    share = design.rows.sum(partial(_weight_at, value), design.y, design.weights) / design.rows.n
    if counts.max() < _FEWEST_TIES or share < _LIGHTEST_POINT_MASS:
        return None
    return PointMass(value, share)


def _weight_at(value: float, y: Array, weights: Array | None) -> float:
    return float(np.sum(y == value if weights is None else weights[y == value]))


def _high_leverage(design: Design, solution: Solution, index: pd.Index) -> pd.DataFrame:
    rows, leverage = design.rows, design.map(Block.weighted, design.squared_norms) / design.rows.n
    slopes = max(design.rank - design.has_constant, 1)
    cut = (design.has_constant + chdtri(slopes, _LEVERAGE_TAIL)) / design.nobs
    positions = np.asarray(np.flatnonzero(leverage > cut))
    errors = solution.errors
    resid = rows.take(errors, positions)
    low, high = design.distribution(errors).quantile([0.25, 0.75])
    fence = _FENCE * max(high - low, design.tie_width)
    outlier = ((resid < low - fence) | (resid > high + fence)) & (not solution.exact)
    columns = {
        "leverage": rows.take(leverage, positions),
        "resid": resid,
        "outlier": outlier,
    }
    return pd.DataFrame(columns, index=index[positions]).sort_values(
        "leverage", ascending=False, kind="stable"
    )
