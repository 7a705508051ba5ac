import numpy as np
import pytest

from nearline.runtime.errors import DataError, spelling_flags
from nearline.tables.columns.dates import read_temporal, temporal_kind
from tests.tables.reading.samples import cells_of


@pytest.mark.parametrize(
    "spelling",
    ["2004-03-13", "2004/3/13", "3/13/04", "13/03/2004", "13.3.2004", "13 March 2004", "Mar 13th, 2004", "13-Mar-04",
     "Sat, 13 Mar 2004", "2004年3月13日", "2004-03-13T01:30:00+01:30", "3/13/2004 12:00 AM"],
)  # fmt: skip
def test_dates_become_days(spelling):
    cells = cells_of(f'day,kind\n"{spelling}",a\nNA,b\n')
    np.testing.assert_array_equal(read_temporal(cells, "day", temporal_kind(cells, "day")), [12490, np.nan])


def test_an_ambiguous_or_impossible_date_is_named():
    for content, message in (("03/10/2004", "row 1 .*--dates dmy"), ("2004-02-30", "row 1 .*not a date")):
        with pytest.raises(DataError, match=message), spelling_flags():
            read_temporal(cells_of(f"day,kind\n{content},a\n"), "day", "date")
    assert read_temporal(cells_of("day,kind\n03/10/2004,a\n", dates="mdy"), "day", "date") == [12487]
