"""The page on trained models: the two demo tasks, and one that takes a history."""

import math

import pyarrow as pa
import pytest
from playwright.sync_api import expect

import choicerank
from choicerank.training.simulate.files import SPEC_FILE
from choicerank.training.sources.trivago.prepare import prepare_folder
from choicerank.training.sources.trivago.simulate import LogSimulator
from tests.servers import copy_demo
from tests.service.api.known import shares
from tests.service.api.page.driving import column, percents, type_into, visit


@pytest.fixture(scope="module")
def store(tmp_path_factory):
    folder = tmp_path_factory.mktemp("clicks")
    simulator = LogSimulator(4000, 200)
    log = pa.concat_tables(simulator.log()).to_pandas()
    prepare_folder(log, simulator.metadata().to_pandas(), folder, task="clicks")
    root = copy_demo(folder)
    choicerank.train(folder / SPEC_FILE, store=root, models=["mnl"])
    return root


def described(server, task):
    tasks = server.client.get("/playground/tasks").json()["tasks"]
    return next(each for each in tasks if each["name"] == task)


@pytest.mark.parametrize("name", ["itinerary", "hotel"])
def test_raising_the_favourites_price_changes_the_ranking(page, server, name):
    task = described(server, name)
    model, price, request = task["default_model"], task["price"], task["example"]
    before = column(visit(page, server, name), model, "rank")
    at = list(before.values()).index("#1")
    favourite = request["alternatives"][at]
    favourite[price] = 3 * max(offer[price] for offer in request["alternatives"])
    type_into(page, f"{price} of offer {at + 1}", favourite[price])

    assert column(page, model, "rank")[str(favourite["id"])] != "#1"
    for each in task["models"]:
        ranked = server.client.post(f"/rank/{name}", json=request, headers={"X-Model": each})
        assert column(page, each, "value") == percents(shares(ranked))
    expect(page.locator("#reasons")).to_contain_text(f"If its {price} rises")


def test_the_solvers_are_timed_and_a_phone_needs_no_sideways_scrolling(page, server):
    page.set_viewport_size({"width": 360, "height": 740})
    footer = visit(page, server, "itinerary").locator("#board tfoot")
    expect(footer).to_contain_text("linear solve")
    expect(footer).to_contain_text("matrix exponential")
    assert page.evaluate("document.documentElement.scrollWidth") == 360


def test_editing_the_history_changes_the_ranking(page, server):
    before = column(visit(page, server, "clicks"), "mnl", "value")
    page.get_by_text("History:").click()
    last = len(described(server, "clicks")["example"]["history"])
    type_into(page, f"action_type of action {last}", "interaction item image")
    type_into(page, f"reference of action {last}", list(before)[-1])
    assert column(page, "mnl", "value") != before
    type_into(page, "action_type of action 1", "dance")
    expect(page.locator("#history [role=alert]")).to_contain_text("dance")


def test_derived_features_follow_an_explanations_edits(server):
    request = described(server, "clicks")["example"]
    first, *rest = request["alternatives"]
    id_ = first["id"]

    def ranked(offers):
        return shares(server.client.post("/rank/clicks", json=request | {"alternatives": offers}))

    answer = server.client.post("/explain/clicks", json=request | {"ids": [id_]}).json()
    (found,) = answer["explanations"]
    up, down = (ranked([first | {"price": first["price"] * by}, *rest])[id_] for by in (1.05, 0.95))
    assert found["elasticity"]["own"] == pytest.approx(math.log(up / down) / 0.1, abs=1e-4)
    after = {each["id"]: each["probability"] for each in found["removal"]}
    assert after == pytest.approx(ranked(rest), abs=1e-6)
