"""The table of metrics that `train` and `evaluate` print."""

_COLUMNS = {"nll": "NLL", "top1": "top-1", "top5": "top-5", "mrr": "MRR"}


def show_metrics(metrics: dict[str, dict[str, float]], default: str, notes: list[str]) -> None:
    from rich import box
    from rich.console import Console
    from rich.table import Column, Table

    table = Table(
        "model", *(Column(title, justify="right") for title in _COLUMNS.values()), box=box.SIMPLE
    )
    for name, found in metrics.items():
        figures = [f"{found[key]:.4f}" if key in found else "-" for key in _COLUMNS]
        table.add_row(f"{name} (default)" if name == default else name, *figures)
    Console().print(table)
    for note in notes:
        print(note)
