"""A real S3 server on loopback: SeaweedFS."""

import json
import os
import shutil
import signal
import subprocess
from contextlib import contextmanager, suppress

import boto3
import pytest
from botocore.config import Config
from botocore.exceptions import BotoCoreError, ClientError

from tests.servers import eventually, free_port

KEY, SECRET = "tester", "not-a-secret"


@contextmanager
def s3_server(folder):
    """Yields its process, with the environment set to reach its bucket `models`."""
    if not (program := shutil.which("weed")):
        pytest.skip("SeaweedFS's weed is not on the PATH")
    keys = [{"accessKey": KEY, "secretKey": SECRET}]
    identity = {"name": KEY, "credentials": keys, "actions": ["Admin", "Read", "Write", "List"]}
    (folder / "s3.json").write_text(json.dumps({"identities": [identity]}))
    parts = "master", "volume", "filer", "s3"
    ports = {f"{part}.port{kind}": free_port() for part in parts for kind in ("", ".grpc")}
    command = [
        *(program, "server", "-s3", f"-dir={folder}", f"-s3.config={folder / 's3.json'}"),
        *("-ip=127.0.0.1", "-ip.bind=127.0.0.1", "-master.telemetry=false", "-s3.port.iceberg=0"),
        *("-master.volumeSizeLimitMB=64", "-volume.max=20"),
        *(f"-{name}={port}" for name, port in ports.items()),
    ]
    environment = {
        "AWS_ENDPOINT_URL": f"http://127.0.0.1:{ports['s3.port']}",
        "AWS_ACCESS_KEY_ID": KEY,
        "AWS_SECRET_ACCESS_KEY": SECRET,
        "AWS_DEFAULT_REGION": "us-east-1",
        "AWS_EC2_METADATA_DISABLED": "true",
        "NO_PROXY": "127.0.0.1",
    }

    def is_ready():
        with suppress(BotoCoreError, ClientError):
            client = boto3.client("s3", config=Config(retries={"total_max_attempts": 1}))
            with suppress(ClientError):
                client.create_bucket(Bucket="models")
            return client.put_object(Bucket="models", Key="ready", Body=b"x" * 5000)

    with (folder / "log").open("w") as log, pytest.MonkeyPatch.context() as patch:
        for name, value in environment.items():
            patch.setenv(name, value)
        process = subprocess.Popen(command, stdout=log, stderr=log, cwd=folder, env=os.environ)
        try:
            eventually(is_ready, seconds=90)
            yield process
        finally:
            process.send_signal(signal.SIGKILL)
            process.wait()
