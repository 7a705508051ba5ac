"""The weekday, season and hour of a date, against Python's `datetime`."""

import pickle
from datetime import UTC, datetime, timedelta, timezone

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

from nearline.tables.columns.dates import read_temporal
from nearline.tables.columns.encoding import Encoding
from nearline.tables.columns.features import take
from nearline.tables.columns.tallies import tallied
from tests.tables.reading.samples import cells_of

EPOCH = datetime(1970, 1, 1, tzinfo=UTC)


def column_of(moments):
    lines = "".join(f"{moment.isoformat()},a\n" for moment in moments)
    return read_temporal(cells_of("day,kind\n" + lines), "day", "date")


def encoding_of(days):
    return Encoding.unscaled(tallied({"day": days}), {"day": "date"})


def parts_of(moment):
    hour = moment.hour + moment.minute / 60 + moment.second / 3600
    return [moment.weekday(), moment.timetuple().tm_yday, hour]


def test_the_parts_are_those_of_the_calendar_in_any_century():
    seconds = np.random.default_rng(0).integers(-400 * 365 * 86400, 400 * 365 * 86400, 500)
    moments = [EPOCH + timedelta(seconds=int(second)) for second in [*seconds, -1, 0]]
    for day in [(1, 1, 1), (1900, 3, 1), (1968, 12, 31), (2000, 2, 29), (9999, 12, 31, 23, 59, 59)]:
        moments.append(datetime(*day, tzinfo=UTC))
    days = column_of(moments)
    encoding = encoding_of(days)
    matrix = encoding.matrix({"day": days})
    assert encoding.names() == ["day", "day (weekday)", "day (season)", "day (hour)"]
    assert_array_equal(matrix[:, 0], days)
    assert_allclose(matrix[:, 1:], [parts_of(moment) for moment in moments], rtol=1e-15)


def test_one_time_of_day_is_exactly_one_hour_on_every_date():
    days = column_of(EPOCH + timedelta(hours=997 * i) for i in range(-500, 500))
    assert_array_equal(np.unique(encoding_of(days).matrix({"day": days})[:, 3]), np.arange(24))


def test_the_parts_follow_the_clock_as_written_and_the_date_follows_utc():
    zones = [timezone(timedelta(hours=hours)) for hours in (9, -3.5, 0, 5.75, -11)]
    moments = [
        datetime(year, *rest, tzinfo=zone)
        for year in (1960, 2024)
        for rest in [(1, 1, 0, 0), (12, 31, 23, 30)]
        for zone in zones
    ]
    days = column_of(moments)
    expected = np.array([[(moment - EPOCH) / timedelta(days=1), *parts_of(moment)] for moment in moments])
    encoding = encoding_of(days)
    assert_allclose(encoding.matrix({"day": days}), expected, rtol=1e-15)
    for rows in (slice(3, 9), np.array([11, 0, 4]), np.array([2])):
        moved = pickle.loads(pickle.dumps(take(days, rows)))
        assert_allclose(encoding.matrix({"day": moved}), expected[rows], rtol=1e-15)
    assert type(days.max()) is np.float64
    assert type(days + 1) is np.ndarray


@pytest.mark.parametrize(
    ("days", "parts"),
    [
        ([np.nan, np.nan], []),
        ([3.25, 3.75], []),
        ([3, 9], []),
        ([3.25, 5], ["hour"]),
        ([3, 10], ["weekday"]),
        ([0, 364.5], ["weekday", "hour"]),
        ([-365, np.nan, 0], ["weekday", "season"]),
    ],
)
def test_a_part_is_left_out_unless_it_comes_round_and_can_vary(days, parts):
    assert encoding_of(np.array(days, float)).features["day"].parts == parts


def test_a_missing_date_has_no_parts():
    days = np.array([0.5, np.nan, 1000])
    assert np.isnan(encoding_of(days).matrix({"day": days})).sum(axis=1).tolist() == [0, 4, 0]
