"""A throw-away PostgreSQL server on loopback, from Debian's binaries."""

import os
import shutil
import subprocess
import tempfile
from contextlib import contextmanager
from pathlib import Path

import pytest

from tests.servers import free_port

# PostgreSQL will not run as root; Debian's package adds this account.
_USER = "postgres" if os.geteuid() == 0 else None


class Postgres:
    def __init__(self, binaries, folder):
        self._binaries, self._folder, self._port = binaries, folder, free_port()
        self.url = f"postgresql://postgres@127.0.0.1:{self._port}/postgres"
        self._run("initdb", "--username=postgres", "--auth=trust", "--encoding=UTF8", "--no-sync")

    def start(self):
        options = f"-p {self._port} -c listen_addresses=127.0.0.1 -c unix_socket_directories= -F"
        self._run("pg_ctl", "start", "--log=log", "--options", options)

    def stop(self):
        """As abruptly as a crash."""
        if (self._folder / "data" / "postmaster.pid").exists():
            self._run("pg_ctl", "stop", "--mode=immediate")

    def _run(self, program, *arguments):
        command = [self._binaries / program, "--pgdata=data", *arguments]
        subprocess.run(command, cwd=self._folder, user=_USER, check=True, stdout=subprocess.DEVNULL)


@contextmanager
def postgres():
    found = sorted(Path("/usr/lib/postgresql").glob("*/bin/initdb"))
    if not found:
        pytest.skip("needs a PostgreSQL server: apt-get install postgresql")
    pytest.importorskip("psycopg", reason="needs the extra [postgres]")
    with tempfile.TemporaryDirectory(prefix="choicerank-postgres-") as folder:
        if _USER:
            shutil.chown(folder, _USER)
        server = Postgres(found[-1].parent, Path(folder))
        server.start()
        try:
            yield server
        finally:
            server.stop()
