"""A validity function in its own process: what happens when it refuses, raises, hangs or dies."""

import asyncio
import runpy
import shutil
from pathlib import Path

import pytest
from cryptography.hazmat.primitives.asymmetric.ed25519 import Ed25519PrivateKey

from snowray.client import NodeError
from snowray.errors import InputError
from snowray.node.validity.judge import open_judge
from snowray.protocol.chain.digests import transaction_ids
from snowray.protocol.host import UNJUDGED, Inquiry
from tests.node.harness import configure, eventually

EXAMPLE = Path(__file__).parents[2] / "examples" / "kv.py"
RULES = """
import os, sys

def check(transaction):
    while transaction == b"hang":
        pass
    if transaction == b"die":
        os._exit(3)
    if transaction == b"exit":
        sys.exit()
    if transaction == b"raise":
        raise KeyError("gone")
    return {b"no": False, b"why": "because", b"none": None, b"one": 1}.get(transaction, True)
"""


@pytest.fixture
def judge(write, tmp_path):
    write("rules.py", RULES)
    with open_judge("rules.py:check", tmp_path) as judge:
        yield lambda some: asyncio.run(judge.answer(Inquiry(transaction_ids(some), some)))


def test_only_true_accepts_and_each_refusal_has_its_reason(judge):
    reasons = judge([b"yes", b"no", b"why", b"none", b"one", b"raise", b"exit", b"also yes"])
    expected = ["said no", "because", "returned NoneType", "returned int", "KeyError: 'gone'", "SystemExit"]
    assert list(reasons) == [1, 2, 3, 4, 5, 6]
    assert all(words in reason for words, reason in zip(expected, reasons.values(), strict=True))


@pytest.mark.parametrize(("fatal", "reason"), [(b"hang", "took over 1 s"), (b"die", "ended its process")])
def test_a_hang_or_a_crash_refuses_that_one_and_the_rest_get_another_hearing(judge, fatal, reason):
    batch = [b"before", fatal, b"after"]
    assert judge(batch) == {1: f"the validity function {reason}", 2: UNJUDGED}
    assert judge(batch) == {1: f"the validity function {reason}"}


@pytest.mark.parametrize(
    ("function", "cause"),
    [
        ("absent.py:check", "FileNotFoundError"),
        ("rules.py:other", "no function named"),
        ("bad.py:f", "line 2"),
    ],
)
def test_a_function_that_cannot_be_loaded_is_named(write, tmp_path, function, cause):
    write("rules.py", RULES)
    write("bad.py", "\n1 / 0")
    with pytest.raises(InputError, match=cause), open_judge(function, tmp_path):
        pass


def test_the_example_lets_in_only_signed_commands_at_the_door_and_in_blocks(found, host):
    net, kv = found({"strict": 9, "lax": 1}), runpy.run_path(str(EXAMPLE))
    shutil.copy(EXAMPLE, net / "node-0")
    configure(net / "node-0", 'validity = "kv.py:check"')
    strict, lax = host(net / "node-0"), host(net / "node-1")
    alice, bob = Ed25519PrivateKey.generate(), Ed25519PrivateKey.generate()
    forged = kv["sign"](alice, b'{"key": "colour", "value": "red", "nonce": ""}').replace(b"red", b"tan")
    for transaction in (b"unsigned", forged):
        with pytest.raises(NodeError, match=r"422.*true signature"):
            strict.client.submit(transaction)

    eventually(lambda: lax.status()["peers"])
    smuggled = lax.client.submit(forged, wait=False)
    eventually(lambda: lax.client.lookup(smuggled.id) is None)
    kv["KeyValueStore"](lax.client, alice).set("colour", "blue")
    kv["KeyValueStore"](lax.client, bob).set("colour", "green")
    assert kv["KeyValueStore"](strict.client, alice).get("colour") == "blue"
    assert strict.client.lookup(smuggled.id) is None
