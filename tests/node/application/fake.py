"""An application on a thread of the test, which can be made to misbehave."""

import json
import threading
from base64 import b64decode, b64encode
from contextlib import suppress
from hashlib import sha256
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from urllib.parse import parse_qs, urlsplit


class Fake:
    """Its state is the list of what it has executed. It has no /results.

    `faults` has, by path, what to do in place of the next calls: a status and a body, raw bytes to send, or a
    function that is given the true answer after its effects.
    """

    def __init__(self):
        self.height, self.log, self.faults, self.calls = None, [], {}, []
        self.retain, self.wrong_at, self.refuses, self.spoil = None, None, None, lambda data: data
        self.running = threading.Event()
        self.running.set()
        self._lock, fake = threading.Lock(), self

        class Handler(BaseHTTPRequestHandler):
            protocol_version, disable_nagle_algorithm = "HTTP/1.1", True

            def do_GET(self):
                with suppress(OSError):
                    fake._serve(self)

            do_POST = do_GET

            def log_message(self, *_):
                pass

        self._server = ThreadingHTTPServer(("127.0.0.1", 0), Handler)
        self._server.handle_error = lambda *_: None
        self.url = f"http://127.0.0.1:{self._server.server_port}"
        threading.Thread(target=self._server.serve_forever, args=[0.05], daemon=True).start()

    def close(self):
        self.running.set()
        self._server.shutdown()
        self._server.server_close()

    @property
    def state(self):
        return sha256(json.dumps(self.log).encode()).hexdigest()

    def _serve(self, request):
        url, headers = urlsplit(request.path), {}
        body = request.rfile.read(int(request.headers.get("Content-Length", 0)))
        if url.path == "/execute":
            self.running.wait()
        with self._lock:
            self.calls.append(url.path)
            fault = self.faults[url.path].pop(0) if self.faults.get(url.path) else lambda answer: answer
            answer = fault(self._answer(url, body, headers)) if callable(fault) else fault
        if isinstance(answer, bytes):
            request.wfile.write(answer)
            request.close_connection = True
            return
        status, reply = answer
        data = reply if isinstance(reply, bytes) else json.dumps(reply).encode()
        request.send_response(status)
        for name, value in (headers | {"Content-Length": len(data)}).items():
            request.send_header(name, str(value))
        request.end_headers()
        request.wfile.write(data)

    def _answer(self, url, body, headers):
        match url.path:
            case "/info":
                return 200, {"height": self.height, "state": self.state}
            case "/init":
                self.height, self.opened = 0, json.loads(body)
                return 200, {"state": self.state}
            case "/execute":
                return self._execute(json.loads(body))
            case "/check" if self.refuses is not None:
                some = json.loads(body)["transactions"]
                return 200, ["not now" if b64decode(one) in self.refuses else None for one in some]
            case "/query":
                return 200, {"answer": len(self.log), "height": self.height}
            case "/snapshot":
                headers |= {"Snapshot-Height": self.height, "Snapshot-State": self.state}
                return 200, self.spoil(json.dumps(self.log).encode())
            case "/restore":
                asked = {name: values[0] for name, values in parse_qs(url.query).items()}
                if sha256(body).hexdigest() != asked["state"]:
                    return 422, {"error": "that is not the sealed state"}
                self.height, self.log = int(asked["height"]), json.loads(body)
                return 200, {"height": self.height, "state": self.state}
        return 404, {}

    def _execute(self, block):
        if self.height is None or block["height"] != self.height + 1:
            return 409, {"error": "that is not the next height"}
        self.height, self.block, results = block["height"], block, []
        for transaction in block["transactions"]:
            self.log.append(transaction)
            code = int(self.height == self.wrong_at)
            results.append({"code": code, "data": b64encode(b"%d" % len(self.log)).decode()})
        return 200, {"results": results, "state": self.state, "retain": self.retain}
