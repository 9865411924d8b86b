"""A station's answer in plain words, for the report and the command line."""

from collections.abc import Mapping
from typing import Any

from airweft.jobs.classify.config import ALL, BASELINES, top_count
from airweft.jobs.report.page import percent, points

_MEANING = {"persistence": "the same class as now", "climatology": "the usual class for the time"}


def describe(model: str, features: str) -> str:
    return model if features == ALL else f"{model} on the top {top_count(features)} inputs"


def beats_baseline(answer: Mapping[str, Any]) -> bool:
    return bool(answer["margin_low"] > 0)


def verdict(answer: Mapping[str, Any]) -> list[str]:
    """The conclusion, then the figures behind it."""
    baseline, accuracy = answer["baseline"], percent(answer["accuracy"])
    naive = f"{percent(answer[baseline])} for {baseline} ({_MEANING[baseline]})"
    if baseline != "persistence":
        naive += f" and {percent(answer['persistence'])} for persistence"
    if answer["model"] in BASELINES:
        return ["No model was fitted.", f"Accuracy is {naive}."]
    model = describe(answer["model"], answer["features"])
    if beats_baseline(answer):
        margin = points(answer["margin"]).removeprefix("+")
        lead = f"The best model is {model}. It beats {baseline} by {margin} points."
    elif answer["margin"] > 0:
        lead = (
            f"No model clearly beats {baseline}. The best is {model}, but its lead may be chance."
        )
    else:
        lead = f"No model beats {baseline}. The best of them is {model}."
    interval = f"{points(answer['margin_low'])} to {points(answer['margin_high'])}"
    figures = (
        f"On held-out data the chosen model gets the class right {accuracy} of the time, against "
        f"{naive}. The margin is {points(answer['margin'])} points (95% interval {interval})."
    )
    return [lead, figures]
