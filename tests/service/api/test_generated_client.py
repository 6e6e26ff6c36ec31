"""A client that is generated from `openapi.json` ranks and sends feedback."""

import json
import subprocess
import sys
from importlib import import_module
from pathlib import Path

from tests.servers import serving

SEARCH = json.loads((Path(__file__).parents[3] / "examples" / "hotel.json").read_text())


def operation(document, path):
    described = document["paths"][path]["post"]
    (tag,) = described.get("tags", ["default"])
    return import_module(f"generated.api.{tag}.{described['operationId']}")


def test_it_ranks_and_sends_feedback(tmp_path, monkeypatch):
    with serving(None, "--runtime", "onnx", "--events", tmp_path / "events.db") as server:
        document = server.client.get("/openapi.json").json()
        (tmp_path / "openapi.json").write_text(json.dumps(document))
        (tmp_path / "config.yml").write_text("post_hooks: []")
        options = "--path=openapi.json --config=config.yml --meta=none --output-path=generated"
        generate = [sys.executable, "-m", "openapi_python_client", "generate", "--fail-on-warning"]
        subprocess.run([*generate, *options.split()], cwd=tmp_path, check=True)
        monkeypatch.syspath_prepend(tmp_path)
        client = import_module("generated").Client(server.url, httpx_args={"trust_env": False})

        rank, feedback = operation(document, "/rank/hotel"), operation(document, "/feedback")
        search = rank.sync.__annotations__["body"].from_dict(SEARCH)
        answer = rank.sync(client=client, body=search)
        expected = server.client.post("/rank/hotel", json=SEARCH).json()["ranking"]
        assert [each.to_dict() for each in answer.ranking] == expected
        booking = feedback.sync.__annotations__["body"](answer.request_id, answer.ranking[0].id)
        assert feedback.sync(client=client, body=booking).recorded
