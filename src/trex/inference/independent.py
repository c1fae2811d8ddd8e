"""The meat of independent rows: "robust", and HC0 to HC3."""

from collections.abc import Callable
from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np

from trex import tuning
from trex._checks import require_choice
from trex._linalg import inverse_root, weighted_gram
from trex._typing import Array
from trex.inference.moments import Hat, MomentRows, Moments
from trex.inference.reference import Reference
from trex.inference.sandwich import Covariance

# Each row is divided by 1 − leverage to this power.
LEVERAGE_POWER = {"HC0": 0.0, "HC1": 0.0, "HC2": 0.5, "HC3": 1.0, "robust": 1.0}
# Rows of less leverage cannot bring the degrees of freedom below its inverse.
_NEGLIGIBLE = 1e-3
# With more degrees of freedom than this, their exact number hardly matters.
_MANY = 100


def independent_meat(moments: MomentRows, kind: str) -> tuple[Covariance, Any]:
    """Σ g g′, with the small-sample rule of `kind`. Without leverages "robust" is HC1."""
    if moments.contrasts is None:
        require_choice("vcov", kind, ("robust", "HC0", "HC1"), "trex.Cluster(...), trex.HAC(...)")
        kind = "HC1" if kind == "robust" else kind
    contrasts = moments.contrasts if kind == "robust" else None
    unit = None if contrasts is None else contrasts / np.linalg.norm(contrasts, axis=1)[:, None]
    task = partial(_outer, moments.build, LEVERAGE_POWER[kind], unit)
    outer, heavy, sums = moments.rows.sum(task, *moments.columns)
    df = moments.df
    if contrasts is None or unit is None:
        return Covariance(outer * (moments.nobs / df if kind == "HC1" else 1), df, kind), sums
    found, (fourth_powers, concentration) = Covariance(outer, df, "robust (HC3)"), heavy
    if not fourth_powers.any():
        return found, sums
    variance = np.eye(len(concentration))
    if moments.weighted:
        # Under sampling weights the errors' own variance is Z′W²Z, which takes a pass to find.
        variance = _hat_sum(moments, _squared_weight_gram)
    total = np.einsum("ij,ij->i", unit @ variance, unit)
    own = np.maximum(total**2 / np.maximum(fourth_powers, 1e-30 * total**2), 1)
    own = np.where(own < tuning.FEW_ROWS * df, own, df)
    found = replace(found, own_df=own if (own < df).any() else None)
    if own.min() >= min(df, _MANY):
        return found, sums
    if moments.weighted:
        whiten = inverse_root(variance)[0]
        contrasts = contrasts @ variance @ whiten.T
        concentration = _hat_sum(moments, partial(_weighted_concentration, whiten))
    reference = Reference(contrasts, concentration + _NEGLIGIBLE * np.eye(len(concentration)))
    return replace(found, references=(reference,)), sums


def _hat_sum(moments: MomentRows, function: Callable[[Hat], Array]) -> Array:
    return moments.rows.sum(partial(_of_hat, function, moments.build_hat), *moments.columns)


def _of_hat(function: Callable[[Hat], Array], build_hat: Any, *block: Array) -> Array:
    return function(build_hat(*block))


def _squared_weight_gram(hat: Hat) -> Array:
    return weighted_gram(hat.root(), hat.weights)


def _weighted_concentration(whiten: Array, hat: Hat) -> Array:
    assert hat.weights is not None
    return _concentration(whiten @ hat.root() * np.sqrt(hat.weights))


def _concentration(root: Array) -> Array:
    shares = np.einsum("ij,ij->j", root, root)
    # Fitting costs a row one of its 1 / share degrees of freedom.
    return weighted_gram(root, shares / np.maximum(1 - shares, shares))


def _outer(
    build: Callable[..., Moments], power: float, contrasts: Array | None, *block: Array
) -> tuple:
    built = build(*block)
    heavy = 0 if contrasts is None or built.hat is None else _heavy_rows(built.hat, contrasts)
    return weighted_gram(built.rows(power), None), heavy, built.sums


def _heavy_rows(hat: Hat, contrasts: Array) -> tuple[Array, Array]:
    """Σa⁴, for a the rows' weights in each coefficient, and the concentration without weights.

    A coefficient rests on (Σa²)²/Σa⁴ rows.
    """
    own = hat.own if hat.weights is None else hat.own * np.maximum(hat.weights, 1)
    heavy = np.flatnonzero(own > _NEGLIGIBLE)
    root = hat.root(heavy)
    squares = (contrasts @ root) ** 2
    if hat.weights is not None:
        squares *= hat.weights[heavy]
    return np.einsum("ij,ij->i", squares, squares), _concentration(root)
