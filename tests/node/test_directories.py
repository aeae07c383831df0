"""`snowray init`, and the directories that `snowray node` refuses."""

import json
import shutil
import socket

import pytest

from snowray.errors import InputError
from snowray.node.address import Address
from snowray.node.founding import found_operator
from snowray.node.genesis import parse_genesis
from snowray.node.home import open_home
from snowray.node.identity import new_identity
from snowray.protocol.storage import Save, Undecided
from snowray.protocol.wire.messages import Member
from tests.node.harness import configure
from tests.node.store.chains import Grower, edit, ruin, sql
from tests.node.store.crashes import files


@pytest.mark.parametrize("rule", ["ray-bft", "ray-async"])
def test_init_makes_a_chain_of_exact_counts_and_keeps_the_types_of_its_fields(snowray, tmp_path, rule):
    made = snowray("init", tmp_path / "net", "--nodes", 5, "--base-port", 9000, "--rule", rule, "--json").json
    assert (made["tolerated_validators"], made["round_ms"], made["slot_ms"]) == (1, 1000, 1000)
    certificate = made["certificate"]
    assert (certificate["model"], certificate["sampling"], certificate["k"]) == (rule[4:], False, 5)
    assert {type(certificate[name]) for name in ("k", "alpha", "validators", "horizon")} == {int}
    assert {type(certificate[name]) for name in ("tipping_point", "support_limit", "threshold")} == {float}
    with open_home(tmp_path / "net" / "node-3") as home:
        committee = home.charter.committee
        assert (home.config.clients, home.config.peers) == (("127.0.0.1", 9003), ("127.0.0.1", 9008))
        assert committee.members[3] == Member.of(
            home.identity.key.public_bytes_raw(), 1, "node-3", "127.0.0.1:9008", home.identity.der
        )
        assert (committee.terms.chain.hex(), committee.terms.legacy) == (made["chain"], False)
    assert (tmp_path / "net" / "node-3" / "key.pem").stat().st_mode & 0o077 == 0


@pytest.mark.parametrize(
    ("flags", "sampling", "slot_ms", "words"),
    [
        ("", False, 1000, "cannot fork, whatever the delays, partitions and clocks"),
        ("--sampling --bits 80", True, 1000, "at most 2^-80"),
        ("--nodes 4", False, 1000, "tolerates any 1 of the 4 validators lying or silent"),
        ("--nodes 7", False, 1000, "While at most 1/3 of stake lies"),
        (
            "--nodes 3 --max-faulty 0",
            False,
            1000,
            "any 1 of the 3 validators offline. It survives crashes only",
        ),
        ("--nodes 129", False, 6450, "119 more"),
        ("--nodes 128 --rule ray-async", False, 6400, "any 25 of the 128"),
        ("--nodes 129 --rule ray-async", True, 6450, "119 more"),
        ("--round-ms 20", False, 1000, "slots of 1,000 ms"),
        ("--round-ms 3000", False, 3000, "slots of 3,000 ms"),
        ("--slot-ms 200 --round-ms 20", False, 200, "slots of 200 ms"),
        ("--nodes 3", False, 1000, "That one can halt the chain alone"),
        ("--nodes 4 --rule ray-async", False, 1000, "That one can halt the chain alone"),
        ("--nodes 10 --max-faulty 0.4", False, 1000, "safe with any 4 of the 10"),
        ("--nodes 3 --max-faulty 0.499 --sampling --rule ray-async", True, 1000, "less than 0.1% of stake"),
    ],
)
def test_init_says_which_guarantee_the_chain_has(snowray, tmp_path, flags, sampling, slot_ms, words):
    ran = snowray("init", tmp_path / "net", *flags.split())
    assert words in " ".join(ran.out.split())
    assert ("1.1 times" in ran.out, "can halt it" in ran.out) == (sampling, "--max-faulty 0.4" in flags)
    terms = parse_genesis((tmp_path / "net" / "node-2" / "genesis.json").read_bytes()).committee.terms
    assert (terms.sampling, terms.slot) == (sampling, 1000 * slot_ms)


@pytest.mark.parametrize(
    ("rule", "nodes", "faulty", "liars", "offline"),
    [
        ("ray-async", 4, 0.25, 1, 0),
        ("ray-async", 9, 0.25, 2, 2),
        ("ray-async", 10, 0.3, 3, 1),
        ("ray-async", 10, 0.1, 1, 2),
        ("ray-bft", 3, "1/3", 1, 0),
        ("ray-bft", 6, "1/3", 2, 1),
        ("ray-bft", 7, "1/3", 2, 2),
        ("ray-bft", 6, 0.3333, 1, 2),
        ("ray-bft", 4, 0, 0, 1),
    ],
)
def test_the_validators_tolerated_neither_fork_nor_halt_the_chain(
    snowray, tmp_path, rule, nodes, faulty, liars, offline
):
    flags = ("--rule", rule, "--nodes", nodes, "--max-faulty", faulty, "--json")
    made = snowray("init", tmp_path / "net", *flags).json
    assert (made["tolerated_liars"], made["tolerated_offline"]) == (liars, offline)
    assert made["tolerated_validators"] == min(liars, offline)


def test_a_genesis_of_2000_validators_opens(snowray, tmp_path):
    (tmp_path / "certificates").mkdir()
    found_operator(tmp_path / "mine", Address("mine.example.org", 7705), 7700)
    shutil.copy(tmp_path / "mine" / "certificate.pem", tmp_path / "certificates")
    for i in range(1999):
        (tmp_path / "certificates" / f"{i}.pem").write_text(
            new_identity(Address(f"{i}.example.org", 7705))[1].pem
        )
    made = snowray("init", tmp_path / "net", "--certificates", tmp_path / "certificates", "--json").json
    assert (made["certificate"]["sampling"], made["tolerated_validators"]) == (False, 666)
    shutil.copy(tmp_path / "net" / "genesis.json", tmp_path / "mine")
    with open_home(tmp_path / "mine") as home:
        assert len(home.charter.committee.members) == 2000


def test_init_never_overwrites(snowray, found):
    net = found(2)
    before = files(net)
    for target in (net, net / "node-0", net / "genesis.json"):
        ran = snowray("init", target)
        assert (ran.status, "never overwrites" in ran.err) == (2, True)
    assert files(net) == before


def test_init_takes_stakes_and_warns_of_one_that_is_too_large(snowray, tmp_path):
    (tmp_path / "stakes.csv").write_text(f"id,stake\n../a,{2**70}\nnone,0\n[red]b,{2**69}\n")
    ran = snowray("init", tmp_path / "net", "--validators", tmp_path / "stakes.csv")
    assert "largest validator has 66.7%" in ran.out
    assert "[red]b" in ran.out
    with open_home(tmp_path / "net" / "node-1") as home:
        assert list(home.charter.committee.stakes.values()) == [2**70, 2**69]


@pytest.mark.parametrize(
    ("flags", "reason"),
    [
        ("--nodes 0", "from 1 to 2,000"),
        ("--validators 2001", "from 1 to 2,000"),
        ("--nodes 3 --validators 3", "not both"),
        ("--base-port 65530", "base port"),
        ("--max-faulty 0.5", "max-faulty"),
        ("--max-faulty 1e-30", "too many digits"),
        ("--block-bytes 0", "the bytes of a block"),
        ("--block-transactions 5001", "the transactions of a block"),
        ("--slot-ms 1", "a slot"),
        ("--address a:1 --sampling", "one key"),
        ("--round-ms 0", "milliseconds"),
        ("--address nowhere", "HOST:PORT"),
        ("--address 0.0.0.0:7705", "peers can reach"),
        ("--address [::]:7705", "peers can reach"),
        ("--address a:7700", "share port"),
        ("--address a:1 --nodes 3", "one key"),
    ],
)
def test_init_refuses_bad_flags_and_writes_nothing(snowray, tmp_path, flags, reason):
    ran = snowray("init", tmp_path / "net", *flags.split())
    assert (ran.status, reason in ran.err) == (2, True), ran.err
    assert not (tmp_path / "net").exists()


def test_operators_who_share_only_certificates_make_a_network(snowray, tmp_path, port, host):
    shared = tmp_path / "certificates"
    shared.mkdir()
    for i, name in enumerate("ab"):
        flags = ("--address", f"localhost:{port + 2 + i}", "--base-port", port + i)
        assert snowray("init", tmp_path / name, *flags).status == 0
        shutil.copy(tmp_path / name / "certificate.pem", shared / f"{name}.pem")
    assert "has no genesis.json" in snowray("node", tmp_path / "a").err

    for source, reason in (
        ("key.pem", "private key"),
        ("certificate.pem", "same key"),
        ("config.toml", "not a cert"),
    ):
        shutil.copy(tmp_path / "a" / source, shared / "c.pem")
        assert reason in snowray("init", tmp_path / "net", "--certificates", shared).err
    (tmp_path / "stakes.csv").write_text("id,stake\nb,2\na,3\n")
    flags = ("--certificates", shared, "--validators", tmp_path / "stakes.csv", "--round-ms", 20)
    assert "c.pem has no stake" in snowray("init", tmp_path / "net", *flags).err
    (shared / "c.pem").unlink()
    assert snowray("init", tmp_path / "net", *flags).status == 0
    assert [path.name for path in (tmp_path / "net").iterdir()] == ["genesis.json"]

    for name in "ab":
        shutil.copy(tmp_path / "net" / "genesis.json", tmp_path / name)
    a, b = host(tmp_path / "a"), host(tmp_path / "b")
    assert a.client.submit(b"hello") == b.client.submit(b"hello")


@pytest.fixture
def used(found):
    """A validator's directory with three final blocks and a hold on a fourth."""
    path = found(2) / "node-0"
    with open_home(path) as home:
        grower = Grower(home)
        for height in range(1, 4):
            grower.grow(b"payload %d" % height)
        home.store.save(Save(undecided=Undecided(4, grower.block([b"payload 4"]))))
    return path


def change_genesis(path, **fields):
    for file in (path / "genesis.json", path.parent / "genesis.json"):
        file.write_text(json.dumps(json.loads(file.read_text()) | fields))


HARMS = {
    "store missing": (lambda path, _: (path / "chain.db").unlink(), "damaged: chain.db is missing"),
    "store emptied": (lambda path, _: (path / "chain.db").write_bytes(b""), "damaged"),
    "store garbled": (lambda path, _: (path / "chain.db").write_bytes(b"junk" * 5000), "damaged"),
    "store cut": (
        lambda path, _: (path / "chain.db").write_bytes((path / "chain.db").read_bytes()[:9000]),
        "damaged",
    ),
    "last block changed": (lambda path, _: ruin(path, b"payload 3"), "block 3"),
    "held block changed": (lambda path, _: edit(path / "chain.db", b"payload 4", b"payload X"), "last hold"),
    "blocks removed": (
        lambda path, _: sql(path, "DELETE FROM finals WHERE height < 3"),
        "block 1 is missing",
    ),
    "state changed": (lambda path, _: sql(path, "UPDATE state SET record = x'0102030405'"), "its state"),
    "newer store": (lambda path, _: sql(path, "PRAGMA user_version = 4"), "Upgrade"),
    "a peer's store": (
        lambda path, _: shutil.copy(path.parent / "node-1/chain.db", path),
        "another validator",
    ),
    "foreign store": (lambda path, other: shutil.copy(other / "node-0/chain.db", path), "another genesis"),
    "foreign genesis": (lambda path, other: shutil.copy(other / "genesis.json", path), "another genesis"),
    "foreign network": (
        lambda path, other: shutil.copy(other / "genesis.json", path.parent),
        "another genesis",
    ),
    "slot changed": (lambda path, _: change_genesis(path, slot_ms=99), "another genesis"),
    "sampling begun": (lambda path, _: change_genesis(path, sampling=True), "another genesis"),
    "newer genesis": (lambda path, _: change_genesis(path, version=4), "Upgrade"),
    "long name": (lambda path, _: edit(path / "genesis.json", b"node-1", b"n" * 257), "over a limit"),
    "few blocks kept": (lambda path, _: configure(path, "keep_blocks = 99"), "at least 100"),
    "no function named": (lambda path, _: configure(path, 'validity = "rules.py"'), "FILE.py:name"),
    "no port to join": (lambda path, _: configure(path, 'join = ["a"]'), "HOST:PORT"),
    "only read tokens": (
        lambda path, _: configure(path, 'read_tokens = ["0123456789abcdef"]'),
        "needs a token",
    ),
    "short read token": (lambda path, _: configure(path, 'read_tokens = ["r"]'), "each of read_tokens"),
    "genesis cut": (lambda path, _: (path / "genesis.json").write_text('{"version": 1'), "damaged"),
    "key garbled": (lambda path, _: (path / "key.pem").write_text("junk"), "key.pem is damaged"),
    "a peer's key": (lambda path, _: shutil.copy(path.parent / "node-1/key.pem", path), "not the key"),
    "config typo": (lambda path, _: edit(path / "config.toml", b"# token", b"tokne"), "tokne"),
    "short token": (lambda path, _: edit(path / "config.toml", b"# token", b"token"), "16 to 256"),
    "open port": (
        lambda path, _: edit(path / "config.toml", b'nts = "127.0.0.1', b'nts = "0.0.0.0'),
        "needs a token",
    ),
}


@pytest.mark.parametrize("name", HARMS)
def test_a_harmed_directory_is_refused_with_the_reason(used, found, name):
    harm, reason = HARMS[name]
    harm(used, found(1, "other"))
    with pytest.raises(InputError, match=reason), open_home(used):
        pass


def test_node_refuses_a_directory_or_a_port_in_use_and_one_that_is_not_a_validators(snowray, used, port):
    with open_home(used):
        ran = snowray("node", used)
    assert (ran.status, "is in use" in ran.err) == (2, True)
    with socket.create_server(("127.0.0.1", port)):
        assert f"clients on 127.0.0.1:{port}" in snowray("node", used).err
    assert "Name one validator" in snowray("node", used.parent).err
    assert "not a validator's directory" in snowray("node", used / "nothing").err


def test_a_config_has_its_optional_settings(used):
    lines = ['token = "0123456789abcdef"', 'read_tokens = ["fedcba9876543210"]', "keep_blocks = 100"]
    configure(used, "\n".join([*lines, 'validity = "a.b:check"', 'join = ["[::1]:5"]']))
    with open_home(used) as home:
        assert home.config[3:7] == (("fedcba9876543210",), 100, "a.b:check", (Address("::1", 5),))


@pytest.mark.parametrize("by_config", [False, True])
def test_a_key_outside_the_genesis_opens_once_it_has_been_told_to_join(found, outsider, by_config):
    path = outsider(found(2))
    for recover in (False, True):
        with pytest.raises(InputError, match=r"not in .*join ="), open_home(path, recover=recover):
            pass
    config = (path / "config.toml").read_text()
    configure(path, 'join = ["localhost:5"]' if by_config else "")
    with open_home(path, joining=not by_config):
        (path / "config.toml").write_text(config)
    with open_home(path) as home:
        assert (home.store.tip()[0], home.store.recovering()) == (0, False)
    (path / "certificate.pem").unlink()
    with pytest.raises(InputError, match="If it joined later"), open_home(path, recover=True):
        pass


def test_a_genesis_saved_on_windows_is_the_same_chain(found):
    path = found(1) / "node-0"
    text = (path / "genesis.json").read_text(encoding="utf-8")
    (path / "genesis.json").write_text(text, encoding="utf-8-sig", newline="\r\n")
    with open_home(path) as home:
        assert home.charter.committee.terms.chain == parse_genesis(text.encode()).committee.terms.chain
