"""Keys, CORS, logs and the other things that hold for every route."""

import gzip
import json
import os
import subprocess
import sys
from pathlib import Path

import psutil
import pytest

from choicerank.service.api.settings import Settings
from tests.servers import eventually, free_port, serving
from tests.service.api.clients import answer, connect
from tests.service.api.known import publish, request

ORIGIN = "https://shop.example"


@pytest.fixture(scope="module")
def guarded(tmp_path_factory):
    root = tmp_path_factory.mktemp("store")
    publish(root)
    env = {"CHOICERANK_API_KEY": "old,new", "CHOICERANK_CORS_ORIGIN": ORIGIN}
    with serving(root, "--no-page", env=env) as server:
        yield server


@pytest.mark.parametrize("headers", [{}, {"X-API-Key": "ol"}, {"Authorization": "Basic ="}])
def test_a_key_guards_all_but_the_health_checks(guarded, headers):
    paths = guarded.client.get("/openapi.json", headers={"X-API-Key": "new"}).json()["paths"]
    for path, methods in (paths | {"/docs": ["get"], "/": ["get"]}).items():
        for method in methods:
            status = guarded.client.request(method, path, headers=headers).status_code
            assert status == (200 if path in ("/healthz", "/readyz") else 401), path


@pytest.mark.parametrize(
    "how",
    [
        {"headers": {"X-API-Key": "old"}},
        {"headers": {"Authorization": "Bearer new"}},
        {"auth": ("anyone", "new")},
    ],
)
def test_ways_to_send_a_key(guarded, how):
    assert guarded.client.post("/rank", json=request(1), **how).status_code == 200
    assert guarded.client.get("/", **how).status_code == 404


@pytest.mark.parametrize(
    ("price", "key", "status"), [(1, "new", 200), ("", "new", 422), (1, "", 401)]
)
def test_cors_exposes_the_headers_on_errors_too(guarded, price, key, status):
    headers = {"Origin": ORIGIN, "X-API-Key": key}
    response = guarded.client.post("/rank", json=request(price), headers=headers)
    assert response.status_code == status
    assert response.headers["Access-Control-Allow-Origin"] == ORIGIN
    assert "X-Model" in response.headers["Access-Control-Expose-Headers"]


def test_only_an_allowed_origin_passes_the_preflight(guarded, server):
    def passes(to, origin):
        headers = {
            "Origin": origin,
            "Access-Control-Request-Method": "POST",
            "Access-Control-Request-Headers": "content-type, x-model, x-user-id",
        }
        return to.client.options("/rank", headers=headers).is_success

    assert passes(guarded, ORIGIN)
    assert not passes(guarded, "https://other.example")
    assert not passes(server, ORIGIN)


@pytest.mark.parametrize("connection_header", [b"Upgrade, HTTP2-Settings", b"close, Upgrade"])
@pytest.mark.parametrize("chunked", [False, True])
@pytest.mark.parametrize("waits", [False, True], ids=["at once", "after 100 Continue"])
def test_an_offer_of_http2_is_ignored(server, connection_header, chunked, waits):
    body = json.dumps(request(1, 2)).encode()
    head = b"POST /rank HTTP/1.1\r\nHost: x\r\nConnection: %b\r\n" % connection_header
    head += b"Upgrade: h2c\r\nHTTP2-Settings: AAMAAABk\r\n" + b"Expect: 100-continue\r\n" * waits
    if chunked:
        head += b"Transfer-Encoding: chunked\r\n\r\n"
        body = b"%x\r\n%b\r\n0\r\n\r\n" % (len(body), body)
    else:
        head += b"Content-Length: %d\r\n\r\n" % len(body)
    with connect(server) as connection:
        for _ in range(1 if b"close" in connection_header else 2):
            if waits:
                connection.sendall(head)
                assert connection.recv(100).startswith(b"HTTP/1.1 100")
            connection.sendall(body if waits else head + body)
            status, _, content = answer(connection)
            assert (status, len(content["ranking"])) == (200, 2)


@pytest.mark.parametrize(
    ("message", "status"),
    [(b"CONNECT / HTTP/1.1\r\nHost: x\r\n\r\n", 405), (b"hello\r\n\r\n", 400)],
)
def test_what_is_no_request_for_us_is_refused(server, message, status):
    with connect(server) as connection:
        connection.sendall(message)
        assert answer(connection)[0] == status


@pytest.mark.parametrize("path", ["/rank", "/explain/trip", "/feedback"])
def test_a_compressed_body_gets_a_415(server, path):
    body = gzip.compress(json.dumps(request(1)).encode())
    response = server.client.post(path, content=body, headers={"Content-Encoding": "gzip"})
    assert (response.status_code, response.headers["Accept-Encoding"]) == (415, "identity")


@pytest.mark.parametrize("coding", ["identity", "UTF-8"])
def test_a_coding_that_compresses_nothing_is_read(server, coding):
    headers = {"Content-Encoding": coding}
    assert server.client.post("/rank", json=request(1), headers=headers).is_success


@pytest.mark.parametrize(
    ("name", "value"), [("API_KEY", ""), ("API_KEY", " \n"), ("SECRET", ""), ("EVENTS", "")]
)
def test_a_secret_that_did_not_arrive_stops_the_start(store, name, value):
    command = [sys.executable, "-m", "choicerank", "serve", "--port", str(free_port())]
    env = os.environ | {"CHOICERANK_STORE": str(store), f"CHOICERANK_{name}": value}
    result = subprocess.run(command, capture_output=True, text=True, env=env, timeout=20)
    assert (result.returncode, f"CHOICERANK_{name}: is empty" in result.stderr) == (1, True)


def test_the_log_has_the_request_id_and_no_body_or_user(server):
    for price in (1, "s3cret-price"):
        body = request(price, context={"origin": "s3cret-origin"})
        response = server.client.post("/rank", json=body, headers={"X-User-Id": "s3cret-user"})
    eventually(lambda: response.headers["X-Request-Id"] in server.log())
    assert "s3cret" not in server.log()
    assert len(server.lines()) == server.log().count("\n")


def test_it_listens_on_loopback_and_connects_to_nothing(server):
    sockets = psutil.Process(server.process.pid).net_connections()
    assert {each.laddr for each in sockets} == {("127.0.0.1", server.port)}


def test_serving_onnx_imports_nothing_heavy(store):
    script = f"""
import sys, pathlib
from choicerank.service.api.server import Settings, create_app
create_app(Settings(store=pathlib.Path({str(store)!r})))
print(*sys.modules.keys() & {{"torch", "pandas", "choicerank.training", "sqlalchemy"}})
"""
    assert subprocess.check_output([sys.executable, "-c", script], text=True).strip() == ""


def test_every_setting_is_on_the_settings_page():
    page = (Path(__file__).parents[3] / "docs" / "settings.md").read_text()
    for name in Settings.__struct_fields__:
        assert f"`--{name.replace('_', '-')}" in page
        assert f"`CHOICERANK_{name.upper()}`" in page


@pytest.mark.parametrize(
    ("options", "cause"),
    [
        (["--store", "nowhere"], "has no release"),
        (["--default-task", "hotel"], "no task 'hotel'"),
        (["--workers", "0"], "--workers"),
        (["--api-key", ""], "--api-key"),
        (["--secret", ""], "--secret"),
        (["--events", "nowhere/events.db"], "event log"),
        (["--port", "{port}"], "cannot listen"),
    ],
)
def test_a_mistake_stops_the_start_with_one_line(store, server, options, cause):
    options = [option.format(port=server.port) for option in options]
    command = [sys.executable, "-m", "choicerank", "serve", "--store", store, *options]
    result = subprocess.run(command, capture_output=True, text=True, cwd=store, timeout=60)
    assert result.returncode == 1
    assert cause in result.stderr
    assert result.stderr.count("\n") == 1


def test_a_refused_head_request_is_answered(guarded):
    assert guarded.client.head("/rank", timeout=5).status_code == 401
