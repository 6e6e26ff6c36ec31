"""Connecting to SQLite or PostgreSQL, with a limit on every wait."""

from collections.abc import Generator, Iterator, Sequence
from contextlib import contextmanager
from typing import Any

import sqlalchemy as sa
from sqlalchemy.dialects import postgresql, sqlite

from choicerank.service.experiments.events.records import EventLogError
from choicerank.service.experiments.events.tables import Row
from choicerank.service.scoring.errors import InputError

CONNECTIONS = 5  # at most, of a worker: for its rankings, its feedback and its memory
_WAIT_SECONDS = 5
_STATEMENT_SECONDS = 10

# For each transaction: PgBouncer refuses settings on connecting, and shares those of a session.
_SET_TIMEOUTS = sa.text(
    "SELECT set_config('lock_timeout', :lock, true), set_config('statement_timeout', :run, true)"
)


class Connection:
    """Connects on first use. Whatever goes wrong is an `EventLogError`, free of any password."""

    def __init__(self, target: str) -> None:
        self._engine = _engine(target)
        url = self._engine.url
        self.is_sqlite = url.drivername == "sqlite"
        self.name = str(url.database if self.is_sqlite else f"{url.database} on {url.host}")

    @contextmanager
    def transaction(self, statement_seconds: int = _STATEMENT_SECONDS) -> Iterator[sa.Connection]:
        """With 0 seconds a statement may run for long, but not wait for a lock."""
        try:
            with self._engine.begin() as connection:
                if not self.is_sqlite:
                    timeouts = {"lock": f"{_WAIT_SECONDS}s", "run": f"{statement_seconds}s"}
                    connection.execute(_SET_TIMEOUTS, timeouts)
                yield connection
        except sa.exc.SQLAlchemyError as error:
            cause = str(getattr(error, "orig", error)).partition("\n")[0]
            raise EventLogError(f"the event log {self.name} is unavailable: {cause}") from None

    def add(self, table: sa.Table, rows: Sequence[Row], *, or_update: Row | None = None) -> int:
        """A row that is there already is skipped, so a write of unknown fate can be repeated."""
        insert = sqlite.insert(table) if self.is_sqlite else postgresql.insert(table)
        statement = (
            insert.on_conflict_do_update(index_elements=["id"], set_=or_update)
            if or_update
            else insert.on_conflict_do_nothing()
        )
        with self.transaction() as connection:
            counted = statement.execution_options(preserve_rowcount=True)
            return connection.execute(counted, rows).rowcount

    def rows(self, query: sa.Executable, at_once: int) -> Generator[Any, None, None]:
        streamed = query.execution_options(yield_per=at_once)
        with (
            self.transaction(statement_seconds=0) as connection,
            connection.execute(streamed) as found,
        ):
            yield from found

    def close(self) -> None:
        self._engine.dispose()


def _engine(target: str) -> sa.Engine:
    try:
        url = sa.make_url(target) if "://" in target else sa.URL.create("sqlite", database=target)
    except (sa.exc.ArgumentError, ValueError):
        raise InputError("not a valid URL", "events") from None
    options: dict[str, int | None]
    if url.get_backend_name() in ("postgresql", "postgres"):
        url = url.set(drivername="postgresql+psycopg")
        options = {
            "connect_timeout": _WAIT_SECONDS,
            "tcp_user_timeout": 1000 * _WAIT_SECONDS,
            "prepare_threshold": None,  # behind PgBouncer, each transaction may get another session
        }
    elif url.drivername == "sqlite" and url.database not in (None, "", ":memory:"):
        options = {"timeout": _WAIT_SECONDS}
    else:
        raise InputError("give the path of a SQLite file, or a postgresql:// URL", "events")
    try:
        return sa.create_engine(
            url,
            connect_args=options,
            pool_size=CONNECTIONS,
            max_overflow=0,
            pool_pre_ping=True,
            pool_timeout=_WAIT_SECONDS,
        )
    except ImportError:
        raise EventLogError("PostgreSQL needs its driver: install choicerank[postgres]") from None
