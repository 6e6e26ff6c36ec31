"""A throw-away PostgreSQL server on loopback, from Debian's binaries."""

import os
import shutil
import socket
import subprocess
import tempfile
from contextlib import contextmanager, suppress
from pathlib import Path

import pytest

from tests.servers import eventually, free_port

# PostgreSQL will not run as root; Debian's package adds this account.
_USER = "postgres" if os.geteuid() == 0 else None
_PGBOUNCER = """
[databases]
postgres = host=127.0.0.1 port=%d user=postgres
[pgbouncer]
listen_addr = 127.0.0.1
listen_port = %d
unix_socket_dir =
auth_type = any
pool_mode = transaction
default_pool_size = 1
"""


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

    @contextmanager
    def locked(self):
        """As during a migration or a VACUUM FULL."""
        import psycopg

        with psycopg.connect(self.url) as rival:
            rival.execute("LOCK choicerank_about, choicerank_rankings, choicerank_feedback")
            yield

    @contextmanager
    def pooled(self):
        """The URL of a PgBouncer in transaction mode, whose clients all share one session."""
        program = shutil.which("pgbouncer", path=f"{os.environ['PATH']}:/usr/sbin")
        if not program:
            pytest.skip("needs PgBouncer: apt-get install pgbouncer")
        port = free_port()
        (self._folder / "pgbouncer.ini").write_text(_PGBOUNCER % (self._port, port))

        def listens():
            with suppress(OSError), socket.create_connection(("127.0.0.1", port)):
                return True

        with subprocess.Popen([program, "pgbouncer.ini"], cwd=self._folder, user=_USER) as process:
            try:
                eventually(listens)
                yield f"postgresql://postgres@127.0.0.1:{port}/postgres"
            finally:
                process.kill()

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
