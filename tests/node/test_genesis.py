"""What a chain's id covers, and which keys a genesis may have."""

import json
import ssl
from fractions import Fraction

import pytest
from cryptography.hazmat.primitives.asymmetric.ed25519 import Ed25519PrivateKey

from snowray.errors import InputError
from snowray.node.genesis import parse_genesis
from snowray.protocol.chain.keys import key_problem

PRIME = 2**255 - 19
D = -121665 * pow(121666, -1, PRIME) % PRIME
ORDER = 2**252 + 27742317777372353535851937790883648493


@pytest.fixture
def genesis(found):
    net = found(2, rule="ray-bft", app_state=b'{"b": [1, 2.5], "a": 123456789012345678901234567890}')
    return json.loads((net / "genesis.json").read_text())


def charter(genesis):
    return parse_genesis(json.dumps(genesis).encode())


def chain(genesis):
    return charter(genesis).committee.terms.chain


def test_the_id_covers_every_field_and_no_spelling(genesis):
    first, second = genesis["validators"]
    seats = ({"name": "other"}, {"address": "elsewhere:1"}, {"stake": 2})
    changes = [
        ("time_ms", 1),
        ("rule", "ray-async"),
        ("max_faulty", "0.3333333333333333"),
        ("sampling", True),
        ("bits", 127.99),
        ("slot_ms", 999),
        ("block_bytes", 99_999),
        ("block_transactions", 9),
        ("app_state", None),
        ("app_state", genesis["app_state"] | {"a": genesis["app_state"]["a"] + 1}),
        ("validators", [second, first]),
        *(("validators", [first | seat, second]) for seat in seats),
    ]
    assert {name for name, _ in changes} == genesis.keys() - {"version"}
    assert len({chain(genesis), *(chain(genesis | dict([one])) for one in changes)}) == 1 + len(changes)

    respelled = genesis | {"max_faulty": "2/6", "app_state": dict(reversed(genesis["app_state"].items()))}
    assert chain(respelled) == chain(genesis)
    assert charter(respelled).app_state == b'{"a":123456789012345678901234567890,"b":[1,2.5]}'
    assert charter(respelled).committee.terms.max_faulty == Fraction(1, 3)


@pytest.mark.parametrize(
    ("state", "reason"),
    [
        ('{"a": 1, "a": 2}', "'a' twice"),
        ("1e999", "app_state is not usable"),
        ("[" * 65 + "]" * 65, "more than 64 deep"),
    ],
)
def test_a_state_that_nodes_could_read_differently_is_refused(genesis, state, reason):
    with pytest.raises(InputError, match=reason):
        parse_genesis(json.dumps(genesis | {"app_state": "HERE"}).replace('"HERE"', state).encode())


@pytest.mark.parametrize(
    ("choices", "version"),
    [({}, 2), ({"max_faulty": Fraction(1, 6)}, 3), ({"block_transactions": 9}, 3), ({"app_state": b"0"}, 3)],
)
def test_ray_async_has_the_version_that_older_releases_read_unless_it_needs_more(found, choices, version):
    made = parse_genesis((found(1, rule="ray-async", **choices) / "genesis.json").read_bytes())
    assert (made.genesis.version, made.committee.terms.rule) == (version, "ray-async")


def add(p, q):
    (x1, y1), (x2, y2) = p, q
    t = D * x1 * x2 * y1 * y2
    x, y = (x1 * y2 + x2 * y1) * pow(1 + t, -1, PRIME), (y1 * y2 + x1 * x2) * pow(1 - t, -1, PRIME)
    return x % PRIME, y % PRIME


def small_points():
    """The multiples of ORDER times the point with y = 3, by the curve's own addition."""
    square = 8 * pow(9 * D + 1, -1, PRIME) % PRIME
    root = pow(square, (PRIME + 3) // 8, PRIME)
    x = root if root * root % PRIME == square else root * pow(2, (PRIME - 1) // 4, PRIME)
    step = (0, 1)
    for bit in bin(ORDER)[2:]:
        step = add(add(step, step), (x, 3) if bit == "1" else (0, 1))
    points = [step]
    while points[-1] != (0, 1):
        points.append(add(points[-1], step))
        assert len(points) <= 8
    return points


def test_every_point_of_small_order_and_every_second_encoding_is_refused():
    points = small_points()
    assert len(points) == 8
    for sign in (0, 2**255):
        assert all("small order" in key_problem((y + sign).to_bytes(32, "little")) for _, y in points)
        assert all(
            "canonical" in key_problem((y + sign).to_bytes(32, "little")) for y in range(PRIME, 2**255)
        )
    keys = (Ed25519PrivateKey.from_private_bytes(bytes([i]) * 32).public_key() for i in range(100))
    assert not any(key_problem(key.public_bytes_raw()) for key in keys)


def test_a_genesis_and_init_refuse_a_key_that_anyone_can_sign_for(genesis, snowray, tmp_path):
    founder, member = genesis["validators"][0], charter(genesis).committee.members[0]
    neutral = (1).to_bytes(32, "little")
    der = member.certificate.replace(member.key, neutral).replace(
        member.key.hex().encode(), neutral.hex().encode()
    )
    founder["certificate"] = ssl.DER_cert_to_PEM_cert(der[:-64] + neutral + bytes(32))
    with pytest.raises(InputError, match="'node-0': its key has small order"):
        charter(genesis)
    (tmp_path / "certificates").mkdir()
    (tmp_path / "certificates" / "a.pem").write_text(founder["certificate"])
    ran = snowray(
        "init", tmp_path / "new", "--rule", "ray-async", "--certificates", tmp_path / "certificates"
    )
    assert (ran.status, "a.pem: its key has small order" in ran.err) == (2, True)
