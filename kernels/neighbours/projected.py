"""A GPU's exact nearest-neighbour search in many subspaces of one table.

A thread takes a query, and a block walks the rows together. Distance along a subspace's leading
axes is a lower bound that rules out nearly all of them.
"""

from __future__ import annotations

from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jax.scipy.linalg import solve_triangular

from airweft.kernels.dense import Dense
from airweft.kernels.device import Array, Device
from airweft.kernels.neighbours.select import key_of, row_of
from airweft.kernels.scalar import LOW_32, ZERO, larger, packed_value
from airweft.kernels.team import kernel, lane, lanes, portable

AXES = 32
LEAF = 32
TEAM = 128
# Room for the rounding of the projections.
SLACK = np.float32(1.0001)


@Dense
def leading_axes(scatter: jax.Array, subspaces: jax.Array, start: jax.Array) -> jax.Array:
    """(S, P, 32): about the principal axes of each of `subspaces` (S, D), by power iteration.

    Any axes give a valid bound so long as they stretch nothing, which the ridge ensures.
    """

    def axes_of(columns: jax.Array) -> jax.Array:
        inside = (jnp.arange(len(scatter))[:, None] == columns).any(axis=1)[:, None]

        def refine(_: int, axes: jax.Array) -> jax.Array:
            axes = inside * (scatter.astype(jnp.float64) @ axes)
            gram = axes.T @ axes
            factor = jnp.linalg.cholesky(gram + (1e-10 * jnp.trace(gram) + 1e-30) * jnp.eye(AXES))
            return solve_triangular(factor, axes.T, lower=True).T

        return jax.lax.fori_loop(0, 5, refine, inside * start).astype(jnp.float32)

    return jax.vmap(axes_of)(subspaces)


@portable
def leading_distance(pairs: Array, query: Array, at: Any, first: int) -> Any:
    """Squared distance over 16 axes. A row's coordinates are loaded in pairs, as int64."""
    total = ZERO
    for pair in range(first, first + AXES // 4):
        both = pairs[pair]
        low = np.uint32(both & LOW_32).view(np.float32) - query[2 * pair, at]
        high = np.int32(both >> 32).view(np.float32) - query[2 * pair + 1, at]
        total += low * low + high * high
    return total


@portable
def exact_key(x: Array, queries: Array, at: Any, row: Any) -> Any:
    total = ZERO
    for column in range(len(x)):
        gap = x[column] - queries[column, at]
        total += gap * gap
    return key_of(total, row)


@kernel(team=TEAM)
def _search(
    task: int,
    x: Array,
    queries: Array,
    pairs: Array,
    query_leads: Array,
    spans: Array,
    names: Array,
    seeds: Array,
    out: Array,
) -> None:
    space, first = task % len(queries), task // len(queries) * TEAM
    asked, leads = queries[space], query_leads[space]
    for place in range(first + lane(), min(first + TEAM, len(seeds)), lanes()):
        at, seed = np.uint32(place), seeds[place]
        best = exact_key(x[seed, space], asked, at, names[seed])
        bound, own = SLACK * packed_value(best), leads[0, at]
        for leaf in range(spans.shape[1]):
            gap = larger(larger(spans[0, leaf, space] - own, own - spans[1, leaf, space]), ZERO)
            if gap * gap > bound:
                continue
            for step in range(LEAF):
                row = np.uint32(leaf * LEAF + step)
                total = leading_distance(pairs[row, np.uint32(space)], leads, at, 0)
                if total > bound:
                    continue
                if total + leading_distance(pairs[row, space], leads, at, AXES // 4) <= bound:
                    best = min(best, exact_key(x[row, space], asked, at, names[row]))
                    bound = SLACK * packed_value(best)
        out[space, at] = row_of(best)


def find_axes(device: Device, x: Array, subspaces: Array) -> Array:
    """(B, S, P, 32) for zero-padded rows `x` (B, N, P) and `subspaces` (B, S, D)."""
    start = np.random.default_rng(0).normal(size=(x.shape[2], AXES))
    return leading_axes(device, x.swapaxes(1, 2) @ x, subspaces, np.array([start] * len(x)))


def prune_by_axes(
    device: Device, x: Array, queries: Array, subspaces: Array, axes: Array, seeds: Array
) -> Array:
    """(S, M): the row of `x` (N, P) nearest each query (M, P) in each of `subspaces` (S, D).

    `seeds` (M,) are rows near the queries, which give each a tight bound from the start.
    """
    xp, count = device.xp, len(subspaces)
    # Sorted along the first axis, neighbouring threads skip the same leaves.
    direction = axes[:, :, 0].T @ xp.sign(axes[:, :, 0] @ axes[0, :, 0] + np.float32(1e-9))
    names, order = (x @ direction).argsort(), (queries @ direction).argsort()
    places = xp.empty_like(names)
    places[names] = xp.arange(len(x))
    names = names[xp.minimum(xp.arange(len(x) + -len(x) % LEAF), len(x) - 1)]
    x, asked, flat = x[names], queries[order].T.copy(), axes.swapaxes(0, 1).reshape(x.shape[1], -1)
    leads = (x @ flat).reshape(len(x), count, AXES)
    firsts = leads[..., 0].reshape(-1, LEAF, count)
    found = xp.empty((count, len(queries)), np.int32)
    _search(
        device,
        count * -(-len(queries) // TEAM),
        x.take(subspaces, axis=1),
        asked.take(subspaces, axis=0),
        leads.view(np.int64),
        device.put(flat.T @ asked).reshape(count, AXES, -1),
        xp.stack([firsts.min(axis=1), firsts.max(axis=1)]),
        names,
        places[seeds[order]],
        found,
    )
    nearest = xp.empty_like(found)
    nearest[:, order] = found
    return nearest
