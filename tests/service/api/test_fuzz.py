"""Generated requests. CHOICERANK_FUZZ_CASES sets about how many each test sends."""

import json
import math
import os

import pytest
import schemathesis
from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st
from schemathesis.checks import not_a_server_error
from schemathesis.specs.openapi.checks import response_schema_conformance

from tests.servers import serving

CASES = int(os.environ.get("CHOICERANK_FUZZ_CASES", 150))

numbers = st.floats(allow_nan=False, allow_infinity=False) | st.integers(-(2**63), 2**63)
anything = st.recursive(
    st.none() | st.booleans() | st.floats() | st.integers() | st.text(st.characters(), max_size=8),
    lambda inner: (
        st.lists(inner, max_size=3) | st.dictionaries(st.text(max_size=5), inner, max_size=3)
    ),
    max_leaves=4,
)


def cases(count):
    return settings(max_examples=count, suppress_health_check=list(HealthCheck))


@pytest.fixture(scope="module")
def target(tmp_path_factory):
    with serving(None, "--events", tmp_path_factory.mktemp("events") / "events.db") as server:
        yield server


@pytest.fixture(scope="module")
def examples(target):
    """A working request for every task and model."""
    paths = target.client.get("/openapi.json").json()["paths"]
    return [
        (task, model, paths[f"/rank/{task}"]["post"]["requestBody"]["content"]["application/json"])
        for task, described in target.client.get("/models").json()["tasks"].items()
        for model in described["models"]
    ]


def check_probabilities(answer, whole):
    for result in answer.get("results", [answer]):
        values = [each["probability"] for each in result.get("ranking", ())]
        assert all(0 <= value <= 1 for value in values)
        assert values == sorted(values, reverse=True)
        assert not (whole and values) or math.isclose(sum(values), 1)


def places(node):
    """Every container and key within a JSON value."""
    keys = node if isinstance(node, dict) else range(len(node)) if isinstance(node, list) else ()
    return [place for key in keys for place in [(node, key), *places(node[key])]]


def draw_request(data, examples):
    task, model, content = data.draw(st.sampled_from(examples))
    return f"/rank/{task}", {"X-Model": model}, json.loads(json.dumps(content["example"]))


@cases(CASES)
@given(st.data())
def test_any_finite_numbers_give_valid_probabilities(target, examples, data):
    path, headers, body = draw_request(data, examples)
    offers = data.draw(st.lists(st.sampled_from(body["alternatives"]), min_size=1, max_size=12))
    body["alternatives"] = [offer | {"id": at} for at, offer in enumerate(offers)]
    numeric = [
        (node, key) for node, key in places(body) if key != "id" and type(node[key]) in (int, float)
    ]
    for node, key in data.draw(st.lists(st.sampled_from(numeric), min_size=1, max_size=12)):
        node[key] = data.draw(numbers)
    response = target.client.post(path, json=body, headers=headers)
    # A history's timestamps, steps and prices have stated ranges.
    assert response.status_code in ((200, 422) if "history" in body else (200,)), response.text
    check_probabilities(response.json(), whole="top_k" not in body)


@cases(CASES)
@given(st.data())
def test_a_spoilt_request_is_ranked_or_its_field_is_named(target, examples, data):
    path, headers, body = draw_request(data, examples)
    node, key = data.draw(st.sampled_from(places(body)))
    if data.draw(st.integers(0, 4)):
        node[key] = data.draw(anything)
    else:
        del node[key]
    response = target.client.post(path, content=json.dumps(body), headers=headers)
    assert response.status_code == 200 or (response.status_code == 422 and response.json()["field"])
    check_probabilities(response.json(), whole="top_k" not in body)


def test_schemathesis_finds_no_server_error_or_broken_answer(target):
    schema = schemathesis.openapi.from_url(f"{target.url}/openapi.json")
    operations = [result.ok() for result in schema.get_all_operations()]
    posts = [operation for operation in operations if operation.method == "post"]
    statuses = set()
    for operation in operations:
        for mode in schemathesis.GenerationMode:

            @cases(max(1, CASES // (2 * len(posts))) if operation in posts else 1)
            @given(operation.as_strategy(generation_mode=mode))
            def send(case):
                if case.headers and len(str(case.body)) % 4:  # or nearly all would end as a 404
                    case.headers.pop("X-Model", None)
                response = case.call()
                statuses.add(response.status_code)
                case.validate_response(
                    response, checks=[not_a_server_error, response_schema_conformance]
                )
                if response.status_code == 200 and case.method == "POST":
                    check_probabilities(response.json(), whole=not case.body.get("top_k"))

            if operation in posts or mode == schemathesis.GenerationMode.POSITIVE:
                send()
    assert {200, 422} <= statuses
