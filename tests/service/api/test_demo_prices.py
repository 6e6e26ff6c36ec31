"""Absurd prices on the packaged releases, as a caller meets them."""

import pytest

from tests.servers import serving
from tests.service.api.known import shares


@pytest.fixture(scope="module")
def server():
    with serving(None, "--runtime", "onnx") as running:
        yield running


def repriced(server, name, factor):
    """Each model's answer, with each offer's price multiplied in turn."""
    tasks = server.client.get("/playground/tasks").json()["tasks"]
    (task,) = (each for each in tasks if each["name"] == name)
    price, offers = task["price"], task["example"]["alternatives"]
    for model in task["models"]:
        for at, offer in enumerate(offers):
            changed = [*offers[:at], offer | {price: factor * offer[price]}, *offers[at + 1 :]]
            body = task["example"] | {"alternatives": changed}
            answer = server.client.post(f"/rank/{name}", json=body, headers={"X-Model": model})
            yield offer["id"], f"alternatives[{at}].{price}", answer


@pytest.mark.parametrize("name", ["itinerary", "hotel", "stays"])
def test_an_offer_at_a_hundred_times_its_price_has_almost_no_share(server, name):
    assert max(shares(answer)[id_] for id_, _, answer in repriced(server, name, 100)) < 0.002


@pytest.mark.parametrize("factor", [0, -1])
def test_an_impossible_price_goes_last_with_a_warning(server, factor):
    for id_, field, answer in repriced(server, "hotel", factor):
        assert (answer.json()["ranking"][-1]["id"], shares(answer)[id_]) == (id_, 0)
        assert answer.json()["warnings"][0]["field"] == field
