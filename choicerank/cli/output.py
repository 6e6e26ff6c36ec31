"""How results look in a terminal."""

from typing import TYPE_CHECKING

import msgspec
from rich import box
from rich.console import Console
from rich.table import Column, Table

if TYPE_CHECKING:
    from choicerank.service.experiments.analysis.experiment import Report
    from choicerank.service.experiments.analysis.health import Health
    from choicerank.service.experiments.analysis.interleaving import Preference
    from choicerank.service.experiments.live.listing import Entry
    from choicerank.training.comparison import Comparison

_METRICS = {"nll": "NLL", "top1": "top-1", "top5": "top-5", "mrr": "MRR"}


def print_json(value: object) -> None:
    print(msgspec.json.format(msgspec.json.encode(value, enc_hook=str), indent=2).decode())


def print_metrics(metrics: dict[str, dict[str, float]], default: str, notes: list[str]) -> None:
    table = _table("model", *_figures(*_METRICS.values()))
    for name, found in metrics.items():
        figures = [f"{found[key]:.4f}" if key in found else "-" for key in _METRICS]
        table.add_row(f"{name} (default)" if name == default else name, *figures)
    _print(table, *notes)


def print_models(entries: "list[Entry]") -> None:
    shown = {key: _METRICS[key] for key in ("nll", "top1", "mrr")}
    table = _table("task", "model", "trained", *shown.values(), "serving as")
    for entry in entries:
        if entry.model:
            metrics = (f"{entry.metrics[m]:.3f}" if m in entry.metrics else "–" for m in shown)
            name, day = f"{entry.model}@{entry.version}", str(entry.created)[:10]
            table.add_row(entry.task, name, day, *metrics, ", ".join(entry.roles))
    notes = [entry.error for entry in entries if entry.error]
    if len({(each.task, each.version) for each in entries}) > len({each.task for each in entries}):
        notes.append("Each release has its own test sets. Compare two with `evaluate --against`.")
    _print(table, *notes)


def print_report(report: "Report | Preference") -> None:
    from choicerank.service.experiments.analysis.report import in_words, moment

    words, state = (
        in_words(report),
        f"stopped {moment(report.stopped)}" if report.stopped else "running",
    )
    table = _table("", *_figures(*words.arms))
    for label, cells in words.table:
        table.add_row(label, *cells)
    title = f"{report.experiment} on {report.task}: started {moment(words.started)}, {state}"
    _print(words.advice.sentence, "", title, table, *words.notes, "", words.verdict)


def print_comparison(comparison: "Comparison") -> None:
    table = _table("searches", *_figures("count", "NLL gap", "95% interval", "MRR gap"))
    for each in comparison.segments:
        nll, span = f"{each.nll.gap:+.4f}", f"{each.nll.low:+.4f} to {each.nll.high:+.4f}"
        table.add_row(each.name, f"{each.searches:,}", nll, span, f"{each.mrr.gap:+.4f}")
    legend = f"A gap is {comparison.first} less {comparison.second}. A lower NLL is better."
    _print(comparison.sentence, table, legend, *comparison.notes)


def print_health(health: "Health") -> None:
    found = [str(each["message"]) for each in health.findings]
    counted = f"{health.searches:,} searches and {health.bookings:,} bookings"
    state = f"has {len(found)} finding{'s' * (len(found) > 1)}" if found else "looks well"
    lines = [f"{health.task}@{health.version} {state}, in {counted}."]
    if not health.searches:
        lines = [f"{health.task} has had no searches in this time."]
    if health.nll is not None:
        lines.append(f"NLL on bookings is {health.nll:.3f}; it expects {health.expected_nll:.3f}.")
        lines.append(
            f"The top offer got {health.top_chosen:.1%}; it expects {health.top_predicted:.1%}."
        )
    _print(*lines, *(f"- {each}" for each in found))


def _figures(*titles: str) -> list[Column]:
    return [Column(title, justify="right") for title in titles]


def _table(*columns: str | Column) -> Table:
    return Table(*columns, box=box.SIMPLE_HEAD, pad_edge=False)


def _print(*parts: object) -> None:
    console = Console(markup=False, highlight=False, emoji=False)
    for part in parts:
        console.print(part, soft_wrap=isinstance(part, str))
