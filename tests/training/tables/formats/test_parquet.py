import pyarrow as pa
import pytest
from pyarrow import parquet

from choicerank.service.scoring.errors import InputError
from choicerank.training.spec import Dialect
from choicerank.training.tables.files import open_table
from tests.training.tables.tables import contents, load, searches

FRAME = searches()
TABLE = pa.Table.from_pandas(FRAME)


@pytest.fixture(scope="module")
def clean():
    return contents(load(FRAME))


def replaced(name, cells):
    return TABLE.set_column(TABLE.column_names.index(name), name, cells)


LISTS = [[None, *extras.split("|"), None] for extras in FRAME.extras]
TYPES = {
    "string view": replaced("chain", pa.array(list(FRAME.chain), pa.string_view())),
    "binary": replaced("city", pa.array([city.encode() for city in FRAME.city])),
    "decimal": replaced("price", TABLE["price"].cast(pa.decimal128(9, 2))),
    "null items": replaced("extras", pa.array(LISTS)),
    "large list": replaced("extras", pa.array(LISTS, pa.large_list(pa.large_string()))),
    "list of views": replaced("extras", pa.array(LISTS, pa.list_(pa.string_view()))),
}


@pytest.mark.parametrize("table", TYPES.values(), ids=TYPES)
def test_a_stored_type_gives_the_clean_result(tmp_path, clean, table):
    parquet.write_table(table, tmp_path / "a.pq", row_group_size=70)
    assert contents(load(tmp_path / "a.pq")) == clean


def test_a_list_with_null_items_in_a_dataframe_or_json(tmp_path, clean):
    frame = FRAME.assign(extras=LISTS)
    frame.to_json(tmp_path / "a.jsonl", orient="records", lines=True)
    assert contents(load(frame)) == contents(load(tmp_path / "a.jsonl")) == clean


def test_a_folder_as_spark_writes_it(tmp_path, clean):
    parquet.write_table(TABLE[:0], tmp_path / "part-00000-c000.snappy.parquet")
    parquet.write_table(TABLE[:101], tmp_path / "part-00001-c000.snappy.parquet")
    parquet.write_table(TABLE[101:], tmp_path / "part-00002-c000.snappy.parquet")
    (tmp_path / "_SUCCESS").touch()
    (tmp_path / ".part-00001-c000.snappy.parquet.crc").write_text("crc")
    assert contents(load(tmp_path)) == clean


def test_partitions_become_columns_as_written(tmp_path, clean):
    parquet.write_to_dataset(TABLE, tmp_path, ["search_id", "city"], use_threads=False)
    assert contents(load(tmp_path)) == clean


def test_parts_may_differ_in_their_columns_and_need_no_suffix(tmp_path):
    parquet.write_table(pa.table({"price": [1]}), tmp_path / "000000000000")
    parquet.write_table(pa.table({"price": [2.5], "chain": ["Ibis"]}), tmp_path / "000000000001")
    table = open_table(tmp_path, Dialect())
    assert table.column("price").numbers().tolist() == [1, 2.5]
    assert table.column("chain").levels().expanded().tolist() == ["", "ibis"]


@pytest.mark.parametrize(
    ("stray", "message"), [("notes.csv", "only Parquet.*notes.csv"), ("_delta_log", "Delta Lake")]
)
def test_a_folder_of_something_else_is_refused(tmp_path, stray, message):
    with pytest.raises(InputError, match="no Parquet file"):
        load(tmp_path)
    parquet.write_table(TABLE, tmp_path / "a.parquet")
    (tmp_path / stray).write_text("some other content")
    with pytest.raises(InputError, match=message):
        load(tmp_path)
