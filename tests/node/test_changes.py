"""`snowray set` and `snowray verify`, against real nodes."""

import json
import shutil

import pytest

from tests.node.harness import configure


@pytest.fixture
def net(found, host):
    """Three validators. The first can finalize and approve alone, and the others have exactly a fifth."""
    directory = found({"large": 8, "b": 1, "c": 1})
    return host(directory / "node-0"), directory


@pytest.fixture
def propose(snowray, net, tmp_path):
    def proposed(*flags, name="change.json", signers=(0,)):
        node, directory = net
        ran = snowray("set", "propose", node.url, "--out", tmp_path / name, *flags)
        assert ran.status == 0, ran.err
        for i in signers:
            assert snowray("set", "sign", tmp_path / name, directory / f"node-{i}").status == 0
        return tmp_path / name

    return proposed


def test_every_kind_of_edit_is_shown_to_the_signer_and_takes_effect(snowray, net, propose, outsider):
    node, directory = net
    newcomer, new_key = outsider(directory, 0), outsider(directory, 1)
    edits = ["--add", newcomer, "--stake", "outsider-0=2", "--stake", "large=1,000", "--remove", "b"]
    change = propose(*edits, "--key", f"c={new_key}", signers=())
    signed = snowray("set", "sign", change, directory / "node-0", "--json").json
    said = " ".join(signed["differences"])
    for words in (
        "'large' goes from stake 8 to 1,000",
        "'c' gets the new key",
        "'outsider-0' joins",
        "'b' leaves",
    ):
        assert words in said
    assert signed["warnings"][0].startswith("The new set tolerates no failure")

    made = snowray("set", "submit", change, node.url, "--json").json
    now = node.client.validators()
    assert (now.number, now.height, now.hash) == (1, made["height"], made["hash"])
    assert {one.name: one.stake for one in now.validators} == {"large": 1000, "c": 1, "outsider-0": 2}


def test_propose_warns_of_a_set_that_would_halt(snowray, net, tmp_path):
    ran = snowray("set", "propose", net[0].url, "--out", tmp_path / "a", "--stake", "b=3", "--json")
    assert "would halt" in ran.json["warnings"][-1]


def test_a_change_that_is_short_replayed_stale_or_foreign_is_refused(snowray, net, propose, found, tmp_path):
    node, directory = net

    def refusal(change):
        before, ran = node.client.validators(), snowray("set", "submit", change, node.url)
        assert (ran.status, node.client.validators()) == (1, before)
        return ran.err

    assert "2/3" in refusal(propose("--remove", "c", name="short.json", signers=(1, 2)))
    first, rival = propose("--remove", "b"), propose("--stake", "large=9", name="rival.json")
    foreign = json.loads(first.read_text()) | {"chain": "ab" * 32}
    (tmp_path / "foreign.json").write_text(json.dumps(foreign))
    assert "chain" in refusal(tmp_path / "foreign.json")
    assert snowray("set", "submit", first, node.url).status == 0
    assert "already made" in refusal(first)
    assert "stale" in refusal(rival)
    assert "stale" in snowray("set", "sign", rival, directory / "node-0").out
    assert "belongs to chain" in snowray("set", "sign", first, found(1, "other") / "node-0").err


def test_exactly_two_thirds_are_too_few_and_copies_can_be_merged(snowray, found, host, tmp_path):
    directory = found({"a": 1, "b": 1, "c": 1})
    node, *_ = (host(directory / f"node-{i}") for i in range(3))
    change, copy = tmp_path / "change.json", tmp_path / "copy.json"
    snowray("set", "propose", node.url, "--out", change, "--stake", "a=2")
    shutil.copy(change, copy)
    for i, file in enumerate((change, change, copy)):
        snowray("set", "sign", file, directory / f"node-{i}")
    assert snowray("set", "submit", change, node.url).status == 1
    assert snowray("set", "merge", change, copy, "--json").json["signatures"] == 3
    assert snowray("set", "submit", change, node.url).status == 0


def test_a_change_that_was_edited_after_signing_is_neither_signed_nor_made(snowray, net, propose):
    node, directory = net
    change = propose("--stake", "large=77")
    change.write_text(change.read_text().replace('"stake": 77', '"stake": 78'))
    edited = change.read_bytes()
    assert "edited after it was signed" in snowray("set", "sign", change, directory / "node-1").err
    assert snowray("set", "submit", change, node.url).status == 1
    assert (change.read_bytes(), node.client.validators().number) == (edited, 0)


def test_a_signed_change_sent_as_a_transaction_is_only_a_transaction(net, propose):
    node, _ = net
    node.client.submit(propose("--remove", "b").read_bytes())
    node.client.submit(b"a block later")
    assert node.client.validators().number == 0


def test_bad_flags_name_their_cause_and_write_nothing(snowray, net, tmp_path):
    node, directory = net
    for flags, cause in (
        ([], "would change nothing"),
        (["--remove", "nobody"], "no validator named 'nobody'"),
        (["--stake", "b=0"], "--remove"),
        (["--stake", "b=1.5"], "whole number"),
        (["--stake", "b"], "NAME=STAKE"),
        (["--add", f"b={directory / 'node-1'}"], "validator already"),
        (["--add", f"twin={directory / 'node-1'}", "--stake", "twin=1"], "same key"),
        (["--add", f"d={directory / 'genesis.json'}"], "certificate"),
        (["--address", "b=nowhere"], "HOST:PORT"),
        (["--remove", "large", "--remove", "b", "--remove", "c"], "number of validators"),
    ):
        ran = snowray("set", "propose", node.url, "--out", tmp_path / "change.json", *flags)
        assert (ran.status, cause in " ".join(ran.err.split())) == (2, True), ran.err
    assert not (tmp_path / "change.json").exists()


def test_propose_keeps_an_existing_file_and_reads_the_token_from_a_config(snowray, found, host, write):
    path, out = found(1) / "node-0", write("change.json", "signatures")
    configure(path, f'token = "{"t" * 16}"')
    command = ("set", "propose", host(path).url, "--out", out, "--stake", "node-0=2")
    assert "--force" in snowray(*command).err
    assert "needs its token" in snowray(*command, "--force").err
    assert out.read_text() == "signatures"
    assert snowray(*command, "--force", "--token-file", path / "config.toml").status == 0


def test_verify_takes_a_proof_across_a_change_and_no_spoiled_one(snowray, net, propose, found, write):
    node, directory = net
    early = node.client.submit(b"early")
    made = snowray("set", "submit", propose("--remove", "b"), node.url, "--json").json
    late = node.client.submit(b"late")

    def verify(proof, *flags, genesis=directory / "genesis.json"):
        return snowray("verify", write("proof.json", proof), "--genesis", genesis, "--json", *flags)

    for receipt in (early, late):
        text = node.client.proof(receipt.id).decode()
        ran = verify(text)
        assert (ran.status, ran.json["id"], ran.json["height"]) == (0, receipt.id, receipt.height)
    assert verify("\ufeff" + text.replace("\n", "\r\n")).status == 0
    assert verify(text, "--pin", f"{made['height']}:{made['hash']}").status == 0
    assert verify(node.client.block_proof(1).decode()).json["hash"] == node.client.block(1).hash

    proof = json.loads(text)
    for spoiled in (text[:-20], "", proof | {"id": early.id}, proof | {"changes": []}, {"error": "gone"}):
        assert (verify(spoiled).status, verify(spoiled).json["valid"]) == (1, False)
    assert verify(text, "--pin", f"{made['height']}:{'0' * 64}").status == 1
    assert verify(text, genesis=found(1, "other") / "genesis.json").status == 1
