import os
from pathlib import Path

import pytest
import sqlalchemy as sa
from hypothesis import settings

from tests.postgres import postgres

os.environ["ORT_DISABLE_TELEMETRY"] = "1"
# Tests run side by side, and threads that wait for a busy core make training ten times slower.
os.environ["OMP_NUM_THREADS"] = "1"

settings.register_profile("seeded", derandomize=True, deadline=None, database=None)
settings.load_profile("seeded")

LONGEST_FILES = {"test_train.py", "test_tutorial.py"}


def pytest_collection_modifyitems(items):
    """The longest files go first, so that no core idles while the other finishes one."""
    items.sort(key=lambda item: item.path.name not in LONGEST_FILES)


@pytest.fixture(scope="session")
def shared_data():
    """The public datasets, whose terms keep them out of this repository."""
    folder = Path(__file__).parents[2] / "shared" / "data"
    if not folder.is_dir():
        pytest.skip("the public datasets are not in ../shared/data")
    return folder


@pytest.fixture(scope="session")
def postgres_server():
    with postgres() as server:
        yield server


@pytest.fixture
def postgres_url(postgres_server):
    """Of an empty database."""
    engine = sa.create_engine(postgres_server.url.replace("://", "+psycopg://"))
    with engine.begin() as connection:
        connection.exec_driver_sql("DROP SCHEMA public CASCADE; CREATE SCHEMA public")
    engine.dispose()
    return postgres_server.url


@pytest.fixture(params=["sqlite", "postgresql"])
def target(request, tmp_path):
    """What `--events` is given."""
    if request.param == "sqlite":
        return str(tmp_path / "events.db")
    return request.getfixturevalue("postgres_url")


@pytest.fixture(scope="session")
def shop(tmp_path_factory):
    """Copy its store before changing it."""
    from tests.shop import trained_shop

    return trained_shop(tmp_path_factory.mktemp("shop"))
