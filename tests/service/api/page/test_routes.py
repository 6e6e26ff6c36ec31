import pytest

from tests.servers import serving
from tests.service.api import known

PRICES = (120, 80, 200)


def ask(server, route, headers=None, **more):
    return server.client.post(
        f"/{route}/trip", json=known.request(*PRICES, **more), headers=headers
    )


def shares(result):
    return {each["id"]: each["probability"] for each in result["ranking"]}


def test_compare_runs_every_live_model(server):
    mnl, simpleh = ask(server, "compare").json()["results"]
    assert (mnl["model"], simpleh["model"]) == ("mnl", "simpleh")
    assert shares(mnl) == pytest.approx(known.expected(PRICES))
    assert shares(simpleh) == pytest.approx(known.expected(PRICES, 0.01))
    assert mnl["network_seconds"] > 0 == mnl["solver_seconds"]


def test_compare_reaches_across_releases(server):
    live, next_ = ask(server, "compare", models=["mnl", "mnl@2"]).json()["results"]
    assert (live["version"], next_["version"]) == (1, 2)
    assert shares(next_) == pytest.approx(known.expected(PRICES, -0.02))


@pytest.mark.parametrize("choice", [{"model": "mnl@2"}, {"headers": {"X-Model": "mnl@2"}}])
def test_explain_answers_for_the_model_that_is_asked_for(server, choice):
    response = ask(server, "explain", ids=["offer1"], step=0.01, **choice)
    answer, share = response.json(), known.expected(PRICES, -0.02)["offer1"]
    assert (response.headers["X-Model"], answer["version"], answer["feature"]) == (
        "mnl",
        2,
        "price",
    )
    assert "not demand" in answer["note"]
    (found,) = answer["explanations"]
    assert found["elasticity"]["own"] == pytest.approx(-0.02 * 80 * (1 - share), abs=1e-4)


@pytest.mark.parametrize(
    ("route", "more", "status", "field"),
    [
        ("compare", {"models": ["hnet"]}, 404, None),
        ("compare", {"models": ["mnl"] * 17}, 422, "models"),
        ("compare", {"alternatives": [{"id": 1, "price": "low"}]}, 422, "alternatives[0].price"),
        ("explain", {"alternatives": [{"id": 1}]}, 422, "alternatives[0].price"),
        ("explain", {"feature": "airline"}, 422, "feature"),
        ("explain", {"step": 5}, 422, "step"),
        ("explain", {"ids": ["nobody"]}, 422, "ids[0]"),
        ("explain", known.request(*range(2000)), 413, "alternatives"),
        ("explain", {"padding": "x" * 3_000_000}, 413, "alternatives"),
    ],
    ids=lambda value: str(value)[:30],
)
def test_a_bad_request_names_its_field(server, route, more, status, field):
    response = ask(server, route, **more)
    assert (response.status_code, response.json()["field"]) == (status, field)


@pytest.mark.parametrize("route", ["compare", "explain"])
@pytest.mark.parametrize("body", [b"", b"[]", b"{", b"\xff", b"[" * 100_000], ids=len)
def test_what_is_no_request_is_refused(server, route, body):
    assert server.client.post(f"/{route}/trip", content=body).status_code == 422


def test_the_examples_in_the_docs_work(server):
    paths = server.client.get("/openapi.json").json()["paths"]
    for path, field in (("/compare/trip", "models"), ("/explain/trip", "step")):
        body = paths[path]["post"]["requestBody"]["content"]["application/json"]
        assert field in body["schema"]["properties"]
        assert server.client.post(path, json=body["example"]).is_success


def test_the_page_can_be_turned_off(server, store):
    assert server.client.get("/").is_success
    with serving(store, "--no-page") as bare:
        for path in ("/", "/playground/tasks", "/playground/main.js"):
            assert bare.client.get(path).status_code == 404
        assert ask(bare, "explain").is_success
