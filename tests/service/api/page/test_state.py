"""The page never loses an edit, and never shows old figures as current."""

import json

import pytest
from playwright.sync_api import expect

from tests.servers import copy_demo
from tests.service.api.page.driving import column, paste, settled, type_into, visit


@pytest.fixture(scope="module")
def store(tmp_path_factory):
    return copy_demo(tmp_path_factory.mktemp("demo"))


def saved(page, part):
    page.wait_for_url(lambda url: part in url)
    return page.url


def footer(page, title):
    row = page.locator("#board tfoot tr", has_text=title)
    return float(row.locator("[data-model=distilled]").inner_text().rstrip("%"))


def test_a_bar_is_as_long_as_its_share_whatever_the_others_are(page, server):
    visit(page, server, "stays")
    for price in 128, 30:
        type_into(page, "price.amount of offer 1", price)
        for cell in page.locator("#board .share").all():
            size = float(cell.evaluate("cell => cell.style.getPropertyValue('--size')"))
            assert f"{size:.1%}" == cell.locator(".value").inner_text()


def test_a_link_a_reload_and_back_show_what_was_there(page, server):
    price = visit(page, server, "stays").get_by_label("price.amount of offer 1", exact=True)
    page.locator("#model").select_option("pcmc")
    type_into(page, "price.amount of offer 1", 7771)
    link, shown = saved(page, "7771"), column(page, "pcmc", "value")
    type_into(page, "price.amount of offer 1", 7772)
    saved(page, "7772")
    page.go_back()
    expect(price).to_have_value("7771")

    page.locator("#task").select_option("hotel")
    page.locator("#task").select_option("stays")
    expect(price).to_have_value("7771")
    other = page.context.new_page()
    other.goto(link)
    assert column(settled(other), "pcmc", "value") == shown
    expect(other.locator("#model")).to_have_value("pcmc")
    other.goto(f"{server.url}/#itinerary")
    expect(other.locator("#task")).to_have_value("itinerary")


def test_json_with_a_mistake_is_kept(page, server):
    paste(visit(page, server, "stays"), '{"alternatives": [oops')
    page.get_by_label("Table", exact=True).check()
    expect(page.get_by_role("alert")).to_contain_text("The JSON has a mistake")
    saved(page, "oops")
    page.reload()
    expect(page.get_by_label("The request as JSON")).to_have_value('{"alternatives": [oops')


def test_the_command_names_the_chosen_model(page, server):
    visit(page, server, "stays").get_by_label("curl", exact=True).check()
    page.locator("#model").select_option("pcmc")
    expect(page.locator("#curl")).to_contain_text("-H 'X-Model: pcmc'")


def test_commas_part_a_list_and_an_unseen_level_is_named(page, server):
    type_into(visit(page, server, "stays"), "hotel.amenities of offer 1", "pool|spa")
    shown = column(page, "mnl", "value")
    type_into(page, "hotel.amenities of offer 1", "pool, spa")
    assert column(page, "mnl", "value") == shown
    type_into(page, "hotel.chain of offer 1", "Nowhere")
    expect(page.locator("#warnings")).to_contain_text("Nowhere")


def test_figures_are_marked_as_old_while_a_request_hangs(page, server):
    held = []
    visit(page, server, "stays").route("**/compare/*", lambda route: held.append(route))
    page.get_by_label("price.amount of offer 1", exact=True).fill("50")
    expect(page.locator("#waiting")).to_be_visible()
    held[0].continue_()
    expect(page.locator("#waiting")).to_be_hidden()


def test_removal_gives_shares_before_and_after_and_fields_their_units(page, server):
    before = column(visit(page, server, "stays"), "distilled", "value")
    expect(page.locator("#reasons")).to_contain_text(f"{before['H1047']} → ")
    expect(page.locator("#alternatives thead")).to_contain_text("price.amount (EUR)")
    page.locator("#feature").select_option("free_cancellation")
    slider = page.get_by_label("Drag the free_cancellation of H1012")
    assert [slider.get_attribute(end) for end in ("min", "max")] == ["0", "1"]


def test_conversion_follows_prices_and_the_switch_earns_more(page, server):
    conversion = footer(visit(page, server, "stays"), "Chance of a booking")
    type_into(page, "price.amount of offer 2", 200)
    assert footer(page, "Chance of a booking") < conversion
    type_into(page, "margin of offer 2", 5000)
    margin = footer(page, "Expected margin")
    page.locator("#goal").select_option("margin")
    assert footer(settled(page), "Expected margin") > margin


def test_a_returning_traveller_favours_what_they_booked(page, server):
    before = column(visit(page, server, "stays"), "distilled", "value")
    page.get_by_text("Rank as a returning traveller").click()
    page.get_by_role("button", name="Add booking").click()
    after = column(settled(page), "distilled", "value")
    assert float(after["H1120"].rstrip("%")) > float(before["H1120"].rstrip("%"))
    page.get_by_label("JSON", exact=True).check()
    (booking,) = json.loads(page.get_by_label("The request as JSON").input_value())["history"]
    assert booking["id"] == "H1120"
