"""The client never reports as refused a transaction that some node may have taken."""

import socket
import threading
from contextlib import ExitStack
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

import pytest

from snowray.client import Client, NodeError, NotFinalError

BREAK, CLOSE = "it reads the request and hangs up", "it answers 200 and then hangs up"


@pytest.fixture
def scripted():
    """Give the URL of a server that answers requests with these statuses in turn."""
    with ExitStack() as stack:

        def serve(*script):
            steps = iter(script)

            class Handler(BaseHTTPRequestHandler):
                protocol_version = "HTTP/1.1"

                def do_POST(self):
                    self.rfile.read(int(self.headers["Content-Length"]))
                    step, body = next(steps), b'{"id": "", "height": 1, "index": 0, "error": "a reason"}'
                    self.close_connection = step in (BREAK, CLOSE)
                    if step != BREAK:
                        self.send_response_only(200 if step == CLOSE else step)
                        self.send_header("Content-Length", str(len(body)))
                        self.end_headers()
                        self.wfile.write(body)

            server = stack.enter_context(ThreadingHTTPServer(("127.0.0.1", 0), Handler))
            threading.Thread(target=server.serve_forever, args=[0.01], daemon=True).start()
            stack.callback(server.shutdown)
            return f"http://127.0.0.1:{server.server_port}"

        yield serve


@pytest.mark.parametrize("doubt", [504, 503, 502, BREAK])
@pytest.mark.parametrize("refusal", [422, 401, 429])
def test_a_refusal_after_a_doubt_is_not_final(scripted, doubt, refusal):
    with Client([scripted(doubt), scripted(refusal)]) as client, pytest.raises(NotFinalError):
        client.submit(b"a")


def test_so_is_one_after_a_kept_connection_broke(scripted):
    with Client(scripted(200, BREAK, 422)) as client:
        client.submit(b"a")
        with pytest.raises(NotFinalError, match="422"):
            client.submit(b"b")


def test_a_broken_connection_alone_is_not_final_and_still_an_os_error(scripted):
    with Client(scripted(BREAK)) as client, pytest.raises(NotFinalError) as raised:
        client.submit_batch([b"a"])
    assert isinstance(raised.value, ConnectionError)


def test_a_refusal_stays_one_if_nothing_was_sent_before(scripted, port):
    with Client([f"http://127.0.0.1:{port}", scripted(CLOSE, 422)]) as client:
        client.submit(b"a")
        assert client._nodes[1]._idle[0].sock.recv(1, socket.MSG_PEEK) == b""
        with pytest.raises(NodeError, match="422") as raised:
            client.submit(b"b")
    assert not isinstance(raised.value, NotFinalError)
