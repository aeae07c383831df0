"""Which list in a JSON document holds the validators."""

import pytest

import snowray as library
from snowray.errors import InputError
from snowray.inputs.validators import read_validators
from tests.inputs.test_shapes import nodes

DEPOSIT = {"gov": {"params": {"min_deposit": [{"denom": "uleaf", "amount": "64"}]}}}
# These have an address and a weight, as many validators do.
PAYOUTS = {"mint": {"payouts": [{"address": "leaf1a", "weight": "0.5"}]}}
TWO_LISTS = {"old": {"members": nodes("ab")}, "new": {"members": nodes("abcd")}}


@pytest.fixture
def read(write):
    def stakes(document, **options):
        found = read_validators(write("list.json", document), **options)
        return {v.id: v.stake for v in found.validators}

    return stakes


def create(name, amount, denom="uleaf"):
    coin = {"denom": denom, "amount": str(amount)}
    return {"description": {"moniker": name.upper()}, "validator_address": name, "value": coin}


def gentx(*messages):
    return {"body": {"messages": list(messages)}}


def genesis(*gentxs, staking=None, **top):
    return {
        "app_state": DEPOSIT | PAYOUTS | {"genutil": {"gen_txs": gentxs}, "staking": staking or {}},
        **top,
    }


def staked(**statuses):
    return [{"operator_address": name, "tokens": "9", "status": status} for name, status in statuses.items()]


def test_a_cosmos_genesis_is_read_from_its_transactions(read):
    amino = {"value": {"msg": [{"type": "cosmos-sdk/MsgCreateValidator", "value": create("b", 2)}]}}
    lend = {"@type": "/cosmos.staking.v1beta1.MsgDelegate", "validator_address": "a"}
    lend["amount"] = {"denom": "uleaf", "amount": "4"}
    gentxs = gentx(create("a", 1), {"validator_address": "a", "eth_address": "0x1"}, lend), amino
    assert read(genesis(*gentxs)) == {"a": 5, "b": 2}
    assert read({"result": {"genesis": genesis(*gentxs)}}, id_column="moniker") == {"A": 5, "B": 2}
    assert read(genesis(*gentxs[::-1], staking={"params": {"max_validators": 1}})) == {"a": 5}


def test_an_exported_genesis_is_read_from_the_set_that_votes(read):
    powers = [{"address": "", "name": "a", "power": "7"}]
    state = {"validators": staked(a=2, b=1, c=0)}
    assert read(genesis(staking=state, consensus={"validators": powers})) == {"a": 7}
    exported = genesis(staking=state, validators=powers)
    assert read(exported) == {"a": 7}
    assert (
        read(exported, validator_list="staking.validators")
        == read(exported, stake_column="tokens")
        == {"a": 9}
    )
    assert read(genesis(staking={"validators": staked(a=2, b=3)})) == {"b": 9}


def test_an_avalanche_genesis_splits_its_staked_funds_equally(read):
    funds = [{"avaxAddr": name, "unlockSchedule": [{"amount": 30}, {"amount": 10}]} for name in "xy"]
    stakers = [{"nodeID": f"NodeID-{name}"} for name in "ab"]
    document = {"allocations": funds, "initialStakedFunds": ["y"], "initialStakers": stakers}
    assert read(document) == {"NodeID-a": 20, "NodeID-b": 20}


def test_the_beacon_chain_votes_by_effective_balance(write):
    statuses = (
        "pending_initialized active_ongoing active_exiting active_slashed exited_slashed withdrawal_done"
    )
    inner = {"pubkey": "0x1", "effective_balance": "32", "slashed": False}
    rows = [
        {"index": str(i), "balance": "33", "status": status, "validator": inner}
        for i, status in enumerate(statuses.split())
    ]
    found = read_validators(write("beacon.json", {"data": rows}))
    assert [(v.id, v.stake, v.active, v.connected) for v in found.validators] == [
        ("1", 32, True, None),
        ("2", 32, True, None),
        ("3", 32, False, None),
    ]


@pytest.mark.parametrize(
    "document",
    [
        {"result": {"epoch": "1", "validators": [["a", "3"], ["b", "1"]]}},
        {"validators": {"a": 3, "b": 1}, **DEPOSIT},
        {"data": [{"name": "a", "amount": 3}, {"name": "b", "amount": 1}]},
        {"data": {"a": 3, "b": 1}},
        {"ours": [{"address": "a", "weight": 3}, {"address": "b", "weight": 1}]},
        {"ours": [{"node_id": "a", "weight": 3}, {"node_id": "b", "weight": 1}], **PAYOUTS, **DEPOSIT},
        [{"address": "a", "balance": 3}, {"address": "b", "balance": 1}],
        {"accounts": [{"name": "a", "stake": 3}, {"name": "b", "stake": 1}], "links": [{"rel": "self"}]},
    ],
    ids=range(8),
)
def test_a_key_ids_or_standing_alone_show_validators(read, document):
    assert read(document) == {"a": 3, "b": 1}


@pytest.mark.parametrize(
    ("document", "said"),
    [
        (genesis(), r"no validators.*app_state.gov.params.min_deposit \(1\).*--validator-list"),
        (genesis(gentx(create("a", 1)), staking={"validators": staked(b=3)}), "several places"),
        (genesis(gentx(create("a", 1)), validators=nodes("xy")), "several places"),
        (genesis(gentx(create("a", 1)), gentx({})), "transaction 2: it creates no validator"),
        (genesis(gentx(create("a", 1)), gentx(create("a", 1))), "created twice"),
        (genesis(gentx(create("a", 1)), gentx(create("b", 1, "other"))), "different coins"),
        (genesis(gentx(create("a", "1.5"))), "not a whole number"),
        (DEPOSIT, r"nothing shows.*gov.params.min_deposit \(1\)"),
        (DEPOSIT | PAYOUTS, r"nothing shows.*mint.payouts \(1\)"),
        ([{"denom": "uleaf", "amount": "64"}], "nothing shows"),
        ({"data": [{"address": "a", "balance": 3}]}, "nothing shows"),
        ({"rewards": [{"nodeID": "NodeID-a", "amount": 3}]}, "nothing shows"),
        ({"bonds": [{"delegator_address": "d", "validator_address": "a", "shares": 3}]}, "nothing shows"),
        ({"result": {"height": "5"}}, "nothing shows that result holds"),
        ({"alloc": {"0x1": {"balance": "5"}}}, "nothing shows that alloc holds"),
        ({"heights": [4, 5]}, "nothing shows that heights holds"),
    ],
    ids=range(16),
)
def test_other_lists_are_refused_and_named(read, document, said):
    with pytest.raises(InputError, match=said):
        read(document)


def test_a_list_is_picked_by_its_path(read, saved):
    assert read({"heights": [4, 5]}, validator_list="heights") == {"1": 4, "2": 5}
    assert len(read({"result": TWO_LISTS}, validator_list="new.members")) == 4
    solana = {"current": nodes("a"), "delinquent": nodes("b")}
    assert len(read(solana, validator_list="current")) == 2
    for path, said in (("members", "end of several paths"), ("embers", r"not the path.*old.members \(2\)")):
        with pytest.raises(InputError, match=said):
            read(TWO_LISTS, validator_list=path)
    for source in (5, saved("stake\n1\n")):
        with pytest.raises(InputError, match="--validator-list is for"):
            read_validators(source, validator_list="members")


@pytest.mark.parametrize(
    "command",
    [
        "certify --model async",
        "simulate --rule snowflake --trials 1",
        "replay polls.csv",
        "wan",
        "audit",
        "tune --survive 0 --max-k 20",
        "init net",
    ],
)
def test_every_command_takes_the_path(snowray, write, tmp_path, monkeypatch, command):
    monkeypatch.chdir(tmp_path)
    write("polls.csv", "k,agree\n160,160\n")
    words = [*command.split(), "--validators", write("two.json", TWO_LISTS)]
    assert "--validator-list" in snowray(*words).err
    assert "'none' is not the path" in snowray(*words, "--validator-list", "none").err


def test_a_sweep_takes_the_path_as_a_key(write, tmp_path):
    write("two.json", TWO_LISTS)
    plan = 'command = "wan"\nvalidators = "two.json"\nvalidator-list = ["old.members", "new.members"]'
    few, many = library.sweep(write("plan.toml", plan), out=tmp_path / "out.csv", threads=1).results
    assert few["messages"] < many["messages"]
