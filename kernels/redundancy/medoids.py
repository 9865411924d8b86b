"""Fuzzy k-medoids from many starts at once, in time and memory linear in the points."""

from __future__ import annotations

from typing import NamedTuple

import numpy as np

from airweft.kernels.device import Array, Device

MOST_ROUNDS = 100
_CPU_VALUES = 2**17
_TOUCHING = 1e-30  # stands for a distance of zero, which gives a membership of one


class Partition(NamedTuple):
    medoids: np.ndarray  # (c,) points, in rising order
    memberships: np.ndarray  # (c, n)
    objective: float
    xie_beni: float


def random_starts(points: int, clusters: int, starts: int, seed: int) -> np.ndarray:
    """(starts, clusters): different points in each row."""
    random = np.random.default_rng([seed, clusters])
    return np.array([random.choice(points, clusters, replace=False) for _ in range(starts)])


def fuzzy_medoids(
    device: Device, points: np.ndarray, starts: np.ndarray, fuzziness: float
) -> Partition:
    """The least J = Σᵢₖ uᵢₖᵐ‖xₖ − vᵢ‖² that `starts` (B, c) reach, for `points` (n, d).

    uᵢₖ ∝ ‖xₖ − vᵢ‖^(−2/(m − 1)), and the Xie–Beni index is J/(n·min‖vᵢ − vⱼ‖²).
    """
    search = _Search(device, points, fuzziness)
    values = device.memory // 64 if device.is_gpu else _CPU_VALUES
    size = max(1, values // (len(points) * starts.shape[1]))
    groups = [starts[first : first + size] for first in range(0, len(starts), size)]
    ends = np.unique(np.sort(np.concatenate(device.map(search.descend, groups)), axis=1), axis=0)
    objectives = np.concatenate(
        [search.objective(ends[first : first + size]) for first in range(0, len(ends), size)]
    )
    medoids, objective = ends[objectives.argmin()], float(objectives.min())
    memberships = search.memberships(search.distances(device.put(medoids[None])))[0]
    gaps = ((points[medoids, None] - points[medoids]) ** 2).sum(axis=2)
    separation = gaps[np.triu_indices(len(medoids), 1)].min()
    xie_beni = objective / (len(points) * separation) if separation else np.inf
    return Partition(medoids, device.get(memberships), objective, xie_beni)


class _Search:
    def __init__(self, device: Device, points: np.ndarray, fuzziness: float) -> None:
        self.device, self.xp, self.fuzziness = device, device.xp, fuzziness
        centred = points - points.mean(axis=0)
        self.points = device.put(centred, np.float64)
        # A product with (−2v, 1, ‖v‖²) gives squared distances, and one with uᵐ the sums for means.
        columns = [*centred.T, (centred**2).sum(axis=1), np.ones(len(points))]
        self.lifted = device.put(np.array(columns), np.float64)

    def distances_to(self, centres: Array) -> Array:
        """(B, c, n) from `centres` (B, c, d)."""
        norms = (centres**2).sum(axis=2, keepdims=True)
        rows = self.xp.concatenate([-2 * centres, self.xp.ones_like(norms), norms], axis=2)
        return (rows.reshape(-1, rows.shape[2]) @ self.lifted).reshape(*centres.shape[:2], -1)

    def distances(self, medoids: Array) -> Array:
        distances = self.distances_to(self.points[medoids])
        distances.reshape(medoids.size, -1)[self.xp.arange(medoids.size), medoids.ravel()] = 0
        return self.xp.maximum(distances, _TOUCHING, out=distances)

    def memberships(self, distances: Array) -> Array:
        shares = distances.min(axis=1, keepdims=True) / distances
        shares **= 1 / (self.fuzziness - 1)
        shares /= shares.sum(axis=1, keepdims=True)
        return shares

    def weights(self, distances: Array) -> Array:
        memberships = self.memberships(distances)
        memberships *= memberships ** (self.fuzziness - 1)  # a square root at the usual m of 1.5
        return memberships

    def objective(self, medoids: np.ndarray) -> np.ndarray:
        distances = self.distances(self.device.put(medoids))
        return self.device.get((self.weights(distances) * distances).sum(axis=(1, 2)))

    def descend(self, starts: np.ndarray) -> np.ndarray:
        """Σₖ uᵢₖᵐ‖xₖ − z‖² is least at the point z nearest the weighted mean: no n × n matrix."""
        xp, medoids = self.xp, self.device.put(starts.copy(), np.int64)
        moving = xp.arange(len(starts))
        for _ in range(MOST_ROUNDS):
            old = medoids[moving]
            weights = self.weights(self.distances(old)).reshape(old.size, -1)
            sums = (weights @ self.lifted.T).reshape(*old.shape, -1)
            distances = self.distances_to(sums[..., :-2] / sums[..., -1:])
            new, every = xp.empty_like(old), xp.arange(len(old))
            for cluster in range(old.shape[1]):
                new[:, cluster] = distances[:, cluster].argmin(axis=1)
                distances[every, :, new[:, cluster]] = np.inf  # medoids stay distinct
            medoids[moving] = new
            moving = moving[(new != old).any(axis=1)]
            if not len(moving):
                break
        return self.device.get(medoids)
