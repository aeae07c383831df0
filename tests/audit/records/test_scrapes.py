import numpy as np
import pytest

from snowray.audit.records.scrape_summary import dissent_from_failures
from snowray.finality.binomial import log_tail
from tests.audit.records.logs import poll


def scrape(successful, failed, accepted, *, started=1.7e9, processing=1):
    return f"""# HELP avalanche_process_process_start_time_seconds Start time
avalanche_process_process_start_time_seconds {started}
avalanche_evm_process_start_time_seconds{{chain="C"}} {successful}
# TYPE avalanche_snowman_polls_successful counter
avalanche_snowman_polls_successful{{chain="C"}} {successful:e}
avalanche_snowman_polls_successful{{chain="P"}} 7
avalanche_snowman_polls_failed{{chain="C"}} {failed}
avalanche_snowman_polls_failed{{chain="P"}} 0
avalanche_snowman_poll_count{{chain="C",reason="early_fail"}} {failed}
avalanche_snowman_blks_accepted_count{{chain="C"}} {accepted}
avalanche_snowman_blks_accepted_sum{{chain="C"}} {accepted * 5e8}
avalanche_snowman_blks_polls_accepted_sum{{chain="C"}} {accepted * 25}
avalanche_snowman_blks_processing{{chain="C"}} {processing}
avalanche_stake_percent_connected{{chain="C"}} 0.91
avalanche_benchlist_benched_num{{chain="C"}} 2
"""


@pytest.fixture
def replay(snowray, tmp_path):
    def run(texts, *flags):
        for i, text in enumerate(texts):
            (tmp_path / f"{i}.txt").write_text(text)
        return snowray("replay", *(tmp_path / f"{i}.txt" for i in range(len(texts))), *flags)

    return run


def test_only_what_happened_between_the_scrapes_counts(replay):
    found = replay([scrape(5000, 4000, 10, processing=9), scrape(14887, 4113, 410)], "--json").json
    busy, idle = found["chains"]
    dissent = busy.pop("dissent")
    assert 0.09 < dissent["low"] < 0.1 < dissent["high"] < 0.11
    assert busy == {
        "chain": "C",
        "polls": 10000,
        "failed": 113,
        "ended_by": {"early_fail": 113},
        "accepted": 400,
        "rejected": None,
        "polls_per_block": 25,
        "seconds_per_block": 0.5,
        "processing": 1,
        "connected_stake": 0.91,
        "benched": 2,
    }
    assert (idle["chain"], idle["polls"], idle["dissent"]) == ("P", 0, None)


def test_the_names_before_the_chain_label(replay):
    texts = [f"avalanche_X_polls_successful {n}\navalanche_X_polls_failed 1\n" for n in (5, 105)]
    (chain,) = replay(texts, "--json").json["chains"]
    assert (chain["chain"], chain["polls"], chain["dissent"]["low"]) == ("X", 100, 0)


def old_scrape(polls, started=1.7e9):
    return f"""avalanche_process_start_time_seconds {started}
avalanche_C_polls_successful {polls}
avalanche_C_polls_failed 0
avalanche_C_benchlist_benched_num 3
avalanche_P_vm_percent_connected 0.85
avalanche_P_vm_abort_blks_accepted_count NaN
avalanche_X_avalanche_polls_successful 4
avalanche_X_avalanche_polls_failed 4
avalanche_my_l1_polls_successful {polls // 2}
avalanche_my_l1_polls_failed 0
avalanche_my_l1_percent_connected 0.9
"""


def test_older_releases_name_the_bench_and_the_connected_stake_in_their_own_way(replay):
    chains = replay([old_scrape(10), old_scrape(30)], "--json").json["chains"]
    assert [(c["chain"], c["polls"], c["benched"], c["connected_stake"]) for c in chains] == [
        ("C", 20, 3, 0.85),
        ("my_l1", 10, None, 0.9),
    ]
    assert "restarted" in replay([old_scrape(10), old_scrape(30, started=1.8e9)]).err


@pytest.mark.parametrize("form", ["{}\n", "{}\r\n", "{}\r", "    {}\n"])
def test_one_scrape_gives_totals_since_the_start_and_says_so(replay, form):
    text = "".join(map(form.format, scrape(900, 100, 40).splitlines()))
    found = replay([text], "--json").json
    assert (found["since_start"], found["chains"][0]["polls"], found["chains"][0]["failed"]) == (
        True,
        1000,
        100,
    )
    assert "totals since the node started" in replay([text]).out.splitlines()[-1]
    assert replay([text, text], "--json").json["since_start"] is False


def test_metals_metrics_are_read_and_named(replay):
    texts = [scrape(5, 1, 1), scrape(105, 3, 9)]
    metal = replay([text.replace("avalanche_", "metal_") for text in texts], "--json").json
    assert metal["chains"] == replay(texts, "--json").json["chains"]
    assert "Metal" in metal["notes"][0]


@pytest.mark.parametrize(("connected", "stopped"), [("0.74", True), ("0.75", False)])
def test_too_little_connected_stake_is_named(replay, connected, stopped):
    assert ("stops polling" in replay([scrape(9, 0, 1).replace("0.91", connected)]).out) == stopped


def test_a_chain_in_only_one_scrape_is_noted(replay):
    found = replay([scrape(1, 1, 1), scrape(2, 2, 2).replace('"P"', '"new"')], "--json").json
    assert "chain P, new" in found["notes"][0]


def test_the_shared_lone_scrape(snowray, data):
    ran = snowray("replay", data / "cases" / "one-scrape.txt")
    assert "totals since the node started. C chain: 113 of 10,000 polls failed" in ran.out


def test_a_stall_is_named(replay):
    out = replay([scrape(10, 0, 3), scrape(10, 500, 3)]).out
    assert "500 of 500 polls failed" in out
    assert "may be stalled" in out
    assert "no reason to assume fewer liars" in out


def test_with_no_failure_the_top_is_where_none_becomes_unlikely():
    low, high = dissent_from_failures(0, 1000, 20, 15, 0.05)
    assert low == 0
    assert np.exp(1000 * log_tail(20, 1 - high, 15)) == pytest.approx(0.025)


@pytest.mark.parametrize("dissent", [0.1, 0.25, 0.4])
def test_the_range_covers_steady_dissent_and_is_narrow(dissent):
    failures = (np.random.default_rng(2).binomial(20, 1 - dissent, (400, 2000)) < 15).sum(axis=1)
    spans = [dissent_from_failures(int(failed), 2000, 20, 15, 0.05) for failed in failures]
    assert np.mean([low <= dissent <= high for low, high in spans]) >= 0.93
    assert max(high - low for low, high in spans) < 0.03


@pytest.mark.parametrize(
    ("texts", "flags", "message"),
    [
        ([scrape(1, 1, 1)] * 3, [], "one scrape or two, not 3"),
        (['lux_linear_polls_successful{chain="C"} 5\n'], [], "Lux's node"),
        (["lux_network_peers 5\n"] * 2, [], "Lux's node"),
        (["camino_C_polls_successful 5\ncamino_C_polls_failed 5\n"], [], "start with camino_"),
        ([scrape(9, 1, 1), scrape(1, 1, 1)], [], "Pass the earlier scrape first"),
        ([scrape(1, 1, 1), scrape(9, 9, 9, started=1.8e9)], [], "the node restarted"),
        (
            [scrape(1, 1, 1), scrape(1, 1, 1) * 2],
            [],
            "line 20: avalanche_snowman_polls_successful is repeated",
        ),
        ([scrape(1, 1, 1), scrape(1, "NaN", 1)], [], "line 7: avalanche_snowman_polls_failed cannot be nan"),
        ([scrape(1, 1, 1), 'avalanche_snowman_polls_failed{chain="C'], [], "line 1: "),
        ([scrape(1, 1, 1), "404 page not found\n"], [], "has no chain with both"),
        (["404 page not found\n"] * 2, [], "0.txt is not UTF-8 text that holds polls"),
        ([scrape(1, 1, 1), poll({"A": 20})], [], "one kind at a time"),
        ([scrape(1, 1, 1)] * 2, ["--k", 30], "pass --alpha-preference"),
        ([scrape(1, 1, 1)] * 2, ["--plot", "p.png"], "--plot does not apply"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_bad_scrapes(replay, texts, flags, message):
    ran = replay(texts, *flags)
    assert ran.status == 2
    assert message in ran.err
