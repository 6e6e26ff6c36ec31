import re
from dataclasses import replace

import numpy as np
import pytest

from choicerank.training.report.charts import reliability
from choicerank.training.report.coefficients import coefficients
from choicerank.training.report.evidence import Calibration, Evidence, Logit, ModelEvidence
from choicerank.training.report.render import render_report
from tests.training.report import made_up


def test_the_table_gives_each_models_mean():
    evidence = made_up.evidence()
    page = render_report(made_up.manifest(), evidence)
    table = page[page.index('id="accuracy"') :]
    for name, model in (evidence.models | evidence.baselines).items():
        assert re.search(rf"</svg>{name}[^\n]*\n?<td>{model.scores.nll.mean():.3f}<small>", table)
    assert re.search("Constant.* cabin", page)
    assert re.search("Collinear.* legs", page)


def test_it_is_small_repeatable_and_loads_nothing():
    evidence = made_up.evidence(size=60, checks=3000, coefficients=1500)
    page = render_report(made_up.manifest(), evidence)
    assert page == render_report(made_up.manifest(), evidence)
    assert len(page.encode()) < 80_000
    assert "200 of 1,500" in page
    assert not re.search(r"<script|src=|@import|url\((?!#)|href=\"(?!data:)", page)


def test_names_from_the_data_stay_text():
    markup = '"><img src=x onerror=alert(1)>'
    evidence = made_up.evidence(coefficients=2)
    logit = replace(
        evidence.logit,
        coefficients=[(markup, -1), ("other", 1)],
        price=markup,
        constant=[markup],
        collinear=[markup],
    )
    model = replace(evidence.models["mnl"], wrong_signs={markup: 0.1})
    evidence = replace(evidence, models={markup: model}, logit=logit, notes=[markup])
    page = render_report(made_up.manifest(source=markup, settings={"data": markup}), evidence)
    assert "<img" not in page
    assert "&lt;img" in page


def test_a_run_with_nothing_held_out_still_has_a_report():
    logit = Logit(coefficients=[], covariance=np.empty((0, 0)), price=None, log_likelihood=-1)
    page = render_report(made_up.manifest(), Evidence(models={"mnl": ModelEvidence()}, logit=logit))
    assert "No sets were held out" in page


def test_a_diverged_model_and_a_singular_fit_leave_no_nan_in_the_page():
    evidence = made_up.evidence(sets=1, coefficients=2)
    model = replace(evidence.models["mnl"], train_nll=[2, np.nan, np.inf], validation_nll=np.nan)
    logit = replace(evidence.logit, covariance=np.diag([np.nan, 0]))
    page = render_report(made_up.manifest(), replace(evidence, models={"mnl": model}, logit=logit))
    assert not re.search(r"\b(nan|inf)\b", page)


def test_willingness_to_pay_and_its_error_match_simulation():
    values, covariance = np.array([-0.02, -0.9]), np.array([[1e-7, 6e-6], [6e-6, 9e-4]])
    named = list(zip(["price", "stops"], values, strict=True))
    logit = Logit(coefficients=named, covariance=covariance, price="price", log_likelihood=0)
    price, stops = coefficients(logit)
    drawn = np.random.default_rng(0).multivariate_normal(values, covariance, 200_000)
    assert price.willingness is None
    assert stops.error == pytest.approx(0.03)
    assert stops.willingness == pytest.approx(-45)
    assert stops.willingness_error == pytest.approx(np.std(drawn[:, 1] / drawn[:, 0]), rel=0.01)


def test_calibration_tells_true_probabilities_from_overconfident_ones():
    random = np.random.default_rng(0)
    truth = random.dirichlet(np.ones(10), 20_000)
    chosen = random.multinomial(1, truth).ravel()
    sharp = truth**2 / (truth**2).sum(1, keepdims=True)
    right = reliability(Calibration(predicted=truth.ravel(), chosen=chosen))
    wrong = reliability(Calibration(predicted=sharp.ravel(), chosen=chosen))
    assert right.chosen == pytest.approx(right.predicted, rel=0.06)
    assert right.error < 0.015 < 0.1 < wrong.error
