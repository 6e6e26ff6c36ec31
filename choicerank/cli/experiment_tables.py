"""How `models` and `experiment report` look in a terminal."""

import msgspec
from rich import box
from rich.console import Console
from rich.table import Column, Table

from choicerank.service.experiments.analysis import report as words
from choicerank.service.experiments.analysis.experiment import Report
from choicerank.service.experiments.live.listing import Entry

_METRICS = {"nll": "NLL", "top1": "top 1", "mrr": "MRR"}


def print_json(value: object) -> None:
    print(msgspec.json.format(msgspec.json.encode(value), indent=2).decode())


def print_catalogue(entries: list[Entry]) -> None:
    table = _table("task", "model", "trained", *_METRICS.values(), "serving as")
    for entry in entries:
        if entry.model:
            metrics = (f"{entry.metrics[m]:.3f}" if m in entry.metrics else "–" for m in _METRICS)
            name, day = f"{entry.model}@{entry.version}", str(entry.created)[:10]
            table.add_row(entry.task, name, day, *metrics, ", ".join(entry.roles))
    _print(table, *(entry.error for entry in entries if entry.error))


def print_report(report: Report) -> None:
    state = f"stopped {words.moment(report.stopped)}" if report.stopped else "running"
    started = words.moment(report.stages[0].started)
    table = _table("", *(Column(arm.name, justify="right") for arm in report.arms))
    for label, cells in words.table(report):
        table.add_row(label, *cells)
    title = f"{report.experiment} on {report.task}: started {started}, {state}"
    _print(title, table, *words.notes(report), "", words.verdict(report))


def _table(*columns: str | Column) -> Table:
    return Table(*columns, box=box.SIMPLE_HEAD, pad_edge=False)


def _print(*parts: object) -> None:
    console = Console(markup=False, highlight=False, emoji=False)
    for part in parts:
        console.print(part, soft_wrap=isinstance(part, str))
