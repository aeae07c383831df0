import json
from html.parser import HTMLParser

import pytest

from tests.audit.oracle import codes


@pytest.mark.parametrize("stakes", [[20], [100] * 3, [4] * 5, [1] * 21, [10**6, 1, 1], [2**64] * 50])
def test_stock_defaults_on_a_healthy_set_pass(snowray, weights, stakes):
    ran = snowray("audit", "--validators", weights(stakes), "--json")
    assert (ran.status, codes(ran, "serious")) == (0, [])
    assert (ran.json["online_stake"], ran.json["poll_success"], ran.json["expected_polls"]) == (1, 1, 20)


@pytest.mark.parametrize("stakes", [[45, 20] + [5] * 7, [30, 25, 20] + [5] * 5, [1] * 4, [1] * 5, [1] * 25])
@pytest.mark.parametrize("unit", [5, 10**6])
@pytest.mark.parametrize("release", ["1.9.0", "1.14.2"])
def test_stock_defaults_pass_however_the_stake_is_spread(snowray, weights, stakes, unit, release):
    validators = weights([stake * unit for stake in stakes])
    assert snowray("audit", "--validators", validators, "--node-version", release).status == 0


@pytest.mark.parametrize("numbers", ["100/61/71/5", "20/15/15/8", "50/31/33/15"])
@pytest.mark.parametrize("validators", [4, 8, 200])
def test_a_config_that_steering_forks_easily_is_serious_unasked(snowray, config, numbers, validators):
    command = ("audit", config(numbers), "--validators", validators, "--json")
    ran = snowray(*command)
    assert (ran.status, codes(ran, "serious")) == (1, ["steered-split"])
    assert snowray(*command, "--max-faulty", "0.02").status == 0


def test_small_polls_are_serious_only_where_a_few_validators_are_heavy(snowray, weights, config):
    def serious(stakes):
        return codes(
            snowray("audit", config("10/7/10/6"), "--validators", weights(stakes), "--json"), "serious"
        )

    assert serious([45_000, 20_000] + [5000] * 7) == ["heavy-validators-turn"]
    assert serious([1000] * 100) == []


def test_a_change_is_judged_against_every_config(snowray, weights, config):
    paths = config("100/51/60/20", "loose.json"), config("20/15/15/20", "stock.json")
    flags = ("--validators", weights([1000] * 8), "--down", "n1", "--what-if", "n1=2800", "--max-faulty", "0")
    assert snowray("audit", paths[0], *flags).status == 0
    for order in (paths, paths[::-1]):
        ran = snowray("audit", *order, *flags, "--json")
        (message,) = [one["message"] for one in ran.json["findings"] if one["code"] == "change-fails"]
        assert "stock.json" in message
        assert {one["state"] for one in ran.json["outages"]["changes"]} == {"runs", "halted"}


def test_all_defaults_is_said_first(snowray, write):
    empty = write("empty.json", {})
    assert "default" in snowray("audit", empty, "--validators", "8").out.splitlines()[0]
    ran = snowray("audit", empty, "--validators", "8", "--json")
    assert (ran.json["all_defaults"], codes(ran)[0]) == (True, "all-defaults")
    one_set = write("one.json", {"consensusParameters": {"beta": 20}})
    assert "default" not in snowray("audit", one_set, "--validators", "8").out.splitlines()[0]


def test_without_sybil_protection_stakes_are_not_judged(snowray, weights, write):
    node = write("node.json", {"network-id": "local", "sybil-protection-enabled": False})
    given = (node, "--validators", weights([10**5] + [100] * 4))
    ran = snowray("audit", *given, "--down", "n2,n3", "--json")
    assert (ran.status, codes(ran, "serious")) == (1, ["sybil-protection-off"])
    assert ran.json["online_stake"] == 0.6
    assert [ran.json[key] for key in ("state", "safety", "outages", "ray_async", "certified")] == [None] * 5
    assert "% of the stake" not in snowray("audit", *given, "--down", "n2,n3").out
    assert "sybil protection" in snowray("tune", *given, "--survive", "1").err


def health(down, share):
    networking = {"disconnectedValidators": down, "percentConnected": share}
    return {"checks": {"C": {"message": {"networking": networking}}}, "healthy": False}


def test_health_replies_say_who_is_down_and_add_up(snowray, write):
    nodes = write("set.csv", "node,weight\n" + "".join(f"NodeID-{name},1000\n" for name in "ABCDE"))
    first, second = write("a.json", health(["NodeID-A"], 0.8)), write("b.json", health(["NodeID-B"], 0.8))

    def online(*given):
        return snowray("audit", *given, "--validators", nodes, "--json").json["online_weight"]

    assert online(first) == 4000
    assert online(first, second) == online(second, write("subnet.json", {}), first) == 3000
    assert online(first, "--down", "NodeID-E") == 3000
    assert (
        snowray("tune", first, "--validators", nodes, "--survive", "0", "--json").json["online_stake"] == 0.8
    )


def test_the_all_zero_id_names_the_inactive_weight(snowray, write):
    def audited(balance):
        nodes = [{"nodeID": f"NodeID-{i}", "weight": 100, "balance": "5"} for i in range(9)]
        path = write(
            "set.json", {"validators": [*nodes, {"nodeID": "NodeID-X", "weight": 100, "balance": balance}]}
        )
        return snowray("audit", "--validators", path, "--down", "NodeID-111111111111111111116DBWJs", "--json")

    assert audited("0").json["online_weight"] == 900
    assert "this list shows none" in audited("5").err


def test_findings_come_first_and_worst_first(snowray, weights, write):
    config = write("a.json", {"consensusParameters": {"alpha": 11, "beta": 12, "betaRogue": 9}})
    command = ("audit", config, "--validators", weights([100] * 4), "--down", "n1,n2")
    found = snowray(*command, "--json").json["findings"]
    levels = [one["level"] for one in found]
    assert levels == sorted(levels, key=["serious", "warning", "note"].index)
    assert [one["code"] for one in found[:2]] == ["unsafe", "halted"]
    assert all(one["action"] for one in found)
    text = snowray(*command).out
    assert text.index("SERIOUS") < text.index("WARNING") < text.index("Effective parameters")
    assert "an indicator, not a bound on forks" in text


def test_an_invalid_config_is_serious_and_has_no_figures(snowray, weights, config):
    command = ("audit", config("20/10/15/20"), "--validators", weights([100] * 8))
    ran = snowray(*command, "--json")
    assert (ran.status, codes(ran, "serious")) == (1, ["invalid-config"])
    assert (ran.json["parameters"]["alphaPreference"], ran.json["expected_polls"]) == (10, None)
    assert "will not start" in snowray(*command).out


def test_any_one_config_can_fail_the_audit(snowray, weights, config):
    paths = config("20/15/15/20", "good.json"), config("20/11/11/12", "bad.json")
    ran = snowray("audit", *paths, "--validators", weights([100] * 8), "--json")
    assert ran.status == 1
    assert "bad.json" in ran.json["findings"][0]["message"]


@pytest.mark.parametrize(
    ("needs", "serious"),
    [
        ("--survive 1", []),
        ("--survive 2", ["outage-not-survived"]),
        ("--survive 20%", []),
        ("--survive 0.3", ["outage-not-survived"]),
        ("--survive n7 --survive n8", ["outage-not-survived"]),
        ("--survive 1 --down n8", ["outage-not-survived"]),
        ("--max-faulty 0.22", []),
        ("--max-faulty 0.25", ["heavy-validators-turn"]),
        ("--max-faulty 0.3", ["steered-split"]),
        ("--max-faulty 0.38", ["unsafe"]),
        ("--risk 1e-40", ["unsafe"]),
        ("--what-if n9=1000", []),
        ("--what-if n1=9000 --survive 1", ["change-fails"]),
        ("--steered", ["steered-split"]),
        ("--steered --max-faulty 0.18", []),
    ],
)
def test_stated_needs_gate_the_exit_status(snowray, weights, needs, serious):
    ran = snowray("audit", "--validators", weights([1000] * 8), *needs.split(), "--json")
    assert (ran.status, codes(ran, "serious")) == (len(serious), serious)


def test_a_change_gives_what_the_changed_set_would(snowray, weights):
    flags = ("--down", "n1", "--json")
    asked = snowray(
        "audit", "--validators", weights([100] * 4), "--what-if", "n2=300", "--what-if", "x=50", *flags
    )
    made = snowray("audit", "--validators", weights([100, 300, 100, 100, 50]), *flags)
    assert asked.json["outages"]["changes"][0]["expected_polls"] == made.json["expected_polls"] > 20


def test_larger_weights_can_make_the_same_parameters_unsafe(snowray, weights, config):
    command = ("audit", config("5/3/4/20"), "--validators", weights([1] * 6), "--json")
    assert snowray(*command).status == 0
    assert codes(snowray(*command, "--what-if", "n7=20"), "serious") == ["change-fails"]


def test_before_the_polling_gate_polls_start_and_fail(snowray, weights):
    command = ("audit", "--validators", weights([100] * 3), "--down", "n1", "--json", "--node-version")
    assert [snowray(*command, version).json["state"] for version in ("1.11.11", "1.11.12")] == [
        "stalled",
        "halted",
    ]


def test_an_owner_goes_down_with_all_its_validators(snowray, write):
    path = write("set.json", [{"id": f"n{i}", "weight": 100, "owner": f"o{i // 3}"} for i in range(9)])
    assert "single-owner" in codes(snowray("audit", "--validators", path, "--json"))
    assert snowray("audit", "--validators", path, "--down", "o1", "--json").json["online_weight"] == 600


def test_the_certified_rule_is_that_of_certify(snowray, weights):
    flags = ("--validators", weights([5, 3, 2] * 20), "--max-faulty", "0.1", "--json")
    beside, alone = snowray("audit", *flags).json["certified"], snowray("certify", *flags).json
    assert (beside["k"], beside["threshold"]) == (alone["k"], alone["threshold"])


@pytest.mark.parametrize(
    ("flags", "said"),
    [
        ("--down n11", "Did you mean n1"),
        ("--survive 20", "20%"),
        ("--survive 101%", "at most 1"),
        ("--risk 0", "risk"),
        ("--risk nan", "risk"),
        ("--max-faulty 20", "0.2"),
        ("--what-if n1", "ID=WEIGHT"),
        ("--round-trip 0", "milliseconds"),
        ("--round-trip nan", "milliseconds"),
        ("--node-version latest", "three numbers"),
        ("--report page.txt", ".html"),
        ("missing.json", "missing.json"),
    ],
)
@pytest.mark.parametrize("numbers", ["20/15/15/20", "20/1/1/20"])
def test_bad_input_is_named(snowray, weights, config, numbers, flags, said):
    ran = snowray("audit", config(numbers), "--validators", weights([1] * 8), *flags.split())
    assert (ran.status, ran.out) == (2, "")
    assert said in ran.err


class Page(HTMLParser):
    def __init__(self, path):
        super().__init__()
        self.tags, self.text = [], ""
        self.feed(path.read_text(encoding="utf-8"))

    def handle_starttag(self, tag, attrs):
        self.tags.append(tag)

    def handle_data(self, data):
        self.text += data


@pytest.mark.parametrize("command", [["audit"], ["tune", "--survive", "<script>x</script>"]])
def test_hostile_names_stay_text(snowray, write, tmp_path, command):
    names = [
        "<script>x</script>",
        "<img src=x>",
        "\x1b[2J\x9b1m",
        "[bold]b[/]",
        "{{7*7}}$x^$",
        "a\u202eb\nSERIOUS",
    ]
    path = write("set.json", [{"id": name, "weight": 100, "owner": name} for name in names])
    config = write("a.json", {names[1]: 1, names[2]: 1, "consensusParameters": {}})
    arguments = (*command, config, "--validators", path)
    ran = snowray(*arguments, "--report", tmp_path / "page.html")
    page, as_json = Page(tmp_path / "page.html"), snowray(*arguments, "--json").out
    assert ran.status == 0
    assert "svg" in page.tags
    assert not {"script", "img"} & set(page.tags)
    for shown in (ran.out, page.text, as_json):
        assert all(
            name in shown for name in ([*names[:2], *names[3:5]] if command == ["audit"] else names[1:2])
        )
        assert not set("\x1b\x9b\u202e") & set(shown)
        assert "\nSERIOUS" not in shown
    assert json.loads(as_json)["findings"]


def test_a_count_is_not_taken_for_tiny_weights(snowray, weights, tmp_path):
    assert snowray("audit", "--validators", "8").status == 0
    needs = ("--survive", "10%", "--max-faulty", "0.2")
    assert snowray("tune", "--validators", "100", *needs, "--out", tmp_path / "new.json").status == 0
    assert snowray("audit", tmp_path / "new.json", "--validators", weights([1000] * 100), *needs).status == 0


@pytest.mark.parametrize("flag", ["--down", "--survive"])
def test_an_empty_name_does_not_pass_as_no_outage(snowray, flag):
    ran = snowray("audit", "--validators", "8", flag, "")
    assert (ran.status, f"{flag}: the value is empty" in ran.err) == (2, True)


def test_a_wait_past_the_largest_float_is_still_a_number(snowray, config):
    ran = snowray("audit", config("20/15/15/2000"), "--validators", "8", "--down", "1,2")
    assert "takes over 1e308 polls" in ran.out


def test_a_lone_validator_can_be_reweighted_but_not_joined_unsafely(snowray, weights, config):
    command = ("audit", config("1/1/1/4"), "--validators", weights([100]), "--json", "--what-if")
    assert codes(snowray(*command, "n1=200"), "serious") == []
    assert codes(snowray(*command, "n2=100"), "serious") == ["change-fails"]
