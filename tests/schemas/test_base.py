import pytest

from deadreckon.schemas.base import BadInput, format_time, parse_time


@pytest.mark.parametrize("text", ["1970-01-01T00:00:00+05:00", "8999-12-31T23:00:00-05:00", "0001-01-01T00:00+05:00"])
def test_a_time_outside_the_years_in_utc_is_refused(text):
    with pytest.raises(BadInput, match="is not a time"):
        parse_time(text)


@pytest.mark.parametrize("text", ["1969-12-31T23:00:00-05:00", "9000-01-01T00:00:00+05:00", "1970-01-01"])
def test_a_time_inside_the_years_in_utc_is_written_so_that_it_reads_back(text):
    assert parse_time(format_time(parse_time(text))) == parse_time(text)
