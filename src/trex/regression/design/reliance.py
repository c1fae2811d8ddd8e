"""How far the coefficients rest on each row: about 1/m for one of a dummy's m rows.

Row i has the share pᵢⱼ of the variance of coefficient j, which thus rests on 1/Σᵢpᵢⱼ² rows. The
row's reliance is the largest of its min(pᵢⱼ, Σᵢpᵢⱼ²).
"""

from dataclasses import replace
from functools import partial

import numpy as np

from trex._typing import Array
from trex.regression.design.block import Block
from trex.regression.design.data import Design
from trex.regression.design.sample import unit_contrasts

# No score is so sharp that a coefficient needs more rows than this.
_PLENTY = 1_000
# A sample that misses the tail of a regressor may overstate its rows by this factor.
_DOUBT = 3


def with_reliance(design: Design) -> Design:
    contrasts = unit_contrasts(design.to_beta, design.intercept)
    if design.sampler:
        index, _, counts = design.sampler.sample
        weights = None if design.weights is None else design.rows.take(design.weights, index)
        sample = replace(design.sample(), weights=weights)
        total, squares = sample.sum(partial(_variance_sums, contrasts), counts)
        contrasts = contrasts[total**2 <= _DOUBT * _PLENTY * squares]
        if not len(contrasts):
            return design
    total, squares = design.sum(partial(_variance_sums, contrasts), None)
    few = total**2 < _PLENTY * squares
    if not few.any():
        return design
    total, concentration = total[few, None], (squares / total**2)[few, None]
    return replace(
        design, reliance=design.map(partial(_reliance, contrasts[few], total, concentration))
    )


def _variances(contrasts: Array, block: Block) -> Array:
    matrix, basis = block.basis.transformed(block.matrix, contrasts.T)
    return block.weighted(basis.columns(matrix)) ** 2


def _variance_sums(contrasts: Array, block: Block, counts: Array | None) -> tuple[Array, Array]:
    variances = _variances(contrasts, block)
    counted = variances if counts is None else variances * counts
    return counted.sum(axis=1), np.einsum("ij,ij->i", counted, variances)


def _reliance(contrasts: Array, total: Array, concentration: Array, block: Block) -> Array:
    return np.minimum(_variances(contrasts, block) / total, concentration).max(axis=0)
