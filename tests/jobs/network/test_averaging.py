import numpy as np
import pandas as pd
import pytest
import xarray as xr

from airweft.jobs.errors import InputError
from airweft.jobs.network.averaging import daily_means, hourly_means, local_time
from airweft.jobs.network.wind import components, speed_and_direction


def network(start, freq="h", zone=None, **series):
    length = len(next(iter(series.values())))
    return xr.Dataset(
        {name: (("time", "station"), np.array(v, float)[:, None]) for name, v in series.items()},
        {"time": pd.date_range(start, periods=length, freq=freq), "station": ["A"]},
        {"timezone": zone} if zone else {},
    )


def column(dataset, name):
    return dataset[name].values[:, 0]


def test_capture_counts_expected_hours_not_rows():
    daily = daily_means(network("2024-01-01 07:00", NO2=[1] * 17 + [2] * 24 + [3] * 18))
    np.testing.assert_array_equal(column(daily, "NO2"), [np.nan, 2, 3])
    np.testing.assert_array_equal(column(daily, "NO2_hours"), [17, 24, 18])


@pytest.mark.parametrize(("start", "hours"), [("2024-03-30 23:00", 23), ("2024-10-26 22:00", 25)])
def test_days_follow_the_clock_change(start, hours):
    hourly = network(start, zone="Europe/Madrid", NO2=[1] * hours + [2] * 24)
    daily = daily_means(hourly, capture=1)
    np.testing.assert_array_equal(column(daily, "NO2"), [1, 2])
    assert local_time(hourly)[0] == local_time(daily)[0] == pd.Timestamp(start).ceil("D")


def test_daily_network_honours_its_hours():
    daily = network("2024-01-01", "D", PM10=[1, 2, 3], PM10_hours=[17, 18, np.nan])
    np.testing.assert_array_equal(column(daily_means(daily), "PM10"), [np.nan, 2, 3])


def test_wind_is_a_vector_and_rain_a_total():
    daily = daily_means(network("2024-01-01", ws=[2] * 24, wd=[350, 10] * 12, rain=[0.5] * 24))
    assert column(daily, "wd") == pytest.approx([0])
    assert column(daily, "ws") == pytest.approx([2 * np.cos(np.radians(10))])
    assert column(daily, "rain") == [12]


def test_hours_are_local_in_a_half_hour_zone():
    quarters = network("2024-01-01 00:30", "15min", "Asia/Kolkata", NO2=[1, 2, 3, np.nan, 5, 6])
    hourly = hourly_means(quarters)
    assert list(local_time(hourly).strftime("%H:%M")) == ["06:00", "07:00"]
    np.testing.assert_array_equal(column(hourly, "NO2"), [2, np.nan])


def test_days_cannot_give_hours():
    with pytest.raises(InputError, match="every 24 h"):
        hourly_means(network("2024-01-01", "D", NO2=[1, 2]))


def test_components_invert_and_calms_have_no_direction():
    u, v = components([3, 3, 0, np.nan], [270, 360, np.nan, 90])
    np.testing.assert_allclose([u, v], [[3, 0, 0, np.nan], [0, -3, 0, np.nan]], atol=1e-12)
    speed, direction = speed_and_direction(u, v)
    np.testing.assert_allclose(speed, [3, 3, 0, np.nan])
    np.testing.assert_allclose(direction, [270, 0, np.nan, np.nan])
