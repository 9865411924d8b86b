"""Other libraries' versions of the presets on a GPU: PyTorch, cuML and XGBoost."""

from __future__ import annotations

import importlib.util
from collections.abc import Callable
from functools import partial
from itertools import pairwise
from typing import Any

import numpy as np

from benchmarks.peers import NEIGHBOURS, load, svm_options
from benchmarks.tables import CLASSES

# Takes training rows, their classes, query rows and the classes of the first of those, which are
# the validation rows. All are torch tensors on the device. Gives the query rows' classes.
Model = Callable[[Any, Any, Any, Any], Any]


def prepare(table: Any, problem: Any) -> tuple[Any, ...]:
    import torch

    train, query = (torch.as_tensor(own).to(table.device) for own in (problem.train, problem.query))
    labels = torch.as_tensor(problem.labels).to(table.device)
    x = table[train]
    mean = x.nanmean(dim=0)
    scale = ((x - mean) ** 2).nanmean(dim=0).sqrt()
    x, queries = (((own - mean) / scale).nan_to_num(0, 0, 0) for own in (x, table[query]))
    return x, labels[train], queries, labels[query[: len(problem.valid)]]


def _subspaces(x: Any) -> Any:
    import torch

    return torch.rand(30, x.shape[1], device=x.device).argsort(dim=1)[:, : x.shape[1] // 2]


def _moments(x: Any, y: Any) -> tuple[Any, Any, Any]:
    import torch

    members = torch.nn.functional.one_hot(y, CLASSES).T.double()
    counts = members.sum(dim=1)
    means = members @ x.double() / counts[:, None]
    return counts, means, x.double() - means[y]


def linear_discriminant(x: Any, y: Any, queries: Any, _: Any, ensemble: bool = False) -> Any:
    import torch

    counts, means, centred = _moments(x, y)
    pooled = centred.T @ centred / len(x) + 1e-6 * torch.eye(x.shape[1], device=x.device)
    columns = _subspaces(x) if ensemble else torch.arange(x.shape[1], device=x.device)[None]
    centres = means.T[columns]
    factor = torch.linalg.cholesky(pooled[columns[:, :, None], columns[:, None]])
    weights = torch.cholesky_solve(centres, factor)
    bias = counts.log() - 0.5 * (weights * centres).sum(dim=1)
    scores = queries[:, columns].transpose(0, 1) @ weights.float() + bias[:, None]
    return scores.softmax(dim=2).mean(dim=0).argmax(dim=1)


def quadratic_discriminant(x: Any, y: Any, queries: Any, _: Any) -> Any:
    import torch

    counts, means, centred = _moments(x, y)
    covariance = torch.stack([centred[y == label].T.cov() for label in range(CLASSES)])
    factor = torch.linalg.cholesky(covariance + 1e-3 * torch.eye(x.shape[1], device=x.device))
    white = (queries - means.float()[:, None]) @ torch.linalg.inv(factor).float().mT
    bias = counts.log() - factor.diagonal(dim1=1, dim2=2).log().sum(dim=1)
    return (bias[:, None] - 0.5 * (white**2).sum(dim=2)).argmax(dim=0)


def gaussian_bayes(x: Any, y: Any, queries: Any, _: Any) -> Any:
    counts, means, centred = _moments(x, y)
    variance = (means * 0).index_add(0, y, centred**2) / counts[:, None] + 1e-9
    distance = ((queries[:, None] - means.float()) ** 2 / variance.float()).sum(dim=2)
    return (counts.log() - 0.5 * (distance + variance.log().sum(dim=1))).argmax(dim=1)


def kernel_bayes(x: Any, y: Any, queries: Any, _: Any) -> Any:
    """On a grid of four cells to a bandwidth, by one convolution a class."""
    import torch

    taps = (-0.5 * (torch.arange(-20, 21, device=x.device) / 4) ** 2).exp()[None, None]
    scores = []
    for label in range(CLASSES):
        own = x[y == label].T
        median = own.median(dim=1, keepdim=True).values
        spread = (own - median).abs().median(dim=1, keepdim=True).values / 0.6745
        spread = torch.where(spread > 0, spread, own.std(dim=1, keepdim=True))
        width = (spread * (4 / (3 * own.shape[1])) ** 0.2).clamp(min=1e-3)
        cells, asked = (
            (4 * (rows - median) / width + 1024.5).clamp(0, 2047).long()
            for rows in (own, queries.T)
        )
        counts = own.new_zeros(len(own), 2048).scatter_add_(1, cells, torch.ones_like(own))
        density = torch.nn.functional.conv1d(counts[:, None], taps, padding=20)[:, 0]
        table = (density.clamp(min=4e-6) / (width * own.shape[1])).log()
        scores.append(table.gather(1, asked).sum(dim=0) + np.log(own.shape[1]))
    return torch.stack(scores).argmax(dim=0)


def _ranking_distances(x: Any, queries: Any) -> Any:
    """‖x‖² − 2q·x in one call, which is faster than `torch.cdist`."""
    return (x * x).sum(dim=1).addmm(queries, x.T, alpha=-2)


def neighbours(x: Any, y: Any, queries: Any, _: Any, preset: str) -> Any:
    import torch

    if preset == "cosine":
        x = torch.nn.functional.normalize(x)
    distances = (
        torch.cdist(queries, x, p=3) if preset == "cubic" else _ranking_distances(x, queries)
    )
    if preset == "fine":
        return y[distances.argmin(dim=1)]
    near, rows = distances.topk(NEIGHBOURS[preset]["n_neighbors"], largest=False)
    weights = torch.ones_like(near)
    if preset == "weighted":
        weights /= (near + (queries**2).sum(dim=1, keepdim=True)).clamp(min=1e-9)
    return near.new_zeros(len(near), CLASSES).scatter_add_(1, y[rows], weights).argmax(dim=1)


def subspace_neighbours(x: Any, y: Any, queries: Any, _: Any) -> Any:
    import torch

    votes = [neighbours(x[:, own], y, queries[:, own], None, "fine") for own in _subspaces(x)]
    return torch.stack(votes).mode(dim=0).values


def net(x: Any, y: Any, queries: Any, valid_y: Any, preset: str) -> Any:
    """Adam with airweft's minibatch, rate and patience."""
    import torch
    from torch import nn

    sizes = (x.shape[1], *map(int, preset.split("x")), CLASSES)
    layers = [part for shape in pairwise(sizes) for part in (nn.Linear(*shape), nn.ReLU())]
    model = nn.Sequential(*layers[:-1]).to(x.device)
    optimiser = torch.optim.Adam(model.parameters(), 0.006, fused=True)
    least, waited, best = np.inf, 0, None
    while waited < 4:
        for rows in torch.randperm(len(x), device=x.device).split(256):
            optimiser.zero_grad()
            nn.functional.cross_entropy(model(x[rows]), y[rows]).backward()
            optimiser.step()
        with torch.no_grad():
            scores = model(queries)
            loss = nn.functional.cross_entropy(scores[: len(valid_y)], valid_y).item()
        waited = 0 if loss < least - 1e-3 else waited + 1
        if loss < least:
            least, best = loss, scores.argmax(dim=1)
    return best


def _estimator(path: str, options: Callable[[int], dict[str, Any]]) -> Model:
    def run(x: Any, y: Any, queries: Any, _: Any) -> Any:
        import cupy
        import torch

        x, y, queries = map(cupy.from_dlpack, (x, y.int(), queries))
        classes = load(path)(**options(x.shape[1])).fit(x, y).predict(queries)
        return torch.from_dlpack(cupy.rint(cupy.asarray(classes)))

    return run


def candidates(name: str) -> dict[str, Model]:
    """The installed libraries' versions of a model. All need PyTorch, which prepares the rows."""
    family, _, preset = name.partition("-")
    models: dict[str, Model] = {}
    in_torch = {
        "discriminant-linear": linear_discriminant,
        "discriminant-quadratic": quadratic_discriminant,
        "bayes-gaussian": gaussian_bayes,
        "bayes-kernel": kernel_bayes,
        "ensemble-discriminant": partial(linear_discriminant, ensemble=True),
        "ensemble-knn": subspace_neighbours,
    }
    if name in in_torch:
        models["torch"] = in_torch[name]
    elif family == "net":
        models["torch"] = partial(net, preset=preset)
    elif family == "knn":
        models["torch"] = partial(neighbours, preset=preset)
        models["cuml"] = _estimator("cuml.KNeighborsClassifier", lambda _: NEIGHBOURS[preset])
    elif family == "svm":
        models["cuml"] = _estimator("cuml.SVC", partial(svm_options, preset))
    elif name == "ensemble-bagged":
        models["cuml"] = _estimator("cuml.RandomForestClassifier", lambda _: {"n_estimators": 30})
        forest = {"device": "cuda", "n_estimators": 30, "max_depth": 16, "subsample": 0.632}
        models["xgboost"] = _estimator(
            "xgboost.XGBRFRegressor", lambda width: forest | {"colsample_bynode": width**-0.5}
        )
    elif family in ("tree", "ensemble"):  # as many trees of that size, fitted to the class number
        trees = 1 if family == "tree" else 30
        leaves = {"fine": 101, "coarse": 5}.get(preset, 21)
        options = {"device": "cuda", "grow_policy": "lossguide", "max_depth": 0}
        options |= {"n_estimators": trees, "max_leaves": leaves, "learning_rate": trees**-0.5}
        models["xgboost"] = _estimator("xgboost.XGBRegressor", lambda _: options)
    installed = importlib.util.find_spec
    return {own: model for own, model in models.items() if installed(own) and installed("torch")}
