"""The classifiers' names. Light to import, so that options can be checked without JAX."""

FAMILIES: dict[str, tuple[str, ...]] = {
    family: tuple(f"{family}-{preset}" for preset in presets)
    for family, presets in {
        "tree": ("fine", "medium", "coarse"),
        "discriminant": ("linear", "quadratic"),
        "bayes": ("gaussian", "kernel"),
        "svm": ("linear", "quadratic", "cubic", "fine", "medium", "coarse"),
        "knn": ("fine", "medium", "coarse", "cosine", "cubic", "weighted"),
        "ensemble": ("boosted", "bagged", "rusboost", "discriminant", "knn"),
        "net": ("10", "25", "100", "10x10", "10x10x10"),
    }.items()
}
PRESETS = tuple(name for names in FAMILIES.values() for name in names)
CHANGE_BOOST = "change-boost"


def gives_probabilities(name: str) -> bool:
    """Whether a model's class scores are probabilities. An SVM's count the pairs won."""
    return name not in FAMILIES["svm"]
