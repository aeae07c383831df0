"""The tree against its plain definition, and its proofs against what a false node could send."""

import itertools
import random
import sqlite3
from base64 import b64decode, b64encode

import msgspec
import pytest
from msgspec.structs import replace

from snowray.app.proofs import check_answer
from snowray.app.store import create_tables
from snowray.app.tree import Tree
from snowray.client import ProofError
from tests.app import plain
from tests.app.scripted import Scripted

NUMBERS = [b"%d" % number for number in range(900)]
CROWDED = list(itertools.islice((k for n in itertools.count() if plain.h(k := b"c%d" % n)[0] == 255), 70))


@pytest.mark.parametrize("seed", range(8))
def test_the_root_depends_only_on_the_contents(seed):
    chance = random.Random(seed)
    keys = [NUMBERS, CROWDED, NUMBERS[:60] + CROWDED, [b"", *NUMBERS[:64]]][seed % 4]
    database = sqlite3.connect(":memory:")
    create_tables(database)
    tree, contents = Tree(database), {}
    for _ in range(40):
        deleting = chance.choice([0, 0.5, 0.5, 1])
        some = chance.sample(keys, chance.choice([0, 1, 3, 20, len(keys)]))
        writes = {
            k: None if chance.random() < deleting else chance.randbytes(chance.randrange(3)) for k in some
        }
        contents = {key: value for key, value in (contents | writes).items() if value is not None}
        state = tree.apply(writes)
        assert state == plain.root(contents)
        for key in chance.sample(keys, 5):
            read = tree.prove(key)
            assert read.value == contents.get(key)
            assert plain.holds(msgspec.to_builtins(read), state)
    assert tree.apply(dict.fromkeys(keys)) == plain.root({})
    assert database.execute("SELECT count(*) FROM branches").fetchone() == (0,)


@pytest.mark.parametrize("count", [0, 32, 33, 900])
def test_presence_and_absence_are_proven(local, count):
    one, request = local(count), {"keys": [b"absent", b"0", b"empty", b"0"]}
    assert one.store.state == plain.root(dict.fromkeys(NUMBERS[:count], b"opening"))
    one.run(b"big empty 0")
    answer, first = one.ask(request), b"opening" if count else None
    assert answer.height == 1
    assert check_answer(request, answer, one.store.state) == [None, first, b"", first]


def test_a_true_answer_to_another_question_is_refused(local):
    one = local(900)
    answer = one.ask({"keys": [b"1", b"x"]})
    for keys, reason in [
        ([b"2", b"x"], "leaves out"),
        ([b"1", b"y"], "leaves out"),
        ([b"x", b"1"], "not the one"),
    ]:
        with pytest.raises(ProofError, match=reason):
            check_answer({"keys": keys}, answer, one.store.state)
    one.run(b"put other 1")
    with pytest.raises(ProofError, match="does not lead"):
        check_answer({"keys": [b"1", b"x"]}, answer, one.store.state)


def forgeries(read):
    """Each claims another value for the key, or changes one node."""
    yield read | {"value": "AA=="}
    yield read | {"value": None if read["value"] else ""}
    yield read | {"value": None, "bucket": ""}
    yield read | {"value": None, "branches": read["branches"][:-1], "bucket": read["branches"][-1]}
    leaf = plain.h(b64decode(read["key"])) + plain.h(b"\0")
    yield read | {"value": "AA==", "bucket": b64encode(leaf).decode()}
    for depth, branch in enumerate(read["branches"]):
        changed = b64encode(b64decode(branch)[::-1]).decode()
        yield read | {"branches": [*read["branches"][:depth], changed, *read["branches"][depth + 1 :]]}


@pytest.mark.parametrize("key", [b"5", b"absent"])
def test_a_forged_proof_is_refused(local, key):
    one, request = local(900), {"keys": [key]}
    answer = one.ask(request)
    elsewhere = one.ask({"keys": [b"7"]}).proof["reads"][0] | {"key": b64encode(key).decode(), "value": None}
    for read in [*forgeries(answer.proof["reads"][0]), elsewhere]:
        forged = replace(answer, answer=[read["value"]], proof=answer.proof | {"reads": [read]})
        with pytest.raises(ProofError, match="does not lead"):
            check_answer(request, forged, one.store.state)
    for proof in (None, 3, answer.proof | {"format": "snowray-state-2"}, answer.proof | {"reads": []}):
        with pytest.raises(ProofError):
            check_answer(request, replace(answer, proof=proof), one.store.state)


def test_a_computed_answer_is_computed_again(local):
    one, request, query = local(900), {"lengths": ["1", "2", "absent"]}, Scripted().query
    answer, state = one.ask(request), one.store.state
    assert check_answer(request, answer, state, query) == 14
    with pytest.raises(ProofError, match="without the application's"):
        check_answer(request, answer, state)
    with pytest.raises(ProofError, match="not the one"):
        check_answer(request, replace(answer, answer=15), state, query)
    fewer = one.ask({"lengths": ["1"]})
    with pytest.raises(ProofError, match="leaves out key b'2'"):
        check_answer(request, fewer, state, query)
    wide = one.ask({"lengths": [str(number) for number in range(101)]})
    assert (wide.answer, wide.proof) == (707, None)
