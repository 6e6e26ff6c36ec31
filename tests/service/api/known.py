"""A release whose right answers can be worked out by hand: two logits on one price."""

import numpy as np
import onnx
import onnx.parser

from choicerank.service.scoring.release.manifest import Manifest, ModelEntry, seal
from choicerank.service.scoring.release.schema import Feature, Schema, Summary
from choicerank.service.scoring.release.spec import Alternatives, Context, Data, Spec
from choicerank.service.scoring.release.store import Store

SCHEMA = Schema(
    alternatives=(
        Feature(name="price", kind="numeric", summary=Summary(50, 100, 150, 200, 900, True)),
        Feature(name="airline", kind="categorical", levels=("af", "3", ""), optional=True),
        Feature(name="legroom", kind="numeric", optional=True),
        Feature(name="perks", kind="list", levels=("wifi", "bag"), optional=True),
    ),
    context=(
        Feature(name="origin", kind="categorical", levels=("nce", "cdg")),
        Feature(name="departs", kind="date", optional=True),
    ),
    price="price",
)
_HEADER = '<ir_version: 9, opset_import: ["" : 18]>'
_PRICE = """price (double[sets, size, width] input0) => (double[sets, size] price)
    <int64 first = {0}> { price = Gather<axis = 2>(input0, first) }"""
_LOGIT = """logit (double[sets, size] input0) => (double[sets, size] scores)
    <double slope = {%f}> { scores = Mul(input0, slope) }"""


def request(*prices, **more):
    offers = [{"id": f"offer{at}", "price": price} for at, price in enumerate(prices)]
    return {"context": {"origin": "NCE"}, "alternatives": offers} | more


def expected(prices, slope=-0.01):
    weights = np.exp(slope * np.array(prices))
    return {f"offer{at}": share for at, share in enumerate(weights / weights.sum())}


def shares(response):
    assert response.status_code == 200, response.text
    return {each["id"]: each["probability"] for each in response.json()["ranking"]}


def _section(features):
    keys = {"numeric": "numeric", "categorical": "categorical", "dates": "date"}
    named = {key: [f.name for f in features if f.kind == kind] for key, kind in keys.items()}
    return named | {"lists": {f.name: f.separator for f in features if f.kind == "list"}}


def publish(root, task="trip", slope=-0.01, schema=SCHEMA):
    """`mnl` has this slope, and `simpleh` its opposite. Returns the release's folder."""
    store = Store(root)
    graphs = {"features.onnx": _PRICE, "mnl.onnx": _LOGIT % slope, "simpleh.onnx": _LOGIT % -slope}
    models = {
        name: ModelEntry(stages={"onnx": {"network": f"{name}.onnx"}}, metrics={"nll": 1.5})
        for name in ("mnl", "simpleh")
    }
    spec = Spec(
        task=task,
        data=Data(set_id="search", choice="booked"),
        alternatives=Alternatives(**_section(schema.alternatives)),
        context=Context(**_section(schema.context)),
    )
    with store.draft() as draft:
        for name, text in graphs.items():
            onnx.save(onnx.parser.parse_model(_HEADER + text), draft / name)
        described = {"schema": schema, "default_model": "mnl", "models": models, "spec": spec}
        seal(draft, Manifest(task=task, created="", features="features.onnx", **described))
        return store.folder(task, store.publish(draft, task))
