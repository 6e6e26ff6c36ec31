from playwright.sync_api import expect

from tests.nginx import nginx


def test_the_api_reference_works_behind_a_path_prefix(server, page, tmp_path):
    with nginx(tmp_path, [server], prefix="/shop/ranker/") as client:
        responses = []
        page.on("response", lambda response: responses.append(response))
        page.goto(f"{client.base_url}docs")
        page.locator('[data-path="/rank/trip"]').click()
        page.get_by_role("button", name="Execute").click()
        expect(page.locator(".live-responses-table")).to_contain_text('"probability"')
    assert f"{client.base_url}rank/trip" in [each.url for each in responses]
    assert all(each.ok for each in responses)
