from datetime import date

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from choicerank.service.scoring.errors import InputError
from choicerank.training.spec import Dialect
from choicerank.training.tables.column import compact
from choicerank.training.tables.files import open_table


@pytest.fixture
def column(tmp_path):
    def read(*cells, separator=",", beside="1", **dialect):
        lines = [f"x{separator}y", *(f'"{cell}"{separator}"{beside}"' for cell in cells)]
        (tmp_path / "a.csv").write_text("\n".join(lines), encoding="utf-8")
        return open_table(tmp_path / "a.csv", Dialect(**dialect)).column("x")

    return read


@pytest.mark.parametrize(
    ("cells", "options", "expected"),
    [
        (["1.234", "NA"], {}, [1.234, np.nan]),
        (["1,234.5", "$7", " −2 ", "1e3"], {}, [1234.5, 7, -2, 1000]),
        (["1.234,5", "1 000"], {"separator": ";"}, [1234.5, 1000]),
        (["1.234"], {"separator": ";", "beside": "0,5"}, [1234]),
        (["1.234"], {"separator": ";", "beside": "0.5"}, [1.234]),
        (["1,234"], {"beside": "0.5"}, [1234]),
        (["1,234"], {"decimal": ","}, [1.234]),
        (["0,123", "1,234"], {"separator": ";"}, [0.123, 1.234]),
        (["TRUE", "no"], {}, [1, 0]),
    ],
)
def test_numbers(column, cells, options, expected):
    np.testing.assert_array_equal(column(*cells, **options).numbers(), expected)


@pytest.mark.parametrize(
    ("cells", "options", "message"),
    [
        (["5", "1,234"], {}, "row 3: x is '1,234', which may have a decimal or a thousands mark"),
        (["1.234"], {"separator": ";"}, "set decimal"),
        (["1.5", "2.5", "1,5"], {}, "row 4: x is '1,5', which is not a number"),
        (["1.5"], {"decimal": ","}, "not a number with the decimal mark ','"),
        (["$5", "€5"], {}, "not a number"),
        (["5 EUR", "5 USD"], {}, "not a number"),
        (["inf"], {}, "must be finite"),
        (["1e999"], {}, "must be finite"),
    ],
)
def test_doubtful_numbers_are_refused(column, cells, options, message):
    with pytest.raises(InputError, match=message):
        column(*cells, **options).numbers()


@pytest.mark.parametrize(
    ("cells", "options", "hours"),
    [
        (["2024-02-01"], {}, 0),
        (["2024-02-01T06:00:00+09:00"], {}, 6),
        (["2024/02/01"], {}, 0),
        (["01.02.2024 18:00"], {}, 18),
        (["01/02/2024", "13/02/2024"], {}, 0),
        (["2/1/2024", "2/13/2024"], {}, 0),
        (["1 Feb 2024"], {}, 0),
        (["01/02/24"], {"date_format": "%d/%m/%y"}, 0),
    ],
)
def test_dates(column, cells, options, hours):
    expected = (date(2024, 2, 1) - date(1970, 1, 1)).days + hours / 24
    assert column(*cells, **options).days()[0] == expected


def test_doubtful_dates_are_refused(column):
    with pytest.raises(InputError, match=r"row 3: x is '01/02/2024'.*set date_format"):
        column("01/01/2024", "01/02/2024").days()
    with pytest.raises(InputError, match="row 3: x is 'soon', which is not a date"):
        column("2024-01-01", "soon").days()


@given(st.lists(st.floats(allow_infinity=False) | st.integers(-70_000, 70_000), max_size=200))
def test_a_compact_column_loses_nothing(numbers):
    values = np.array(numbers, dtype=float)
    np.testing.assert_array_equal(compact(values), values)


def test_small_numbers_take_little_room():
    columns = [0.0, 100], [0, 30_000], [1, np.nan], [0.1]
    assert [compact(np.array(each)).itemsize for each in columns] == [1, 2, 4, 8]


@pytest.mark.parametrize("form", ["{} min", "{}km", "EUR {}", "{} minutes"])
def test_a_unit_in_every_cell_still_makes_a_number(column, form):
    found = column(form.format(95), form.format(222))
    assert (found.kind(), found.numbers().tolist()) == ("numeric", [95, 222])
