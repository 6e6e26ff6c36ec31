import gzip
import tarfile
from uuid import UUID

import pandas as pd
import pytest
from openpyxl import Workbook

from choicerank.service.scoring.errors import InputError
from choicerank.training.spec import Dialect
from choicerank.training.tables.files import open_table
from choicerank.training.tables.writing import write_table
from tests.training.tables.tables import contents, load, searches

FRAME = searches()
CSV = FRAME.to_csv(index=False)
HEADER, BODY = CSV.split("\n", 1)
GERMAN = FRAME.assign(
    price=[f"{price:_.2f} €".replace(".", ",").replace("_", ".") for price in FRAME.price],
    check_in=pd.to_datetime(FRAME.check_in).dt.strftime("%d.%m.%Y"),
).to_csv(index=False, sep=";", decimal=",")
TYPED = FRAME.assign(
    booked=FRAME.booked == 1,
    chain=FRAME.chain.astype("category"),
    extras=FRAME.extras.str.split("|"),
    check_in=pd.to_datetime(FRAME.check_in).dt.tz_localize("Asia/Tokyo"),
)


@pytest.fixture(scope="module")
def clean():
    return contents(load(FRAME))


def written(tmp_path, text, name="table.csv", encoding="utf-8"):
    path = tmp_path / name
    path.write_bytes(text.encode(encoding))
    return path


def test_text_is_taken_as_it_stands(tmp_path):
    choices = load(written(tmp_path, CSV))
    schema = contents(choices)[0]
    assert choices.set_ids[7] == "007"
    assert "na" in schema.alternatives[2].levels
    assert not schema.alternatives[2].optional


TEXTS = {
    "clean": CSV,
    "byte-order mark": "\ufeff" + CSV,
    "crlf": CSV.replace("\n", "\r\n"),
    "tabs": FRAME.to_csv(index=False, sep="\t"),
    "semicolons and decimal commas": GERMAN,
    "empty rows": f"\n{HEADER}\n\n,,,,,,,,\n{BODY}  \n\n",
    "title": f"Searches, March\n\n{CSV}",
    "title over semicolons": f"Searches\n{GERMAN}",
    "padded title": f"Searches;;;;;;;;\n;;;;;;;;\n{GERMAN}",
    "untidy names": f"{HEADER.upper().replace(',', ' , ').replace('_', ' ')}\n{BODY}",
    "words for gaps": FRAME.to_csv(index=False, na_rep="N/A"),
    "true and false": FRAME.assign(booked=FRAME.booked == 1).to_csv(index=False),
}


@pytest.mark.parametrize("text", TEXTS.values(), ids=TEXTS)
def test_an_untidy_file_gives_the_clean_result(tmp_path, clean, text):
    assert contents(load(written(tmp_path, text))) == clean


WRITERS = {
    "a[1].csv.gz": lambda path: path.write_bytes(gzip.compress(CSV.encode())),
    "it's.parquet": lambda path: TYPED.to_parquet(path, row_group_size=50),
    "a.jsonl": lambda path: TYPED.assign(check_in=FRAME.check_in).to_json(
        path, orient="records", lines=True
    ),
    "a.xlsx": lambda path: FRAME.assign(check_in=pd.to_datetime(FRAME.check_in)).to_excel(
        path, index=False, startrow=2, startcol=1
    ),
}


@pytest.mark.parametrize("name", WRITERS)
def test_every_format_gives_the_same_result(tmp_path, clean, name):
    WRITERS[name](tmp_path / name)
    assert contents(load(tmp_path / name)) == clean


def test_a_typed_frame_gives_the_same_result(clean):
    assert contents(load(TYPED)) == clean


def test_ids_and_labels_may_be_any_object():
    frame = FRAME.assign(
        search_id=[UUID(int=int(each)) for each in FRAME.search_id], chain=pd.cut(FRAME.price, 2)
    )
    choices = load(frame)
    assert choices.set_ids[0] == str(UUID(int=0))
    assert len(contents(choices)[0].alternatives[2].levels) == 2


def test_a_truncated_download_is_refused(tmp_path):
    (tmp_path / "a.csv.gz").write_bytes(gzip.compress((CSV + BODY * 20).encode())[:-40])
    with pytest.raises(InputError, match="cannot read"):
        load(tmp_path / "a.csv.gz")


def test_a_tar_archive_is_named(tmp_path):
    with tarfile.open(tmp_path / "a.csv.gz", "w:gz") as archive:
        archive.add(written(tmp_path, CSV), "table.csv")
    with pytest.raises(InputError, match="is a tar archive"):
        load(tmp_path / "a.csv.gz")


def test_another_encoding_must_be_stated(tmp_path, clean):
    path = written(tmp_path, GERMAN, encoding="cp1252")
    with pytest.raises(InputError, match=r"not utf-8 text.*set encoding"):
        load(path)
    assert contents(load(path, encoding="cp1252")) == clean


def test_a_sheet_can_be_named(tmp_path, clean):
    book = Workbook()
    book.active.append(["Notes"])
    sheet = book.create_sheet("Data")
    for row in [list(FRAME), *FRAME.to_numpy(object, na_value=None).tolist()]:
        sheet.append(row)
    book.save(tmp_path / "a.xlsx")
    assert contents(load(tmp_path / "a.xlsx", sheet="Data")) == clean
    assert load(tmp_path / "a.xlsx").notes == ["Read only the sheet Data of 2: see data.sheet."]
    with pytest.raises(InputError, match="did you mean 'Data'"):
        load(tmp_path / "a.xlsx", sheet="data")


@pytest.mark.parametrize(
    ("name", "text", "message"),
    [
        ("a.csv", "", "is empty"),
        ("a.csv", HEADER, "has no rows"),
        ("a.csv", f"{CSV}\n900,H1,1", "row 243 has 3 cells and the header has 9"),
        ("a.csv", CSV.replace("review", "price"), "2 columns called 'price'"),
        ("a.csv", CSV.replace("price", "prices"), "no column 'price': did you mean 'prices'"),
        (
            "a.csv",
            f"{HEADER},note\n" + '1,H1,1,1,1,a,b,c,,"big\n' + "1,H2,0,1,1,a,b,c,,\n",
            "row 2 leaves a quote open",
        ),
        ("a.csv", '"a,b,c"\n"1,2,3"\n', "row 1 is quoted whole"),
        ("a.csv", 'a,b,c\n1,2,3\n"1,""x, y"",3"\n', "row 3 is quoted whole"),
        ("a.csv.gz", CSV, "cannot read"),
        ("a.parquet", CSV, "cannot read"),
        ("a.xlsx", CSV, "cannot read"),
        ("a.xls", CSV, "save it as CSV"),
        ("a.jsonl", '{"a": 1}\n[2]', "row 2 is no JSON object"),
    ],
    ids=lambda value: value[:20],
)
def test_a_broken_file_is_named(tmp_path, name, text, message):
    with pytest.raises(InputError, match=message):
        load(written(tmp_path, text, name))


def test_rows_are_numbered_as_a_spreadsheet_shows_them(tmp_path):
    text = f"Title\n\n{HEADER}\n\n900,H1,1,cheap,1,a,b,c,2024-01-01\n{BODY}"
    with pytest.raises(InputError, match=r"table\.csv, row 5: price is 'cheap', which is not a"):
        load(written(tmp_path, text))


HOSTILE = ["=1+1", "+A1", "-A1", "@SUM(A1)", "'=kept", "x;=1", "-12", "007"]


@pytest.mark.parametrize("name", ["a.csv", "a.tsv", "a.csv.gz", "a.jsonl", "a.parquet", "a.xlsx"])
def test_what_is_written_reads_back(tmp_path, name):
    write_table(pd.DataFrame({"text": HOSTILE, "number": -0.5}), tmp_path / name)
    table = open_table(tmp_path / name, Dialect())
    assert table.column("text").ids().expanded().tolist() == HOSTILE
    assert set(table.column("number").numbers()) == {-0.5}
    assert [path.name for path in tmp_path.iterdir()] == [name]


def test_written_text_is_no_formula(tmp_path):
    write_table(pd.DataFrame({"=name": HOSTILE}), tmp_path / "a.csv")
    cells = pd.read_csv(tmp_path / "a.csv", dtype=str, header=None)[0].tolist()
    assert [cell for cell in cells if cell[0] in "=+-@"] == ["-12"]
