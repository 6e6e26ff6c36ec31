"""A real nginx on loopback, in front of our servers."""

import shutil
import subprocess
from contextlib import contextmanager, suppress

import httpx
import pytest

from tests.servers import eventually, free_port

NGINX = """
daemon off; master_process off; pid nginx.pid; events {}
http {
  access_log off;
  client_body_temp_path .; proxy_temp_path .; fastcgi_temp_path .; uwsgi_temp_path .;
  scgi_temp_path .;
  upstream replicas { %s }
  server {
    listen 127.0.0.1:%d;
    location %s { proxy_pass http://replicas/; add_header X-Replica $upstream_addr; }
  }
}
"""


@contextmanager
def nginx(folder, replicas, prefix="/"):
    if not shutil.which("nginx"):
        pytest.skip("needs nginx: apt-get install nginx")
    servers = " ".join(f"server 127.0.0.1:{each.port};" for each in replicas)
    port = free_port()
    (folder / "nginx.conf").write_text(NGINX % (servers, port, prefix))
    process = subprocess.Popen(["nginx", "-p", folder, "-c", "nginx.conf", "-e", "stderr"])

    def answers():
        with suppress(httpx.TransportError):
            return client.get("/readyz").is_success

    try:
        with httpx.Client(base_url=f"http://127.0.0.1:{port}{prefix}", trust_env=False) as client:
            eventually(answers)
            yield client
    finally:
        process.terminate()
        process.wait()
