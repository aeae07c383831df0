"""The two example applications."""

import json
import runpy
import shutil
import subprocess
import sys

import msgspec
import pytest
from cryptography.hazmat.primitives.asymmetric.ed25519 import Ed25519PrivateKey

from snowray.app.engine import CallError
from snowray.app.interface import Answer, Check, Executed, Info, Init
from snowray.app.proofs import check_answer
from tests.app.harness import CHAIN, EXAMPLES, Remote, block


def test_the_ledger_from_keys_to_a_proven_balance(local, tmp_path):
    def command(*arguments):
        return subprocess.check_output([sys.executable, EXAMPLES / "ledger.py", *arguments], cwd=tmp_path)

    example = runpy.run_path(str(EXAMPLES / "ledger.py"))
    alice, bob = command("key", "alice.key").decode().strip(), "b" * 64
    one = local(json.loads(command("opening", alice, "100")), ledger := example["Ledger"]())
    with pytest.raises(CallError, match="64 hex digits"):
        local({alice[:-2]: 100}, ledger)
    key = Ed25519PrivateKey.from_private_bytes((tmp_path / "alice.key").read_bytes())

    def transfer(to, amount, nonce, chain=CHAIN):
        return example["transfer"](key, bytes.fromhex(chain), bytes.fromhex(to), amount, nonce)

    first = command("transfer", "alice.key", CHAIN, bob, "70", "0")
    codes = {
        first: 0,
        transfer("d" * 64, 70, 0): 2,
        transfer(bob, 31, 1): 3,
        transfer(bob, 1, 1, chain="e" * 64): 1,
        b"short": 1,
        transfer(alice, 30, 1): 0,
    }
    assert [code for code, _ in one.run(*codes)] == list(codes.values())
    assert one.engine.check([first, transfer(bob, 1, 5)]) == ["the nonce is used", None]
    for owner, balance, nonce in [(alice, 30, 2), (bob, 70, 0), ("d" * 64, 0, 0)]:
        request = {"account": owner}
        proven = check_answer(request, one.ask(request), one.store.state, ledger.query)
        assert proven == {"balance": balance, "nonce": nonce}


@pytest.mark.skipif(shutil.which("node") is None, reason="Node.js is not installed")
def test_the_javascript_application_speaks_the_interface(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    app = Remote("votes.sock")
    with subprocess.Popen(["node", EXAMPLES / "votes.js", app.path], stdout=subprocess.PIPE) as process:
        try:
            process.stdout.readline()
            assert msgspec.convert(app.call("/info")[1], Info).height is None
            opening = app.call("/init", Init(CHAIN, {"choices": ["tea", "milk"]}))[1]["state"]
            reply = app.call("/execute", block(1, b"ann:tea", b"ann:milk", b"bo:tea", b"\xff"))[1]
            executed = msgspec.convert(reply, Executed)
            assert [result.code for result in executed.results] == [0, 1, 0, 1]
            assert (executed.results[2].data, executed.retain) == (b"2", 1)
            assert app.call("/info")[1] == {"height": 1, "state": executed.state}
            assert executed.state != opening
            assert app.call("/results?height=1")[1] == reply
            assert app.call("/check", Check([b"cy:tea", b"bo:tea"]))[1] == [None, "that voter has voted"]
            assert msgspec.convert(app.call("/query", {})[1], Answer) == Answer({"tea": 2, "milk": 0}, 1)
            assert (app.call("/execute", block(1))[0], app.call("/snapshot")[0]) == (409, 404)
        finally:
            app.close()
            process.kill()
