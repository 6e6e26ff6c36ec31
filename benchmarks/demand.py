"""Conversion and `maximize` against the simulated shop's truth, and "none" on `camera`.

python -m benchmarks.demand
"""

import tempfile
import warnings
from pathlib import Path
from typing import Any

import lightgbm
import numpy as np
import pandas as pd
import typer
from sklearn.metrics import log_loss
from sklearn.model_selection import GroupKFold

import choicerank
from benchmarks.tables import SHARED_DATA, print_table
from benchmarks.whole_log import prepared, prepared_spec, trained
from choicerank.service.scoring.engine.runtime import Array
from choicerank.training.simulate.shop import CANCELLED, Searches, Shop
from tests.shop import request_of, trained_shop

NEW_SEARCHES, CAMERA_SPLITS = 3000, 10
STEP = 1.1
MARGIN = {"maximize": "margin"}


def shop_rows(searches: int, seed: int, models: list[str] | None) -> list[list[str]]:
    with tempfile.TemporaryDirectory() as folder:
        site = trained_shop(Path(folder), searches, 20, shop_seed=seed, models=models)
        ranker = choicerank.load("stays", store=site.store)
    new = site.shop.searches(searches + np.arange(NEW_SEARCHES))
    records, histories = list(new.records()), site.histories()

    def pages(factor: float = 1.0, **more: Any) -> tuple[Array, float]:
        orders, conversions = [], []
        for record in records:
            body = request_of(record, history=histories[record["customer"]], **more)
            offers = [
                o | {"price": {"amount": o["price"]["amount"] * factor}} for o in record["offers"]
            ]
            page = ranker.rank(**body | {"alternatives": offers})
            ids = [each["hotel_id"] for each in offers]
            orders.append([ids.index(each.id) for each in page])
            conversions.append(page.conversion or 0)
        return np.array(orders), float(np.mean(conversions))

    def true_conversion(order: Array, factor: float = 1.0) -> float:
        return float((1 - CANCELLED) * new.chances(order, factor).sum(1).mean())

    (plain, expected), (dearer, expected_dearer) = pages(), pages(STEP)
    truth = true_conversion(plain)
    elasticity = np.log(expected_dearer / expected) / np.log(STEP)
    true_elasticity = np.log(true_conversion(dearer, STEP) / truth) / np.log(STEP)
    maximized = pages(policy=MARGIN)[0]
    return [
        ["mean conversion", f"{expected:.2%}", f"{truth:.2%}", f"{expected / truth - 1:+.1%}"],
        [
            "its elasticity",
            f"{elasticity:.2f}",
            f"{true_elasticity:.2f}",
            f"{elasticity / true_elasticity - 1:+.1%}",
        ],
        ["margin gained by `maximize`", *_gains(new, plain, maximized)],
    ]


def revealed_row(searches: int, seed: int, models: list[str] | None) -> list[str]:
    """The model is given the quality and the tastes that the best order knows."""
    shop = Shop(searches, 20, seed)
    spec = prepared_spec("hidden_quality", "hidden_favourite", items=False)
    del spec["data"]["user"]
    with tempfile.TemporaryDirectory() as folder:
        ranker = trained(spec, prepared(shop), Path(folder), models=models)
    new = shop.searches(searches + np.arange(NEW_SEARCHES))
    table = new.table().eval("is_loyal = chain == loyalty").eval("id = position - 1")
    table = table.drop(columns="searched_at").astype(object).where(table.notna(), None)
    bodies = [rows.to_dict("records") for _, rows in table.groupby("search_id")]
    plain, maximized = (
        np.array([[o.id for o in ranker.rank(rows, rows[0], policy=policy)] for rows in bodies])
        for policy in (None, MARGIN)
    )
    return ["the same, with nothing hidden", *_gains(new, plain, maximized)]


def _gains(searches: Searches, plain: Array, maximized: Array) -> list[str]:
    orders = plain, maximized, _best(searches, maximized)
    base, ours, best = (_earnings(searches, each).mean() for each in orders)
    share = (ours - base) / (best - base)
    return [f"{ours / base - 1:+.1%}", f"{best / base - 1:+.1%}", f"{share:.0%} of it"]


def _earnings(searches: Searches, order: Array) -> Array:
    margins = np.take_along_axis(searches.columns["margin"], order, 1)
    earned: Array = (searches.chances(order) * margins).sum(1)
    return earned


def _best(searches: Searches, order: Array) -> Array:
    """By the truth, hidden quality and tastes included: offers swap places until no swap gains."""
    order, earned, size = order.copy(), _earnings(searches, order), order.shape[1]
    while True:
        before = earned.sum()
        for one, other in zip(*np.triu_indices(size, 1), strict=True):
            swapped = order.copy()
            swapped[:, [one, other]] = order[:, [other, one]]
            found = _earnings(searches, swapped)
            order[found > earned], earned = swapped[found > earned], np.maximum(found, earned)
        if earned.sum() < before * (1 + 1e-4):
            return order


def camera_row(seed: int) -> list[str]:
    mine, peer = np.mean([_camera_losses(seed + at) for at in range(CAMERA_SPLITS)], 0)
    gap = f"{mine / peer - 1:+.1%}"
    return ['`camera`: log loss of "none"', f"{mine:.4f}", f"{peer:.4f} (LightGBM)", gap]


def _camera_losses(seed: int) -> tuple[float, float]:
    """Ours and the peer's, on a quarter of the people."""
    table = pd.read_csv(SHARED_DATA / "camera.csv.gz")
    is_test = table.person.isin(np.random.default_rng(seed).permutation(table.person.unique())[:83])
    numeric = list(table.columns[3:-1])
    data = {
        "set_id": ["person", "task"],
        "alternative_id": "alt",
        "choice": "chosen",
        "none": 5,
        "group": "person",
    }
    spec = {"task": "camera", "data": data, "alternatives": {"numeric": numeric, "price": "price"}}
    with tempfile.TemporaryDirectory() as store:
        choicerank.train(
            spec, data=table[~is_test], store=store, models=["mnl"], test_share=0, progress=False
        )
        ours = 1 - choicerank.load("camera", store=store).predict(table[is_test]).conversion[::4]

    sets = table[table.alt == 5]
    offers = table[table.alt < 5][numeric].to_numpy().reshape(len(sets), 4, -1)
    by_price = np.take_along_axis(offers, offers[:, :, -1:].argsort(1), 1).reshape(len(sets), -1)
    design = np.column_stack([by_price, offers.mean(1), offers.min(1), offers.max(1)])
    none, tested = sets.chosen.to_numpy(), is_test[sets.index].to_numpy()
    folds = list(GroupKFold(5).split(design[~tested], groups=sets.person[~tested]))
    bags: list[tuple[float, Any]] = []
    for leaves in 2, 4, 15:
        parameters = {
            "objective": "binary",
            "num_leaves": leaves,
            "learning_rate": 0.05,
            "verbose": -1,
        }
        found: dict[str, Any] = lightgbm.cv(
            parameters | {"feature_fraction": 0.5, "num_threads": 1},
            lightgbm.Dataset(design[~tested], none[~tested]),
            2000,
            folds,
            callbacks=[lightgbm.early_stopping(50, verbose=False)],
            return_cvbooster=True,
        )
        bag: Any = found["cvbooster"]
        bags.append(
            (np.min(found["valid binary_logloss-mean"]), np.mean(bag.predict(design[tested]), 0))
        )
    peer = min(bags, key=lambda bag: bag[0])[1]
    return log_loss(none[tested], ours), log_loss(none[tested], peer)


def main(searches: int = 60_000, seed: int = 200, models: str = "") -> None:
    warnings.simplefilter("ignore")
    names = models.split(",") if models else None
    rows = [*shop_rows(searches, seed, names), revealed_row(searches, seed, names)]
    print_table(["", "ours", "the truth", "gap"], [*rows, camera_row(seed)])


if __name__ == "__main__":
    typer.run(main)
