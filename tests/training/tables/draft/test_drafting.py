import tomllib

import numpy as np
import pandas as pd
import pytest
from typer.testing import CliRunner

from choicerank.cli import app
from choicerank.service.scoring.errors import InputError
from choicerank.training.dataset.choices import load_choices
from choicerank.training.spec import load_spec
from tests.training.tables.tables import encoded, searches


def init(path, *options):
    output = path.parent / "specs" / "spec.toml"
    arguments = ["init", str(path), "--output", str(output), *options]
    CliRunner().invoke(app, arguments, catch_exceptions=False)
    return output


@pytest.fixture
def draft(tmp_path):
    def drafted(frame, *options, **csv):
        frame.to_csv(tmp_path / "My searches.csv", index=False, **csv)
        output = init(tmp_path / "My searches.csv", *options)
        text = output.read_text(encoding="utf-8")
        return tomllib.loads(text), text, output

    return drafted


def test_a_long_table(draft):
    frame = searches(200).assign(
        position=[2, 1, 4, 3] * 200,
        user_id=np.repeat(np.arange(200) // 2, 4),
        currency="EUR",
        token=[f"t{row}" for row in range(800)],
    )
    frame["revenue"] = frame.price * frame.booked
    keys, text, output = draft(frame.sample(frac=1, random_state=0), sep=";", decimal=",")
    del keys["data"]["path"]
    assert keys == {
        "task": "my_searches",
        "data": {
            "set_id": "search_id",
            "alternative_id": "offer",
            "choice": "booked",
            "group": "user_id",
            "position": "position",
        },
        "alternatives": {
            "numeric": ["price", "review"],
            "categorical": ["offer", "chain"],
            "lists": {"extras": "|"},
            "price": "price",
        },
        "context": {"categorical": ["city"], "dates": ["check_in"]},
    }
    assert "revenue: it gives the choice away" in text
    assert "currency: it has only one value" in text
    assert "token: few of its values" in text
    assert len(encoded(load_choices(load_spec(output)))) == 200


def test_searches_that_mostly_have_one_offer(draft):
    frame = searches(200)
    keys, _, _ = draft(frame[(frame.booked == 1) | (frame.index < 40)])
    assert keys["data"]["set_id"] == "search_id"


def test_names_that_say_nothing(draft):
    frame = searches(200).assign(flag=np.random.default_rng(0).integers(2, size=800))
    odd = {"search_id": "Anfrage\nNr", "booked": 'ge"bucht', "price": "Preis [€]", "chain": "id"}
    keys, _, output = draft(frame.rename(columns=odd))
    assert (keys["data"]["set_id"], keys["data"]["choice"]) == ("Anfrage\nNr", 'ge"bucht')
    assert len(encoded(load_choices(load_spec(output)))) == 200


def trips(choices, pattern="{feature}_{mode}"):
    random = np.random.default_rng(0)
    columns = {
        pattern.format(feature=feature, mode=mode): random.integers(5, 90, 120)
        for feature in ("time", "cost")
        for mode in ("car", "night_bus", "rail")
    }
    return pd.DataFrame(columns | {"age": random.integers(18, 80, 120), "choice": choices * 40})


@pytest.mark.parametrize("pattern", ["{feature}_{mode}", "{mode}.{feature}"])
def test_a_wide_table_whose_choice_is_a_name(draft, pattern):
    keys, _, output = draft(trips(["car", "night_bus", "rail"], pattern))
    assert keys["data"]["columns"] == pattern.replace("mode", "alternative")
    assert keys["alternatives"]["numeric"] == ["time", "cost"]
    assert keys["context"] == {"numeric": ["age"]}
    choices = load_choices(load_spec(output))
    assert choices.alternative_ids[choices.counts == 1][:3].tolist() == ["car", "night_bus", "rail"]


def test_codes_are_not_guessed_silently(draft):
    _, text, output = draft(trips([1, 2, 3], "{mode}.{feature}"))
    assert "{ car = 1, night_bus = 2, rail = 3 }" in text
    with pytest.raises(InputError, match=r"data\.alternatives"):
        load_spec(output)


def test_a_bad_cell_is_named_in_the_draft(draft):
    frame = searches().astype({"price": object})
    frame.loc[3, "price"] = "sold out"
    keys, text, _ = draft(frame)
    assert "price" in keys["alternatives"]["numeric"]
    assert "TO DO: My searches.csv, row 5: price is 'sold out'" in text


def test_it_asks_where_it_cannot_tell(draft):
    frame = searches().assign(sales=[0, 3, 9, 2] * 60).drop(columns="booked")
    with pytest.raises(InputError, match=r"--choice, and .* --set-id"):
        draft(frame)
    assert draft(frame, "--choice", "Sales")[0]["data"]["set_id"] == "search_id"


def test_an_edited_spec_is_not_overwritten(draft):
    output = draft(searches())[2]
    output.write_text("mine")
    with pytest.raises(InputError, match="--force"):
        draft(searches())
    assert output.read_text() == "mine"
    assert draft(searches(), "--force")[0]["task"] == "my_searches"
