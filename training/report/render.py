"""The report's tables and charts, and the page that holds them."""

import math
from typing import NamedTuple

import numpy as np
from jinja2 import Environment, PackageLoader, StrictUndefined

from choicerank.service.scoring.release.manifest import Manifest
from choicerank.training.report.bootstrap import DRAWS, Interval, bootstrap, interval
from choicerank.training.report.charts import Chart, Line, reliability
from choicerank.training.report.coefficients import coefficients, worths
from choicerank.training.report.evidence import METRICS, Evidence, ModelEvidence

MAX_COEFFICIENTS = 200
_TOP_N = 25
_COLOURS = 9


class Row(NamedTuple):
    name: str
    style: str
    metrics: dict[str, Interval]
    gap: Interval | None  # NLL less the default model's, on the same resamples


def render_report(manifest: Manifest, evidence: Evidence) -> str:
    """One HTML file that loads nothing and runs no script. The same input gives the same text."""
    styles = {name: f"c{at % _COLOURS}" for at, name in enumerate(evidence.models)}
    styles |= {name: f"baseline b{at % 3}" for at, name in enumerate(evidence.baselines)}
    everyone = evidence.models | evidence.baselines
    rows = _rows(everyone, styles, manifest.default_model, evidence)
    top_n = [
        Line(name, styles[name], range(1, len(shares) + 1), 100 * np.array(shares))
        for name, each in everyone.items()
        if len(shares := each.top_n[:_TOP_N])
    ]
    table = coefficients(evidence.logit) if evidence.logit else []
    clearest = sorted(table, key=lambda row: -np.nan_to_num(abs(row.z)))[:MAX_COEFFICIENTS]
    environment = Environment(
        loader=PackageLoader(__package__, "."),
        autoescape=True,
        undefined=StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
    )
    environment.filters["digits"] = _digits
    return environment.get_template("report.html").render(
        manifest=manifest,
        evidence=evidence,
        styles=styles,
        advice=_advice(manifest.default_model, evidence, rows),
        worths=worths(evidence.logit)[:MAX_COEFFICIENTS] if evidence.logit else [],
        draws=DRAWS,
        rows=rows,
        top_n=Chart(top_n, 560, 250, steps=True) if top_n else None,
        calibration=_calibration(evidence.models, styles),
        learning=_learning(evidence.models, styles),
        watched=list(dict.fromkeys(f for m in evidence.models.values() for f in m.wrong_signs)),
        coefficients=[row for row in table if row in clearest],
    )


def _advice(default: str, evidence: Evidence, rows: list[Row]) -> tuple[str, str]:
    """The banner's colour, and what to do."""
    if default in evidence.models and not evidence.models[default].beats_uniform:
        return "bad", (
            "Do not serve this release: on held-out sets it is not clearly better than a uniform "
            "guess. Check that the choices in the data are right, or train on more of them."
        )
    better = [row for row in rows if row.name in evidence.models and row.gap and row.gap.high < 0]
    why = (
        "no other model was clearly better on validation sets, and none is cheaper"
        if default == "mnl"
        else "on validation sets it is the best for its cost"
    )
    if not better:
        return "good", f"Serve {default}: {why}."
    rival = min(better, key=lambda row: row.metrics["nll"].value).name
    return "mixed", f"Serve {default}: {why}. Try {rival} in an experiment, as it tested better."


def _rows(
    everyone: dict[str, ModelEvidence], styles: dict[str, str], default: str, evidence: Evidence
) -> list[Row]:
    tested = {name: m.scores for name, m in everyone.items() if m.scores and len(m.scores.weight)}
    if not tested:
        return []
    values = {
        (name, metric): by_set
        for name, scores in tested.items()
        for metric in METRICS
        if (by_set := getattr(scores, metric)) is not None
    }
    means = bootstrap(values, next(iter(tested.values())).weight, evidence.clusters)
    rows = []
    for name in tested:
        metrics = {metric: interval(each) for (of, metric), each in means.items() if of == name}
        paired = name != default and {(name, "nll"), (default, "nll")} <= means.keys()
        gap = interval(means[name, "nll"] - means[default, "nll"]) if paired else None
        rows.append(Row(name, styles[name], metrics, gap))
    return rows


def _calibration(
    models: dict[str, ModelEvidence], styles: dict[str, str]
) -> list[tuple[str, float, Chart]]:
    curves = {
        name: reliability(each.calibration)
        for name, each in models.items()
        if each.calibration and len(each.calibration.predicted)
    }
    top = 100 * max((max(*c.predicted, *c.chosen) for c in curves.values()), default=1)
    ideal = Line("perfect calibration", "baseline b0", [0, top], [0, top])
    charts = []
    for name, curve in curves.items():
        line = Line(name, f"{styles[name]} dotted", 100 * curve.predicted, 100 * curve.chosen)
        charts.append((name, curve.error, Chart([ideal, line], 170, 170, steps=False)))
    return charts


def _learning(models: dict[str, ModelEvidence], styles: dict[str, str]) -> dict[str, Chart]:
    charts = {}
    for name, each in models.items():
        curves = [
            ("training", f"{styles[name]} dashed", each.train_nll),
            ("validation", styles[name], each.validation_curve),
        ]
        lines = [
            Line(part, style, range(1, len(nll) + 1), nll)
            for part, style, nll in curves
            if len(nll) > 1
        ]
        if lines:
            charts[name] = Chart(lines, 170, 130, steps=True)
    return charts


def _digits(value: float | None, digits: int = 3) -> str:
    """So many significant digits, with an exponent only where the zeros would be hard to count."""
    if value is None or not math.isfinite(value):
        return "–"
    magnitude = math.floor(math.log10(abs(value))) if value else 0
    plain = f"{value:,.{max(0, digits - 1 - magnitude)}f}"
    return (plain if -8 < magnitude < 9 else f"{value:.{digits - 1}e}").replace("-", "−")
