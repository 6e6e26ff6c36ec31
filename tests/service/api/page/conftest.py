import shutil

import pytest
from playwright.sync_api import expect, sync_playwright

from tests.servers import serving
from tests.service.api import known

expect.set_options(timeout=30_000)


@pytest.fixture(scope="module")
def store(tmp_path_factory):
    """The task `trip`, which has every kind of feature. Release 2 minds price twice as much."""
    root = tmp_path_factory.mktemp("store")
    known.publish(root)
    known.publish(root, slope=-0.02)
    return root


@pytest.fixture(scope="module")
def server(store):
    with serving(store, "--runtime", "onnx") as running:
        yield running


@pytest.fixture(scope="module")
def browser():
    path = shutil.which("chromium")
    if not path:
        pytest.skip("chromium is not on PATH")
    with sync_playwright() as playwright:
        yield playwright.chromium.launch(
            executable_path=path, args=["--disable-gpu", "--disable-quic"]
        )


@pytest.fixture
def page(browser):
    """Fails its test on an uncaught error, or on anything that the page's policy had to block."""
    with browser.new_context(permissions=["clipboard-read", "clipboard-write"]) as context:
        page, faults = context.new_page(), []
        page.on("pageerror", faults.append)
        page.on("console", lambda line: "Security Policy" in line.text and faults.append(line.text))
        yield page
        assert not faults
