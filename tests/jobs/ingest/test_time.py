import pytest

import airweft
from airweft import InputError
from tests.jobs.ingest.checks import times, values


def table(*stamps):
    return "time;NO2\n" + "".join(f"{stamp};{value}\n" for value, stamp in enumerate(stamps, 1))


@pytest.mark.parametrize(
    "stamps",
    [
        ("2024-01-31 12:00:56", "2024-01-31T12:59:58.5"),
        ("31/01/2024 12:00", "31/1/2024 13:00"),
        ("1/31/24 12:00 PM", "1/31/24 1:00 pm"),
        ("31-Jan-2024 12 PM", "January 31st, 2024 1 p.m."),
        ("Wed 31 enero 2024 12h00", "31.01.2024 13.00.00"),
        ("2024/1/31 12", "2024年1月31日 13:00"),
        ("2024013112", "202401311300"),
        ("45322.5", "45322.541666667"),
        ("20240131T120000", "'2024-01-31 13:00:00"),
    ],
)
def test_spellings_of_a_stamp(read, stamps):
    assert times(read(table(*stamps))) == ["2024-01-31 12:00", "2024-01-31 13:00"]


def test_midnight_on_a_twelve_hour_clock(read):
    network = read(table("2024-01-30 11:00 PM", "2024-01-31 12:00 AM"))
    assert times(network) == ["2024-01-30 23:00", "2024-01-31 00:00"]


@pytest.mark.parametrize(
    ("text", "options"),
    [
        (table("2024-01-31 23:00", "2024-01-31 24:00"), {}),
        (table("2024-01-31 22:59", "2024-01-31 23:59"), {}),
        (table("2024-01-31 23:00", "2024-02-01 00:00"), {"stamp": "end"}),
        ("end time,NO2\n2024-01-31 23:00,1\n2024-02-01 00:00,2\n", {}),
        ("date,hour,NO2\n2024-01-31,23,1\n2024-01-31,24,2\n", {}),
        ("date,time,NO2\n2024-01-31,2300,1\n2024-01-31,2400,2\n", {}),
        ("date,time,NO2\n2024-01-31,22:00 - 23:00,1\n2024-01-31,23:00 - 24:00,2\n", {}),
    ],
)
def test_hour_ending(read, text, options):
    assert times(read(text, **options)) == ["2024-01-31 22:00", "2024-01-31 23:00"]


def test_half_hour_offsets(read):
    network = read(table("2024-01-31T06:00+05:30", "2024-01-31 07:00:00 +0530"))
    assert times(network) == ["2024-01-31 00:30", "2024-01-31 01:30"]
    assert network.attrs["timezone"] == "UTC+05:30"


@pytest.mark.parametrize(
    ("day", "hours", "options", "first"),
    [
        ("2024-03-31", (0, 1, 3, 4), {}, "2024-03-30 23:00"),
        ("2024-03-31", (1, 3, 4, 5), {"stamp": "end"}, "2024-03-30 23:00"),
        ("2024-03-31", (1, 2, 4, 5), {"stamp": "end"}, "2024-03-30 23:00"),
        ("2024-03-31", (0, 1, 2, 3), {"clock": "UTC+1"}, "2024-03-30 23:00"),
        ("2024-10-27", (1, 2, 2, 3), {}, "2024-10-26 23:00"),
        ("2024-10-27", (2, 2, 3, 4), {"stamp": "end"}, "2024-10-26 23:00"),
        ("2024-10-27", (2, 3, 3, 4), {"stamp": "end"}, "2024-10-26 23:00"),
    ],
)
@pytest.mark.parametrize("newest_first", [False, True])
def test_clock_changes(read, day, hours, options, first, newest_first):
    header, *rows = table(*(f"{day} {hour:02}:00" for hour in hours)).splitlines()
    text = "\n".join([header, *(rows[::-1] if newest_first else rows)])
    network = read(text, timezone="europe/madrid", **options)
    assert times(network)[0] == first
    assert values(network, "NO2") == [1, 2, 3, 4]
    assert network.attrs["timezone"] == "Europe/Madrid"


def test_equal_values_fill_both_repeated_hours(read):
    text = "time,NO2\n2024-10-27 01:00,1\n2024-10-27 02:00,5\n2024-10-27 02:00,5\n"
    assert values(read(text, timezone="Europe/Madrid"), "NO2") == [1, 5, 5]


def test_the_skipped_hour_may_only_be_empty(read):
    text = "time,NO2\n2024-03-31 01:00,1\n2024-03-31 02:00,{}\n2024-03-31 03:00,3\n"
    network = read(text.format(""), timezone="Europe/Madrid")
    assert values(network, "NO2") == [1, 3]
    assert "1 empty rows dropped" in network.attrs["summary"]
    with pytest.raises(InputError, match=r"row 3: the clocks skip.*--clock"):
        read(text.format(2), timezone="Europe/Madrid")


def test_day_or_month_first_is_settled_for_the_whole_file(read):
    assert times(read(table("01/02/2024", "13/02/2024")))[0] == "2024-02-01 00:00"
    assert times(read(table("01/02/2024", "01/13/2024")))[0] == "2024-01-02 00:00"
    with pytest.raises(InputError, match=r"row 2: .*2024-02-01 or 2024-01-02.*--date-order"):
        read(table("01/02/2024", "02/02/2024"))
    assert times(read(table("01/02/2024", "02/02/2024"), date_order="dmy"))[0] == "2024-02-01 00:00"
    with pytest.raises(InputError, match="other way round"):
        read(table("13/02/2024", "02/14/2024"))


def test_days_stay_local_dates(read):
    network = read(table("2024-03-30T23:00Z", "2024-03-31T22:00Z"), timezone="Europe/Madrid")
    assert times(network) == ["2024-03-31 00:00", "2024-04-01 00:00"]


def test_three_hourly_means(read):
    stamps = (f"2024-01-{day} {hour:02}:00" for day in (28, 29, 30) for hour in range(3, 25, 3))
    assert times(read(table(*stamps)))[:2] == ["2024-01-28 00:00", "2024-01-28 03:00"]


def test_gaps_become_missing_steps(read):
    network = read(table("2024-01-31 00:15", "2024-01-31 00:30", "2024-01-31 01:00"))
    assert values(network, "NO2") == [1, 2, None, 3]


@pytest.mark.parametrize(
    ("stamp", "cause"),
    [
        ("2204-01-31 03:00", "outside 1950 to 2099"),
        ("2042-01-31 03:00", "18.0 years from the other rows"),
        ("2024-01-31 03:37", "off the hourly steps"),
        ("2024-02-30 03:00", "not a date and time"),
        ("2024-01-31 25:00", "not a date and time"),
        ("", "the time is blank"),
        ("2024-01-31 03:00Z", "no offset"),
    ],
)
def test_a_bad_stamp_names_its_row(read, stamp, cause):
    with pytest.raises(InputError, match=rf"site.csv, row \d: .*{cause}") as refusal:
        read(table(*(f"2024-01-31 0{hour}:00" for hour in range(3)), stamp))
    assert "row 5" in str(refusal.value) or cause == "no offset"


def test_a_bad_first_stamp_is_not_taken_for_a_header(read):
    with pytest.raises(InputError, match="row 2: '2024-01-32' is not a date"):
        read(table("2024-01-32", "2024-02-01", "2024-02-02"))


def test_joining_asks_for_the_zone_and_one_step(write):
    zoned = write(table("2024-01-31 00:00Z", "2024-01-31 01:00Z"), "a.csv")
    plain = write(table("2024-01-31 01:00", "2024-01-31 02:00"), "b.csv")
    with pytest.raises(InputError, match=r"b.csv does not say which time zone.*--timezone"):
        airweft.ingest([zoned, plain])
    assert airweft.ingest([zoned, plain], timezone="UTC+1").NO2.values.tolist() == [[1, 1], [2, 2]]
    with pytest.raises(InputError, match=r"hourly values and .*c.csv has daily"):
        airweft.ingest([plain, write(table("2024-01-30", "2024-01-31"), "c.csv")])


def test_a_misspelt_zone_gets_the_nearest(read):
    with pytest.raises(InputError, match="Europe/Madrid"):
        read(table("2024-01-31"), timezone="Madrid")
