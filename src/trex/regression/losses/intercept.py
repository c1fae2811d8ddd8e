"""What the intercept estimates when a learned, possibly asymmetric, score cannot say."""

from dataclasses import replace

from trex._typing import Array
from trex.antitonic.targets import level_of
from trex.regression.design import Block
from trex.regression.equations import InterceptEquation, Pull
from trex.regression.losses.quantile import density_window
from trex.regression.solution import Solution
from trex.rows.distribution import Distribution, exact_quantile
from trex.scores import Linear, Quantile


def with_intercept(fit: Solution, rule: str | float) -> Solution:
    """Raise the fit by its errors' mean or quantile, and stack that equation."""
    design, errors = fit.design, fit.errors
    if rule == "mean":
        shift = design.sum(_total, errors) / design.rows.n
    else:
        shift = exact_quantile(design.rows, errors, design.weights, level_of(rule))
    if design.effects:
        return replace(fit, shift=shift)
    law = design.distribution(errors) if fit.spread else fit.distribution
    equation = InterceptEquation(pull_of(law.shifted(-shift), rule, design.tie_width), shift)
    return replace(fit, shift=shift, equations=(*fit.equations, equation))


def through_origin(fit: Solution) -> Solution:
    """Take away the constant that a fit on centred X has, but that the model has not."""
    design = fit.design
    fitted = design.sum(_total, design.y - fit.errors) / design.rows.n
    return replace(fit, shift=design.means[design.kept] @ fit.beta - fitted)


def pull_of(errors: Distribution, rule: str | float, tie_width: float) -> Pull:
    """The score of the mean or of a quantile, for errors that have it at zero."""
    if rule == "mean":
        return Pull.on(errors, Linear())
    level = level_of(rule)
    return Pull.on(errors, Quantile(level), density_window(errors, level, 0, tie_width))


def _total(block: Block, values: Array) -> float:
    return block.weighted(values).sum()
