"""What the study's page shows."""

from pathlib import Path

import pandas as pd
import xarray as xr

from airweft.jobs.redundancy.comparison import ALL, MOST_LINKED
from airweft.jobs.redundancy.screening import FUNNEL
from airweft.jobs.redundancy.study import RedundancyStudy
from airweft.jobs.report import plots
from airweft.jobs.report.coverage import station_map
from airweft.jobs.report.page import write_page

_METHODS = {
    "proposed": "Proposed here",
    "best": "Least error, with nothing protected",
    "correlation": "Correlation clustering",
    "paper": "The paper's set",
    "paper-medoid": "The paper's set, from its medoids",
}
_CURVES = {"any": "Nothing protected", "unprotected": "Protected monitors stay"}


def write_report(
    path: Path,
    study: RedundancyStudy,
    tables: dict[str, pd.DataFrame],
    results: xr.Dataset,
    verdict: list[str],
    devices: list[str],
) -> None:
    data, monitors, stations = study.data, tables["monitors"], tables["stations"]
    comparison, curve = tables["comparison"], tables["curve"].query(f"pollutant == {ALL!r}")
    axes = zip(("latitude", "longitude"), data.places.T, strict=True)
    places = xr.Dataset({name: ("station", own) for name, own in axes}, {"station": data.stations})
    lines = {label: curve[curve["closable"] == name] for name, label in _CURVES.items()}
    for method in ("proposed", "paper"):
        lines[_METHODS[method]] = comparison.query(f"method == {method!r} and pollutant == {ALL!r}")
    losses = {
        label: (100 * rows["cost_saved"], 100 * (1 - rows["skill"]))
        for label, rows in lines.items()
        if rows["skill"].notna().any()
    }
    index = results["xie_beni"].to_series().replace(float("inf"), float("nan")).dropna()
    own: dict[str, list[dict]] = {}
    for row in monitors.to_dict("records"):
        own.setdefault(row["station"], []).append(row)
    write_page(
        path,
        "airweft.jobs.redundancy",
        "report.html",
        options=study.options,
        simulated=study.simulated,
        verdict=verdict,
        notes=[law.note for law in data.laws if law.note],
        dates=[f"{data.dates[at]:%d %b %Y}" for at in (0, data.held_out, -1)],
        map=station_map(places),
        closing=set(monitors.loc[~monitors["keep"], "station"]),
        reasons=list(monitors["reason"].value_counts().items()),
        losses=losses and plots.lines(losses, "Cost saved, %", "Error, % of climatology's"),
        xie_beni=len(index) and plots.lines({"": (index.index, index)}, "Clusters", "Xie–Beni"),
        comparison=comparison.query(f"pollutant != {ALL!r} and closed > 0").to_dict("records"),
        methods=_METHODS,
        unlinked=MOST_LINKED * ("correlation" not in set(comparison["method"])),
        funnel=_funnel(stations),
        stations=stations.astype({"cluster": float, "lag": float}).to_dict("records"),
        monitors=own,
        devices=devices,
    )


def _funnel(stations: pd.DataFrame) -> list[tuple[str, int, int]]:
    """Each reason, the stations that it stops, and those left."""
    stopped = stations["reason"].value_counts().reindex(FUNNEL, fill_value=0)
    return list(zip(FUNNEL, stopped, len(stations) - stopped.cumsum(), strict=True))
