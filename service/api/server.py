"""Starting the workers."""

import ctypes
import gc
import os
import platform
import socket
import sys
import tempfile
from contextlib import closing
from functools import partial
from pathlib import Path

import uvicorn
from starlette.types import ASGIApp
from threadpoolctl import threadpool_limits
from uvicorn.supervisors import Multiprocess

from choicerank.service.api.app import create_app
from choicerank.service.api.logs import log, log_config
from choicerank.service.api.registry.startup import check_store, resolve
from choicerank.service.api.settings import Settings
from choicerank.service.api.transport.protocol import WatchfulProtocol
from choicerank.service.scoring.errors import InputError
from choicerank.service.scoring.release.store import open_store

_M_TRIM_THRESHOLD, _M_MMAP_THRESHOLD = -1, -3  # from malloc.h
_MEMORY = Path("/dev/shm")  # a mapped file on a full disk would crash its worker


def run(settings: Settings) -> None:
    """Serve until told to stop. What is plainly wrong is raised before any worker starts."""
    settings = resolve(settings)
    check_store(open_store(settings.store, offline_ok=True))
    _check_events(settings)
    # Workers are the unit of parallelism, and torch would size its pools from the host's cores.
    os.environ["OMP_NUM_THREADS"] = os.environ["MKL_NUM_THREADS"] = "1"
    config = uvicorn.Config(
        partial(_worker, settings),
        factory=True,
        workers=settings.workers,
        http=partial(WatchfulProtocol, client_timeout=settings.client_timeout),  # type: ignore[arg-type]
        loop="choicerank.service.api.transport.loop:Loop",
        ws="none",
        lifespan="on",
        log_config=log_config(settings.log_level),
        access_log=False,
        proxy_headers=False,
        server_header=False,
        timeout_keep_alive=settings.keep_alive,
        timeout_lame_duck=settings.drain_delay,
        timeout_graceful_shutdown=settings.drain_timeout,
        timeout_worker_healthcheck=60,
    )
    with _bind(settings.host, settings.port) as listener:
        if settings.workers == 1:
            return uvicorn.Server(config).run([listener])
        with tempfile.TemporaryDirectory(dir=_MEMORY if _MEMORY.is_dir() else None) as folder:
            os.environ["PROMETHEUS_MULTIPROC_DIR"] = folder
            return _Supervisor(config, [listener]).run()


class _Supervisor(Multiprocess):
    def keep_subprocess_alive(self) -> None:
        # While we hold a worker's end of the pipe, a health check cannot see that the worker has
        # died, and waits out its whole timeout.
        for process in self.processes:
            process.child_conn.close()
        super().keep_subprocess_alive()


def _worker(settings: Settings) -> ASGIApp:
    _return_large_blocks()
    app = create_app(settings)
    threadpool_limits(1)
    # The event loop takes the interpreter back from a large request's thread after this long.
    sys.setswitchinterval(0.0005)
    # What is loaded by now is here to stay, and going through it would pause every request.
    gc.collect()
    gc.freeze()
    host = f"[{settings.host}]" if ":" in settings.host else settings.host
    log.info(f"ready at http://{host}:{settings.port}")
    return app


def _return_large_blocks() -> None:
    """Left alone, glibc learns to keep freed blocks of up to 32 MiB, for each thread."""
    if platform.libc_ver()[0] == "glibc":
        mallopt = ctypes.CDLL(None).mallopt
        mallopt(_M_MMAP_THRESHOLD, 4 * 2**20)
        mallopt(_M_TRIM_THRESHOLD, 16 * 2**20)


def _bind(host: str, port: int) -> socket.socket:
    """It does not listen yet: a worker does that once its models are warm."""
    listener = socket.socket(socket.AF_INET6 if ":" in host else socket.AF_INET)
    listener.setsockopt(socket.SOL_SOCKET, socket.SO_REUSEADDR, 1)
    try:
        listener.bind((host, port))
    except OSError as error:
        listener.close()
        raise InputError(f"cannot listen on {host}:{port}: {error.strerror}") from None
    return listener


def _check_events(settings: Settings) -> None:
    if settings.events:
        from choicerank.service.experiments.events.database import Database

        with closing(Database(settings.events)) as database:
            database.prepare()
