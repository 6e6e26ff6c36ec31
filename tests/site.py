"""A simulated site with known tastes, which fills an event log as a server would."""

# mypy: ignore-errors
from contextlib import closing

import numpy as np
import pandas as pd
from scipy.special import softmax

import choicerank
from choicerank.service.experiments.events import tables
from choicerank.service.experiments.events.database import Database, booking_key
from choicerank.service.experiments.events.records import UNPLACED, Ranking, Ticket
from choicerank.service.scoring.requests.parsing import to_json

SIZE = 8
AIRLINES = np.array(["AF", "BA", "KL", "LH", "TP", "IB"])
OLD, NEW = np.array([-2.5, -0.5, 0.3]), np.array([-1.5, -1.1, 0.6])
PULL = -0.7 * np.log(np.arange(1, SIZE + 1))


def spec(path=None):
    return {
        "task": "trips",
        "data": {"set_id": "s", "alternative_id": "id", "choice": "c", "position": "slot"}
        | ({"path": str(path)} if path else {}),
        "alternatives": {
            "numeric": ["price", "hours", "legroom"],
            "categorical": ["airline"],
            "price": "price",
            "optional": ["legroom"],
        },
        "context": {"categorical": ["cabin"]},
    }


def offers(random, count):
    rows = count * SIZE
    return pd.DataFrame(
        {
            "s": np.repeat(np.arange(count), SIZE),
            "id": np.tile(np.arange(SIZE), count),
            "slot": np.tile(np.arange(SIZE), count) + 1,
            "price": random.lognormal(5, 0.35, rows).round(2),
            "hours": random.uniform(1, 5, rows).round(1),
            "legroom": random.normal(0, 1, rows).round(1),
            "airline": random.choice(AIRLINES, rows),
            "cabin": np.repeat(random.choice(["economy", "business"], count), SIZE),
        }
    )


def utility(table, tastes):
    values = np.column_stack([np.log(table.price), table.hours, table.legroom]) @ tastes
    return values.reshape(-1, SIZE)


def bookings(random, count, tastes=OLD):
    table = offers(random, count)
    felt = utility(table, tastes) + PULL + random.gumbel(size=(count, SIZE))
    return table.assign(c=np.eye(SIZE, dtype=int)[felt.argmax(1)].ravel())


def divergence(ranker, tastes):
    table = offers(np.random.default_rng(99), 3000)
    truth = softmax(utility(table, tastes), 1).ravel()
    return float(truth @ np.log(truth / ranker.predict(table).probability) / 3000)


def requests(table):
    rows = table[["id", "price", "hours", "legroom", "airline"]]
    rows = rows.astype(object).where(rows.notna(), None).to_dict("records")
    for start, cabin in zip(range(0, len(rows), SIZE), table.cabin[::SIZE], strict=True):
        yield {"context": {"cabin": cabin}, "alternatives": rows[start : start + SIZE]}


def log_traffic(
    target, store, random, count, start, *, tastes=OLD, booked=0.5, feed=None, choose=None
):
    """A search each second from `start`. `feed` spoils what is sent, and `choose` the feedback."""
    ranker, table = choicerank.load("trips", store=store), offers(random, count)
    sent = feed(table) if feed else table
    shares = ranker.predict(sent).probability.to_numpy().reshape(count, SIZE)
    places = (-shares).argsort(1).argsort(1)
    chosen = (utility(table, tastes) + PULL[places] + random.gumbel(size=shares.shape)).argmax(1)
    chosen = choose(shares) if choose else chosen
    rankings = [
        Ranking(
            random.bytes(16).hex(),
            Ticket(start + at, random.bytes(8), UNPLACED),
            ranker.model,
            ranker.version,
            0.001,
            to_json(list(range(SIZE))),
            each.astype("<f4").tobytes(),
            None,
        )
        for at, each in enumerate(shares)
    ]
    bodies = list(map(to_json, requests(sent)))
    feedback = [
        {
            "id": booking_key(each.request_id, str(id_)),
            "request_id": each.request_id,
            "chosen_id": str(id_),
        }
        | {"ranked_at": each.ticket.at, "at": each.ticket.at, "user_hash": each.ticket.user}
        | UNPLACED._asdict()
        for each, id_ in zip(rankings, chosen, strict=True)
        if random.random() < booked
    ]
    with closing(Database(str(target))) as database:
        database.prepare()
        parts = (slice(at, at + 200) for at in range(0, count, 200))
        database.add(
            tables.BATCHES, [tables.batch_row("trips", rankings[p], bodies[p]) for p in parts]
        )
        if feedback:
            database.add(tables.FEEDBACK, feedback)


FAULTS = {
    "prices in cents": (lambda table: table.assign(price=100 * table.price), "price", "shifted"),
    "a renamed airline": (
        lambda table: table.replace({"airline": {"KL": "KLM"}}),
        "airline",
        "unseen",
    ),
    "a field gone null": (lambda table: table.assign(legroom=np.nan), "legroom", "gaps"),
}
