"""A verifier that follows docs/validator/proofs.md line by line, and imports nothing of Snowray."""

import json
import math
from fractions import Fraction
from hashlib import sha256

from cryptography import x509
from cryptography.exceptions import InvalidSignature
from cryptography.hazmat.primitives.asymmetric.ed25519 import Ed25519PublicKey
from cryptography.hazmat.primitives.serialization import Encoding

raw = bytes.fromhex


class No(Exception):
    pass


def need(condition):
    if not condition:
        raise No


def H(*parts):
    return sha256(b"".join(parts)).digest()


def u64(number):
    return number.to_bytes(8, "big")


def sized(data):
    return u64(len(data)) + data


def details(name, address, certificate):
    return H(sized(name.encode()), sized(address.encode()), sized(raw(certificate)))


def set_digest(members, terms=None):
    parts = []
    for member in members:
        stake = int(member["stake"])
        parts += [
            raw(member["key"]),
            sized(stake.to_bytes(-(-stake.bit_length() // 8), "big")),
            raw(member["details"]),
        ]
    if terms is None:
        return H(b"snowray set 2\0", *parts)
    names = ("centibits", "sampling", "slot_ms", "block_bytes", "block_transactions")
    numbers = [*terms["max_faulty"].split("/"), *(terms[name] for name in names)]
    return H(b"snowray set 3\0", sized(terms["rule"].encode()), *(u64(int(one)) for one in numbers), *parts)


def final_text(chain, number, height, hash):
    return b"snowray final 2\0" + chain + u64(number) + u64(height) + hash


def change_text(chain, replaces, members, terms=None):
    return b"snowray change 2\0" + chain + u64(replaces) + set_digest(members, terms)


def block_hash(chain, block):
    header = block["header"]
    before = [raw(header[name]) for name in ("parent", "proposer", "history")]
    after = [raw(header[name]) for name in ("root", "next_set", "witnesses")]
    label, time = b"snowray block 2\0", []
    if "time" in header:
        label, time = b"snowray block 3\0", [u64(header["time"])]
    return H(label, chain, u64(block["height"]), *before, u64(header["count"]), *after, *time)


def climb(leaf, index, count, path):
    need(0 <= index < count and (count == 1) == (not path))
    if count == 1:
        return leaf
    k, s = 1, raw(path[-1])
    while 2 * k < count:
        k *= 2
    if index < k:
        return H(b"\1", climb(leaf, index, k, path[:-1]), s)
    return H(b"\1", s, climb(leaf, index - k, count - k, path[:-1]))


def read_members(genesis):
    members = []
    for one in genesis["validators"]:
        certificate = x509.load_pem_x509_certificate(one["certificate"].encode())
        rest = details(one["name"], one["address"], certificate.public_bytes(Encoding.DER).hex())
        key = certificate.public_key().public_bytes_raw().hex()
        members.append({"key": key, "stake": one["stake"], "details": rest.hex()})
    return members


def read_full_genesis(genesis):
    members = read_members(genesis)
    faulty = Fraction(genesis["max_faulty"])
    terms = genesis | {
        "max_faulty": f"{faulty.numerator}/{faulty.denominator}",
        "centibits": math.ceil(100 * Fraction(str(genesis["bits"]))),
    }
    state = json.dumps(genesis.get("app_state"), sort_keys=True, separators=(",", ":")).encode()
    chain = H(b"snowray genesis 3\0", u64(genesis["time_ms"]), set_digest(members, terms), H(state))
    if old := genesis.get("continues"):
        before = read_genesis(old["genesis"])[0] + set_digest(read_members(old["genesis"]))
        point = u64(old["height"]) + raw(old["hash"]) + raw(old["history"]) + u64(old["set_number"])
        chain = H(b"snowray refounding 1\0", chain, before, point)
    return chain, {one["key"]: one["stake"] for one in members}


def read_genesis(genesis):
    if genesis["version"] == 3:
        return read_full_genesis(genesis)
    names = ("slot_ms", "sampling") if genesis["version"] == 2 else ("round_ms", "k", "horizon")
    lines = [
        f"snowray genesis {genesis['version']}",
        *(str(int(genesis[name])) for name in ("time_ms", *names)),
    ]
    lines += [float(genesis[name]).hex() for name in ("max_faulty", "bits")]
    stakes = {}
    for validator in genesis["validators"]:
        certificate = x509.load_pem_x509_certificate(validator["certificate"].encode())
        lines.append(f"{validator['stake']} {certificate.public_bytes(Encoding.DER).hex()}")
        stakes[certificate.public_key().public_bytes_raw().hex()] = validator["stake"]
    return H("\n".join(lines).encode()), stakes


def need_seal(stakes, terms, text, signatures):
    signers = [one["key"] for one in signatures]
    need(len(set(signers)) == len(signers) and set(signers) <= set(stakes))
    for one in signatures:
        Ed25519PublicKey.from_public_bytes(raw(one["key"])).verify(raw(one["signature"]), text)
    faulty = Fraction(str(terms["max_faulty"]))
    share = (1 + faulty) / 2 if terms.get("rule") == "ray-bft" else faulty
    need(sum(stakes[key] for key in signers) > share * sum(stakes.values()))


def genesis_at(genesis, height):
    while "continues" in genesis and height <= genesis["continues"]["height"]:
        genesis = genesis["continues"]["genesis"]
    return genesis


def hashed(genesis, block):
    return block["height"], block_hash(read_genesis(genesis_at(genesis, block["height"]))[0], block)


def check_block(genesis, proof):
    genesis = genesis_at(genesis, proof["height"])
    chain = read_genesis(genesis)[0]
    hash = raw(proof["hash"])
    need(("header" in proof) != ("old_block" in proof))
    need(("id" in proof) == ("index" in proof) and ("path" in proof) == ("id" in proof and "header" in proof))
    if old := proof.get("old_block"):
        need(genesis["version"] == 1 and (not proof["changes"] or "execution" in proof))
        place = u64(proof["height"]) + raw(old["parent"]) + u64(old["place"])
        need(hash == H(b"snowray block 1\0", chain, place, *map(raw, old["ids"])))
        need("id" not in proof or old["ids"][proof["index"] :][:1] == [proof["id"]])
    else:
        header = proof["header"]
        need(hash == block_hash(chain, proof))
        if "id" in proof:
            need(
                climb(raw(proof["id"]), proof["index"], header["count"], proof["path"]) == raw(header["root"])
            )


def tree_root(leaves):
    if len(leaves) < 2:
        return leaves[0] if leaves else bytes(32)
    k = 2 ** ((len(leaves) - 1).bit_length() - 1)
    return H(b"\1", tree_root(leaves[:k]), tree_root(leaves[k:]))


def state_text(chain, number, top, proof):
    execution, height = proof["execution"], proof["height"]
    if header := proof.get("header"):
        count, ids = header["count"], raw(header["root"])
    else:
        count, ids = len(proof["old_block"]["ids"]), tree_root([*map(raw, proof["old_block"]["ids"])])
    need(("result" in execution) == ("id" in proof))
    if result := execution.get("result"):
        leaf = H(b"\0", u64(result["code"]), raw(result["data"]))
        need(climb(leaf, proof["index"], count, result["path"]) == raw(execution["results"]))
    outcome = H(b"\2", u64(count), ids, raw(execution["results"]), raw(execution["state"]))
    root = climb(outcome, height - 1, top[0], execution["path"])
    need(top[0] > height or execution["sealed_state"] == execution["state"])
    place = b"snowray state 1\0" + chain + u64(number) + u64(top[0])
    return place + top[1] + raw(execution["sealed_state"]) + root


def check(genesis, proof, pin):
    chain, stakes = read_genesis(genesis)
    executed = "execution" in proof
    parts = [proof, proof.get("descendant", {}), *proof["changes"]]
    is_new = any("terms" in part or "time" in part.get("header", {}) for part in parts)
    need(proof["version"] == (3 if "inherited" in proof or executed else 2 if is_new else 1))
    need(raw(proof["chain"]) == chain)
    check_block(genesis, proof)
    old = genesis.get("continues", {"height": 0, "hash": "", "set_number": 0})
    need(("inherited" in proof) == (proof["height"] <= old["height"]))
    if "inherited" in proof:
        root = climb(raw(proof["hash"]), proof["height"] - 1, old["height"], proof["inherited"])
        need(root == raw(old["history"]) and (executed or not (proof["signatures"] or proof["changes"])))
    top = proven = (proof["height"], raw(proof["hash"]))
    if later := proof.get("descendant"):
        need(climb(top[1], top[0] - 1, later["height"] - 1, later["path"]) == raw(later["header"]["history"]))
        top = hashed(genesis, later)
    changed = [hashed(genesis, change) for change in proof["changes"]]
    need(
        pin is None
        or pin in (*(() if executed else (proven, top)), *changed, (old["height"], raw(old["hash"])))
    )
    if not proof["signatures"] and not changed and not executed:
        need(pin == top or ("inherited" in proof and not later))
        return
    last, terms, stated = old["height"], genesis, genesis.get("rule") == "ray-bft"
    for number, (change, block) in enumerate(zip(proof["changes"], changed, strict=True), old["set_number"]):
        need(last < change["height"] < (top if executed else proven)[0])
        need(set_digest(change["members"], change.get("terms")) == raw(change["header"]["next_set"]))
        need_seal(stakes, terms, final_text(chain, number, *block), change["signatures"])
        last, stakes = change["height"], {one["key"]: int(one["stake"]) for one in change["members"]}
        need(len(stakes) == len(change["members"]) and ("terms" in change or not stated))
        terms, stated = change.get("terms", terms), "terms" in change
    number = old["set_number"] + len(changed)
    need(not executed or top[0] > old["height"])
    text = state_text(chain, number, top, proof) if executed else final_text(chain, number, *top)
    need_seal(stakes, terms, text, proof["signatures"])


def holds(genesis, proof, pin=None):
    """`pin` is HEIGHT:HASH."""
    try:
        check(genesis, proof, pin and (int(pin.split(":")[0]), raw(pin.split(":")[1])))
    except (No, InvalidSignature):
        return False
    return True
