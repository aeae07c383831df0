"""An application in this process, and a client for one in another."""

import http.client
import json
import socket
from pathlib import Path

import msgspec

from snowray.app.engine import Engine
from snowray.app.interface import Answer, Execute, Init
from snowray.app.store import Store
from tests.app.scripted import Scripted

CHAIN = "c" * 64
SCRIPTED = f"{Path(__file__).with_name('scripted.py')}:Scripted"
EXAMPLES = Path(__file__).parents[2] / "examples"


def block(height, *transactions):
    return Execute(height, "b" * 64, None, "a" * 64, list(transactions))


class Local:
    def __init__(self, directory, app_state=None, application=None):
        self.store = Store(directory)
        self.engine = Engine(application or Scripted(), self.store)
        if self.store.height is None:
            self.engine.init(Init(CHAIN, app_state))

    def run(self, *transactions):
        executed = self.engine.execute(block(self.store.height + 1, *transactions))
        return [(result.code, result.data) for result in executed.results]

    def ask(self, request):
        answer = self.engine.query(json.loads(msgspec.json.encode(request)))
        return msgspec.json.decode(msgspec.json.encode(answer), type=Answer)


class Remote(http.client.HTTPConnection):
    def __init__(self, path):
        super().__init__("localhost")
        self.path = path

    def connect(self):
        self.sock = socket.socket(socket.AF_UNIX)
        self.sock.settimeout(60)
        self.sock.connect(str(self.path))

    def call(self, path, body=None):
        data = body if body is None or isinstance(body, bytes) else msgspec.json.encode(body)
        self.request("GET" if body is None else "POST", path, data)
        reply = self.getresponse()
        return reply.status, json.loads(reply.read())
