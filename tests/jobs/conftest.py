"""A Ray head that takes jobs, and a webhook, both on loopback."""

import json
import os
import secrets
import signal
import subprocess
import sys
import tempfile
import threading
import time
from contextlib import suppress
from http.server import BaseHTTPRequestHandler, HTTPServer
from pathlib import Path

import pytest
from huggingface_hub.constants import HF_HOME

from support.s3 import free_ports

ROOT = Path(__file__).parents[2]
BIN = Path(sys.executable).parent


class Head:
    """Nothing of it lies where another Ray looks: it has its own home, temporary folder, ports and token."""

    def __init__(self, home):
        (home / "ray_bootstrap_config.yaml").write_text("{}")  # or Ray asks cloud metadata addresses
        self.environment = {name: value for name, value in os.environ.items() if not name.startswith("RAY_")} | {
            "HOME": str(home),
            "HF_HOME": HF_HOME,
            "PATH": f"{BIN}{os.pathsep}{os.environ['PATH']}",
            "AWS_EC2_METADATA_DISABLED": "true",
            "RAY_TMPDIR": str(home),
            "RAY_AUTH_MODE": "token",
            "RAY_AUTH_TOKEN": secrets.token_hex(16),
            "RAY_ENABLE_WINDOWS_OR_OSX_CLUSTER": "0",  # binds to loopback, on Linux too
            "RAY_ENABLE_UV_RUN_RUNTIME_ENV": "0",
            "RAY_USAGE_STATS_ENABLED": "0",
            "RAY_USAGE_STATS_REPORT_URL": "disabled",
            "RAY_GRAFANA_HOST": "DISABLED",
        }
        gcs, dashboard, agent, client = free_ports(4)
        self.address, self.log = f"http://127.0.0.1:{dashboard}", home / "head.log"
        command = [
            *(BIN / "ray", "start", "--head", "--block", "--node-ip-address=127.0.0.1", "--dashboard-host=127.0.0.1"),
            *(f"--port={gcs}", f"--dashboard-port={dashboard}", f"--dashboard-agent-listen-port={agent}"),
            *(f"--ray-client-server-port={client}", "--min-worker-port=0", "--max-worker-port=0"),
            *("--num-cpus=2", "--num-gpus=0", f"--object-store-memory={2**29}"),
        ]
        with self.log.open("wb") as log:
            self.process = subprocess.Popen(
                command,
                env=self.environment | {"PYTHONUNBUFFERED": "1"},
                stdout=log,
                stderr=log,
                start_new_session=True,
            )

    def wait(self):
        deadline = time.monotonic() + 180
        while "Ray runtime started" not in self.log.read_text():
            assert self.process.poll() is None and time.monotonic() < deadline, self.log.read_text()
            time.sleep(0.2)

    def submit(self, *arguments):
        """`ray job submit`, from the repository's root. Its output is in `stdout`."""
        return subprocess.run(
            [BIN / "ray", "job", "submit", "--address", self.address, *arguments],
            cwd=ROOT,
            env=self.environment,
            stdout=subprocess.PIPE,
            stderr=subprocess.STDOUT,
            text=True,
            timeout=600,
        )

    def stop(self):
        """Workers end with their raylet. A polite signal would have it drain first."""
        with suppress(ProcessLookupError):
            os.killpg(self.process.pid, signal.SIGKILL)
        self.process.wait()


@pytest.fixture(scope="module")
def head(s3_server):
    # Not under pytest's folder: the path of a Unix socket can't be longer than 107 bytes.
    with tempfile.TemporaryDirectory(dir="/tmp", ignore_cleanup_errors=True) as home:
        head = Head(Path(home))
        try:
            head.wait()
            yield head
        finally:
            head.stop()


class _Receiver(BaseHTTPRequestHandler):
    def do_POST(self):
        body = json.loads(self.rfile.read(int(self.headers["Content-Length"])))
        if self.server.status == 200:
            self.server.posts.append(body)
        self.send_response(self.server.status)
        self.send_header("Location", "/elsewhere")
        self.end_headers()

    def do_GET(self):
        self.send_response(200)
        self.end_headers()

    def log_message(self, *arguments):
        pass


@pytest.fixture(scope="module")
def receiver():
    server = HTTPServer(("127.0.0.1", 0), _Receiver)
    server.status, server.posts, server.url = 200, [], f"http://127.0.0.1:{server.server_port}/hooks/secret-path"
    threading.Thread(target=server.serve_forever, args=(0.02,), daemon=True).start()
    yield server
    server.shutdown()
    server.server_close()


@pytest.fixture
def webhook(receiver, monkeypatch):
    """A webhook for this process. It answers with `status`, and keeps what it accepted in `posts`."""
    receiver.status, receiver.posts = 200, []
    monkeypatch.setenv("MEMSCAN_WEBHOOK_URL", receiver.url)
    monkeypatch.setenv("no_proxy", "127.0.0.1")
    return receiver
