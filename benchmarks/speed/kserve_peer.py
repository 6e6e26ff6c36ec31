"""KServe's Python model server, running our exports and our encoding, with its logs off.

It runs in an environment of its own: `python -m benchmarks.speed.kserve_peer RELEASE PORT`.
"""

import gc
import logging
import sys
import uuid
import warnings
from pathlib import Path
from typing import Any

import kserve
import msgspec
import numpy as np
from kserve.protocol.rest.server import RESTServer

from choicerank.service.scoring.release.loader import Release
from choicerank.service.scoring.sources.registry import reader_for


class Peer(kserve.Model):
    def __init__(self, release: Release, name: str) -> None:
        super().__init__(name)
        self.reader, self.scorer = reader_for(release), release.model(name)
        self.ready = True

    def predict(self, payload: Any, headers: Any = None) -> dict[str, Any]:
        ids, matrix, top_k, *_ = self.reader.read(msgspec.json.encode(payload))
        shares = self.scorer.score(matrix).probabilities
        values, order = shares.tolist(), np.argsort(-shares, kind="stable")[:top_k].tolist()
        ranking = [
            {"id": ids[at], "rank": rank, "probability": values[at]}
            for rank, at in enumerate(order, 1)
        ]
        return {"request_id": uuid.uuid4().hex, "model": self.name, "ranking": ranking}


def main(folder: str, port: str) -> None:
    logging.disable()
    warnings.simplefilter("ignore")
    server = kserve.ModelServer(enable_grpc=False, enable_latency_logging=False)
    for name in ("distilled", "pcmc", "hnet"):
        server.register_model(Peer(Release(Path(folder)), name))
    # Started by hand, since `ModelServer.start` would listen on every address.
    parts = server.dataplane, server.model_repository_extension
    rest = RESTServer("kserve.model_server:app", *parts, int(port), event_loop="uvloop")
    rest.config.host, rest.config.access_log = "127.0.0.1", False
    access = logging.getLogger("uvicorn.access")
    access.handlers, access.propagate = [], False
    gc.freeze()
    rest.run()


if __name__ == "__main__":
    main(*sys.argv[1:])
