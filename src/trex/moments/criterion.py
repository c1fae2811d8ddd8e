"""The minimum-distance problem that GMM, SMM and indirect inference share."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import lru_cache
from typing import Any, NamedTuple, TypeVar

import numpy as np

from trex._checks import warn_unconverged
from trex._linalg import standard_errors
from trex._typing import Array
from trex.inference.meat import meat
from trex.inference.options import Vcov
from trex.inference.sandwich import Covariance, bread
from trex.moments.inputs import Parameters
from trex.moments.search import TOLERANCE, Steps, VectorFunction, choose_steps, jacobian, minimise
from trex.moments.weighting import check_rank, efficient_root, j_test

_MAX_RESTARTS = 8
_SETTLING_STEPS = 6
_NEAR = 1e-4  # in widths; a one-sided difference is too coarse only for moves this short
_SHORT = 30.0  # in widths; steps that suited one minimum still suit another this close

T = TypeVar("T")


def remembered(function: Callable[[Array], T], most: int = 1000) -> Callable[[Array], T]:
    """`function`, which is not called again at any of its `most` latest points."""
    cached = lru_cache(most)(lambda point: function(np.frombuffer(point)))
    return lambda theta: cached(theta.tobytes())


def mean_covariance(rows: Array, vcov: Vcov, n_params: int) -> Covariance:
    """The covariance of the mean of moment rows, of shape (n, q)."""
    return meat(rows, vcov, n_params).mapped(np.eye(rows.shape[1]) / len(rows))


class Minimum(NamedTuple):
    """Where a search ended, with the steps that suit that point."""

    theta: Array
    steps: Steps
    converged: bool


@dataclass(frozen=True)
class Criterion:
    """ḡ(θ)′Wḡ(θ), given the mean moments ḡ(θ) and their covariance S(θ)."""

    mean: VectorFunction
    covariance: Callable[[Array], Covariance]
    parameters: Parameters
    moment_names: tuple[str, ...]
    nobs: int
    tolerance: float = TOLERANCE

    def start(self) -> Minimum:
        """The user's starting value, ready for `minimise`."""
        return Minimum(self.parameters.start, self._steps(self.parameters.start, None), False)

    def efficient_root(self, theta: Array) -> Array:
        """The root of W = S(θ)⁻¹."""
        where = self.parameters.describe(theta)
        return efficient_root(self.covariance(theta).matrix, self.moment_names, where)

    def minimise(self, root: Array, start: Minimum) -> Minimum:
        """Minimise ‖root · ḡ(θ)‖². Steps sized far from the minimum are sized again there."""
        for _ in range(_MAX_RESTARTS):
            theta, converged = self._search(root, start.theta, start.steps)
            is_short = (np.abs(theta - start.theta) < _SHORT * start.steps.widths).all()
            if converged and start.converged and is_short and not start.steps.staircase:
                return Minimum(theta, start.steps, True)
            steps = self._steps(theta, start.steps.widths)
            resized = np.abs(np.log2(steps.differences / start.steps.differences)).max() > 3
            if converged and not resized:
                theta = self._settle(root, theta, steps) if steps.staircase else theta
                return Minimum(theta, steps, True)
            start = Minimum(theta, steps, False)
        return start

    def conclude(
        self, minimum: Minimum, root: Array, sampling: Covariance, tested: Array | None = None
    ) -> dict[str, Any]:
        """The fields of a `GMMResult`, with V = ΛSΛ′. The J test takes `tested` for S, if given."""
        theta, steps, converged = minimum
        names, where = self.parameters.names, self.parameters.describe(theta)
        mean, slopes = self.mean(theta), jacobian(self.mean, theta, steps, self.parameters)
        check_rank(slopes, sampling.matrix, steps.widths, names, where)
        influence = bread(slopes, root)
        covariance = sampling.mapped(influence)
        at_bounds = self.parameters.at_bounds(theta, steps.widths)
        # A search can stall, on a stair or a plateau, with a long Newton step still to take.
        slack = np.maximum(standard_errors(covariance.matrix), steps.widths)
        if not at_bounds and (np.abs(influence @ mean) > 2 * slack).any():
            converged = False
        if not converged:
            warn_unconverged(f"The search did not converge at {where}. Try another start.")
        return {
            "names": names,
            "nobs": self.nobs,
            "estimates": theta,
            "covariance": covariance,
            "converged": converged,
            "at_bounds": at_bounds,
            "j_test": j_test(mean, sampling.matrix if tested is None else tested, slopes),
            "moment_names": self.moment_names,
            "moments": mean,
            "moment_errors": np.sqrt(np.diag(sampling.matrix)),
            "influence": influence,
        }

    def _steps(self, theta: Array, guess: Array | None) -> Steps:
        errors = standard_errors(self.covariance(theta).matrix)
        return choose_steps(
            lambda point: self.mean(point) / errors, theta, self.parameters, self.nobs, guess
        )

    def _settle(self, root: Array, theta: Array, steps: Steps) -> Array:
        """Move from the lowest stair towards the solution of G′Wḡ = 0, by shrinking Newton steps.

        The lowest stair is low partly by luck, which would make the J test reject too rarely.
        """
        slopes = root @ jacobian(self.mean, theta, steps, self.parameters) * steps.widths
        for count in range(1, _SETTLING_STEPS + 1):
            step = np.linalg.lstsq(slopes, -root @ self.mean(theta))[0] * steps.widths
            moved = theta + step / np.sqrt(count)
            outside = (moved < self.parameters.lower) | (moved > self.parameters.upper)
            if outside.any() or (np.abs(step) > steps.differences).any():
                break
            theta = moved
        return theta

    def _search(self, root: Array, theta: Array, steps: Steps) -> tuple[Array, bool]:
        # W matters only up to a factor. This one puts the criterion in standard errors.
        root = root / np.linalg.norm(root * standard_errors(self.covariance(theta).matrix), 2)
        last = theta

        def derivative(point: Array) -> Array:
            # Far from the minimum, one-sided differences point the way at half the price.
            nonlocal last
            far, last = (np.abs(point - last) > _NEAR * steps.widths).any(), point
            both_sides = steps.staircase or not far
            return root @ jacobian(self.mean, point, steps, self.parameters, both_sides)

        return minimise(
            lambda point: root @ self.mean(point),
            derivative,
            theta,
            steps.widths,
            (self.parameters.lower, self.parameters.upper),
            self.tolerance,
        )
