"""The event log's tables, the same in SQLite and in PostgreSQL.

Rankings are stored in compressed batches: a row for each costs more than a small model's answer.
"""

import hashlib
import secrets
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import msgspec
import sqlalchemy as sa
import zstandard
from sqlalchemy.dialects import postgresql, sqlite

from choicerank.service.experiments.events.records import Booking, EventLogError, Ranking, Ticket
from choicerank.service.experiments.live.assignment import Placement
from choicerank.service.scoring.errors import InputError

FORMAT = 1
CONNECTIONS = 5  # at most, of a worker: one writes rankings, and the others feedback
_WAIT_SECONDS = 5
_STATEMENT_SECONDS = 10
_SETUP_LOCK = 0x63686F696365

# For each transaction: PgBouncer refuses settings on connecting, and shares those of a session.
_SET_TIMEOUTS = sa.text(
    "SELECT set_config('lock_timeout', :lock, true), set_config('statement_timeout', :run, true)"
)

Row = dict[str, Any]

_tables = sa.MetaData()
ABOUT = sa.Table(
    "choicerank_about",
    _tables,
    sa.Column("format", sa.Integer, primary_key=True, autoincrement=False),
    sa.Column("secret", sa.LargeBinary, nullable=False),  # signs request ids and hashes user ids
    sa.Column("pruned_until", sa.Double, nullable=False),
)
BATCHES = sa.Table(
    "choicerank_rankings",
    _tables,
    sa.Column("id", sa.Text, primary_key=True),
    sa.Column("ranked_at", sa.Double, nullable=False, index=True),  # of the earliest
    sa.Column("task", sa.Text, nullable=False),
    sa.Column("experiment", sa.BigInteger, nullable=False, index=True),
    sa.Column("size", sa.Integer, nullable=False),
    sa.Column("rankings", sa.LargeBinary, nullable=False),
    sa.Column("requests", sa.LargeBinary, nullable=False),
)
FEEDBACK = sa.Table(
    "choicerank_feedback",
    _tables,
    sa.Column("id", sa.Text, primary_key=True),  # a hash of the request and the chosen offer
    sa.Column("request_id", sa.Text, nullable=False),
    sa.Column("ranked_at", sa.Double, nullable=False, index=True),
    sa.Column("user_hash", sa.LargeBinary, nullable=False),
    sa.Column("experiment", sa.BigInteger, nullable=False, index=True),
    sa.Column("stage", sa.Integer, nullable=False),
    sa.Column("arm", sa.Integer, nullable=False),
    sa.Column("at", sa.Double, nullable=False),
    sa.Column("chosen_id", sa.JSON, nullable=False),  # PostgreSQL's text cannot hold every string
    sa.Column("value", sa.Double),
    sa.Column("shown_ids", sa.JSON),
)


def batch_row(task: str, rankings: Sequence[Ranking], requests: Sequence[bytes]) -> Row:
    """Rankings of one task and one experiment, with the request of each."""
    compress = zstandard.ZstdCompressor(level=1).compress
    return {
        "id": rankings[0].request_id,
        "ranked_at": rankings[0].ticket.at,
        "task": task,
        "experiment": rankings[0].ticket.placement.experiment,
        "size": len(rankings),
        "rankings": compress(msgspec.msgpack.encode(rankings)),
        "requests": compress(msgspec.msgpack.encode(requests)),
    }


class Database:
    """Connects on first use. Whatever goes wrong is an `EventLogError`, free of any password."""

    def __init__(self, target: str) -> None:
        self._engine = _engine(target)
        url = self._engine.url
        self._is_sqlite = url.drivername == "sqlite"
        self.name = str(url.database if self._is_sqlite else f"{url.database} on {url.host}")

    @classmethod
    def existing(cls, target: str) -> "Database":
        """For reading: a mistyped path must not become an empty log."""
        database = cls(target)
        if database._is_sqlite and not Path(database.name).is_file():
            raise EventLogError(f"there is no event log at {database.name}")
        with database._connect() as connection:
            if not sa.inspect(connection).has_table(ABOUT.name):
                raise EventLogError(f"{database.name} holds no event log")
            database._check_format(connection)
        return database

    def prepare(self) -> bytes:
        """Make the tables if this is their first use, and return the secret."""
        with self._connect() as connection:
            # Workers and replicas start together, and only one of them may make the secret.
            if self._is_sqlite:
                connection.exec_driver_sql("PRAGMA journal_mode = WAL")
                connection.exec_driver_sql("BEGIN IMMEDIATE")
            else:
                connection.execute(sa.select(sa.func.pg_advisory_xact_lock(_SETUP_LOCK)))
            if not sa.inspect(connection).has_table(ABOUT.name):
                _tables.create_all(connection)
                about = {"format": FORMAT, "secret": secrets.token_bytes(32), "pruned_until": 0}
                connection.execute(ABOUT.insert(), about)
            self._check_format(connection)
            return connection.execute(sa.select(ABOUT.c.secret)).scalar_one()

    def add_batches(self, rows: Sequence[Row]) -> None:
        self._add(BATCHES, rows)

    def add_booking(self, booking: Booking) -> bool:
        """On disk when this returns. False if it was there already."""
        row = booking._asdict()
        at, user, placement = row.pop("ticket")
        key = hashlib.sha256(f"{booking.request_id}{booking.chosen_id}".encode()).hexdigest()
        row |= {"id": key, "ranked_at": at, "user_hash": user, **placement._asdict()}
        return self._add(FEEDBACK, [row]) == 1

    def prune(self, before: float) -> int:
        """Delete some of what is older, few enough that no writer waits long."""
        deleted = 0
        with self._connect() as connection:
            for table, most in ((BATCHES, 200), (FEEDBACK, 5000)):
                old = sa.select(table.c.id).where(table.c.ranked_at < before).limit(most)
                deleted += connection.execute(table.delete().where(table.c.id.in_(old))).rowcount
            if deleted:
                behind = ABOUT.update().where(ABOUT.c.pruned_until < before)
                connection.execute(behind.values(pruned_until=before))
        return deleted

    def pruned_until(self) -> float:
        with self._connect() as connection:
            return connection.execute(sa.select(ABOUT.c.pruned_until)).scalar_one()

    def bookings(self, experiment: int | None = None) -> Iterator[Booking]:
        query = FEEDBACK.select().order_by(FEEDBACK.c.at)
        if experiment is not None:
            query = query.where(FEEDBACK.c.experiment == experiment)
        for row in self._rows(query, at_once=5000):
            placement = Placement(row.experiment, row.stage, row.arm)
            ticket = Ticket(row.ranked_at, row.user_hash, placement)
            yield Booking(row.request_id, ticket, row.at, row.chosen_id, row.value, row.shown_ids)

    def rankings(self, experiment: int) -> Iterator[Ranking]:
        query = sa.select(BATCHES.c.rankings).where(BATCHES.c.experiment == experiment)
        for row in self._rows(query, at_once=100):
            yield from _unpack(row.rankings, list[Ranking])

    def requests(self, task: str) -> Iterator[tuple[Ranking, bytes]]:
        query = BATCHES.select().where(BATCHES.c.task == task).order_by(BATCHES.c.ranked_at)
        for row in self._rows(query, at_once=100):
            rankings = _unpack(row.rankings, list[Ranking])
            yield from zip(rankings, _unpack(row.requests, list[bytes]), strict=True)

    def close(self) -> None:
        self._engine.dispose()

    def _add(self, table: sa.Table, rows: Sequence[Row]) -> int:
        """A row that is there already is skipped, so a write of unknown fate can be repeated."""
        insert = sqlite.insert(table) if self._is_sqlite else postgresql.insert(table)
        statement = insert.on_conflict_do_nothing().execution_options(preserve_rowcount=True)
        with self._connect() as connection:
            return connection.execute(statement, rows).rowcount

    def _rows(self, query: sa.Executable, at_once: int) -> Iterator[Any]:
        with self._connect(statement_seconds=0) as connection:
            yield from connection.execute(query.execution_options(yield_per=at_once))

    def _check_format(self, connection: sa.Connection) -> None:
        found = connection.execute(sa.select(ABOUT.c.format)).scalar_one()
        if found > FORMAT:
            raise EventLogError(
                f"the event log {self.name} has format {found}, and this choicerank reads up to "
                f"{FORMAT}: upgrade choicerank"
            )

    @contextmanager
    def _connect(self, statement_seconds: int = _STATEMENT_SECONDS) -> Iterator[sa.Connection]:
        """A transaction. With 0 seconds a statement may run for long, but not wait for a lock."""
        try:
            with self._engine.begin() as connection:
                if not self._is_sqlite:
                    timeouts = {"lock": f"{_WAIT_SECONDS}s", "run": f"{statement_seconds}s"}
                    connection.execute(_SET_TIMEOUTS, timeouts)
                yield connection
        except sa.exc.SQLAlchemyError as error:
            cause = str(getattr(error, "orig", error)).partition("\n")[0]
            raise EventLogError(f"the event log {self.name} is unavailable: {cause}") from None


def _unpack(packed: bytes, kind: Any) -> Any:
    try:
        return msgspec.msgpack.decode(zstandard.decompress(packed), type=kind)
    except (zstandard.ZstdError, msgspec.DecodeError) as error:
        raise EventLogError(f"the event log holds a damaged batch: {error}") from None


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
