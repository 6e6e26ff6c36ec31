"""The event log's tables, the same in SQLite and in PostgreSQL.

Rankings are stored in compressed batches: a row for each costs more than a small model's answer.
Format 2 added the last three tables, and changed none.
"""

from collections.abc import Sequence
from typing import Any

import msgspec
import sqlalchemy as sa
import zstandard

from choicerank.service.experiments.events.records import EventLogError, Ranking

FORMAT = 2

Row = dict[str, Any]

METADATA = sa.MetaData()
ABOUT = sa.Table(
    "choicerank_about",
    METADATA,
    sa.Column("format", sa.Integer, primary_key=True, autoincrement=False),
    sa.Column("secret", sa.LargeBinary, nullable=False),  # signs request ids and hashes user ids
    sa.Column("pruned_until", sa.Double, nullable=False),
)
BATCHES = sa.Table(
    "choicerank_rankings",
    METADATA,
    sa.Column("id", sa.Text, primary_key=True),
    sa.Column("ranked_at", sa.Double, nullable=False, index=True),  # of the earliest
    sa.Column("task", sa.Text, nullable=False),
    sa.Column("experiment", sa.BigInteger, nullable=False, index=True),
    sa.Column("size", sa.Integer, nullable=False),
    sa.Column("rankings", sa.LargeBinary, nullable=False),
    sa.Column("requests", sa.LargeBinary, nullable=False),
)


def _feedback_table(name: str, *more: sa.Column[Any]) -> sa.Table:
    return sa.Table(
        name,
        METADATA,
        sa.Column("id", sa.Text, primary_key=True),  # a hash of the request and the chosen offer
        sa.Column("request_id", sa.Text, nullable=False),
        sa.Column("ranked_at", sa.Double, nullable=False, index=True),
        sa.Column("user_hash", sa.LargeBinary, nullable=False),
        sa.Column("experiment", sa.BigInteger, nullable=False, index=True),
        sa.Column("stage", sa.Integer, nullable=False),
        sa.Column("arm", sa.Integer, nullable=False),
        sa.Column("at", sa.Double, nullable=False),
        sa.Column(
            "chosen_id", sa.JSON, nullable=False
        ),  # PostgreSQL's text cannot hold every string
        sa.Column("value", sa.Double),
        sa.Column("shown_ids", sa.JSON),
        *more,
    )


FEEDBACK = _feedback_table("choicerank_feedback")  # bookings
SIGNALS = _feedback_table("choicerank_signals", sa.Column("event", sa.Text, primary_key=True))
MEMORY = sa.Table(
    "choicerank_memory",
    METADATA,
    sa.Column("id", sa.Text, primary_key=True),  # its booking's
    sa.Column("task", sa.Text, nullable=False),
    sa.Column("user_hash", sa.LargeBinary, nullable=False, index=True),
    sa.Column("at", sa.Double, nullable=False),
    sa.Column("offer", sa.LargeBinary),  # in JSON; none once it is cancelled
    sa.Column("changed", sa.Double, nullable=False, index=True),
)
REFUSALS = sa.Table(
    "choicerank_refusals",
    METADATA,
    sa.Column("id", sa.Text, primary_key=True),
    sa.Column("ranked_at", sa.Double, nullable=False, index=True),
    sa.Column("task", sa.Text, nullable=False),
    sa.Column("feature", sa.Text, nullable=False),
    sa.Column("count", sa.Integer, nullable=False),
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


def unpack(packed: bytes, kind: Any) -> Any:
    try:
        return msgspec.msgpack.decode(zstandard.decompress(packed), type=kind)
    except (zstandard.ZstdError, msgspec.DecodeError) as error:
        raise EventLogError(f"the event log holds a damaged batch: {error}") from None
