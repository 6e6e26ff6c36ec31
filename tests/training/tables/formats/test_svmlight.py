import gzip

import numpy as np
import pytest
from sklearn.datasets import dump_svmlight_file

from choicerank.service.scoring.errors import InputError
from choicerank.training.spec import Dialect
from choicerank.training.tables.files import open_table

TEXT = "# made up\n1 qid:7 1:180 3:0.5 # docid = a, b\n\n0 qid:7 1:95\r\n2 qid:9 3:-1e2\n"


def columns(path):
    table = open_table(path, Dialect())
    return {name: table.column(name).numbers().tolist() for name in table.names}


@pytest.mark.parametrize("name", ["a.svm", "train.txt", "rank.test", "train.txt.gz"])
def test_lines_become_rows_and_what_is_left_out_is_zero(tmp_path, name):
    content = TEXT.encode()
    (tmp_path / name).write_bytes(gzip.compress(content) if name.endswith(".gz") else content)
    expected = {"qid": [7, 7, 9], "label": [1, 0, 2], "f1": [180, 95, 0], "f3": [0.5, 0, -100]}
    assert columns(tmp_path / name) == expected
    assert open_table(tmp_path / name, Dialect()).column("f2").numbers().tolist() == [0, 0, 0]


def test_a_long_file_reads_back(tmp_path):
    features = np.random.default_rng(0).integers(0, 3, (12_000, 3))
    features[:6000, 2] = 0  # so that the first lines have fewer features than the last
    queries = np.arange(12_000) // 7
    dump_svmlight_file(features, queries % 2, str(tmp_path / "a.svm"), query_id=queries)
    found = columns(tmp_path / "a.svm")
    assert found["qid"] == queries.tolist()
    assert [found["f0"], found["f1"], found["f2"]] == features.T.tolist()


@pytest.mark.parametrize(
    ("line", "message"), [("0 1:95", "row 6 .* no qid"), ("0 qid:9 1:cheap", "row 6 is not SVM")]
)
def test_a_bad_line_is_named(tmp_path, line, message):
    (tmp_path / "a.svm").write_text(TEXT + line)
    with pytest.raises(InputError, match=message):
        columns(tmp_path / "a.svm")
