import numpy as np
import pytest

import airweft
from airweft.jobs.classify import baselines, compute
from airweft.jobs.classify.config import ClassifyOptions
from airweft.jobs.classify.study import ClassifyStudy
from airweft.jobs.models import classifiers
from airweft.jobs.network.splits import Fold, Splits
from airweft.kernels.device import resolve


@pytest.fixture(scope="module")
def beijing(real_data):
    return airweft.ingest(sorted((real_data / "beijing_multisite").glob("PRSA_*")))


def test_change_boost_reaches_082_on_dongsis_last_year(beijing):
    study = ClassifyStudy(beijing, ClassifyOptions(target="NO2", station="Dongsi"))
    station, clock = study.station("Dongsi"), study.data.clock
    past = Splits(
        station.usable & (clock < "2016-02-28"), "blocked", folds=5, gap=31, rows_per_day=24, seed=0
    ).final()
    test = np.flatnonzero(station.usable & (clock >= "2016-03-01"))
    setup = station.setup(Fold(past.train, past.valid, test))
    posed = compute.pose(station, [setup], [0], change=True)
    (outcome,) = classifiers.evaluate(
        posed.table, posed.problems, ["change-boost"], 4, resolve("cpu")
    )
    probabilities, observed = outcome["change-boost"][len(past.valid) :], setup.labels[test]
    accuracy = np.mean(probabilities.argmax(1) == observed)
    assert accuracy >= 0.82
    assert probabilities.max(1).mean() == pytest.approx(
        accuracy, abs=0.02
    )  # as sure as it is right

    last = baselines.last_measured(study.data, station.index)[test]
    naive = baselines.persistence(last, setup.edges, -1)
    assert np.mean(naive == observed) == pytest.approx(0.773, abs=0.005)


def test_stations_that_share_a_weather_mast_give_duplicate_columns(beijing):
    result = airweft.classify(
        beijing, target="PM10", station="Dongsi", step="day", models="tree-coarse", repeats=1
    )
    dropped = result.dropped.set_index("feature")["reason"]
    assert dropped["ws at Tiantan"] == "duplicate of ws at Dongsi"
    assert dropped.str.startswith("duplicate").all()
    assert not dropped.index.str.contains("PM|NO2|SO2|O3|CO ").any()
