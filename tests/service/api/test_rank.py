import json

import pytest

from tests.servers import serving
from tests.service.api.known import expected, publish, request, shares

PRICES = (120, 80, 120, 300)


@pytest.mark.parametrize("path", ["/rank", "/rank/trip"])
def test_the_answer(server, path):
    response = server.client.post(path, json=request(*PRICES))
    answer = response.json()
    assert shares(response) == pytest.approx(expected(PRICES))
    assert [(each["rank"], each["id"]) for each in answer.pop("ranking")] == [
        (1, "offer1"), (2, "offer0"), (3, "offer2"), (4, "offer3"),
    ]  # fmt: skip
    assert answer.pop("request_id") == response.headers["X-Request-Id"]
    assert answer == {"task": "trip", "model": "mnl", "version": 1, "variant": None, "policy": None}
    assert response.headers["X-Model"] == "mnl"
    assert "X-Variant" not in response.headers


def test_top_k_keeps_the_whole_sets_probabilities(server):
    response = server.client.post("/rank", json=request(*PRICES, top_k=1))
    assert shares(response) == {"offer1": pytest.approx(expected(PRICES)["offer1"])}


def test_no_alternatives(server):
    assert shares(server.client.post("/rank", json=request())) == {}


def test_a_large_body_is_read_in_a_thread_to_the_same_answer(server):
    prices = [100 + at % 50 for at in range(3000)]
    body = json.dumps(request(*prices), indent=4)
    assert len(body) > 128 * 2**10
    assert shares(server.client.post("/rank", content=body)) == pytest.approx(expected(prices))


@pytest.mark.parametrize(
    ("model", "version", "slope"), [("simpleh", 1, 0.01), ("mnl@2", 2, -0.02), ("mnl@1", 1, -0.01)]
)
def test_x_model_picks_the_model_and_release(server, model, version, slope):
    response = server.client.post("/rank", json=request(*PRICES), headers={"X-Model": model})
    assert shares(response) == pytest.approx(expected(PRICES, slope))
    assert response.json()["version"] == version


@pytest.mark.parametrize(
    ("path", "model", "body", "status", "cause"),
    [
        ("/rank/hotel", "", request(1), 404, "no task 'hotel'"),
        ("/rank/..%2Ftrip", "", request(1), 404, "no task"),
        ("/rank", "hnet", request(1), 404, "no model 'hnet'"),
        ("/rank", "mnl@3", request(1), 404, "no release 3"),
        ("/rank", "../mnl@1", request(1), 404, "no such model"),
        ("/rank", "", request("1"), 422, "alternatives[0].price"),
        ("/rank", "", request(float("nan")), 422, "finite"),
        ("/rank", "", request(*[1] * 3001), 413, "at most 3000, not 3001"),
        ("/rank", "", request(1, note="x" * 500_000), 413, "at most 500000 bytes"),
        ("/feedback", "", {}, 409, "--events"),
        ("/nowhere", "", {}, 404, "Not Found"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_a_refusal_names_its_cause(server, path, model, body, status, cause):
    response = server.client.post(path, content=json.dumps(body), headers={"X-Model": model})
    assert response.status_code == status
    assert cause in response.json()["error"]
    assert response.json()["request_id"] == response.headers["X-Request-Id"]


def test_a_failed_scoring_is_a_500_and_is_logged(store):
    publish(store, "steep", slope=1e6)  # its scores overflow, as no trained release's do
    with serving(store) as server:
        response = server.client.post("/rank/steep", json=request(1e308, 1))
        assert response.status_code == 500
        (line,) = (line for line in server.lines() if line["level"] == "error")
        assert line["request_id"] == response.json()["request_id"]
        assert server.metric("choicerank_requests_total", task="steep", status=500) == 1
        assert "steep, trip" in server.client.post("/rank", json=request(1)).json()["error"]


def test_drift_is_counted(server):
    def counts():
        kinds = [
            ("origin", "unseen"), ("airline", "unseen"), ("airline", "missing"),
            ("legroom", "missing"), ("price", "out_of_range"),
        ]  # fmt: skip
        return [server.metric("choicerank_drift_total", feature=f, kind=k) for f, k in kinds]

    body = request(100, 901, 49, context={"origin": "XXX"})
    body["alternatives"][0] |= {"airline": "ZZ", "legroom": 30}
    body["alternatives"][1] |= {"airline": "AF"}
    before = counts()
    server.client.post("/rank", json=body)
    assert [now - then for now, then in zip(counts(), before, strict=True)] == [1, 1, 1, 2, 2]


def test_every_demo_model_ranks_the_documented_example(demo):
    paths = demo.client.get("/openapi.json").json()["paths"]
    served = demo.client.get("/models").json()
    assert served["default_task"] == "itinerary"
    for task, described in served["tasks"].items():
        body = paths[f"/rank/{task}"]["post"]["requestBody"]["content"]["application/json"]
        for model, facts in described["models"].items():
            headers = {"X-Model": model}
            response = demo.client.post(f"/rank/{task}", json=body["example"], headers=headers)
            assert sum(shares(response).values()) == pytest.approx(1)
            assert "nll" in facts["metrics"]
            timed = demo.metric("choicerank_solver_duration_seconds_count", task=task, model=model)
            assert bool(timed) == bool(facts["solver"])


def test_the_docs_show_real_fields_and_need_no_other_host(server):
    document = server.client.get("/openapi.json").json()
    assert document["components"]["schemas"]["trip.Alternative"]["required"] == ["id", "price"]
    body = document["paths"]["/rank"]["post"]["requestBody"]["content"]["application/json"]
    assert len(shares(server.client.post("/rank", json=body["example"]))) == 3
    page = server.client.get("/docs").text
    assert "http" not in page
    assert server.client.get(page.split('src="')[1].split('"')[0]).status_code == 200
