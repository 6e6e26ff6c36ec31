"""`init`, then `train`, on real data."""

import tomllib
from pathlib import Path

import pytest
from typer.testing import CliRunner

import choicerank
from choicerank.cli import app
from choicerank.service.scoring.errors import InputError
from choicerank.training.dataset.choices import load_choices
from choicerank.training.spec import load_spec
from tests.training.tables.tables import encoded

EXAMPLES = Path(__file__).parents[3] / "examples" / "datasets"
CONFIRM_CODES = '"TO DO"  # perhaps ', ""
KEEP_STATED = "[data]", "[data]\nkeep = { SP = [1] }"

# Set id, choice, position and group; the columns left out; the one edit; and the NLL that an
# independent multinomial logit reached, on a split of its own.
DRAFTS = {
    "itinerary": (("individual", "choice", None, None), ["alternative"], None, 2.449),
    "expedia": (
        ("srch_id", "booking_bool", "position", None),
        ["srch_destination_id", "gross_bookings_usd"],
        None,
        2.678,
    ),
    "hotel_rooms": (("Booking_ID", "Purchase", None, None), [], None, 1.555),
    # Larch's published log-likelihood, for each passenger.
    "arc": (("id_case", "choice", None, None), ["id_alt"], None, 777_770.07 / 235_198),
    "apollo_mode": ((None, "choice", None, "ID"), ["SP_task"], KEEP_STATED, 0.811),
    "swissmetro": ((None, "CHOICE", None, "ID"), ["SP"], CONFIRM_CODES, 0.784),
}


@pytest.mark.parametrize("name", DRAFTS)
def test_a_draft_trains(shared_data, tmp_path, name):
    keys, left_out, edit, nll = DRAFTS[name]
    spec = tmp_path / "spec.toml"
    arguments = ["init", str(shared_data / f"{name}.csv.gz"), "--output", str(spec)]
    CliRunner().invoke(app, arguments, catch_exceptions=False)
    text = spec.read_text(encoding="utf-8")
    spec.write_text(text.replace(*edit) if edit else text, encoding="utf-8")

    data = load_spec(spec).data
    assert (data.set_id, data.choice, data.position, data.group) == keys
    assert [line[4:].split(":")[0] for line in text.splitlines() if line[:4] == "# - "] == left_out
    result = choicerank.train(spec, store=tmp_path, models=["mnl"], folds=5, progress=False)
    # Splines and set-relative columns may do somewhat better; far better would mean a leak.
    assert 0.92 * nll < result.metrics["mnl"]["nll"] < 1.03 * nll


def test_train_refuses_expedias_leaks_by_name(shared_data, tmp_path):
    keys = tomllib.loads((EXAMPLES / "expedia_3k.toml").read_text())
    keys["alternatives"]["numeric"] += ["click_bool", "gross_bookings_usd"]
    with pytest.raises(InputError, match=r"click_bool gives the choice away.*gross_bookings_usd"):
        choicerank.train(keys, data=shared_data / "expedia.csv.gz", store=tmp_path, models=["mnl"])
    assert not list(tmp_path.iterdir())


@pytest.mark.parametrize(
    ("name", "sets"),
    [
        ("itinerary", 615),
        ("expedia_3k", 3395),
        ("hotel_rooms", 1315),
        ("arc", 105),
        ("apollo_mode", 7000),
        ("swissmetro", 10_719),
        ("mlba", 20_000),
    ],
)
def test_the_example_specs_load(shared_data, name, sets):
    assert len(encoded(load_choices(load_spec(EXAMPLES / f"{name}.toml")))) == sets
