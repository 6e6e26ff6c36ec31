"""Clients that httpx cannot be: many at once, or ill-mannered."""

import http.client
import json
import socket
import threading
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager

import httpx


def connect(server):
    return socket.create_connection(("127.0.0.1", server.port), timeout=30)


def post(body, model=""):
    content = json.dumps(body)
    head = f"POST /rank HTTP/1.1\r\nhost: x\r\nx-model: {model}\r\ncontent-length: {len(content)}"
    return f"{head}\r\n\r\n{content}".encode()


def answer(connection):
    """The next response's status, headers and JSON."""
    response = http.client.HTTPResponse(connection)
    response.begin()
    return response.status, response.headers, json.loads(response.read())


@contextmanager
def load(server, body, clients=4):
    """Keeps posting for as long as the block runs. Yields the list of responses, as it grows."""
    responses, done = [], threading.Event()

    def keep_posting():
        # A new connection each time, so that every worker gets some.
        with httpx.Client(timeout=60, headers={"Connection": "close"}, trust_env=False) as client:
            while not done.is_set():
                responses.append(client.post(f"{server.url}/rank", json=body))

    with ThreadPoolExecutor(clients) as pool:
        running = [pool.submit(keep_posting) for _ in range(clients)]
        try:
            yield responses
        finally:
            done.set()
        for each in running:
            each.result()
