"""A site on another origin calls /rank from a real browser."""

from functools import partial
from http.server import SimpleHTTPRequestHandler, ThreadingHTTPServer
from threading import Thread

import pytest

from tests.servers import serving
from tests.service.api import known

CALL = """async ([url, body]) => {
  const headers = {"Content-Type": "application/json", "X-Model": "simpleh", "X-User-Id": "u1"};
  try {
    const response = await fetch(url, {method: "POST", headers, body: JSON.stringify(body)});
    return [response.status, response.headers.get("X-Model")];
  } catch (error) {
    return error.name;
  }
}"""


@pytest.fixture(scope="module")
def site(tmp_path_factory):
    handler = partial(SimpleHTTPRequestHandler, directory=tmp_path_factory.mktemp("site"))
    with ThreadingHTTPServer(("127.0.0.1", 0), handler) as listener:
        Thread(target=listener.serve_forever).start()
        yield f"http://127.0.0.1:{listener.server_port}"
        listener.shutdown()


def call(page, origin, server, *prices):
    page.goto(origin)
    return page.evaluate(CALL, [f"{server.url}/rank", known.request(*prices)])


def test_an_allowed_origin_reads_the_model_even_on_an_error(page, site, store):
    with serving(store, "--cors-origin", site) as server:
        assert call(page, site, server, 80, 120) == [200, "simpleh"]
        assert call(page, site, server, "dear") == [422, "simpleh"]
        assert call(page, site.replace("127.0.0.1", "localhost"), server, 80) == "TypeError"


def test_with_no_origin_set_only_the_servers_own_page_can_call(page, site, server):
    assert call(page, site, server, 80, 120) == "TypeError"
    assert call(page, server.url, server, 80, 120) == [200, "simpleh"]
