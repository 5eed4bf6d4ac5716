"""A Ray cluster that takes jobs, and a webhook, both on loopback."""

import json
import threading
from http.server import BaseHTTPRequestHandler, HTTPServer

import pytest

from support.cluster import running_head


@pytest.fixture(scope="module")
def head(s3_server):
    with running_head(cpu_workers=1) as head:
        yield head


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
