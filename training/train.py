"""The way into training, alone or as one of `torchrun`'s processes."""

import os
import time
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import replace

import torch
from rich.console import Console
from rich.progress import BarColumn, SpinnerColumn, TextColumn, TimeElapsedColumn
from rich.progress import Progress as Bar
from threadpoolctl import threadpool_limits
from torch import distributed

from choicerank.service.scoring.errors import InputError
from choicerank.service.scoring.release.store import Store
from choicerank.training.dataset.choices import load_choices
from choicerank.training.fit.lineup import Progress
from choicerank.training.options import Options
from choicerank.training.pipeline import Run, TrainingResult
from choicerank.training.sources.registry import action_log_reader
from choicerank.training.spec import Spec
from choicerank.training.tables.files import Source

_SECONDS_A_LINE = 10


def train(
    spec: Spec,
    source: Source | None,
    outcomes: Source | None,
    options: Options,
    store: Store,
    *,
    show_progress: bool,
) -> TrainingResult | None:
    """Under `torchrun`, every process fits, and all but the first then give None."""
    with (
        one_thread(),
        _processes(options) as (rank, options),
        progress_bar(show_progress and not rank) as progress,
    ):
        progress("reading", 0)
        if spec.history:
            action_log_reader(spec.history.format)  # refuses a format that is none
        run = Run(spec, load_choices(spec, source, outcomes=outcomes), options, store, progress)
        if not rank:
            return run.publish()
        run.fit(run.holdout()[0])
        return None


@contextmanager
def one_thread() -> Iterator[None]:
    """Models are fitted side by side instead, which a busy or limited machine does not slow."""
    before = torch.get_num_threads()
    torch.set_num_threads(1)
    try:
        with threadpool_limits(1):
            yield
    finally:
        torch.set_num_threads(before)


@contextmanager
def _processes(options: Options) -> Iterator[tuple[int, Options]]:
    if int(os.environ.get("WORLD_SIZE", 1)) == 1:
        yield 0, options
        return
    if options.tune or options.folds:
        raise InputError("--tune and --folds run in one process: start them without torchrun")
    if options.device == "cuda":
        options = replace(options, device=f"cuda:{os.environ['LOCAL_RANK']}")
        torch.cuda.set_device(options.device)
    distributed.init_process_group("nccl" if options.device.startswith("cuda") else "gloo")
    try:
        yield distributed.get_rank(), options
    finally:
        distributed.destroy_process_group()


@contextmanager
def progress_bar(shown: bool) -> Iterator[Progress]:
    text = TextColumn("{task.description}", markup=False)
    columns = SpinnerColumn(), BarColumn(), TimeElapsedColumn(), text
    console = Console(stderr=True)
    if shown and not console.is_terminal:
        yield _occasional_lines(console)
        return
    with Bar(*columns, console=console, transient=True, disable=not shown) as bar:
        task = bar.add_task("", total=1.1)  # the last tenth is exporting and evaluating
        yield lambda doing, share: bar.update(task, description=doing, completed=share)


def _occasional_lines(console: Console) -> Progress:
    """For a log, where a bar cannot redraw itself."""
    started = last = time.monotonic()

    def say(doing: str, _: float) -> None:
        nonlocal last
        if time.monotonic() > last + _SECONDS_A_LINE:
            last = time.monotonic()
            console.out(f"{last - started:.0f} s: {doing}", highlight=False)

    return say
