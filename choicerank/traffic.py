"""Simulated users for a running server, so that its dashboards and reports have something to show.

Searches are variations on the examples in the server's OpenAPI document. A user looks at the top
three offers, and is the likelier to book the cheaper they are beside the rest of the search.
"""

import http.client
import json
import random
import time
from collections import Counter
from contextlib import closing
from typing import Any
from urllib.parse import urlsplit

from choicerank.service.scoring.errors import ChoiceRankError, InputError, NotFoundError
from choicerank.service.scoring.sources.computed import field_reader

Json = dict[str, Any]

_SIZES = (3, 8, 15, 20, 25, 30, 40, 50, 80, 150)
_SEEN = 3
_ODD_SHARE = 0.03  # of offers, which get a value for the drift panels


def replay(
    url: str,
    task: str | None,
    *,
    seconds: float,
    rate: float,
    users: int,
    seed: int = 0,
    api_key: str | None = None,
) -> Counter[str]:
    """One request at a time, for `seconds` at most. Counts what was sent, by its answer."""
    chance, counts = random.Random(seed), Counter[str]()
    with closing(_Client(url, api_key)) as client:
        markets = _markets(client, task)
        due = time.monotonic()
        deadline = due + seconds
        while due < deadline:
            time.sleep(max(0, due - time.monotonic()))
            due = max(due + 1 / rate, time.monotonic())
            market, user = chance.choice(markets), f"simulated-{chance.randrange(users)}"
            search = market.search(chance)
            status, answer = client.call(market.path, search, {"X-User-Id": user})
            counts[f"searches answered {status}"] += 1
            if status == 200 and (booking := market.booking(chance, search, json.loads(answer))):
                counts[f"bookings answered {client.call('/feedback', booking)[0]}"] += 1
    return counts


class _Market:
    def __init__(self, path: str, document: Json) -> None:
        body = document["paths"][path]["post"]["requestBody"]["content"]["application/json"]
        reference = body["schema"]["properties"]["alternatives"]["items"]["$ref"]
        offer = document["components"]["schemas"][reference.rpartition("/")[2]]
        self.path = path
        self._example = body["example"]
        self._fields = [name for name in offer["properties"] if name != "id"]
        self._required = offer["required"]
        first = self._example["alternatives"][0]
        price = document["paths"][path]["post"].get("x-price")
        self._price_of = field_reader(price or "")
        self._price = price if _is_number(self._price_of(first)) else None

    def search(self, chance: random.Random) -> Json:
        examples, offers = self._example["alternatives"], []
        for number in range(chance.choice(_SIZES)):
            offer = dict(examples[number % len(examples)])
            if number >= len(examples) or "id" not in offer:
                offer["id"] = f"{offer.get('id', 'offer')}-{number}"
            if self._price and (price := self._price_of(offer)):
                offer[self._price] = round(price * chance.uniform(0.7, 1.4), 2)
            if self._fields and chance.random() < _ODD_SHARE:
                self._make_odd(offer, chance)
            offers.append(offer)
        chance.shuffle(offers)
        return self._example | {"alternatives": offers, "top_k": None}

    def booking(self, chance: random.Random, search: Json, answer: Json) -> Json | None:
        prices = {offer["id"]: offer.get(self._price) or 0 for offer in search["alternatives"]}
        for seen in answer["ranking"][:_SEEN]:
            price = prices[seen["id"]]
            dearer = sum(other >= price for other in prices.values()) / len(prices)
            if chance.random() < 0.1 * dearer**2:
                value = max(price, 0)
                return {"request_id": answer["request_id"], "chosen_id": seen["id"], "value": value}
        return None

    def _make_odd(self, offer: Json, chance: random.Random) -> None:
        field = chance.choice(self._fields)
        value: Any = offer.get(field)
        if field not in self._required and chance.random() < 0.5:
            offer.pop(field, None)
        elif _is_number(value):
            offer[field] = 100 * value
        elif isinstance(value, str) and not value[:4].isdecimal():  # a date must stay one
            offer[field] = "never seen"


class _Client:
    """Talks to the given address alone: it follows no redirect and uses no proxy."""

    def __init__(self, url: str, api_key: str | None) -> None:
        kinds = {"http": http.client.HTTPConnection, "https": http.client.HTTPSConnection}
        try:
            parts = urlsplit(url)
            if not parts.hostname:
                raise ValueError
            self._connection = kinds[parts.scheme](parts.hostname, parts.port, timeout=10)
        except (KeyError, ValueError, http.client.InvalidURL):
            raise InputError("expected an address such as http://127.0.0.1:8000", "url") from None
        self.url, self._root = url, parts.path.rstrip("/")
        self._headers = {"Content-Type": "application/json"}
        if api_key:
            self._headers["Authorization"] = f"Bearer {api_key}"

    def call(
        self, path: str, body: Json | None = None, headers: Json | None = None
    ) -> tuple[int, bytes]:
        method, content = ("POST", json.dumps(body).encode()) if body else ("GET", None)
        try:
            sent = self._headers | (headers or {})
            self._connection.request(method, self._root + path, content, sent)
            response = self._connection.getresponse()
            return response.status, response.read()
        except (OSError, http.client.HTTPException) as error:
            raise ChoiceRankError(f"no answer from {self.url}: {error}") from None

    def close(self) -> None:
        self._connection.close()


def _markets(client: _Client, task: str | None) -> list[_Market]:
    status, content = client.call("/openapi.json")
    if status == 401:
        raise InputError(f"{client.url} needs a valid key", "--api-key")
    try:
        document = json.loads(content)
        paths = [path for path in document["paths"] if path.startswith("/rank/")]
    except (ValueError, KeyError, TypeError):
        paths = []
    if not paths:
        raise InputError(f"{client.url} does not answer as a choicerank server does", "url")
    if task and f"/rank/{task}" not in paths:
        known = ", ".join(path.removeprefix("/rank/") for path in paths)
        raise NotFoundError(f"{client.url} has no task {task!r}: it has {known}")
    return [_Market(path, document) for path in ([f"/rank/{task}"] if task else paths)]


def _is_number(value: object) -> bool:
    return type(value) in (int, float)
