"""The child process over HTTP: its calls, its errors and its deaths."""

import subprocess
import sys
import tempfile
import time
from pathlib import Path

import msgspec
import pytest

from snowray.app.interface import Answer, Check, Init
from snowray.app.loading import load
from snowray.app.proofs import check_answer
from snowray.errors import InputError
from tests.app import plain
from tests.app.harness import CHAIN, SCRIPTED, Remote, block


def filled(count, value):
    return plain.root({b"%d" % number: value for number in range(count)}).hex()


def test_the_calls(started, tmp_path, monkeypatch):
    (long := tmp_path / ("long" * 30)).mkdir()
    monkeypatch.setattr(tempfile, "tempdir", str(long))
    _, app = started(f"{long.name}/state ?#")
    assert app.call("/info")[1]["height"] is None
    assert app.call("/execute", block(1))[0] == app.call("/snapshot")[0] == 409
    assert app.call("/init", {"chain": CHAIN, "app_state": 50}) == (200, {"state": filled(50, b"opening")})
    status, executed = app.call("/execute", block(1, b"fill 50;get 1", b"refuse"))
    results = [{"code": 0, "data": "MQ=="}, {"code": 7, "data": "bm8="}]
    assert (status, executed) == (200, {"results": results, "state": filled(50, b"1"), "retain": 1})
    assert app.call("/results?height=1")[1]["results"] == results
    assert app.call("/check", Check([b"del a", b"refuse"])) == (200, [None, "no"])
    answer = msgspec.convert(app.call("/query", request := {"keys": [b"1", b"x"]})[1], Answer)
    assert check_answer(request, answer, bytes.fromhex(executed["state"])) == [b"1", None]
    for path, body, status, words in [
        ("/execute", b"{", 400, "cannot be read"),
        ("/execute", {"height": 2}, 400, "`hash`"),
        ("/execute", block(2, b"put a 1", b"disk"), 500, ": OSError: [Errno 28]"),
        ("/query", {"keys": ["*"]}, 400, "base64"),
        ("/query", b"[" * 100_000, 400, "cannot be read"),
        ("/query", b'"\xff"', 400, "cannot be read"),
        ("/query", {}, 400, "KeyError"),
        ("/query", b" " * 262_145, 413, "over 262144"),
        ("/results?height=x", None, 400, "height"),
        ("/results?height=2", None, 404, "not kept"),
        ("/other", None, 404, "no call"),
    ]:
        got, problem = app.call(path, body)
        assert (got, words in problem["error"]) == (status, True), problem
    assert app.call("/info") == (200, {"height": 1, "state": executed["state"]})


def test_a_snapshot_is_relayed_after_false_and_broken_ones(started):
    (_, source), (child, target) = started("source"), started("target")
    source.call("/init", Init(CHAIN, 30_000))
    state = source.call("/execute", block(1, b"put a 1"))[1]["state"]
    source.request("GET", "/snapshot")
    reply = source.getresponse()
    assert (reply.headers["Snapshot-Height"], reply.headers["Snapshot-State"]) == ("1", state)
    data, path = reply.read(), f"/restore?height=1&state={state}"
    for false in (data.replace(b"opening", b"OPENING", 1), data[:-1]):
        assert target.call(path, false)[0] == 422
    broken = Remote(child.path)
    broken.request("POST", path, data[:5000], {"Content-Length": str(len(data))})
    assert target.call("/info")[1]["height"] is None
    broken.close()
    target.request("POST", path, (data[start : start + 9999] for start in range(0, len(data), 9999)))
    assert msgspec.json.decode(target.getresponse().read()) == {"height": 1, "state": state}
    after = [app.call("/execute", block(2, b"del 5"))[1]["state"] for app in (source, target)]
    assert after[0] == after[1] != state


def test_a_kill_leaves_a_whole_height(started, tmp_path):
    count, log = 20_000, tmp_path / "state" / "state.db-wal"
    child, app = started()
    app.call("/init", Init(CHAIN))
    app.call("/execute", block(1, b"fill %d" % count))
    with pytest.raises(ConnectionError):
        app.call("/execute", block(2, b"fill %d" % count, b"die"))
    child, app = started()
    height = 1
    assert app.call("/info")[1] == {"height": 1, "state": filled(count, b"1")}
    # The log grows only while a commit is being written, and this one adds over a megabyte.
    for written in (1, 300_000, 1_000_000):
        size, deadline = log.stat().st_size, time.monotonic() + 60
        app.request("POST", "/execute", msgspec.json.encode(block(height + 1, b"fill %d" % count)))
        while log.stat().st_size < size + written and time.monotonic() < deadline:
            time.sleep(0.0001)
        child.close()
        child, app = started()
        info = app.call("/info")[1]
        assert info["height"] in (height, height + 1)
        height = info["height"]
        assert info["state"] == filled(count, b"%d" % height)
        answer = msgspec.convert(app.call("/query", request := {"keys": [b"0", b"19999"]})[1], Answer)
        assert check_answer(request, answer, bytes.fromhex(info["state"])) == [b"%d" % height] * 2


PARENT = """
import sys, time, pathlib
from snowray.app.child import Child
child = Child(sys.argv[1], pathlib.Path(sys.argv[2]))
child.wait_until_ready()
print(child.path, flush=True)
time.sleep(100)
"""


def test_a_stuck_child_ends_with_its_parent(tmp_path):
    line = [sys.executable, "-c", PARENT, SCRIPTED, tmp_path]
    with subprocess.Popen(line, stdout=subprocess.PIPE, text=True) as parent:
        app = Remote(parent.stdout.readline().strip())
        app.call("/init", Init(CHAIN))
        app.request("POST", "/execute", msgspec.json.encode(block(1, b"hang")))
        time.sleep(0.1)
        parent.kill()
        # The child holds the same pipe, so this returns only when it has ended.
        parent.communicate(timeout=60)
    app.close()
    assert not Path(app.path).exists()


@pytest.mark.parametrize(
    ("code", "words"),
    [
        (None, "there is no file"),
        ("x = (", r"SyntaxError.*line 1"),
        ("\nimport absent", "line 2: ModuleNotFoundError"),
        ("raise SystemExit(3)", "line 1: SystemExit"),
        ("def App(): ...", "no class named App"),
        ("class App: ...", r"needs `def execute\(self, state, transaction, block\)`"),
        ("class App:\n def execute(self, state, tx): ...", "needs `def execute"),
        ("class App:\n async def execute(self, state, tx, block): ...", "no `async`"),
        ("class App:\n def execute(*_): ...\n def query(self): ...", "needs `def query"),
        ("class App:\n def __init__(self, x): ...", "TypeError"),
    ],
)
def test_a_class_that_does_not_load(tmp_path, monkeypatch, code, words):
    monkeypatch.setattr(sys, "path", list(sys.path))
    if code is not None:
        (tmp_path / "app.py").write_text(code, encoding="utf-8")
    with pytest.raises(InputError, match=f"app.py:App cannot be loaded: .*{words}"):
        load(f"{tmp_path}/app.py:App")


def test_the_parent_learns_why_its_child_cannot_run(started):
    with pytest.raises(InputError, match="write it as FILE:CLASS"):
        started(application="ledger.py")


def test_the_checker_of_proofs_is_light():
    code = (
        "import sys, snowray.app.proofs; print({'sqlite3', 'asyncio', 'aiohttp', 'numpy'} & {*sys.modules})"
    )
    assert subprocess.check_output([sys.executable, "-c", code], text=True) == "set()\n"
