"""The shapes that real choice files come in. Each must give the plain table's sets and choices."""

import tomllib

import numpy as np
import pandas as pd
import pytest
from typer.testing import CliRunner

import choicerank
from choicerank.cli import app
from choicerank.service.scoring.errors import InputError
from choicerank.training.dataset.choices import load_choices
from choicerank.training.spec import load_spec

SETS, MODES = 60, ["ferry", "coach", "plane"]


def survey():
    """Twelve people answer five questions each, among three modes."""
    random = np.random.default_rng(0)
    cost, time = random.integers(30, 200, (2, SETS, 3))
    utility = random.gumbel(size=(SETS, 3)) - cost / 50
    return pd.DataFrame(
        {
            "obs": np.repeat(np.arange(SETS), 3) + 1,
            "alt": MODES * SETS,
            "cost": cost.ravel(),
            "time": time.ravel(),
            "choice": (utility == utility.max(1, keepdims=True)).ravel().astype(int),
            "rank": (-utility).argsort().argsort().ravel() + 1,
        }
    )


RANKS = survey()["rank"]
LONG = survey().drop(columns="rank")
NUMBER = np.tile([1, 2, 3], SETS)
PICKED = NUMBER[LONG.choice == 1]
PERSON, QUESTION = np.divmod(LONG.obs - 1, 5)


def wide(pattern, alternatives=MODES):
    return pd.DataFrame(
        {
            pattern.format(feature, name): LONG[feature.lower()][at::3].to_numpy()
            for feature in ("Cost", "Time")
            for at, name in enumerate(alternatives)
        }
    )


@pytest.fixture
def draft(tmp_path):
    def drafted(frame, *options):
        frame.to_csv(tmp_path / "trips.csv", index=False)
        arguments = ["init", str(tmp_path / "trips.csv"), "-o", str(tmp_path / "trips.toml")]
        CliRunner().invoke(app, [*arguments, *options], catch_exceptions=False)
        return tmp_path / "trips.toml"

    return drafted


def keys(path):
    return tomllib.loads(path.read_text())


def assert_reads_as_the_plain_table(path):
    choices = load_choices(load_spec(path))
    cost = choices.values_of(load_spec(path).alternatives.features()[0])
    assert np.diff(choices.offsets).tolist() == [3] * SETS
    assert sorted(cost[choices.counts > 0]) == sorted(LONG.cost[LONG.choice == 1])
    assert choices.counts.sum() == SETS
    return choices


SHAPES = {
    "1 is yes and 2 is no": LONG.assign(choice=2 - LONG.choice),
    "2 is yes and 1 is no": LONG.assign(choice=1 + LONG.choice),
    "-1 is no": LONG.assign(choice=2 * LONG.choice - 1),
    "words": LONG.assign(choice=np.where(LONG.choice, "taken", "left")),
    "a cross": LONG.assign(choice=np.where(LONG.choice, "x", "")),
    "a flag with no telling name": LONG.rename(columns={"choice": "z", "obs": "k"}),
    "the chosen name on every row": LONG.assign(choice=np.repeat(np.array(MODES)[PICKED - 1], 3)),
    "the chosen id from 0": LONG.assign(alt=NUMBER - 1, choice=np.repeat(PICKED - 1, 3)),
    "the chosen number on the first row": LONG.assign(choice=np.repeat(PICKED, 3) * (NUMBER == 1)),
    "a set of two columns": LONG.assign(obs=PERSON, q=QUESTION).rename(columns={"obs": "p"}),
    "shuffled rows of two columns": LONG.assign(obs=PERSON, q=QUESTION).sample(
        frac=1, random_state=0
    ),
    "a units row": pd.concat([pd.DataFrame({"cost": ["EUR"], "time": ["min"]}), LONG])[
        LONG.columns
    ],
    "a total row": pd.concat([LONG, LONG[["cost", "time"]].sum().to_frame().T.assign(obs="Sum")]),
    "wide, with a choice called mode": wide("{}.{}").assign(mode=np.array(MODES)[PICKED - 1]),
    "wide, in camel case": wide("{}{}", ["Bus", "Car", "Air"]).assign(
        Choice=np.array(["Bus", "Car", "Air"])[PICKED - 1]
    ),
    "wide, with prefixed values": wide("{}{}", "123").assign(
        choice=[f"choice{each}" for each in PICKED], kids2=PICKED % 2 * (np.arange(SETS) % 2)
    ),
    "wide, with a 0/1 column each": wide("{}_{}", "123").assign(
        **{f"chosen_{at}": (at == PICKED).astype(int) for at in (1, 2, 3)}
    ),
}


@pytest.mark.parametrize("shape", SHAPES)
def test_a_shape_is_read_unaided(draft, shape):
    assert_reads_as_the_plain_table(draft(SHAPES[shape]))


def test_the_set_may_be_given_as_several_columns(draft):
    path = draft(SHAPES["a set of two columns"], "--set-id", "p,q")
    assert keys(path)["data"]["set_id"] == ["p", "q"]
    assert assert_reads_as_the_plain_table(path).set_ids[0] == "0/0"


PAIRS = LONG[(LONG.choice == 1) | ((LONG.choice == 0) & (RANKS == 2))]


@pytest.mark.parametrize(
    ("frame", "key"),
    [
        (LONG.assign(choice=RANKS), "chosen"),
        (PAIRS.assign(choice=2 - PAIRS.choice), "chosen"),
        (LONG.rename(columns={"choice": "a"}).assign(b=(RANKS == 3) * 1), "choice"),
        (wide("{}_{}", "123").assign(choice=PICKED - 1), "alternatives"),
        (LONG.assign(comfort=RANKS.to_numpy()[::-1]), "position"),
    ],
)
def test_two_readings_stop_training_at_that_line(draft, frame, key):
    path = draft(frame)
    assert keys(path)["data"][key] == "TO DO"
    with pytest.raises(InputError, match=f"data.{key}: .* settle the TO DO"):
        load_spec(path)


@pytest.mark.parametrize(
    ("choice", "cause"),
    [
        (2 - LONG.choice, "no set has an unchosen row"),
        (1, "no set has an unchosen row"),
        (RANKS, "no set has an unchosen row"),
        (np.repeat(PICKED - 1, 3), "no set has an unchosen row"),
        (RANKS - 1, "ranks each set's rows"),
        (np.repeat(PICKED, 3) * (NUMBER == 1), "first rows only"),
    ],
)
def test_training_refuses_codes_that_are_no_counts(choice, cause):
    spec = {"task": "t", "data": {"set_id": "obs", "choice": "choice"}}
    with pytest.raises(InputError, match=cause):
        load_choices(
            load_spec(spec | {"alternatives": {"numeric": ["cost"]}}), LONG.assign(choice=choice)
        )


def test_roles_of_a_survey(draft):
    income = np.where(LONG.index == 7, np.nan, 30 + PERSON * 7 % 11)
    worst = np.repeat(LONG.alt[RANKS == 3].to_numpy(), 3)
    frame = LONG.assign(respID=PERSON, qID=QUESTION, row=LONG.index, income=income, w2=worst)
    found = keys(path := draft(frame.assign(weights=1 + PERSON % 3)))
    assert (found["data"]["group"], found["data"]["weight"]) == ("respID", "weights")
    assert found["alternatives"]["numeric"] == ["cost", "time"]
    assert found["context"] == {"numeric": ["income"]}
    assert "w2: it gives the choice away" in path.read_text()
    assert_reads_as_the_plain_table(path)


@pytest.mark.parametrize(("name", "group"), [("hid", "hid"), ("wave", "TO DO")])
def test_people_are_found_by_their_numbering_though_one_skips_a_question(draft, name, group):
    frame = LONG.assign(**{name: PERSON + 1}, q=QUESTION + 1)
    found = keys(draft(frame[frame.obs != 8]))
    assert found["data"]["group"] == group
    assert "context" not in found


@pytest.mark.parametrize(
    "frame", [LONG.assign(alt=NUMBER), wide("{}_{}", "123").assign(choice=PICKED)]
)
def test_numbered_alternatives_are_categories(draft, frame):
    assert keys(draft(frame))["alternatives"]["categorical"] in (["alt"], ["alternative"])


def test_display_order_is_found_whatever_its_name(draft):
    random = np.random.default_rng(0)
    frame = LONG[(LONG.choice == 1) | (random.random(len(LONG)) < 0.7)]
    frame = frame.assign(xq=frame.time.groupby(frame.obs).rank("first").astype(int))
    assert keys(draft(frame))["data"]["position"] == "xq"


def test_a_code_with_no_columns_is_no_booking(draft):
    path = draft(wide("{}_{}", "12").assign(choice=PICKED))
    assert "none = 3  # has no columns" in path.read_text()
    assert load_choices(load_spec(path)).counts.sum() == (PICKED < 3).sum()


def test_availability_with_no_features(draft):
    offered = (np.random.default_rng(0).random((SETS, 3)) < 0.6) | (PICKED[:, None] == [1, 2, 3])
    path = draft(pd.DataFrame(offered * 1, columns=MODES).assign(Choice=PICKED))
    choices = load_choices(load_spec(path))
    assert np.diff(choices.offsets).tolist() == offered.sum(1).tolist()
    assert choices.alternative_ids[choices.counts > 0].tolist() == [MODES[k - 1] for k in PICKED]


def test_an_option_that_was_given_is_not_asked_for(draft):
    with pytest.raises(InputError, match="--set-id") as refusal:
        draft(LONG.drop(columns="obs"), "--choice", "choice")
    assert "--choice" not in str(refusal.value)


def test_a_weighted_logit_equals_the_fit_on_repeated_rows(tmp_path):
    weighted = LONG.assign(w=1 + LONG.obs % 4)
    copies = [weighted[weighted.w > k].assign(obs=LONG.obs + 1000 * k) for k in range(4)]
    data, options = {"set_id": "obs", "choice": "choice"}, {"preset": "published", "test_share": 0}
    found = []
    for task, table, more in ("a", weighted, {"weight": "w"}), ("b", pd.concat(copies), {}):
        spec = {"task": task, "data": data | more, "alternatives": {"numeric": ["cost", "time"]}}
        choicerank.train(spec, data=table, store=tmp_path, models=["mnl"], **options)
        ranker = choicerank.load(task, store=tmp_path)
        found.append((ranker.predict(LONG).probability, ranker.evaluate(table)["mnl"]))
    np.testing.assert_allclose(found[0][0], found[1][0], atol=1e-4)
    assert found[0][1] == pytest.approx(found[1][1], abs=1e-4)


@pytest.mark.parametrize(
    ("name", "sets", "data"),
    [
        ("camera", 5312, {"set_id": ["person", "task"], "choice": "chosen", "none": 5}),
        ("cracker", 3292, {"layout": "wide", "choice": "choice", "group": "id"}),
    ],
)
def test_public_files_are_read_unaided(draft, shared_data, name, sets, data):
    path = draft(pd.read_csv(shared_data / f"{name}.csv.gz"))
    assert data.items() <= keys(path)["data"].items()
    assert len(load_choices(load_spec(path))) == sets
