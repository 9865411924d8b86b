"""Classifiers made from class means and covariances: discriminants and Gaussian Bayes."""

from __future__ import annotations

from typing import NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jax.scipy.linalg import cho_solve, solve_triangular

from airweft.kernels.batch import Batch, Rows, State
from airweft.kernels.dense import Dense, Factorising, pad_rows
from airweft.kernels.device import Array

# Added to standardised variances, so that duplicate and constant columns do no harm.
LINEAR_RIDGE = 1e-6
QUADRATIC_RIDGE = 1e-3
VARIANCE_FLOOR = 1e-9


class Moments(NamedTuple):
    """Float64 `counts` (B, K), `means` (B, K, P) and centred `scatter` (B, K, P, P)."""

    counts: Array
    means: Array
    scatter: Array


def class_moments(batch: Batch) -> Moments:
    xp = batch.device.xp
    width = batch.x.shape[2]
    sums = xp.zeros((len(batch), batch.classes, width))
    products = xp.zeros((len(batch), batch.classes, width, width))
    step = batch.device.tile_rows(len(batch) * width * (2 if batch.device.is_gpu else 32))
    for label in range(batch.classes):
        # Rows are sorted by class, so in all the problems a class lies in much the same rows.
        first, last = batch.bounds[:, label].min(), batch.bounds[:, label + 1].max()
        for start in range(first, last, step):
            rows = slice(start, min(start + step, last))
            tile = batch.x[:, rows].astype(np.float64)
            if len(batch) > 1:
                tile *= batch.members[:, label, rows, None]
            sums[:, label] += (xp.ones((len(batch), 1, tile.shape[1])) @ tile)[:, 0]
            products[:, label] += tile.swapaxes(1, 2) @ tile
    counts = batch.device.put(batch.counts, np.float64)
    means = sums / xp.maximum(counts, 1)[..., None]
    return Moments(counts, means, products - sums[..., None] * means[..., None, :])


def _single(state: dict[str, jax.Array]) -> dict[str, jax.Array]:
    return {name: array.astype(jnp.float32) for name, array in state.items()}


@Factorising
def _fit_linear(moments: Moments, subspaces: jax.Array) -> dict[str, jax.Array]:
    counts, means, scatter = moments
    pooled = scatter.sum(axis=0) / counts.sum()

    def solve(columns: jax.Array) -> tuple[jax.Array, jax.Array]:
        used = columns >= 0
        ridge = jnp.diag(jnp.where(used, LINEAR_RIDGE, 1))
        factor = jnp.linalg.cholesky(pooled[columns][:, columns] * jnp.outer(used, used) + ridge)
        centres = (means[:, columns] * used).T
        weights = cho_solve((factor, True), centres)
        bias = jnp.log(counts / counts.sum()) - 0.5 * (weights * centres).sum(axis=0)
        return jnp.zeros(means.T.shape).at[columns].add(weights), bias

    weights, bias = jax.vmap(solve, out_axes=(1, 0))(subspaces)
    return _single({"weights": weights, "bias": bias})


def fit_linear(batch: Batch, subspaces: np.ndarray | None = None) -> State:
    """Linear discriminants, δₖ = xᵀΣ⁻¹μₖ − ½μₖᵀΣ⁻¹μₖ + ln πₖ, with Σ the pooled covariance.

    There is one for each of `subspaces` (B, S, D), which lists columns and pads with -1; by
    default one for all columns. The state is `weights` (B, P, S, K) and `bias` (B, S, K).
    """
    if subspaces is None:
        subspaces = np.tile(np.arange(batch.x.shape[2]), (len(batch), 1, 1))
    return _fit_linear(batch.device, batch.shared(class_moments), subspaces)


@Dense
def _linear_probabilities(state: dict[str, jax.Array], x: jax.Array) -> jax.Array:
    # Rows go last, where the softmax over a few classes vectorises.
    scores = jnp.einsum("psk,mp->skm", state["weights"], x) + state["bias"][..., None]
    return jax.nn.softmax(scores, axis=1).mean(axis=0).T


@Factorising
def _fit_quadratic(moments: Moments) -> dict[str, jax.Array]:
    counts, means, scatter = moments
    identity = jnp.eye(means.shape[1])
    covariance = scatter / jnp.maximum(counts - 1, 1)[:, None, None]
    factor = jnp.linalg.cholesky(covariance + QUADRATIC_RIDGE * identity)
    whitening = jax.vmap(lambda lower: solve_triangular(lower, identity, lower=True))(factor)
    log_scale = jnp.log(jnp.diagonal(factor, axis1=1, axis2=2)).sum(axis=1)
    bias = jnp.log(counts / counts.sum()) - log_scale
    return _single({"means": means, "whitening": whitening, "bias": bias})


def fit_quadratic(batch: Batch) -> State:
    """δₖ = −½‖Lₖ⁻¹(x − μₖ)‖² − ln|Lₖ| + ln πₖ, with LₖLₖᵀ the class's covariance plus a ridge."""
    return _fit_quadratic(batch.device, batch.shared(class_moments))


@Dense
def _quadratic_probabilities(state: dict[str, jax.Array], x: jax.Array) -> jax.Array:
    distances = [
        (((x - mean) @ whitening.T) ** 2).sum(axis=1)
        for mean, whitening in zip(state["means"], state["whitening"], strict=True)
    ]
    return jax.nn.softmax(state["bias"] - 0.5 * jnp.stack(distances, axis=1))


@Dense
def _fit_naive(moments: Moments) -> dict[str, jax.Array]:
    counts, means, scatter = moments
    squares = jnp.maximum(jnp.diagonal(scatter, axis1=1, axis2=2), 0)
    variance = squares / jnp.maximum(counts, 1)[:, None] + VARIANCE_FLOOR
    bias = jnp.log(counts / counts.sum()) - 0.5 * jnp.log(variance).sum(axis=1)
    return _single({"means": means, "precision": 1 / variance, "bias": bias - bias.max()})


def fit_naive(batch: Batch) -> State:
    """δₖ = −½ Σⱼ (xⱼ − μₖⱼ)²/σₖⱼ² + ln σₖⱼ², plus ln πₖ."""
    return _fit_naive(batch.device, batch.shared(class_moments))


@Dense
def _naive_probabilities(state: dict[str, jax.Array], x: jax.Array) -> jax.Array:
    distances = [
        ((x - mean) ** 2) @ precision
        for mean, precision in zip(state["means"], state["precision"], strict=True)
    ]
    return jax.nn.softmax(state["bias"] - 0.5 * jnp.stack(distances, axis=1))


def predict(state: State, rows: Rows) -> Array:
    """Class probabilities (B, M, K) from any of the three fits; subspaces are averaged."""
    if "weights" in state:
        probabilities = _linear_probabilities
    else:
        probabilities = _quadratic_probabilities if "whitening" in state else _naive_probabilities
    return probabilities(rows.device, state, pad_rows(rows.device, rows.x))[:, : rows.x.shape[1]]
