"""A real S3 server for tests: SeaweedFS on loopback. Load this module as a pytest plugin."""

import functools
import http.client
import json
import os
import shutil
import socket
import subprocess
import threading
import time
import uuid
from contextlib import ExitStack, contextmanager, suppress
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

import pytest

KEY, SECRET = "memscan-test-key", "memscan-test-secret"
_PORT_FLAGS = [f"{part}.port{suffix}" for part in ("s3", "master", "volume", "filer") for suffix in ("", ".grpc")]


def free_ports(count):
    with ExitStack() as stack:
        listeners = [stack.enter_context(socket.create_server(("127.0.0.1", 0))) for _ in range(count)]
        return [listener.getsockname()[1] for listener in listeners]


@functools.cache
def _reserved_port():
    """A bound socket that doesn't listen: it refuses connections, and keeps the port until the server starts."""
    holder = socket.socket()
    holder.bind(("127.0.0.1", 0))
    return holder, holder.getsockname()[1]


@functools.cache
def s3_environment():
    """The AWS variables that lead to the test server, and to nothing else. The server need not be running yet."""
    endpoint = f"http://127.0.0.1:{_reserved_port()[1]}"
    return {
        "AWS_ENDPOINT_URL": endpoint,
        "AWS_ENDPOINT_URL_S3": endpoint,
        "AWS_ACCESS_KEY_ID": KEY,
        "AWS_SECRET_ACCESS_KEY": SECRET,
        "AWS_DEFAULT_REGION": "us-east-1",
        "AWS_EC2_METADATA_DISABLED": "true",
        "AWS_CONFIG_FILE": os.devnull,
        "AWS_SHARED_CREDENTIALS_FILE": os.devnull,
        "NO_PROXY": "127.0.0.1,localhost",
        "no_proxy": "127.0.0.1,localhost",
    }


@contextmanager
def running_server(folder):
    """Run SeaweedFS with its data in `folder`, at the endpoint of `s3_environment`."""
    holder, port = _reserved_port()
    identity = {
        "name": "test",
        "actions": ["Admin", "Read", "Write", "List"],
        "credentials": [{"accessKey": KEY, "secretKey": SECRET}],
    }
    (folder / "s3.json").write_text(json.dumps({"identities": [identity]}))
    ports = [port, *free_ports(len(_PORT_FLAGS) - 1)]
    command = [
        *("weed", "server", f"-dir={folder}", "-ip=127.0.0.1", "-ip.bind=127.0.0.1", "-master.telemetry=false"),
        *("-master.volumeSizeLimitMB=64", "-volume.max=1000", "-volume.preStopSeconds=0"),
        *("-s3", "-s3.port.iceberg=0", f"-s3.config={folder / 's3.json'}"),
        *(f"-{flag}={number}" for flag, number in zip(_PORT_FLAGS, ports, strict=True)),
    ]
    holder.close()
    with (folder / "weed.log").open("wb") as log:
        server = subprocess.Popen(command, stdout=log, stderr=log, cwd=folder)
    try:
        deadline = time.monotonic() + 90
        while not _healthy(port):
            if server.poll() is not None or time.monotonic() > deadline:
                raise RuntimeError(f"SeaweedFS didn't start:\n{(folder / 'weed.log').read_text()[-2000:]}")
            time.sleep(0.1)
        yield f"http://127.0.0.1:{port}"
    finally:
        server.kill()  # it takes half a minute to obey SIGTERM
        server.wait()


def _healthy(port):
    with suppress(OSError):
        connection = http.client.HTTPConnection("127.0.0.1", port, timeout=5)
        connection.request("GET", "/healthz")
        return connection.getresponse().status == 200
    return False


def make_bucket():
    import s3fs

    name = f"test-{uuid.uuid4().hex[:12]}"
    s3fs.S3FileSystem(skip_instance_cache=True).call_s3("create_bucket", Bucket=name)
    return f"s3://{name}"


@pytest.fixture(scope="session")
def s3_server(tmp_path_factory):
    """The endpoint of a running server, with the AWS variables set."""
    if shutil.which("weed") is None:
        stop = pytest.fail if os.environ.get("CI") == "true" else pytest.skip
        stop("SeaweedFS (`weed`) is not on PATH, so S3 is not tested")
    with pytest.MonkeyPatch.context() as patch:
        for name in ("AWS_PROFILE", "AWS_SESSION_TOKEN"):
            patch.delenv(name, raising=False)
        for name, value in s3_environment().items():
            patch.setenv(name, value)
        with running_server(tmp_path_factory.mktemp("seaweedfs")) as endpoint:
            yield endpoint


@pytest.fixture
def s3_bucket(s3_server):
    """An empty bucket, as "s3://name"."""
    return make_bucket()


class _Forwarder(BaseHTTPRequestHandler):
    def do_GET(self):
        body = self.rfile.read(int(self.headers.get("Content-Length", 0)))
        fault = self.server.fault(self.command, self.path, self.headers)
        if fault == "silent":
            self.rfile.read()  # until the client hangs up
            return
        if isinstance(fault, int):
            self.send_response(fault)
            self.send_header("Content-Length", "0")
            self.end_headers()
            return
        upstream = http.client.HTTPConnection("127.0.0.1", _reserved_port()[1], timeout=60)
        upstream.request(self.command, self.path, body, dict(self.headers))
        response = upstream.getresponse()
        content = response.read()
        self.send_response_only(response.status)
        for name, value in response.getheaders():
            if name.lower() != "transfer-encoding":
                self.send_header(name, value)
        self.end_headers()
        self.wfile.write(content[: len(content) // 2] if fault == "cut" else content)
        upstream.close()

    do_HEAD = do_PUT = do_POST = do_DELETE = do_GET

    def log_message(self, *arguments):
        pass


@pytest.fixture
def s3_proxy(s3_server, monkeypatch):
    """Send this process's S3 requests through a proxy.

    Set its `fault(method, path, headers)` to return an HTTP status to answer with, "cut" to drop the connection
    halfway through the body, "silent" to give no answer, or None to pass the request on.
    """
    proxy = ThreadingHTTPServer(("127.0.0.1", 0), _Forwarder)
    proxy.socket.listen(64)
    proxy.fault = lambda method, path, headers: None
    threading.Thread(target=proxy.serve_forever, args=(0.02,), daemon=True).start()
    for name in ("AWS_ENDPOINT_URL", "AWS_ENDPOINT_URL_S3"):
        monkeypatch.setenv(name, f"http://127.0.0.1:{proxy.server_port}")
    yield proxy
    proxy.shutdown()
    proxy.server_close()
