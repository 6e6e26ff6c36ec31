import pytest

from tests.servers import serving
from tests.service.api.known import publish


@pytest.fixture
def store(tmp_path):
    publish(tmp_path / "store")
    return tmp_path / "store"


@pytest.fixture(scope="session")
def server(tmp_path_factory):
    """Release 1 is live, and release 2 is twice as sensitive to price."""
    root = tmp_path_factory.mktemp("store")
    publish(root)
    publish(root, slope=-0.02)
    limits = ["--max-alternatives", 3000, "--max-body-bytes", 500_000, "--client-timeout", 1]
    with serving(root, "--access-log", *limits) as running:
        yield running


@pytest.fixture(scope="session")
def demo():
    with serving(None) as running:
        yield running
