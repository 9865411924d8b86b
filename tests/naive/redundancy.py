"""Slow, obvious versions of the redundancy kernels."""

import numpy as np
from scipy.spatial.distance import cdist


def memberships(distances, medoids, m):
    """(c, n) from all squared distances."""
    with np.errstate(divide="ignore", invalid="ignore"):
        closeness = distances[medoids] ** (-1 / (m - 1))
        return np.nan_to_num(closeness / closeness.sum(axis=0), nan=1)


def fuzzy_medoids(points, start, m):
    """The objective and the medoids at which one start ends."""
    distances, medoids = cdist(points, points, "sqeuclidean"), list(start)
    while True:
        weights, new = memberships(distances, medoids, m) ** m, []
        for costs in weights @ distances:
            new.append(next(point for point in np.argsort(costs) if point not in new))
        if new == medoids:
            return (weights * distances[medoids]).sum(), sorted(medoids)
        medoids = new


def ridge(anomalies, target, donors):
    """The slopes and the penalised share of error, as least squares with added rows."""
    days = anomalies[target] != 0
    y, x = anomalies[target, days], anomalies[donors][:, days].T
    shared = (y @ x) ** 2 / (y @ y) / (x**2).sum(axis=0)
    x = np.vstack([x, np.diag(np.sqrt((0.5 * (1 - shared) + 1e-3) * (y @ y)))])
    y = np.append(y, np.zeros(len(donors)))
    slopes = np.linalg.lstsq(x, y)[0]
    return slopes, ((y - x @ slopes) ** 2).sum() / (y @ y)


def closing_order(anomalies, targets, donors, rules):
    """Refit everything for every monitor that could close next."""
    order = []

    def errors(closed):
        gone = set(targets[closed]) | {-1}
        kept = [[donor for donor in donors[i] if donor not in gone] for i in closed]
        return np.array(
            [ridge(anomalies, *pair)[1] for pair in zip(targets[closed], kept, strict=True)]
        )

    while True:
        prices = {}
        for j in set(range(len(targets))) - set(order):
            trial = [*order, j]
            used = np.bincount(rules.groups[trial].ravel(), minlength=len(rules.quotas))
            if (errors(trial) <= rules.bounds[trial]).all() and (used <= rules.quotas).all():
                prices[j] = (errors(trial).sum() - errors(order).sum()) / rules.costs[j]
        if not prices:
            return targets[order]
        order.append(min(prices, key=prices.get))
