"""One file for each way to minimise, and the one place that tells them apart."""

from dataclasses import replace
from typing import TypeAlias

from trex._checks import require_choice, require_count, require_positive
from trex.regression.losses.base import Loss
from trex.regression.losses.huber import HuberLoss
from trex.regression.losses.options import TARGETS, Antitonic, Target, require_name_or_level
from trex.regression.losses.quantile import QuantileLoss
from trex.regression.losses.smooth import SmoothLoss, SquaredLoss
from trex.scores import Huber, Linear, Quantile, Score

__all__ = ["Antitonic", "Loss", "LossOption", "Target", "resolve_loss"]

LossOption: TypeAlias = str | Antitonic | Score


def resolve_loss(
    option: LossOption,
    target: Target = "auto",
    max_iter: int | None = None,
    tol: float | None = None,
) -> Loss:
    """Turn what a user gave as `loss` into explicit settings. `Antitonic` has its own limits."""
    limits: dict = {k: v for k, v in {"max_iter": max_iter, "tol": tol}.items() if v is not None}
    require_count("max_iter", limits.get("max_iter", 1))
    require_positive("tol", limits.get("tol", 1))
    if isinstance(option, type) or not isinstance(option, Antitonic | Score):
        named: dict[str, Antitonic | Score] = {
            "antitonic": Antitonic(**limits),
            "squared": Linear(),
            "huber": Huber(),
            "absolute": Quantile(0.5),
        }
        others = "trex.Antitonic(...), trex.Huber(...), trex.Quantile(...), any trex.Score"
        require_choice("loss", option, list(named), others)
        option = named[str(option)]
    require_name_or_level("target", target, TARGETS)
    if isinstance(option, Antitonic):
        if option.target == "auto" and target != "auto":
            option = replace(option, target=target)
        loss: Loss = option._resolved()
    else:
        loss = _fixed(option, limits)
    if target != "auto" and loss.target != ("median" if target == 0.5 else target):
        raise ValueError(
            f"target={target!r} contradicts the loss, {loss.label}, whose target is "
            f"{loss.target!r}. Leave out one of the two."
        )
    return loss


def _fixed(option: Score, limits: dict) -> Loss:
    if isinstance(option, Linear):
        return SquaredLoss()
    if isinstance(option, Quantile):
        return QuantileLoss(score=option, **limits)
    if isinstance(option, Huber):
        return HuberLoss(score=option, **limits)
    return SmoothLoss(score=option, **limits)
