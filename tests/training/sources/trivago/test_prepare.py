import pandas as pd
import pytest
from typer.testing import CliRunner

from choicerank.cli import app
from choicerank.service.scoring.errors import InputError
from choicerank.training.dataset.choices import load_choices
from choicerank.training.sources.trivago.prepare import TABLE_FILE, prepare_folder
from choicerank.training.spec import load_spec
from tests.training.sources.trivago.logs import CLICKOUT, IMAGE, action

ROWS = [action(100 * step, step, kind, "b") for step, kind in enumerate([IMAGE, CLICKOUT] * 5)]


def test_training_splits_where_the_totals_were_frozen(tmp_path):
    run = CliRunner().invoke
    assert (
        run(app, ["simulate", "trivago", "--actions", "3000", "-o", str(tmp_path)]).exit_code == 0
    )
    files = [str(tmp_path / "log.csv"), "--metadata", str(tmp_path / "item_metadata.csv")]
    result = run(app, ["prepare", "trivago", *files, "-o", str(tmp_path / "out")])
    assert result.exit_code == 0, result.exception
    spec = load_spec(tmp_path / "out" / "spec.toml")
    choices = load_choices(spec)
    assert choices.held_out.mean() == pytest.approx(0.2, abs=0.01)
    assert f"{choices.held_out.sum()} test clickouts" in result.stdout
    assert all(path.is_file() for path in spec.attachments().values())
    assert not {"timestamp", "day", "visit_start"} & set(spec.context.numeric)
    assert "amenity_group_20" in spec.alternatives.numeric


def test_what_is_skipped_is_counted(tmp_path):
    odd = [
        action(1, 20, CLICKOUT, ""),
        action(2, 21, CLICKOUT, "elsewhere"),
        action(3, 22, CLICKOUT, "a", impressions="", prices=""),
        action(4, 23, CLICKOUT, "007", impressions="007|7|007", prices="1|2|3"),
        ROWS[1],
    ]
    done = prepare_folder(pd.DataFrame(ROWS + odd), None, tmp_path)
    assert done.training_sets + done.test_sets == 6
    assert sum(note.startswith("Skipped 1 ") for note in done.notes) == 4
    first = pd.read_parquet(tmp_path / TABLE_FILE).query("timestamp == 4")
    assert first[["item_id", "price", "user_clickouts"]].to_numpy().tolist() == [
        ["007", 1, 3],
        ["7", 2, 3],
    ]


def test_a_spreadsheets_copy_gives_the_same_table(tmp_path):
    clean = pd.DataFrame(ROWS)
    messy = clean.sample(frac=1, random_state=0).rename(columns=lambda name: f" {name.upper()}")
    text = "Exported log\n" + messy.to_csv(sep=";", index=False) + ";;;;;;;;;;;\n"
    (tmp_path / "log.csv").write_text(text, encoding="utf-8-sig", newline="\r\n")
    tables = []
    for source in clean, tmp_path / "log.csv":
        prepare_folder(source, None, tmp_path)
        tables.append(pd.read_parquet(tmp_path / TABLE_FILE))
    pd.testing.assert_frame_equal(*tables)


@pytest.mark.parametrize(
    "change, message",
    [
        ({"timestamp": 1_700_000_000_000}, "row 5: timestamp .* seconds"),
        ({"step": "soon"}, "row 5: step"),
        ({"action_type": "booking"}, "row 5: action_type is 'booking'"),
        ({"user_id": ""}, "row 5: user_id"),
        ({"prices": "1|2"}, "row 5: there are 4 impressions but 2 prices"),
        ({"prices": "1|2|nan|4"}, "row 5: prices must be from 0"),
        ({"prices": "1|2|free|4"}, "row 5: prices must be numbers"),
        ({"impressions": "a||b|c"}, "row 5: impressions has an empty id"),
    ],
)
def test_a_bad_cell_is_named(tmp_path, change, message):
    rows = [row | change if at == 5 else row for at, row in enumerate(ROWS)]
    with pytest.raises(InputError, match=message):
        prepare_folder(pd.DataFrame(rows), None, tmp_path)


def test_metadata_may_not_contradict_itself(tmp_path):
    metadata = pd.DataFrame({"item_id": ["a", "a", "a"], "properties": ["Gym", "Gym", "Sauna"]})
    with pytest.raises(InputError, match="row 2: item_id is 'a'"):
        prepare_folder(pd.DataFrame(ROWS), metadata, tmp_path)


def test_a_failed_run_leaves_no_file(tmp_path):
    pd.DataFrame(ROWS).to_csv(tmp_path / "log.csv", index=False)
    command = ["prepare", "trivago", str(tmp_path / "log.csv"), "--test-from", "5"]
    result = CliRunner().invoke(app, [*command, "-o", str(tmp_path / "out")])
    assert "no clickout before 5" in str(result.exception)
    assert not list((tmp_path / "out").iterdir())
