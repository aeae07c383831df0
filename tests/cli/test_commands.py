import re
import shlex
import subprocess
import sys
from itertools import zip_longest
from pathlib import Path

import pytest

import snowray as library
from snowray.design.wan import demo
from snowray.render.numbers import down, up
from tests.cli.released.surface import RELEASED, paths

ROOT = Path(__file__).parents[2]


@pytest.fixture
def typed(snowray, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    return lambda line: snowray(*shlex.split(line))


def test_help_lists_the_commands_and_loads_nothing_slow():
    script = "import sys, snowray.cli; snowray.cli.run(['--help']); print(*sys.modules)"
    words = set(subprocess.check_output([sys.executable, "-c", script], text=True).split())
    assert {"certify", "replay", "simulate", "sweep", "audit", "tune", "devnet"} <= words
    assert not {"numpy", "scipy", "numba", "matplotlib", "aiohttp"} & words


def test_every_public_name_loads():
    assert [getattr(library, name).__name__ for name in library.__all__] == library.__all__


def test_risks_round_up_and_tolerances_down():
    assert (up(0.12301), down(0.12399), up(0.1 + 0.2), up(1.001e-40)) == ("0.124", "0.123", "0.3", "1.01e-40")


def test_certify(typed):
    fields = typed("certify --k 160 --json").json
    assert [fields[name] for name in ("k", "alpha", "tipping_point")] == [160, 81, 0.556]
    assert (fields["support_limit"], fields["threshold"]) == pytest.approx((0.756, 110.187), abs=1e-3)
    assert "2^-128" in typed("certify").out


def test_no_certificate_is_a_no_that_names_the_least_k(typed):
    for line in ("certify --k 20", "simulate --k 20"):
        ran = typed(line)
        assert (ran.status, "27" in ran.out + ran.err) == (1, True)
    assert typed("certify --k 20 --json").json["tipping_point"] is None


def test_simulate_gives_one_result_for_each_rule(typed):
    results = typed(
        "simulate --rule ray --rule Snowflake --faulty 0.5 --trials 2 --max-rounds 30 --json"
    ).json["results"]
    assert [(r["k"], r["undecided"], r["median_rounds"], r["polls"]) for r in results] == [
        (139, 2, None, 30_000),
        (20, 2, None, 30_000),
    ]


@pytest.mark.parametrize(
    ("flags", "reason"),
    [
        ("--faulty 0.21", "above max-faulty"),
        ("--loss 0.01", "is lost"),
        ("--loss 0.01 --model any-delay", None),
        ("--faulty 0.2", None),
    ],
)
def test_a_run_outside_the_certificate_says_so(typed, flags, reason):
    line = f"simulate --validators 100 --trials 1 --max-rounds 5 {flags}"
    uncovered = typed(f"{line} --json").json["results"][0]["uncovered"]
    assert reason in uncovered if reason else uncovered is None
    assert ("No certificate covers" in typed(line).out) == bool(reason)


def test_an_adversary_too_small_for_one_validator_is_explained(typed):
    assert (
        "no more whole validators fit within 20%"
        in typed("simulate --validators 4 --adversary contrarian").out
    )


def test_no_forks_is_never_called_proof(typed):
    assert (
        "0 forks in 100 trials shows only that the fork rate here is at most 3.63%" in typed("simulate").out
    )


def test_the_faulty_can_be_the_largest_or_named(typed):
    Path("stakes.csv").write_text("id,stake\nwhale,30\n" + "".join(f"v{i},7\n" for i in range(10)))

    def faulty(flags):
        ran = typed(f"simulate --rule static --validators stakes.csv --trials 1 --json {flags}")
        return ran.json["results"][0]["faulty_stake"]

    assert faulty("--faulty 0.36 --faulty-set largest") == 0.3
    assert faulty("--faulty-id whale --faulty-id v3") == 0.37


def test_a_report_is_one_offline_page_with_the_answer_first(typed):
    line = (
        "simulate --rule ray-paper --adversary splitter --faulty 0.3 --trials 9 --report r.html --plot t.png"
    )
    assert typed(line).status == 0
    page = Path("r.html").read_text(encoding="utf-8")
    words = re.sub(r"<[^>]*>", "", page)
    assert words.index("ray-paper forked in") < words.index("Median rounds") < words.index(f"snowray {line}")
    assert page.count("<svg") == 4
    assert not re.search(r'(src|href)="[^#]|<script', page)
    assert Path("t.png").read_bytes().startswith(b"\x89PNG")


def test_the_example_rule_and_adversary(typed):
    rule = shlex.quote(f"{ROOT / 'examples' / 'my_rule.py'}:Unanimous")
    adversary = shlex.quote(f"{ROOT / 'examples' / 'my_adversary.py'}:Echo")
    common = "--validators 40 --trials 3 --max-rounds 50 --json"
    assert typed(f"simulate --rule {rule} {common}").json["results"][0]["median_rounds"] == 5
    echoed = typed(f"simulate --rule snowflake --adversary {adversary} --faulty 0.8 --split 0.5 {common}")
    assert echoed.json["results"][0]["forks"] == 3


def test_a_users_exception_is_placed_in_their_file(typed):
    Path("bad.py").write_text(
        "import snowray\nclass Bad(snowray.Rule):\n    def step(self, votes):\n        1 / 0\n"
    )
    ran = typed("simulate --rule bad.py:Bad --validators 5")
    assert (ran.status, "bad.py, line 4: ZeroDivisionError" in ran.err) == (2, True)


@pytest.mark.parametrize(
    ("line", "named"),
    [
        ("certify --max-faulty 20", "write 20% as 0.2"),
        ("certify --validators 0", "validators"),
        ("certify --validators lost.csv", "lost.csv"),
        ("certify --model fast", "fast"),
        ("simulate --rule rey", "snowflake-plus"),
        ("simulate --adversary nobody", "balancer"),
        ("simulate --faulty nan", "faulty"),
        ("simulate --rule static --max-faulty nan --adversary offline", "max-faulty"),
        ("simulate --loss 0.1 --k 1000000 --validators 30000", "with loss"),
        ("simulate --trials 0", "trials"),
        ("simulate --targets 5", "splitter"),
        ("simulate --faulty-id x", "'x'"),
        ("simulate --report lost/r.html", "lost"),
        ("simulate --plot r.doc", ".png"),
        ("simulate --rule lost.py:Rule", "lost.py"),
        ("simulat", "simulat"),
    ],
)
def test_bad_input_is_named(typed, line, named):
    ran = typed(line)
    assert (ran.status, ran.out, named in ran.err) == (2, "", True), ran.err


@pytest.fixture
def small_demo(monkeypatch):
    for name, size in (("_LARGE", 20), ("_WORLDWIDE", 10), ("_ATTACKED", 4), ("_ATTACKS", 1)):
        monkeypatch.setattr(demo, name, size)


def test_demo(typed, small_demo):
    ran = typed("demo --plot demo.svg")
    assert re.match(r"ray-bft beside Snowflake.*50 ms round trips +75 ms +275 ms +75 ms", ran.out, re.S)
    assert re.search(r"30% offline +\d+ ms +stalled +stalled", ran.out)
    assert "<svg" in Path("demo.svg").read_text(encoding="utf-8")


def test_the_demo_still_compares_the_rules_in_lock_step(typed, small_demo):
    assert re.search(r"ray +139 +3 +\d+ +\d+", typed("demo --lock-step").out)
    found = typed("demo --json").json
    assert set(RELEASED["fields"]["demo"]) <= paths(found)
    assert [[one["rule"] for one in race["results"]] for race in found["wan"]] == [
        ["ray-async", "snowflake"]
    ] * 4


def test_reproduce_reaches_the_verdicts_in_the_docs(typed):
    found = typed("reproduce --json").json
    assert set(RELEASED["fields"]["reproduce"]) <= paths(found)
    published, ours = found["claims"], found["ray_bft"]["claims"]
    verdict = "holds|in part|does not hold|not needed|not measured|same"
    page = (ROOT / "docs/rules/paper.md").read_text("utf-8")
    documented = re.findall(rf"\| ({verdict}) \| ({verdict})", page)
    assert documented == [
        (old["verdict"] if old else "not measured", "same" if old == new else new["verdict"])
        for old, new in zip_longest(published, ours)
    ]
    assert [claim["claimed"] for claim in ours[: len(published)]] == [one["claimed"] for one in published]
    assert found["ray_bft"]["past_the_limit"]["forks"] > 0, "the runs must be able to fork"
    assert Path("snowray-paper.html").read_text(encoding="utf-8").count("<svg") == 5
