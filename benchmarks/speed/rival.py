"""What a team would write instead: LightGBM on set-relative features, behind FastAPI.

`python -m benchmarks.speed.rival RELEASE PORT` takes the same requests as that release. It has 200
trees of 15 leaves, one `predict` on one thread, an `async` route with msgspec, uvloop and no logs.
"""

import gc
import json
import sys
from datetime import date
from pathlib import Path
from typing import Any

import lightgbm
import msgspec
import numpy as np
import uvicorn
from fastapi import FastAPI, Request, Response
from msgspec.structs import astuple

Field = dict[str, Any]
TYPES = {"numeric": float, "date": date}


def record(name: str, fields: list[Field], first: list[Any]) -> Any:
    typed = [(f"f{at}", TYPES.get(each["kind"], str | int)) for at, each in enumerate(fields)]
    return msgspec.defstruct(
        name, first + typed, rename={f"f{at}": f["name"] for at, f in enumerate(fields)}
    )


def number(value: date | float) -> float:
    return value.toordinal() if isinstance(value, date) else value


def create_app(schema: dict[str, list[Field]]) -> FastAPI:
    numbers = [each for each in schema["alternatives"] if each["kind"] == "numeric"]
    labels = [each for each in schema["alternatives"] if each["kind"] != "numeric"]
    context = schema.get("context", [])
    offer = record("Offer", numbers + labels, [("id", str | int)])
    search = [("context", record("Context", context, [])), ("alternatives", list[offer])]  # type: ignore[valid-type]
    decode = msgspec.json.Decoder(msgspec.defstruct("Search", search)).decode
    codes = [{level: at for at, level in enumerate(f.get("levels", ()))} for f in labels + context]
    edge = 1 + len(numbers)

    random, width = np.random.default_rng(0), 4 * len(numbers) + len(codes)
    rows = random.normal(size=(20_000, width))
    target = np.sin(rows @ random.normal(size=width) / width**0.5) + random.normal(size=len(rows))
    parameters = {"num_leaves": 15, "num_threads": 1, "verbose": -1}
    booster = lightgbm.train(parameters, lightgbm.Dataset(rows, target), 200)
    app = FastAPI(
        telemetry={"tracing": False, "metrics": False, "logs": False, "auto_configure": False}
    )

    @app.post("/rank")
    async def rank(request: Request) -> Response:
        asked: Any = decode(await request.body())
        offers = list(map(astuple, asked.alternatives))
        x = np.array([each[1:edge] for each in offers])
        own = [
            [code.get(each[at], -1) for each in offers]
            for at, code in enumerate(codes[: len(labels)], edge)
        ]
        values = zip(codes[len(labels) :], astuple(asked.context), strict=True)
        shared = np.tile(
            [code.get(each, -1) if code else number(each) for code, each in values], (len(x), 1)
        )
        lowest = x.min(0)
        standings = (x - x.mean(0)) / (x.std(0) + 1e-9), x - lowest, x / (np.abs(lowest) + 1e-9)
        scores = booster.predict(np.column_stack([x, *standings, *own, shared]), num_threads=1)
        weights = np.exp(scores - np.max(scores))
        shares = (weights / weights.sum()).tolist()
        ranking = [
            {"id": offers[at][0], "rank": place, "probability": shares[at]}
            for place, at in enumerate(np.argsort(-weights).tolist(), 1)
        ]
        return Response(msgspec.json.encode({"ranking": ranking}), media_type="application/json")

    return app


if __name__ == "__main__":
    app = create_app(json.loads(Path(sys.argv[1], "manifest.json").read_text())["schema"])
    gc.freeze()
    uvicorn.run(app, port=int(sys.argv[2]), loop="uvloop", access_log=False, log_level="error")
