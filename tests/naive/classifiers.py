import numpy as np
from scipy.special import softmax
from scipy.stats import median_abs_deviation, multivariate_normal, norm
from sklearn.metrics import mutual_info_score


def quadratic_discriminant(x, y, queries, ridge):
    scores = [
        multivariate_normal(own.mean(0), np.cov(own.T) + ridge * np.eye(x.shape[1])).logpdf(queries)
        + np.log(len(own))
        for own in (x[y == label] for label in np.unique(y))
    ]
    return softmax(np.transpose(scores), axis=1)


def kernel_bayes(x, y, queries):
    scores = np.zeros((len(queries), y.max() + 1))
    for label in np.unique(y):
        scores[:, label] = np.log((y == label).sum())
        for values, asked in zip(x[y == label].T, queries.T, strict=True):
            spread = median_abs_deviation(values) / 0.6745 or values.std(ddof=1)
            h = spread * (4 / (3 * len(values))) ** 0.2
            total = norm.pdf((asked[:, None] - values) / h).sum(axis=1)
            scores[:, label] += np.log(np.maximum(total, norm.pdf(5)) / (len(values) * h))
    return softmax(scores, axis=1)


def mrmr(codes, y, count, criterion):
    relevance = np.array([mutual_info_score(column, y) for column in codes.T])
    chosen, redundancy = [relevance.argmax()], np.zeros(len(relevance))
    while len(chosen) < count:
        redundancy += [mutual_info_score(column, codes[:, chosen[-1]]) for column in codes.T]
        mean = np.maximum(redundancy / len(chosen), 1e-12)
        merit = relevance / mean if criterion == "miq" else relevance - mean
        merit[chosen] = -np.inf
        chosen.append(merit.argmax())
    return chosen


def second_order_tree(x, gradient, splits, ridge):
    """Each row's leaf value in a best-first tree with unit hessians."""

    def score(rows):
        return gradient[rows].sum() ** 2 / (len(rows) + ridge)

    leaves = [np.arange(len(x))]
    for _ in range(splits):
        options = [
            (score(rows[left]) + score(rows[~left]) - score(rows), at, left)
            for at, rows in enumerate(leaves)
            for column in x[rows].T
            for left in (column <= cut for cut in np.unique(column)[:-1])
        ]
        gain, at, left = max(options, key=lambda option: option[0])
        if gain > 0:
            rows = leaves.pop(at)
            leaves += [rows[left], rows[~left]]
    values = np.zeros(len(x))
    for rows in leaves:
        values[rows] = gradient[rows].sum() / (len(rows) + ridge)
    return values
