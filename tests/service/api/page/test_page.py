import json
import subprocess

import pytest
from playwright.sync_api import expect

from tests.service.api import known
from tests.service.api.page.driving import column, paste, percents, settled, type_into, visit

MARKUP = "<img src=x onerror=document.title='run'>"


def copied_request(page):
    page.get_by_label("JSON", exact=True).check()
    return json.loads(page.get_by_label("The request as JSON").input_value())


def test_the_bars_show_each_models_probabilities_and_nothing_is_loaded_from_elsewhere(page, server):
    addresses = []
    page.on("request", lambda request: addresses.append(request.url))
    paste(visit(page, server), json.dumps(known.request(120, 80, 200, top_k=1)))
    assert column(page, "mnl", "value") == percents(known.expected([120, 80, 200]))
    assert column(page, "simpleh", "rank") == {"offer0": "#2", "offer1": "#3", "offer2": "#1"}
    expect(page.locator("#reasons")).to_contain_text("120 vs 140")
    assert all(address.startswith(server.url) for address in addresses)


def test_markup_shows_as_text(page, server):
    type_into(visit(page, server), "id of offer 1", MARKUP)
    for where in ("#board", "#order", "#offer", "#reasons"):
        expect(page.locator(where)).to_contain_text(MARKUP)
    page.get_by_label("curl", exact=True).check()
    expect(page.locator("#curl")).to_contain_text("<img src=x")
    assert page.locator("main img").count() == 0
    assert page.title() == "choicerank playground"


def test_dragging_a_price_moves_the_bars_before_the_button_is_let_go(page, server):
    slider = visit(page, server).get_by_label("Drag the price of C")
    assert column(page, "mnl", "rank")["C"] == "#3"
    slider.hover()
    page.mouse.down()
    page.mouse.move(0, slider.bounding_box()["y"], steps=20)
    assert column(settled(page), "mnl", "rank")["C"] == "#1"
    expect(page.get_by_label("price of offer 3")).to_have_value(slider.input_value())
    expect(page.locator("#offer")).to_have_value("C")


def test_offers_are_added_repriced_and_removed_by_keyboard(page, server):
    visit(page, server).get_by_role("button", name="Add offer").focus()
    for key in ("Enter", "Tab", "9"):
        page.keyboard.press(key)
    assert column(settled(page), "mnl", "rank")["offer-4"] == "#1"
    page.get_by_label("Drag the price of offer-4").press("End")
    assert column(settled(page), "mnl", "rank")["offer-4"] == "#4"
    page.get_by_label("Remove offer 1").focus()
    for _ in range(4):
        page.keyboard.press("Enter")
    expect(page.locator("#reasons")).to_contain_text("Add an offer")
    page.keyboard.press("Enter")
    assert column(settled(page), "mnl", "value") == {"offer-1": "100.0%"}


@pytest.mark.parametrize(
    ("label", "text", "cause"),
    [
        ("price of offer 2", "12,5", "expected"),
        ("price of offer 2", "", "missing"),
        ("id of offer 2", "A", "repeats"),
        ("departs", "tomorrow", "ISO 8601"),
        ("origin", "", "missing"),
    ],
)
def test_an_error_shows_at_its_field_until_it_is_mended(page, server, label, text, cause):
    field = visit(page, server).get_by_label(label, exact=True)
    before = field.input_value()
    type_into(page, label, text)
    expect(field).to_have_attribute("aria-invalid", "true")
    assert cause in field.locator("xpath=following-sibling::*[@role='alert']").inner_text()
    type_into(page, label, before)
    expect(page.get_by_role("alert")).to_have_count(0)


def test_every_kind_of_field_reaches_the_request(page, server):
    visit(page, server)
    typed = {"price": "99.5", "airline": "007", "legroom": "", "perks": "wifi|bag"}
    for name, text in typed.items():
        type_into(page, f"{name} of offer 1", text)
    type_into(page, "departs", "2027-03-14")
    request = copied_request(page)
    assert request["context"]["departs"] == "2027-03-14"
    assert request["alternatives"][0] == {
        "id": "A",
        "price": 99.5,
        "airline": "007",
        "perks": "wifi|bag",
    }
    expect(page.get_by_role("alert")).to_have_count(0)


@pytest.mark.parametrize("text", ["{", "[]", '{"alternatives": [1]}', '{"alternatives": [{}]}'])
def test_bad_json_is_named_under_the_text(page, server, text):
    paste(visit(page, server), text)
    expect(page.locator("#json + [role=alert]")).to_be_visible()
    page.get_by_role("button", name="Reset").click()
    expect(page.get_by_role("alert")).to_have_count(0)


def test_a_long_numeric_id_keeps_its_digits(page, server):
    request = known.request(10, 20)
    request["alternatives"][0]["id"] = 2**60 + 1
    paste(visit(page, server), json.dumps(request))
    assert column(page, "mnl", "rank")[str(2**60 + 1)] == "#1"


def test_the_copied_command_runs_in_a_shell(page, server):
    awkward = "it's $(echo run) `echo run` \\"
    type_into(visit(page, server), "id of offer 1", awkward)
    page.get_by_role("button", name="Copy as curl").click()
    expect(page.get_by_role("button", name="Copied")).to_be_visible()
    command = page.evaluate("navigator.clipboard.readText()") + " --noproxy '*'"
    answer = json.loads(subprocess.check_output(["sh", "-c", command]))
    served = {each["id"]: each["probability"] for each in answer["ranking"]}
    assert awkward in served
    assert percents(served) == column(page, "mnl", "value")


def test_a_lost_connection_is_said_and_can_be_retried(page, server):
    visit(page, server).context.set_offline(True)
    type_into(page, "price of offer 3", 1)
    expect(page.get_by_role("alert")).to_contain_text("cannot be reached")
    page.context.set_offline(False)
    page.get_by_role("button", name="Try again").click()
    assert column(settled(page), "mnl", "rank")["C"] == "#1"
