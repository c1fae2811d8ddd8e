"""The cluster jackknife, with a bias and degrees of freedom for each coefficient.

Leaving out a cluster with hat matrix H and moment sum s moves least squares by (I − H)⁻¹s. For any
other score that holds to first order. The jackknife is (G − 1)/G times the moves' sum of squares.
Under independent errors of one variance it is a quadratic form. Its mean gives the bias, and its
variance Satterthwaite's degrees of freedom, after Bell and McCaffrey, and Hansen.
"""

from collections.abc import Callable, Iterator
from functools import partial
from typing import Any, NamedTuple

import numpy as np

from trex._linalg import weighted_gram
from trex._typing import Array, Index, Mask
from trex.inference.moments import Hat, MomentRows, by_group
from trex.inference.options import Groups
from trex.inference.reference import Reference
from trex.inference.sandwich import Covariance

# Among more clusters than this, those whose leverages sum to less than _LIGHT are not corrected.
_ALWAYS_EXACT, _LIGHT = 1_000, 0.002


class _Batch(NamedTuple):
    """b clusters' H = axes′·axes, for orthogonal axes (b, m, k) of squared lengths `values`.

    `left` is the share of each axis's variance that the fit leaves in the residuals.
    """

    codes: Index
    axes: Array
    values: Array
    left: Array

    @property
    def gains(self) -> Array:
        """The eigenvalues of (I − H)⁺. An axis that only this cluster informs shows no error."""
        return np.divide(1, self.left, out=np.zeros_like(self.left), where=self.left > 0)


def jackknife(
    moments: MomentRows, totals: Array, leverage: Array, groups: Groups, count: int
) -> Covariance:
    """`totals` (q, G) and `leverage` (G,) are the clusters' sums; `count` of them have weight."""
    assert moments.contrasts is not None
    contrasts = moments.contrasts / np.linalg.norm(moments.contrasts, axis=1, keepdims=True)
    k, heavy = contrasts.shape[1], leverage > (_LIGHT if count > _ALWAYS_EXACT else 0)
    batches = list(_batches(moments, groups, heavy)) if heavy.any() else []
    moves = totals.copy()
    for batch in batches:
        along = np.einsum("gmk,kg->gm", batch.axes, totals[:k, batch.codes])
        change = along * (batch.gains - 1) / np.maximum(batch.values, 1e-300)
        moves[:k, batch.codes] += np.einsum("gmk,gm->kg", batch.axes, change)
        if not moments.effects:
            # Any further moment is a mean, of which the cluster has the constant's share.
            moves[k:, batch.codes] /= np.maximum(1 - (batch.axes[:, :, 0] ** 2).sum(axis=1), 0.01)
    df = np.array([_degrees_of_freedom(batches, c, count - int(heavy.sum())) for c in contrasts])
    factor = (count - 1) / count
    reference = _reference(batches, moments.contrasts, factor)
    return Covariance(
        factor * weighted_gram(moves, None),
        count - 1,
        "",
        np.clip(df, 1, count - 1),
        reference.bias,
        references=(reference,),
    )


def shown(moments: MomentRows, leverage: Array, groups: Groups) -> Array:
    """For each coefficient, 1 if the clusters show any of its error and 0 if they show none."""
    assert moments.contrasts is not None
    contrasts = moments.contrasts / np.linalg.norm(moments.contrasts, axis=1, keepdims=True)
    hidden, whole = np.zeros(len(contrasts)), leverage > 1 - 1e-7
    for batch in _batches(moments, groups, whole) if whole.any() else ():
        hidden += ((batch.axes[batch.values > 1 - 1e-7] @ contrasts.T) ** 2).sum(axis=0)
    return np.where(hidden > 1 - 1e-7, 0.0, 1.0)


def _reference(batches: list[_Batch], loadings: Array, factor: float) -> Reference:
    k = loadings.shape[1]
    concentration, mean = _LIGHT * np.eye(k), np.eye(k)
    for batch in batches:
        axes, gains = batch.axes.reshape(-1, k).T, batch.gains.ravel()
        # Fitting costs a cluster one of the 1 / value degrees of freedom along each axis.
        scarce = np.where(gains > 0, np.minimum(batch.values.ravel() * gains, 1), 1)
        concentration += weighted_gram(axes, scarce.clip(0))
        mean += np.dot(axes * (gains - 1), axes.T)
    return Reference(loadings, concentration, factor * mean)


def _degrees_of_freedom(batches: list[_Batch], contrast: Array, light: int) -> float:
    """Those of Σ move², for a contrast of variance 1."""
    variances, pulls, covered, hidden = [np.zeros(0)], [np.zeros((0, len(contrast)))], 0.0, 0.0
    for batch in batches:
        along, gains = batch.axes @ contrast, batch.gains
        variances.append((along**2 * gains).sum(axis=1))
        pulls.append(np.einsum("gmk,gm->gk", batch.axes, along * gains))
        covered, hidden = covered + np.sum(along**2), hidden + np.sum(along[gains == 0] ** 2)
    own, pull = np.concatenate(variances), np.vstack(pulls)
    # The clusters that were not corrected share the rest of the variance evenly.
    rest = max(1 - covered, 0) if light else 0.0
    crossed = weighted_gram(pull if len(pull) < len(contrast) else pull.T, None)
    square = (
        own @ own + np.sum(crossed**2) - np.sum((pull**2).sum(axis=1) ** 2) + rest**2 / (light or 1)
    )
    mean = own.sum() + rest
    if mean < 1e-9:
        return 1.0
    # Variance that no cluster shows has to be borrowed from the others, and is worth one cluster.
    return float(1 / (hidden**2 + (1 - hidden) ** 2 * square / mean**2))


def _batches(moments: MomentRows, groups: Groups, heavy: Mask) -> Iterator[_Batch]:
    """The heavy clusters, in batches of similar rank."""
    assert moments.contrasts is not None and moments.build_hat is not None
    k, sizes = moments.contrasts.shape[1], np.bincount(groups.codes, minlength=groups.count)
    large = heavy & (sizes > k)
    task = partial(_gather, moments.build_hat, large, heavy & ~large)
    grams, pieces = moments.rows.sum(task, *moments.columns, groups.codes, least=100 * large.sum())
    absorbed = _absorbed_shares(moments, groups, heavy)
    if large.any():
        values, vectors = np.linalg.eigh(grams)
        axes = vectors.mT * np.sqrt(values.clip(0))[:, :, None]
        yield _batch(np.flatnonzero(large), axes, absorbed)
    root, codes = (np.hstack(part) for part in zip(*pieces, strict=True))
    order = codes.argsort(kind="stable")
    root, codes = root.T[order], codes[order]
    place, octave = np.arange(len(codes)) - codes.searchsorted(codes), np.frexp(sizes[codes])[1]
    for members in (octave == size for size in np.unique(octave)):
        clusters, which = np.unique(codes[members], return_inverse=True)
        padded = np.zeros((len(clusters), sizes[clusters].max(), k))
        padded[which, place[members]] = root[members]
        yield _batch(clusters, np.linalg.eigh(padded @ padded.mT)[1].mT @ padded, absorbed)


def _batch(codes: Index, axes: Array, absorbed: Array | None) -> _Batch:
    values = (axes**2).sum(axis=2)
    taken = 0 * values
    if absorbed is not None:
        taken = (axes @ absorbed[codes] * axes).sum(axis=2) / np.maximum(values, 1e-12) ** 2
        taken = np.where(values > 1e-12, taken.clip(0, 1), 0)
    left = 1 - values - taken
    # The effects' share is exact only in a balanced panel, so half of it is doubt.
    return _Batch(codes, axes, values, np.where(left > 1e-7 + taken * values / 2, left, 0))


def _gather(build_hat: Callable[..., Hat], large: Mask, small: Mask, *block: Any) -> tuple:
    """H for each large cluster, and the columns of the hat matrix's root for the small ones."""
    root, codes = build_hat(*block[:-1]).root(), block[-1]
    return _grams(root, codes, np.flatnonzero(large)), [
        (root[:, small[codes]], codes[small[codes]])
    ]


def _grams(root: Array, codes: Index, wanted: Index) -> Array:
    if not wanted.size:
        return np.zeros((0, len(root), len(root)))
    # NumPy sorts small integers in linear time.
    order = codes.astype(np.min_scalar_type(codes.max(initial=0))).argsort(kind="stable")
    ends, rows = codes[order].searchsorted([wanted, wanted + 1]).T.tolist(), root.T.copy()[order]
    grams = [weighted_gram(rows[start:stop].T, None) for start, stop in ends]
    return np.array(grams)


def _absorbed_shares(moments: MomentRows, groups: Groups, heavy: Mask) -> Array | None:
    """For each heavy cluster, root·A·root′ over its rows, where A is the effects' hat matrix."""
    crossed = [effect for effect in moments.effects if not effect.is_nested_in(groups)]
    if not crossed or moments.build_hat is None:
        return None
    hat, kept = moments.build_hat(*moments.columns), heavy[groups.codes]
    root = hat.root(kept) * (1 if hat.weights is None else np.sqrt(hat.weights[kept]))
    shares = np.zeros((groups.count, len(root), len(root)))
    for effect in crossed:
        cells, codes = np.unique(
            (groups.codes * effect.count + effect.codes)[kept], return_inverse=True
        )
        mass = np.bincount(effect.codes, hat.weights)[cells % effect.count]
        sums = by_group(root, codes, len(cells)) / np.sqrt(np.maximum(mass, 1e-300))
        shares[heavy] += _grams(sums, cells // effect.count, np.flatnonzero(heavy))
    return shares
