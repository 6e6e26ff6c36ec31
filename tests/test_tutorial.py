import os
import re
import signal
import subprocess
import sys
from contextlib import suppress
from pathlib import Path

from choicerank.service.scoring.release.store import Store
from tests.servers import free_port

TUTORIAL = Path(__file__).parents[1] / "docs" / "tutorial.md"


def test_its_commands_go_from_a_log_to_a_second_release(tmp_path):
    port = str(free_port())
    script = "".join(re.findall(r"```sh\n(.*?)```", TUTORIAL.read_text(), re.DOTALL))
    path = f"{Path(sys.executable).parent}{os.pathsep}{os.environ['PATH']}"
    env = os.environ | {"PATH": path, "CHOICERANK_PORT": port, "no_proxy": "*"}
    command = ["bash", "-ec", script.replace(":8000", f":{port}")]
    with (tmp_path / "printed").open("w") as output:
        shell = subprocess.Popen(command, cwd=tmp_path, env=env, stdout=output, process_group=0)
        try:
            assert shell.wait(600) == 0
        finally:
            with suppress(ProcessLookupError):
                os.killpg(shell.pid, signal.SIGTERM)
    printed = (tmp_path / "printed").read_text()
    assert '"conversion":' in printed
    assert '"recorded":true' in printed
    assert Store(tmp_path / "models_store").versions("stays") == [1, 2]
