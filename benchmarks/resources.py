"""The time and memory that a command of ours takes, with its worker processes."""

import subprocess
import sys
import time
from contextlib import suppress
from resource import RUSAGE_CHILDREN, getrusage
from typing import NamedTuple

import psutil


class Used(NamedTuple):
    seconds: float
    cpu_seconds: float
    gigabytes: float  # at the peak, of all its processes together

    def cells(self) -> list[str]:
        return [f"{self.seconds:.0f}", f"{self.cpu_seconds:.0f}", f"{self.gigabytes:.1f}"]


COLUMNS = ["seconds", "CPU seconds", "peak GB"]


def used_by(*arguments: object) -> Used:
    command = [sys.executable, "-m", "choicerank", *map(str, arguments)]
    started, cpu_before, peak = time.monotonic(), sum(getrusage(RUSAGE_CHILDREN)[:2]), 0
    with psutil.Popen(command, stdout=subprocess.DEVNULL) as process:
        while process.poll() is None:
            with suppress(psutil.Error):
                family = [process, *process.children(recursive=True)]
                peak = max(peak, sum(each.memory_info().rss for each in family))
            time.sleep(0.1)
    if process.returncode:
        raise subprocess.CalledProcessError(process.returncode, command)
    cpu = sum(getrusage(RUSAGE_CHILDREN)[:2]) - cpu_before
    return Used(time.monotonic() - started, cpu, peak / 2**30)
