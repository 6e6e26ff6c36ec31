"""Evidence of a run that never took place, at any size."""

import numpy as np
from scipy.special import softmax

from choicerank.service.scoring.release.manifest import Manifest, ModelEntry
from choicerank.service.scoring.release.schema import Feature, Schema
from choicerank.training.report.evidence import (
    Calibration,
    Evidence,
    Latency,
    Logit,
    ModelEvidence,
    SetScores,
)

MODELS = ["mnl", "simpleh", "pcmc", "hnet", "transformer", "dcm", "gbdt", "blend"]


def manifest(task="flights", **fields):
    entries = dict.fromkeys(MODELS, ModelEntry())
    return Manifest(
        task=task,
        created="2027-01-02T10:00:00+00:00",
        schema=Schema(alternatives=(Feature(name="price", kind="numeric"),)),
        default_model="blend",
        models=entries | {"blend": ModelEntry(members={"pcmc": 0.6, "gbdt": 0.4})},
        **fields,
    )


def evidence(sets=200, size=20, checks=40, coefficients=6):
    random = np.random.default_rng(0)
    utility = 1.5 * random.normal(size=(sets, size))
    chosen = (utility + random.gumbel(size=utility.shape)).argmax(1)

    def model(noise):
        shares = softmax(utility + noise * random.normal(size=utility.shape), axis=1)
        own = shares[np.arange(sets), chosen]
        rank = (shares >= own[:, None]).sum(1)
        return ModelEvidence(
            scores=SetScores(
                weight=np.ones(sets), nll=-np.log(own), top1=rank == 1, top5=rank <= 5, mrr=1 / rank
            ),
            top_n=[(rank <= n).mean() for n in range(1, size + 1)],
            calibration=Calibration(predicted=shares.ravel(), chosen=np.eye(size)[chosen].ravel()),
            train_nll=2 + 1 / np.arange(1, checks + 1),
            validation_curve=2.2 + 1 / np.arange(1, checks + 1),
            validation_nll=2.2 + noise / 10,
            file_bytes=48_000,
            latency=Latency(seconds=9e-5, alternatives=size, within_budget=True),
            wrong_signs={"price": noise / 5},
        )

    others = [(f"feature {at}", random.normal()) for at in range(coefficients - 1)]
    return Evidence(
        models={name: model(0.9 - at / 10) for at, name in enumerate(MODELS)},
        baselines={"cheapest first": model(2)},
        logit=Logit(
            coefficients=[("price", -0.02), *others],
            covariance=np.diag([1e-6] + [0.04] * len(others)),
            price="price",
            log_likelihood=-1234.5,
            constant=["cabin"],
            collinear=["legs"],
        ),
        split={"train": 4 * sets, "test": sets},
        notes=["Skipped 3 sets with no choice."],
    )
